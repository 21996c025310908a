"""Grouping runs that are seeds of one experiment, and averaging over each group."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from object_recognition.settings import SECTIONS as VISION
from optionchain.report.saved_run import SavedRun
from optionchain.report.scores import Estimate
from optionchain.run.configuration import SECTIONS
from options.edge import Edge

CURVE_POINTS = 200


@dataclass(frozen=True)
class Evaluation:
    """A run's evaluation games, which are all that runs are ranked by."""

    run_dir: str
    env: str
    mean: float | None = None
    scores: list[float] = field(default_factory=list)
    distinct_games: int = 0
    cut_short: int = 0
    problem: str | None = None
    """Why the run played no game. A report shows this, so the run's path is cut to its name."""

    def __post_init__(self) -> None:
        if self.problem and (folder := Path(self.run_dir)).is_absolute():
            object.__setattr__(self, "problem", self.problem.replace(self.run_dir, folder.name))


def ranked(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Sort by environment and then by score, the best first. Runs that could not play go last."""
    return sorted(evaluations, key=lambda each: (each.env, each.mean is None, -(each.mean or 0)))


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seeds."""

    runs: list[SavedRun]
    evaluations: list[Evaluation]
    """The evaluation of each of `runs`."""

    @property
    def score(self) -> Estimate | None:
        """The mean over seeds. None if a run has no score, since the rest would be biased."""
        scores = [each.mean for each in self.evaluations if each.mean is not None]
        return Estimate.of(scores) if len(scores) == len(self.runs) else None

    def curve(self) -> tuple[np.ndarray, Estimate] | None:
        """The (points,) steps that every run covers, and the runs' mean training score at each."""
        games = [run.games for run in self.runs]
        if not all(games):
            return None
        first, last = max(g.ends[0] for g in games), min(g.ends[-1] for g in games)
        if first > last:
            return None
        steps = np.linspace(first, last, CURVE_POINTS)
        curves = np.array([np.interp(steps, g.ends, g.running_mean()) for g in games])
        return steps, Estimate.of(curves)


def group_runs(evaluated: Sequence[tuple[SavedRun, Evaluation]]) -> list[Group]:
    """Put each run in the first group whose experiment it repeats. The best group comes first."""
    groups: list[Group] = []
    for run, evaluation in evaluated:
        home = next((g for g in groups if all(_other_seed(run, other) for other in g.runs)), None)
        if home:
            home.runs.append(run)
            home.evaluations.append(evaluation)
        else:
            groups.append(Group([run], [evaluation]))
    return sorted(groups, key=lambda group: -float(group.score.mean) if group.score else np.inf)


def _other_seed(a: SavedRun, b: SavedRun) -> bool:
    """Whether two runs are the same experiment with different seeds.

    One seed may keep an edge that another rejects. Such a difference is a result and not a
    setting, so below the top edge only the kinds of edge that both runs have are compared.
    """
    ours, theirs = ({type(e.kind): _training(e) for e in run.edges} for run in (a, b))
    return (
        _experiment(a) == _experiment(b)
        and all(ours[kind] == theirs[kind] for kind in ours.keys() & theirs.keys())
        and a.record.seed != b.record.seed
        and not _began_alike(a, b)
    )


def _began_alike(a: SavedRun, b: SavedRun) -> bool:
    """Whether two runs began with one seed, so that their first steps are the same."""
    if a.student or a.folder.seed is None:  # an older student's folder has its teacher's seed
        return False
    return a.folder.seed == b.folder.seed


def _training(edge: Edge) -> tuple[object, ...]:
    """How an edge was trained. An unrecorded precision is None, and not the default."""
    precision = edge.settings.values.get("values", {}).get("precision")
    return edge.record.config, edge.settings.in_full(SECTIONS).values, precision


def _experiment(run: SavedRun) -> tuple[object, ...]:
    """Everything that defines a run, except its seed and how its edges were trained."""
    folder, student, transfer, objects = run.folder, run.student, run.transfer, run.objects
    return (
        run.env,
        run.record.max_steps,
        run.top and type(run.top.kind),
        folder.discoveries,
        folder.net_params,
        folder.origin,
        run.user_kinds,
        run.imports,
        objects and (objects.is_edited, objects.settings.in_full(VISION).values),
        student and (student.method, student.flatten, student.teacher, student.teacher_steps),
        transfer and (transfer.env, transfer.env_steps, sorted(transfer.edges.values())),
    )

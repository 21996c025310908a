"""Several runs: which are seeds of one experiment, and what those give together."""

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
    """Why it played none. A report shows this, so it names the run's folder without its path."""

    def __post_init__(self) -> None:
        if self.problem and (folder := Path(self.run_dir)).is_absolute():
            object.__setattr__(self, "problem", self.problem.replace(self.run_dir, folder.name))


def ranked(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """By environment, the best first, and last those that could not play."""
    return sorted(evaluations, key=lambda each: (each.env, each.mean is None, -(each.mean or 0)))


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seeds."""

    runs: list[SavedRun]
    evaluations: list[Evaluation]
    """One for each run."""

    @property
    def score(self) -> Estimate | None:
        """None unless every run has one: leaving out a seed would bias the rest."""
        scores = [each.mean for each in self.evaluations if each.mean is not None]
        return Estimate.of(scores) if len(scores) == len(self.runs) else None

    def curve(self) -> tuple[np.ndarray, Estimate] | None:
        """(points,) steps that all the runs cover, and the mean of their running means there."""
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
    """Each run joins the first group with all of whose runs it agrees. The best comes first."""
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

    One seed may keep an edge that another rejects. That is a result and no setting, so below the
    top only the kinds of edge that both have are compared.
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
    """How an edge was trained. If it has not recorded its precision, no default stands in."""
    precision = edge.settings.values.get("values", {}).get("precision")
    return edge.record.config, edge.settings.in_full(SECTIONS).values, precision


def _experiment(run: SavedRun) -> tuple[object, ...]:
    """All that defines a run, but for its seed and the training of its edges."""
    folder, student, transfer, objects = run.folder, run.student, run.transfer, run.objects
    return (
        run.env,
        run.record.max_steps,
        run.top and type(run.top.kind),
        folder.discoveries,
        folder.net_params,
        folder.origin,
        run.own_kinds,
        run.imports,
        objects and (objects.is_edited, objects.settings.in_full(VISION).values),
        student and (student.method, student.flatten, student.teacher, student.teacher_steps),
        transfer and (transfer.env, transfer.env_steps, sorted(transfer.edges.values())),
    )

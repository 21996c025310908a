"""Where a run's steps and time went, and how each edge did as it spent them."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from optionchain.report.saved_run import SavedRun
from rollouts.edges import edge_of_folder
from rollouts.errors import UsageError
from rollouts.storage.files import blaming, read_json, read_text
from rollouts.storage.run_folder import CURVE

CURVE_COLUMNS = ("env_steps", "success_rate", "contact_rate", "mean_reward", "game_score")
SLACK = 0.02
"""The share of the steps that a timeline may lack before its stages are no longer drawn."""


@dataclass(frozen=True)
class Stage:
    name: str
    env_steps: int
    seconds: float = 0.0


@dataclass(frozen=True)
class Spending:
    stages: list[Stage]
    """The run's stages, in order. Names may repeat."""
    unexplained: int
    """Steps in the ledger that belong to no stage."""
    timed: bool
    """Whether the run kept a timeline. If not, the stages follow from when edges were saved."""

    @classmethod
    def of(cls, run: SavedRun) -> "Spending":
        path = run.folder.timeline
        stages = _read_timeline(path) if path.exists() else _between_edges(run)
        explained = sum(stage.env_steps for stage in stages)
        return cls(stages, max(run.env_steps - explained, 0), path.exists())

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    def totals(self) -> list[Stage]:
        """Sum the stages that have the same name, in the order of their first appearance."""
        totals: dict[str, Stage] = {}
        for stage in self.stages:
            before = totals.get(stage.name, Stage(stage.name, 0))
            seconds = before.seconds + stage.seconds
            totals[stage.name] = Stage(stage.name, before.env_steps + stage.env_steps, seconds)
        return list(totals.values())

    def spans(self) -> list[tuple[int, int, int]]:
        """Each stage's first step, last step and index in `totals`. Empty if those are unknown."""
        names, ends = [s.name for s in self.totals()], np.cumsum([s.env_steps for s in self.stages])
        if not self.stages or (self.timed and self.unexplained > SLACK * ends[-1]):
            return []
        return [
            (end - stage.env_steps, end, names.index(stage.name))
            for stage, end in zip(self.stages, ends.tolist(), strict=True)
        ]


def _read_timeline(path: Path) -> list[Stage]:
    stages = read_json(path, "stages")["stages"]
    with blaming(path):
        return [Stage(str(s["name"]), int(s["env_steps"]), float(s["seconds"])) for s in stages]


def _between_edges(run: SavedRun) -> list[Stage]:
    """Stages for a run with no timeline: an edge gets the steps since the previous was saved."""
    if run.student:  # its lower edges were charged to the teacher
        return [Stage("Distillation", run.env_steps)]
    stages, spent = [], 0
    for edge in sorted([*run.edges, *run.stale], key=lambda edge: edge.record.env_steps):
        name = edge.name if spent else f"Objects and {edge.name}"
        stages.append(Stage(name, edge.record.env_steps - spent))
        spent = edge.record.env_steps
    return stages


def edge_curves(run: SavedRun) -> dict[str, dict[str, np.ndarray]]:
    """Each edge's training curve, as (rows,) arrays by column. An empty cell is NaN.

    Columns with no value at all are left out.
    """
    paths = sorted(run.folder.edges.glob(f"*/{CURVE}"))
    curves = {edge_of_folder(path.parent.name): _read_curve(path) for path in paths}
    drawn = [item for item in curves.items() if "env_steps" in item[1] and len(item[1]) > 1]
    return dict(sorted(drawn, key=lambda item: item[1]["env_steps"][0]))


def _read_curve(path: Path) -> dict[str, np.ndarray]:
    reader = csv.DictReader(read_text(path).splitlines())
    try:
        rows = [[float(row[name] or "nan") for name in CURVE_COLUMNS] for row in reader]
    except (KeyError, ValueError) as error:
        raise UsageError(f"{path}, line {reader.line_num}, is damaged: {error!r}.") from None
    columns = zip(CURVE_COLUMNS, np.reshape(rows, (-1, len(CURVE_COLUMNS))).T, strict=True)
    return {name: values for name, values in columns if np.isfinite(values).any()}

"""An edge in training: its curve so far, and what an interrupted command goes on from."""

import csv
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from options.curve import Point
from options.edge import Edge
from options.multi_option import MultiOption
from options.task import Trial
from rollouts.storage.files import blaming, read_json, read_text, replacing, write_json
from rollouts.storage.run_folder import CURVE, RunFolder


@dataclass
class Progress:
    """Step counts are those of the run's ledger."""

    recipe: dict[str, Any]
    """What the edge is built from, and its settings. Any other training starts afresh."""
    cap: int = 0
    """The budget that the counts below were worked out for."""
    learn_until: int = 0
    trial_steps: int = 0
    measure_until: int | None = None
    """Set once the learner has finished."""
    measured_from: int = 0
    """The first of `trials` that the finished options played."""
    trials: list[Trial] = field(default_factory=list)
    remarks: dict[str, Any] = field(default_factory=dict)


class Checkpoint:
    """Lies in a folder of its own, so that the edge's old weights stay until the new are whole."""

    def __init__(self, folder: RunFolder, name: str, recipe: dict[str, Any]) -> None:
        self._folder, self._name, self._place = folder, name, folder.training(name)
        self._path, self._edge = self._place / "progress.json", self._place / "edge.json"
        self.progress, self._curve = Progress(recipe), []
        saved = read_json(self._path, "recipe") if self._path.exists() else {}
        self.begun = saved.get("recipe") == recipe
        """Whether this very training was interrupted."""
        if self.begun:
            with blaming(self._path):
                del saved["format_version"]
                saved["trials"] = [Trial(*trial) for trial in saved["trials"]]
                self.progress = Progress(**saved)
            self._curve = _read_rows(self._place / CURVE)

    def edge(self) -> Edge | None:
        """As it was last saved in this training."""
        return Edge.load(self._edge) if self.begun and self._edge.exists() else None

    def begin(self, goes_on: bool) -> None:
        """If the training `goes_on` from the finished edge, so does the curve."""
        if not self.begun:
            discard(self._folder, self._name)
            self._curve = _read_rows(self._folder.curve(self._name)) if goes_on else []
        self.save()

    def save(self, edge: Edge | None = None, options: MultiOption | None = None) -> None:
        if edge:
            replace(edge, options=options or edge.options).save(self._edge)
        write_json(self._path, asdict(self.progress))

    def add_point(self, point: Point) -> None:
        self._curve.append(["" if value is None else str(value) for value in point])
        with replacing(self._place / CURVE) as scratch, scratch.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([Point._fields, *self._curve])
        self.save()


def finish(folder: RunFolder, name: str) -> None:
    """The edge is saved: keep the curve beside it, and drop the rest."""
    if (curve := folder.training(name) / CURVE).exists():
        curve.replace(folder.curve(name))
    discard(folder, name)


def discard(folder: RunFolder, name: str) -> None:
    shutil.rmtree(folder.training(name), ignore_errors=True)
    if (place := folder.edge(name).parent).exists() and not any(place.iterdir()):
        place.rmdir()


def _read_rows(path: Path) -> list[list[str]]:
    return list(csv.reader(read_text(path).splitlines()))[1:] if path.exists() else []

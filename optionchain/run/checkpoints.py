"""An edge in training: its curve so far, and what an interrupted command goes on from."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from options.edge import Edge
from options.multi_option import MultiOption
from options.storage import VERSION, load_edge, save_edge
from options.training.curve import COLUMNS, Point
from options.training.progress import Progress
from rollouts.storage.files import blaming, read_json, read_text, replacing, write_json
from rollouts.storage.keys import as_json, restored, stored
from rollouts.storage.run_folder import CURVE, LATEST, RunFolder


class Checkpoint:
    """An edge in training, saved in a folder of its own so that the old weights stay until the new
    are whole.

    `changes` are the run's settings that are not the defaults.
    """

    def __init__(self, folder: RunFolder, edge: Edge, changes: dict[str, Any]) -> None:
        self._folder, self._edge, self._place = folder, edge, folder.training(edge.name)
        self._path, self._edge_path = self._place / "progress.json", self._place / "edge.json"
        self._recipe = as_json(
            {
                "built_from": edge.record.built_from,
                "settings": edge.record.config,
                "changes": changes,
            }
        )
        self.progress, self._curve = Progress([]), list[list[str]]()

    def resume(self) -> bool:
        """Take up this very training, if it was interrupted. Any other starts afresh."""
        if not self._path.exists():
            return False
        saved = read_json(self._path, "recipe", version=VERSION)
        with blaming(self._path):
            if saved["format_version"] == 1 or saved["recipe"] != self._recipe:
                return False
            self.progress, self._curve = restored(Progress, saved), _read_rows(self._place / CURVE)
        return True

    def saved_edge(self) -> Edge | None:
        """The edge as it was last saved in this training, if it was."""
        return load_edge(self._edge_path) if self._edge_path.exists() else None

    def begin(self, goes_on: bool) -> None:
        """Start a new checkpoint. If the training `goes_on` from the finished edge, so does the
        curve."""
        discard(self._folder, self._edge.name)
        self._curve = _read_rows(self._folder.curve(self._edge.name)) if goes_on else []
        self.save()

    def save(self, options: MultiOption | None = None) -> None:
        if options:
            save_edge(replace(self._edge, options=options), self._edge_path)
        write_json(self._path, {"recipe": self._recipe, **stored(self.progress)}, VERSION)

    def add_point(self, point: Point) -> None:
        self._curve.append(["" if value is None else str(value) for value in point])
        with replacing(self._place / CURVE) as scratch, scratch.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([COLUMNS, *self._curve])
        self.save()


def finish(folder: RunFolder, name: str) -> None:
    """Move the curve beside an edge that has been saved, and remove its checkpoint."""
    if (curve := folder.training(name) / CURVE).exists():
        curve.replace(folder.curve(name))
    shutil.rmtree(folder.edge(name).with_name(LATEST), ignore_errors=True)
    discard(folder, name)


def discard(folder: RunFolder, name: str) -> None:
    shutil.rmtree(folder.training(name), ignore_errors=True)
    if (place := folder.training(name).parent).exists() and not any(place.iterdir()):
        place.rmdir()


def _read_rows(path: Path) -> list[list[str]]:
    return list(csv.reader(read_text(path).splitlines()))[1:] if path.exists() else []

"""Watching a run's objects, single or alike, from frame to frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from object_recognition.detectors.crowd import DataAssociation
from object_recognition.detectors.grid import MAX_GROUND
from object_recognition.focus.incremental import RunningFocus, SingleDetector
from rollouts.tracks import instance_names
from rollouts.util.compiled import compiled

if TYPE_CHECKING:
    from object_recognition.objects import Objects


class Tracker:
    """Follows the `wanted` objects and groups, by default all.

    `names` lists the single objects, then the instances of the crowds, then those of the grids.
    """

    def __init__(self, objects: "Objects", wanted: Sequence[str] | None = None) -> None:
        wanted = objects.names if wanted is None else wanted
        counts = {name: count for name, count in objects.counts.items() if name in wanted}
        self.singles = SingleDetector(
            objects.models, [name for name in wanted if name not in counts]
        )
        self.names = list(self.singles.names)
        for name, count in counts.items():
            self.names += instance_names(name, count)
        self._crowds = [
            (RunningFocus(crowd.model), objects.sizes[name], counts[name], DataAssociation(crowd))
            for name, crowd in objects.crowds.items()
            if name in counts
        ]
        self._boxes = [
            (index, objects.sizes[name], objects.levels[name])
            for index, name in enumerate(self.singles.names)
            if name in objects.levels
        ]
        self._grids = [grid for name, grid in objects.grids.items() if name in counts]
        self._shares: list[np.ndarray] = []

    def see(self, frame: np.ndarray) -> np.ndarray:
        """(names, 2) positions in a uint8 (H, W, C) frame; NaN where absent."""
        found = [self.singles.see(frame) if self.singles.names else np.empty((0, 2))]
        for index, size, level in self._boxes:
            _snap(found[0][index], frame, *size, level)
        for running, size, count, roll_call in self._crowds:
            found.append(roll_call(running.model.peaks(running.scores(frame), size, count)))
        self._shares = [grid.confidences(frame) for grid in self._grids]
        for grid, shares in zip(self._grids, self._shares, strict=True):
            found.append(np.where(shares[:, None] >= 1 - MAX_GROUND, grid.places, np.nan))
        return np.concatenate(found)

    def see_with_confidences(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`see`, and (names,) confidences from 0 to 1 that the objects are there."""
        positions = self.see(frame)
        parts = [self.singles.confidences()]
        for running, size, count, _ in self._crowds:
            found = positions[sum(map(len, parts)) :][:count]
            parts.append(running.model.peak_confidences(running.maps[-1], size, found))
        return positions, np.concatenate(parts + self._shares)


@compiled
def _snap(centre: np.ndarray, frame: np.ndarray, height: int, width: int, level: int) -> None:
    """Move a (2,) centre, in place, onto the one box within a pixel that is all of that level.

    In a grey frame little tells two objects apart, and a net is half a pixel off where they touch.
    """
    if np.isnan(centre[0]):
        return
    top, left = round(centre[0] - (height - 1) / 2), round(centre[1] - (width - 1) / 2)
    fits = [
        (row, col)
        for row in range(max(top - 1, 0), min(top + 1, frame.shape[0] - height) + 1)
        for col in range(max(left - 1, 0), min(left + 1, frame.shape[1] - width) + 1)
        if (frame[row : row + height, col : col + width] == level).all()
    ]
    if len(fits) == 1:
        centre[0], centre[1] = fits[0][0] + (height - 1) / 2, fits[0][1] + (width - 1) / 2

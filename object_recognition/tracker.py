"""Tracking a run's objects, single or alike, from frame to frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from object_recognition.detectors.crowd import CrowdDetector
from object_recognition.detectors.single import SingleDetector
from rollouts.tracks import instance_names

if TYPE_CHECKING:
    from object_recognition.objects import Objects


class Tracker:
    """Follows the `wanted` objects and groups, by default all, with the objects' own settings.

    `names` lists the single objects, then the instances of the crowds, then those of the grids.
    """

    def __init__(self, objects: "Objects", wanted: Sequence[str] | None = None) -> None:
        wanted = objects.names if wanted is None else wanted
        counts = {name: count for name, count in objects.counts.items() if name in wanted}
        boxes = {
            n: (*objects.sizes[n], level) for n, level in objects.levels.items() if n in wanted
        }
        self.singles = SingleDetector(
            objects.models, [name for name in wanted if name not in counts], boxes
        )
        self.names = list(self.singles.names)
        for name, count in counts.items():
            self.names += instance_names(name, count)
        self.objects = objects
        self._crowds = [
            CrowdDetector(crowd, objects.sizes[name], objects.settings)
            for name, crowd in objects.crowds.items()
            if name in counts
        ]
        self._grids = [grid for name, grid in objects.grids.items() if name in counts]

    def see(self, frame: np.ndarray) -> np.ndarray:
        """(names, 2) positions in a uint8 (H, W, C) frame; NaN where absent."""
        found = [self.singles.see(frame), *(crowd.see(frame) for crowd in self._crowds)]
        for grid in self._grids:
            found.append(
                np.where(grid.standing(frame, self.objects.settings)[:, None], grid.places, np.nan)
            )
        return np.concatenate(found)

    def see_with_confidences(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`see`, and (names,) confidences from 0 to 1 that the objects are there."""
        positions = self.see(frame)
        moving = [self.singles.confidences(), *(crowd.confidences() for crowd in self._crowds)]
        return positions, np.concatenate(moving + [grid.confidences(frame) for grid in self._grids])

"""Watching a run's objects, single or alike, from frame to frame."""

from collections.abc import Sequence

import numpy as np

from object_recognition.crowds import RollCall
from object_recognition.objects import Objects
from object_recognition.tracking import RunningFocus, Tracker
from rollouts.tracks import instance_names


class Watch:
    """Follows the `wanted` objects and groups, by default all.

    `names` lists the single objects, then the instances of the crowds, then those of the grids.
    """

    def __init__(self, objects: Objects, wanted: Sequence[str] | None = None) -> None:
        wanted = objects.names if wanted is None else wanted
        counts = {name: count for name, count in objects.counts.items() if name in wanted}
        self.singles = Tracker(objects.models, [name for name in wanted if name not in counts])
        self.names = list(self.singles.names)
        for name, count in counts.items():
            self.names += instance_names(name, count)
        self._crowds = [
            (RunningFocus(crowd.model), objects.sizes[name], counts[name], RollCall(crowd))
            for name, crowd in objects.crowds.items()
            if name in counts
        ]
        self._grids = [grid for name, grid in objects.grids.items() if name in counts]

    def see(self, frame: np.ndarray) -> np.ndarray:
        """(names, 2) positions in a uint8 (H, W, C) frame; NaN where absent."""
        found = [self.singles.see(frame)]
        for running, size, count, roll_call in self._crowds:
            found.append(roll_call(running.model.peaks(running.scores(frame), size, count)))
        for grid in self._grids:
            found.append(np.where(grid.standing(frame)[:, None], grid.places, np.nan))
        return np.concatenate(found)

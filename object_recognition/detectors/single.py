"""Single objects, such as a paddle or a ball. Each has a focus model of its own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from object_recognition.detectors.player import PlayerFilter
from object_recognition.detectors.smear import SmearFilter
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.incremental import IncrementalFocus
from rollouts.util.compiled import compiled


class SingleDetector:
    """Finds the named objects, which have no parents. Call `refresh` after refitting a model.

    `boxes` has the height and width, in pixels, and the grey level of those that are plain boxes.
    An object that has one of the `filters` is followed by that, and not by its model alone.
    One whose model has a `box_size` is placed where the newer of two pooled frames shows it.
    """

    def __init__(
        self,
        models: ModelCollectionDAG,
        names: Sequence[str],
        boxes: Mapping[str, tuple[int, int, int]] | None = None,
        filters: Mapping[str, PlayerFilter] | None = None,
    ) -> None:
        self.filters = filters or {}
        self.models, self.names, self._boxes = models, names, boxes or {}
        self.confidences = [0.0] * len(names)
        """How sure each model was of its best cell in the last frame, from 0 to 1."""
        self.doubts = [False] * len(names)
        """Whether each model saw two candidates in the last frame."""
        sizes = {name: models[name].box_size for name in names}
        self._smears = {name: SmearFilter(size) for name, size in sizes.items() if size}
        self.refresh()

    def reset(self) -> None:
        """Prepare for a game's first frame."""
        for each in self.filters.values():
            each.reset()
        for smear in self._smears.values():
            smear.reset()

    def resume(self, name: str, path: np.ndarray, starts: np.ndarray) -> None:
        """Go on from the last of N steps, given an object's (N, 2) path and the games' starts."""
        if name in self.filters:
            self.filters[name].resume(path, starts)
        if name in self._smears:
            self._smears[name].resume(path[-1:] if starts[-1:].any() else path)

    def refresh(self) -> None:
        """See with the weights that the models have now."""
        self._focus = {name: IncrementalFocus(self.models[name]) for name in self.names}
        for each in self.filters.values():
            each.refresh()

    def see(
        self, frame: np.ndarray, blobs: np.ndarray | None = None, action: int | None = None
    ) -> np.ndarray:
        """Find the (names, 2) positions in a uint8 (H, W, C) frame; NaN where absent.

        The frame's `INSTANCE` (n,) `blobs` save a filter the work of finding them. The `action`
        that has led to the frame tells a filter where to expect the player.
        """
        positions = np.empty((len(self._focus), 2))
        for index, (name, focus) in enumerate(self._focus.items()):
            scores = focus.scores(frame)
            if name in self.filters:
                row, col, confidence, is_in_doubt = self.filters[name].locate(
                    frame, scores, blobs, action
                )
            else:
                row, col, confidence, is_in_doubt = focus.model.locate(scores)
            positions[index] = row, col
            self.confidences[index], self.doubts[index] = confidence, is_in_doubt
            if name in self._boxes:
                _snap(positions[index], frame, *self._boxes[name])
            if name in self._smears:
                self._smears[name].correct(positions[index], frame)
                if math.isnan(positions[index, 0]) and not math.isnan(row):  # it was a look-alike
                    self.confidences[index] = 0.0
        return positions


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

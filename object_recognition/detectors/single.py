"""Single objects, such as a paddle or a ball. Each has a focus model of its own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.incremental import IncrementalFocus
from rollouts.util.compiled import compiled


class SingleDetector:
    """Finds the named objects, which have no parents. Call `refresh` after refitting a model.

    `boxes` has the height and width, in pixels, and the grey level of those that are plain boxes.
    """

    def __init__(
        self,
        models: ModelCollectionDAG,
        names: Sequence[str],
        boxes: Mapping[str, tuple[int, int, int]] | None = None,
    ) -> None:
        self.models, self.names, self._boxes = models, names, boxes or {}
        self.refresh()

    def refresh(self) -> None:
        """See with the weights that the models have now."""
        self._focus = {name: IncrementalFocus(self.models[name]) for name in self.names}
        self._doubts = dict.fromkeys(self.names, False)
        self._confidences = dict.fromkeys(self.names, 0.0)

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the (names, 2) positions in a uint8 (H, W, C) frame; NaN where absent."""
        positions = np.full((len(self._focus), 2), np.nan)
        for position, (name, focus) in zip(positions, self._focus.items(), strict=True):
            model = focus.model
            row, col, self._confidences[name], self._doubts[name] = _decode(
                focus.scores(frame),
                model.logit_mask,
                model.preference,
                model.sure_logit,
                model.centres,
                model.stride,
            )
            if self._confidences[name] >= model.net_params["threshold"]:
                position[:] = row, col
            if name in self._boxes:
                _snap(position, frame, *self._boxes[name])
        return positions

    def doubts(self) -> list[bool]:
        """For each name, whether its model saw two candidates in the last frame."""
        return list(self._doubts.values())

    def confidences(self) -> np.ndarray:
        """How sure each model was of its best cell in the last frame, from 0 to 1."""
        return np.array(list(self._confidences.values()))


@compiled
def _decode(
    scores: np.ndarray,
    logit_mask: np.ndarray,
    preference: np.ndarray,
    sure_logit: float,
    centres: np.ndarray,
    stride: int,
) -> tuple[float, float, float, bool]:
    """`ModelFocusCNN.forward` for one frame's (cells, 3) scores: the best row, its column and its
    confidence; and whether the model detects the object in places far apart."""
    best, highest = 0, -math.inf
    top, left, bottom, right = math.inf, math.inf, -math.inf, -math.inf
    for cell in range(len(scores)):
        logit = np.float64(scores[cell, 0] + logit_mask[cell])
        if logit > sure_logit:
            logit += preference[cell]
        if logit > 0:
            top, bottom = min(top, centres[cell, 0]), max(bottom, centres[cell, 0])
            left, right = min(left, centres[cell, 1]), max(right, centres[cell, 1])
        if logit > highest:
            best, highest = cell, logit
    return (
        centres[best, 0] + np.float64(scores[best, 1]) * stride,
        centres[best, 1] + np.float64(scores[best, 2]) * stride,
        1 / (1 + math.exp(-np.float64(scores[best, 0]))),
        max(bottom - top, right - left) > 2 * stride,
    )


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

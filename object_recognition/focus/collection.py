"""`ModelCollectionDAG`: focus models by name, where a child may see its parents removed."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from object_recognition.focus.model import ModelFocusCNN
from rollouts.errors import UsageError, unknown

AugmentFn = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes uint8 (N, H, W, C) frames and a parent's (N, 2) positions; gives new frames."""


def remove_mean(
    frames: np.ndarray, positions: np.ndarray, size: tuple[int, int] | None = None
) -> np.ndarray:
    """Copy the frames, with a window at each position painted the mean colour of its rim.

    `size` is the window's height and width: by default a square, an eighth of the frame's longer
    side. A frame whose position is NaN stays as it is.
    """
    result = np.array(frames)
    half = np.array(size or (max(result.shape[1:3]) / 8,) * 2) / 2
    for frame, position in zip(result, np.asarray(positions), strict=True):
        if np.isnan(position).any():
            continue
        top, left = np.maximum(np.ceil(position - half), 0).astype(int)
        bottom, right = np.maximum(np.floor(position + half) + 1, 0).astype(int)
        rim = np.zeros(frame.shape[:2], bool)
        rim[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = True
        rim[top:bottom, left:right] = False
        frame[top:bottom, left:right] = frame[rim].mean(axis=0).round() if rim.any() else 0
    return result


class ModelCollectionDAG(dict[str, ModelFocusCNN]):
    """Focus models by name, which run in order. Parents must be added before their children."""

    def __init__(self, models: Mapping[str, ModelFocusCNN] | None = None) -> None:
        super().__init__(models or {})
        self._augments: dict[str, list[tuple[AugmentFn, str]]] = {}

    @property
    def names(self) -> list[str]:
        return list(self)

    def __missing__(self, name: str) -> ModelFocusCNN:
        raise unknown("object", name, self)

    def add_model(
        self,
        name: str,
        model: ModelFocusCNN,
        parents: Sequence[str] = (),
        augment_fn: AugmentFn | None = None,
    ) -> None:
        """Add a model, which sees the frames after `augment_fn` has run once for each parent."""
        if name in self:
            raise UsageError(f'There is already a focus model named "{name}".')
        for parent in parents:
            if parent not in self:
                raise unknown("object", parent, self)
        self[name] = model
        self._augments[name] = [(augment_fn, parent) for parent in parents] if augment_fn else []

    def forward(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Each object's (N, 2) positions in a batch of frames; NaN where it is absent."""
        found: dict[str, np.ndarray] = {}
        for name, model in self.items():
            seen = model.check_frames(frames)
            for augment_fn, parent in self._augments.get(name, ()):
                seen = augment_fn(seen, found[parent])
            found[name] = model(seen).positions
        return found

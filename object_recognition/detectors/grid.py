"""Grids: alike objects that stand in fixed places until they vanish, such as bricks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from object_recognition.settings import GridSettings
from rollouts.errors import UsageError
from rollouts.settings import Settings
from rollouts.storage.keys import array
from rollouts.util.compiled import compiled, plain


@dataclass(frozen=True)
class Grid:
    """K numbered instances, row by row."""

    places: np.ndarray = array("places")
    """(K, 2) centres of the cells, in pixels."""
    size: np.ndarray = array("size")
    """(2,) height and width of the box that is read at each cell."""
    templates: np.ndarray = array("looks")
    """(K, pixels, C) levels of each cell while it stands."""
    ground: np.ndarray = array("ground")
    """(C,) colour of the background, which shows once a cell is gone."""

    @classmethod
    def at(cls, places: np.ndarray, size: np.ndarray) -> "Grid":
        """Make a grid of supplied objects, whose pixels are never read."""
        return cls(places, size, np.zeros((len(places), int(size.prod()), 0)), np.zeros(0))

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns that are read, (K, pixels) each."""
        return pixels_at(self.places, self.size)

    @cached_property
    def _least_shape(self) -> list[int]:
        return [*(int(np.abs(index).max()) + 1 for index in self.pixels), len(self.ground)]

    @cached_property
    def halfway(self) -> np.ndarray:
        """Half the distance from each template to the ground, (K, pixels), in grey levels."""
        return np.abs(self.templates - self.ground).sum(axis=2) / 2

    def standing(self, frame: np.ndarray, settings: Settings) -> np.ndarray:
        """Which of the K cells stand in a uint8 (H, W, C) frame. A covered cell still stands."""
        return self.confidences(frame) >= settings[GridSettings].min_presence

    def confidences(self, frame: np.ndarray) -> np.ndarray:
        """The (K,) share of each cell's pixels that does not look like the ground."""
        # Compiled code checks no index.
        if any(have < need for have, need in zip(frame.shape, self._least_shape, strict=False)):
            raise UsageError(f"The grid does not fit into a frame of the shape {frame.shape}.")
        bare = _bare(plain(frame), *self.pixels, self.ground, self.halfway)
        return 1 - bare / self.templates.shape[1]


@compiled
def _bare(
    frame: np.ndarray, rows: np.ndarray, cols: np.ndarray, ground: np.ndarray, halfway: np.ndarray
) -> np.ndarray:
    """Count, for each of K cells, the pixels that differ from the ground by under `halfway`."""
    counts = np.zeros(len(rows))
    for k in range(len(rows)):
        count = 0
        for p in range(rows.shape[1]):
            gap = np.float32(0)
            for c in range(len(ground)):
                gap += abs(np.float32(frame[rows[k, p], cols[k, p], c]) - ground[c])
            count += gap < halfway[k, p]
        counts[k] = count
    return counts


def pixels_at(places: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns, (..., pixels) each, of boxes with (..., 2) centres."""
    corners = np.round(places - (size - 1) / 2).astype(int)
    rows, cols = np.indices(size.tolist()).reshape(2, -1)
    return corners[..., :1] + rows, corners[..., 1:] + cols

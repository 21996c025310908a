"""The map of each step: the picture of the room with no object in it."""

import zlib
from typing import NamedTuple

import cv2
import numpy as np

from rollouts.scenes import CELL_SIDE, CELLS


class MapView(NamedTuple):
    """The part of the map that one frame shows. It is kept compressed, since a run has many."""

    shape: tuple[int, ...]
    content: bytes

    @classmethod
    def of(cls, picture: np.ndarray) -> "MapView":
        return cls(picture.shape, zlib.compress(picture.tobytes(), level=1))

    def picture(self) -> np.ndarray:
        """The uint8 (H, W, 3) colours. What has not been seen yet is black."""
        return np.frombuffer(zlib.decompress(self.content), np.uint8).reshape(self.shape)


def map_around(views: list[MapView] | None, positions: np.ndarray) -> np.ndarray:
    """The mean colours of the cells around (N, 2) positions, each in its own step's view.

    Gives (N, CELLS * CELLS * 3), row by row. Beyond the frame, and with no `views`, all is black.
    """
    cells = np.zeros((len(positions), CELLS, CELLS, 3), np.uint8)
    last = None
    for step, view in enumerate(views or ()):
        if view is not last:
            last, picture = view, view.picture()
        side = CELLS * max(round(CELL_SIDE * max(picture.shape[:2])), 2)
        top, left = np.round(positions[step] - (side - 1) / 2)
        window = cv2.warpAffine(picture, np.array([[1, 0, -left], [0, 1, -top]]), (side, side))
        cells[step] = cv2.resize(window, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return cells.reshape(len(cells), -1)

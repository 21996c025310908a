"""The map as an occupancy grid: how much of each cell is unlike the floor, whatever its colour."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from object_recognition.catalogue import Catalogue
from rollouts.maps import MapView
from rollouts.scenes import Scenes, positions_of

CELLS_ALONG = 105
"""The frame's longer side has about so many cells."""
MAP_INTERVAL = 8
"""The map is read again once in so many steps."""


@dataclass(frozen=True)
class Occupancy:
    """Makes occupancy grids of one game's maps. Distances in the world model are in its cells."""

    cell: int
    """The side of a cell, in pixels."""
    shape: tuple[int, int]
    """The rows and columns of cells."""
    playfield: tuple[slice, slice]
    """The pixels among which the player moves. Their commonest colour is that of the floor."""
    slack: int
    """Grey levels within which a colour is that of the floor."""

    @classmethod
    def of(cls, catalogue: Catalogue, scenes: Scenes) -> "Occupancy":
        """The grid of a game, given scenes in some of which the player shows."""
        (height, width), players = catalogue.frame_size, scenes.instances[:, 0]
        cell = max(round(max(height, width) / CELLS_ALONG), 1)
        places = positions_of(players[players["unseen"] == 0])
        margin = int(np.median(np.maximum(players["height"], players["width"])))
        low, high = np.quantile(places, [0.002, 0.998], axis=0).astype(int).tolist()
        rows, cols = (
            slice(max(a - margin, 0), b + margin + 1) for a, b in zip(low, high, strict=True)
        )
        return cls(cell, (height // cell, width // cell), (rows, cols), catalogue.segmenter.slack)

    def cells(self, positions: np.ndarray) -> np.ndarray:
        """The int (..., 2) row and column of the cell that holds each position in pixels."""
        return ((positions + 0.5) // self.cell).clip(0, np.subtract(self.shape, 1)).astype(int)

    def grid(self, view: MapView) -> np.ndarray:
        """The float32 (rows, columns) share of each cell's pixels that are not floor."""
        picture = view.picture()
        sample = picture[self.playfield][::2, ::2].reshape(-1, 3)
        shades = (sample // 32) @ (64, 8, 1)
        floor = np.median(sample[shades == np.bincount(shades).argmax()][::4], axis=0)
        is_floor = cv2.inRange(picture, floor - self.slack, floor + self.slack)
        blocks = is_floor[: self.shape[0] * self.cell, : self.shape[1] * self.cell]
        shares = cv2.resize(blocks, self.shape[::-1], interpolation=cv2.INTER_AREA)
        return 1 - shares.astype(np.float32) / 255

    def grids(self, views: list[MapView]) -> Iterator[tuple[slice, np.ndarray]]:
        """Each stretch of `MAP_INTERVAL` steps, with the grid of the view in its middle."""
        last = None
        for first in range(0, len(views), MAP_INTERVAL):
            view = views[min(first + MAP_INTERVAL // 2, len(views) - 1)]
            if view is not last:
                last, grid = view, self.grid(view)
            yield slice(first, first + MAP_INTERVAL), grid


def patches(grid: np.ndarray, radius: tuple[int, int]) -> np.ndarray:
    """The (rows, columns, h, w) patch around each cell of a grid, as a view. A patch reaches
    `radius` rows and columns each way."""
    rows, cols = radius
    return sliding_window_view(padded(grid, radius), (2 * rows + 1, 2 * cols + 1))


def padded(grid: np.ndarray, radius: tuple[int, int]) -> np.ndarray:
    """A grid with `radius` more rows and columns on each side, all of which are occupied."""
    rows, cols = radius
    return cv2.copyMakeBorder(grid, rows, rows, cols, cols, cv2.BORDER_CONSTANT, value=[1])

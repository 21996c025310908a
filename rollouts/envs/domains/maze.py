"""`OptionChain/Maze-v0`: pellets and a ghost, in a new maze in each game."""

from itertools import product
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from rollouts.envs.domains.boxes import SIDE, Box, BoxWorld

WAYS = ((-1, 0), (1, 0), (0, -1), (0, 1))
MOVES = ((0, 0), *WAYS)
CELLS, PITCH, WALL = 5, 16, 4
"""The cells along each side; and the pixels from one cell to the next, and across a wall."""
LOOPS = 5
"""The passages beyond those that join all cells."""
SPEED = 2
"""Pixels a step of the player. The ghost moves by one."""
LIVES = 3
SPRITE, PELLET = 8, 2
"""The side of the player and of the ghost, and that of a pellet, in pixels."""
LEVELS = {"Wall": 70, "Pellet": 170, "Ghost": 120, "Player": 255, "Trousers": 210}
"""Grey levels. The lower half of the player has that of its trousers."""


class Maze(BoxWorld):
    """Stay, up, down, left or right.

    Each cell has a pellet, which gives 1. The ghost wanders, and touching it costs one of three
    lives. A game ends with the last life or the last pellet.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(MOVES), render_mode)

    def set_up(self) -> None:
        self.walls, self.lives = self._new_walls(), LIVES
        cells = list(product(range(CELLS), repeat=2))
        self.player = _in_cell(cells.pop(self.np_random.integers(len(cells))), SPRITE)
        self.pellets = [_in_cell(cell, PELLET) for cell in cells]
        self.is_eaten = [False] * len(cells)
        self._place_ghost()

    def advance(self, action: int) -> tuple[float, bool]:
        rows, cols = MOVES[action]
        if self._is_free(moved := self.player.moved(SPEED * rows, SPEED * cols)):
            self.player = moved
        self._move_ghost()
        eaten_before = sum(self.is_eaten)
        for index, pellet in enumerate(self.pellets):
            self.is_eaten[index] |= pellet.overlaps(self.player)
        if self.ghost.overlaps(self.player):
            self.lives -= 1
            self._place_ghost()
        return float(sum(self.is_eaten) - eaten_before), self.lives == 0 or all(self.is_eaten)

    def draw(self) -> np.ndarray:
        frame = np.where(self.walls, LEVELS["Wall"], 0).astype(np.uint8)
        for pellet, is_eaten in zip(self.pellets, self.is_eaten, strict=True):
            frame[pellet.pixels] = 0 if is_eaten else LEVELS["Pellet"]
        frame[self.ghost.pixels] = LEVELS["Ghost"]
        frame[self.player.pixels] = LEVELS["Player"]
        frame[self.player.pixels][SPRITE // 2 :] = LEVELS["Trousers"]
        return frame

    def describe(self) -> dict[str, Any]:
        objects = {"Player": (*self.player.centre, 1.0), "Ghost": (*self.ghost.centre, 1.0)}
        for number, pellet in enumerate(self.pellets):
            objects[f"Pellet{number}"] = (*pellet.centre, float(not self.is_eaten[number]))
        return {"objects": objects, "lives": self.lives}

    def _new_walls(self) -> np.ndarray:
        """bool (SIDE, SIDE): walls whose passages are a random spanning tree, and `LOOPS` more."""
        cells = np.array(list(product(range(CELLS), repeat=2)))
        are_neighbours = np.triu(np.abs(cells[:, None] - cells).sum(axis=2) == 1)
        weights = are_neighbours * (1 + self.np_random.random(are_neighbours.shape))
        is_open = minimum_spanning_tree(weights).toarray() > 0
        closed = np.flatnonzero(are_neighbours & ~is_open)
        is_open.flat[self.np_random.choice(closed, LOOPS, replace=False)] = True
        walls = np.ones((SIDE, SIDE), bool)
        for first, second in np.argwhere(is_open):
            (top, left), (bottom, right) = PITCH * cells[first] + WALL, PITCH * (cells[second] + 1)
            walls[top:bottom, left:right] = False
        return walls

    def _is_free(self, box: Box) -> bool:
        return not self.walls[box.pixels].any()

    def _place_ghost(self) -> None:
        """Put the ghost in the corner that is furthest from the player."""
        row, col = (0 if place > SIDE / 2 else CELLS - 1 for place in self.player.centre)
        self.ghost, self.heading = _in_cell((row, col), SPRITE), (0, 0)

    def _move_ghost(self) -> None:
        """In the middle of a cell the ghost takes a random way, and turns back only if it must."""
        ghost, first = self.ghost, _in_cell((0, 0), SPRITE)
        if (ghost.top - first.top) % PITCH == (ghost.left - first.left) % PITCH == 0:
            ways = [(r, c) for r, c in WAYS if self._is_free(ghost.moved(WALL * r, WALL * c))]
            ways = [(r, c) for r, c in ways if (-r, -c) != self.heading] or ways
            self.heading = ways[self.np_random.integers(len(ways))]
        self.ghost = ghost.moved(*self.heading)


def _in_cell(cell: tuple[int, ...], side: int) -> Box:
    """A square in the middle of a cell."""
    top, left = (PITCH * index + (PITCH + WALL - side) // 2 for index in cell)
    return Box(top, left, side, side)

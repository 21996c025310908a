"""The player's moves in one room, as a Markov decision process."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from options.world.moves import HEADINGS, LOST, MoveModel
from options.world.occupancy import padded, patches
from rollouts.util.compiled import compiled

MIN_FIT = 0.02
"""The player cannot be in a cell where the probability that it fits is lower."""
SURE_FIT = 1 / 3
"""A move into a cell where the probability that the player fits is lower is made less likely."""
CANDIDATES = 8
"""The most outcomes of an action that are considered, the likeliest first."""
MIN_PROBABILITY = 0.04
"""A less likely transition is left out."""
DEAD = 0
"""The number of the state in which a life is lost. Nothing leads out of it."""
_HASH_WEIGHTS = np.random.default_rng(0).integers(2**18, size=(2, 1024)).astype(float)


class Transitions(NamedTuple):
    """S states, and up to K transitions for each of A actions in each."""

    states: np.ndarray
    """int (rows, columns, HEADINGS): the number of each state, or -1 if it cannot be reached."""
    cells: np.ndarray
    """int (S, 2): the row and the column of each state."""
    successors: np.ndarray
    """int (S, A, K): the state that each transition leads to."""
    probabilities: np.ndarray
    """(S, A, K): the probability of each transition. Those that are left out come last, with 0."""


class Room:
    """What a `MoveModel` predicts for each cell of an occupancy grid."""

    def __init__(self, model: MoveModel, grid: np.ndarray) -> None:
        self.grid, self._outcomes = grid, model.outcomes
        # Most patches repeat, and the net need see only one of each.
        _, firsts, kinds = np.unique(_hashes(grid, model.radius), True, True)
        distinct = torch.from_numpy(patches(grid, model.radius)[np.divmod(firsts, grid.shape[1])])
        fits = model.fits(distinct).sigmoid().numpy()
        is_free = fits >= min(MIN_FIT, fits.max())
        self._fits = np.where(is_free, np.minimum(fits / SURE_FIT, 1), 0)[kinds].reshape(grid.shape)
        self._rows = (is_free.cumsum() - 1)[kinds].reshape(grid.shape)
        """For each free cell, its row in the tables of candidates."""
        heading, action = torch.arange(HEADINGS)[:, None], torch.from_numpy(model.actions)
        best = [
            model(part[:, None, None], heading, action)
            .softmax(dim=-1)
            .topk(min(CANDIDATES, len(model.outcomes)))
            for part in distinct[torch.from_numpy(is_free)].split(256)
        ]
        self._chances = torch.cat([part.values for part in best]).numpy()
        self._candidates = torch.cat([part.indices for part in best]).numpy()
        self._free_cells = np.argwhere(self._fits)

    def nearest_free(self, cell: np.ndarray) -> tuple[int, int]:
        """The nearest cell to a (2,) one in which the player fits."""
        if not self._fits[cell[0], cell[1]]:
            cell = self._free_cells[np.square(self._free_cells - cell).sum(axis=1).argmin()]
        return int(cell[0]), int(cell[1])

    def transitions(self, row: int, col: int) -> Transitions:
        """The states that can be reached from a free cell, with any heading."""
        tables = self._fits, self._rows, self._chances, self._candidates, self._outcomes
        return Transitions(*_explore(row, col, *tables))


def _hashes(grid: np.ndarray, radius: tuple[int, int]) -> np.ndarray:
    """A number for each cell's patch, (cells,), which only nearly equal patches share."""
    rows, cols = radius
    levels = padded(grid, radius)
    # Whole numbers this small are summed exactly.
    down, across = _HASH_WEIGHTS[0, : 2 * rows + 1], _HASH_WEIGHTS[1, : 2 * cols + 1]
    sums = cv2.sepFilter2D(np.round(16 * levels.astype(float)), cv2.CV_64F, across, down)
    return np.asarray(sums[rows:-rows, cols:-cols].ravel())


@compiled
def _explore(
    row: int,
    col: int,
    fits: np.ndarray,
    rows: np.ndarray,
    chances: np.ndarray,
    candidates: np.ndarray,
    outcomes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Transitions`, by a breadth-first search. The tables are a `Room`'s."""
    (height, width), (_, _, actions, choices) = fits.shape, chances.shape
    most = 1 + HEADINGS * np.count_nonzero(fits)
    states, queue = np.full((height, width, HEADINGS), -1, np.int32), np.empty((most, 3), np.int32)
    successors = np.zeros((most, actions, choices), np.int32)
    probabilities = np.zeros((most, actions, choices), np.float32)
    queue[DEAD], probabilities[DEAD, :, 0] = (0, 0, LOST), 1
    for heading in range(HEADINGS):
        states[row, col, heading], queue[1 + heading] = 1 + heading, (row, col, heading)
    state, count, weights = 1, 1 + HEADINGS, np.empty(choices)
    while state < count:
        row, col, heading = queue[state]
        for action in range(actions):
            chosen = candidates[rows[row, col], heading, action]
            for k in range(choices):
                r, c = row + outcomes[chosen[k], 0], col + outcomes[chosen[k], 1]
                fit = fits[r, c] if 0 <= r < height and 0 <= c < width else 0.0
                weights[k] = fit * chances[rows[row, col], heading, action, k]
            least, kept, total = MIN_PROBABILITY * weights.sum(), 0, 0.0
            for k in range(choices):
                if weights[k] <= least:
                    continue
                down, right, turned = outcomes[chosen[k]]
                after = DEAD if turned == LOST else states[row + down, col + right, turned]
                if after < 0:
                    after = states[row + down, col + right, turned] = count
                    queue[count] = row + down, col + right, turned
                    count += 1
                successors[state, action, kept] = after
                probabilities[state, action, kept] = weights[k]
                kept, total = kept + 1, total + weights[k]
            if not kept:  # Walls block every move, so the player stays.
                successors[state, action, 0], probabilities[state, action, 0] = state, 1.0
                kept, total = 1, 1.0
            for k in range(kept):
                probabilities[state, action, k] /= total
        state += 1
    return states, queue[:count, :2].copy(), successors[:count], probabilities[:count]

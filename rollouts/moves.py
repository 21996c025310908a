"""The direction in which each action moves the player."""

import numpy as np


def next_directions(moves: np.ndarray) -> np.ndarray:
    """The sign, on each axis, of the sum of the two moves that follow each step.

    `moves` is (N, 2), the move into each step. The result is (N - 2, 2).
    """
    return np.asarray(np.sign((moves[1:-1] + moves[2:]).round()))


def mean_directions(actions: np.ndarray, moves: np.ndarray, num_actions: int) -> np.ndarray:
    """The mean of `next_directions` after each action, (num_actions, 2), given (N,) actions.

    The mean is sum / (count + 5), so that it stays near 0 for an action that was seldom taken.
    """
    actions, directions = actions[:-2], next_directions(moves)
    sums = [np.bincount(actions, directions[:, axis], num_actions) for axis in (0, 1)]
    return np.transpose(sums) / (np.bincount(actions, minlength=num_actions)[:, None] + 5)


def clear_directions(means: np.ndarray) -> np.ndarray:
    """The signs of (actions, 2) `mean_directions`, with 0 where a mean is small for its axis."""
    sizes = np.abs(means)
    return np.where(sizes > np.maximum(sizes.max(axis=0) / 3, 0.05), np.sign(means), 0)

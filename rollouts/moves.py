"""How each action moves the player."""

import numpy as np


def next_ways(moves: np.ndarray) -> np.ndarray:
    """(N - 2, 2): -1, 0 or 1 for the two moves after each step, of (N, 2) moves into each."""
    return np.asarray(np.sign((moves[1:-1] + moves[2:]).round()))


def mean_ways(actions: np.ndarray, moves: np.ndarray, num_actions: int) -> np.ndarray:
    """(actions, 2): the mean of `next_ways` after each of (N,) actions. Near 0 for a rare one."""
    actions, ways = actions[:-2], next_ways(moves)
    sums = [np.bincount(actions, ways[:, axis], num_actions) for axis in (0, 1)]
    return np.transpose(sums) / (np.bincount(actions, minlength=num_actions)[:, None] + 5)


def clear_ways(means: np.ndarray) -> np.ndarray:
    """(actions, 2): the signs of (actions, 2) means, or 0 where one is small for its axis."""
    sizes = np.abs(means)
    return np.asarray(np.sign(means) * (sizes > np.maximum(sizes.max(axis=0) / 3, 0.05)))

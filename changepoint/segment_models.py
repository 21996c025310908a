"""What a segment of a trajectory may look like, and how long it may be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SegmentModel:
    """A segment as a weighted sum of functions of time, plus noise.

    Any such model plugs into the search. Each weight has a normal prior, with a deviation of one
    typical step of the trajectory, so a function's size says how much of it to expect.
    """

    name: str
    basis: Callable[[np.ndarray], list[np.ndarray]]
    """Takes (n,) steps since the segment began; gives one (n,) array for each function."""


def _still(t: np.ndarray) -> list[np.ndarray]:
    return [np.full(len(t), 3.0)]


def _steady(t: np.ndarray) -> list[np.ndarray]:
    return [*_still(t), 2 * t]


def _accelerating(t: np.ndarray) -> list[np.ndarray]:
    return [*_steady(t), 0.05 * t * t]


STILL = SegmentModel("still", _still)
STEADY = SegmentModel("steady", _steady)
ACCELERATING = SegmentModel("accelerating", _accelerating)


def length_prior(longest: int, shortest: int, typical: float) -> tuple[np.ndarray, np.ndarray]:
    """For lengths 1 to `longest`, the log chances that a segment is just so long, and at least so.

    The tail is heavy, so that no straight line is ever cut for its length alone.
    """
    scale = max(typical - shortest, shortest**0.5)  # with less, a cut at `shortest` would be a gain
    beyond = np.arange(1.0, longest + 2) - shortest
    log_total = np.log(scale + np.maximum(beyond, 0))
    at_least = np.log(scale) - log_total[:-1]
    return np.where(beyond[:-1] < 0, -np.inf, at_least - log_total[1:]), at_least

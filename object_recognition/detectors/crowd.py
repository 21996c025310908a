"""Crowds: alike objects that move, such as cars. One focus model finds them all."""

from dataclasses import dataclass

import numpy as np

from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.appearance import GroupProposal

MAX_INSTANCES = 40
SURPRISE = 10.0
"""In usual moves. A longer jump along an axis costs no more, so that a car can wrap around."""


@dataclass(frozen=True)
class Crowd:
    """K numbered instances."""

    model: ModelFocusCNN
    homes: np.ndarray
    """(K, 2): where each instance is first looked for."""
    strides: np.ndarray
    """(2,): the rows and the columns that an instance usually moves in a step, plus noise."""

    @classmethod
    def of(cls, model: ModelFocusCNN, throng: GroupProposal) -> "Crowd":
        """As many instances as were often proposed at once, numbered row by row."""
        centres = {t: np.array([blob.centre for blob in blobs]) for t, blobs in throng.items()}
        count = np.quantile([len(found) for found in centres.values()], 0.98, method="lower")
        homes = next(found for found in centres.values() if len(found) == count)[:MAX_INSTANCES]
        moves = [np.zeros((1, 2))]
        for t in centres.keys() & {t + 1 for t in centres}:
            gaps = np.abs(centres[t][:, None] - centres[t - 1])
            moves.append(gaps[np.arange(len(gaps)), gaps.sum(axis=2).argmin(axis=1)])
        strides = np.quantile(np.vstack(moves), 0.8, axis=0) + 1
        return cls(model, homes[np.lexsort(homes.T[::-1])], strides)


class DataAssociation:
    """Gives each sighting of a crowd the number of the instance that was last seen near it."""

    def __init__(self, crowd: Crowd) -> None:
        self._last, self._strides = crowd.homes.copy(), crowd.strides
        self._moves = np.zeros_like(self._last)

    def __call__(self, peaks: np.ndarray) -> np.ndarray:
        """(n, 2) positions in any order -> (K, 2), NaN for the instances not among them."""
        from scipy.optimize import linear_sum_assignment  # slow, and most runs have no crowd

        gaps = np.abs((self._last + self._moves)[:, None] - peaks) / self._strides
        instances, sightings = linear_sum_assignment(np.minimum(gaps, SURPRISE).sum(axis=2))
        found = np.full(self._last.shape, np.nan)
        found[instances] = peaks[sightings]
        moves = found - self._last
        self._moves = np.where(np.abs(moves) < SURPRISE * self._strides, moves, 0)
        self._last[instances] = peaks[sightings]
        return found

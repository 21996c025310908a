"""A learned model of what an arrival leads to, given where the tail then is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, softmax


@dataclass(frozen=True)
class OutcomeModel:
    """Offsets are the head's place along the line of contact minus the tail's, in pixels."""

    lead: float
    """The tail's place counts this many steps before the head reaches the line."""
    swing: float
    """How far the tail's path bows within a step, for each pixel by which it lags."""
    centre: float
    """The safest offset."""
    reach: float
    """This far from `centre`, half the arrivals bounce."""
    blur: float
    """Pixels over which the odds of a bounce fall by a factor of e."""
    weights: np.ndarray
    """(features, modes): a logistic regression of the mode, given a bounce."""

    def offsets(
        self, tail: np.ndarray, pushes: np.ndarray, times: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """(N, P) offsets at N arrivals, for P paths of the tail each.

        `tail`, (N, P, T + 1), is its place at steps 0 to T. `pushes`, (N, P, T), is how far each
        step's option would have moved it without lag. Contact falls between two steps, and a tail
        that lags carries on its old way for a part of the step before it turns.
        """
        when = np.clip(times - self.lead, 0, pushes.shape[2] - 1e-6)
        rows, step, part = np.arange(len(when)), when.astype(int), when[:, None] % 1
        start = tail[rows, :, step]
        move = tail[rows, :, step + 1] - start
        swing = self.swing * part * (1 - part) * (move - pushes[rows, :, step])
        return places[:, None] - (start + part * move + swing)

    def margins(self, offsets: np.ndarray) -> np.ndarray:
        """The log odds of a bounce."""
        return (self.reach - np.abs(offsets - self.centre)) / self.blur

    def log_bounce(self, offsets: np.ndarray) -> np.ndarray:
        return log_expit(self.margins(offsets))

    def features(self, offsets: np.ndarray, drifts: np.ndarray) -> np.ndarray:
        """(..., features), of offsets and of drifts that broadcast against them."""
        x = np.clip((offsets - self.centre) / self.reach, -1, 1)
        side, ones = np.tanh(4 * x), np.ones_like(x)
        drift = np.tanh(drifts) * ones
        return np.stack([ones, x, side, np.abs(x), drift, np.abs(drift), x * drift], axis=-1)

    def mode_chances(self, offsets: np.ndarray, drifts: np.ndarray) -> np.ndarray:
        """(..., modes), given a bounce."""
        return softmax(self.features(offsets, drifts) @ self.weights, axis=-1)

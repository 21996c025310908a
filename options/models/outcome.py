"""A learned model of what an arrival leads to, given how the tail meets it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from options.models.arrival import Arrivals
from options.models.base import softmax


class Meetings(NamedTuple):
    """N arrivals, each met by P paths of the tail. All is measured along the line of contact."""

    offsets: np.ndarray
    """(N, P): the head's place minus the tail's, in pixels."""
    slips: np.ndarray
    """(N, P): how fast that offset grows, in pixels a step."""


@dataclass(frozen=True)
class OutcomeModel:
    """The moment of contact is known only roughly, so a fast slip blurs every outcome."""

    lead: float
    """The tail's place counts this many steps before the head reaches the line."""
    swing: float
    """How far the tail's path bows within a step, for each pixel by which it lags."""
    centre: float
    """The safest offset."""
    delay: float
    """Steps after `lead` at which a hit or a miss is decided."""
    reach: float
    """This far from `centre`, half the arrivals bounce, when nothing slips."""
    sweep: float
    """Steps for which a slip can still bring the two together, which widens the reach."""
    blur: float
    """Pixels over which the odds of a bounce fall by a factor of e, when nothing slips."""
    jitter: float
    """Steps of doubt about the moment of contact."""
    weights: np.ndarray
    """(features, modes): a logistic regression of the mode, given a bounce."""

    def meet(self, tail: np.ndarray, pushes: np.ndarray, arrivals: Arrivals) -> Meetings:
        """`tail`, (N, P, T + 1), is its place at steps 0 to T. `pushes`, (N, P, T), is how far each
        step's option would have moved it without lag.

        Contact falls between two steps, and a tail that lags carries on its old way for a part of
        the step before it turns.
        """
        when = np.clip(arrivals.times - self.lead, 0, pushes.shape[2] - 1e-6)
        rows, step, part = np.arange(len(when)), when.astype(int), when[:, None] % 1
        start = tail[rows, :, step]
        move = tail[rows, :, step + 1] - start
        bow = self.swing * (move - pushes[rows, :, step])
        return Meetings(
            arrivals.places[:, None] - (start + part * move + part * (1 - part) * bow),
            arrivals.drifts[:, None] - (move + (1 - 2 * part) * bow),
        )

    def margins(self, meetings: Meetings) -> np.ndarray:
        """(N, P): the log odds of a bounce."""
        reach = self.reach + self.sweep * np.abs(meetings.slips)
        miss = np.abs(meetings.offsets + self.delay * meetings.slips - self.centre)
        return (reach - miss) / np.hypot(self.blur, self.jitter * meetings.slips)

    def log_bounce(self, meetings: Meetings) -> np.ndarray:
        return log_expit(self.margins(meetings))

    def features(self, meetings: Meetings, arrivals: Arrivals) -> np.ndarray:
        """(N, P, features)."""
        x = np.clip((meetings.offsets - self.centre) / self.reach, -1, 1)
        side = np.tanh(4 * x / (1 + np.abs(meetings.slips) / (2 * self.reach)))
        slope = np.tanh(arrivals.drifts / arrivals.speeds)
        given = [np.ones_like(slope), slope, np.abs(slope), np.log(arrivals.speeds) - 1]
        columns = [column[:, None] for column in (*given, 2 * arrivals.corners)]
        return np.stack(np.broadcast_arrays(*columns, x, side, np.abs(x)), axis=-1)

    def mode_chances(self, meetings: Meetings, arrivals: Arrivals) -> np.ndarray:
        """(N, P, modes), given a bounce."""
        return softmax(self.features(meetings, arrivals) @ self.weights)

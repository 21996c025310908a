"""A learned model of what an arrival leads to, given how the tail meets it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from options.approximators.base import softmax
from options.kinds.bounce.arrival import Arrivals
from rollouts.storage.keys import array, key


class Contacts(NamedTuple):
    """N arrivals, each met by P paths of the tail. All is measured along the line of contact."""

    offsets: np.ndarray
    """(N, P): the head's place minus the tail's, in pixels."""
    relative_velocities: np.ndarray
    """(N, P): how fast that offset grows, in pixels a step."""


@dataclass(frozen=True)
class OutcomeModel:
    """The moment of contact is known only roughly, so a high relative velocity blurs everything."""

    lead: float = key("lead")
    """The tail's place counts this many steps before the head reaches the line."""
    curvature: float = key("swing")
    """How far the tail's path bends within a step, for each pixel by which it lags."""
    centre: float = key("centre")
    """The safest offset."""
    delay: float = key("delay")
    """Steps after `lead` at which a hit or a miss is decided."""
    half_width: float = key("reach")
    """This far from `centre`, half the arrivals bounce, at no relative velocity."""
    sweep: float = key("sweep")
    """Steps for which their relative motion can still bring the two together."""
    blur: float = key("blur")
    """Pixels over which the odds of a bounce then fall by a factor of e."""
    jitter: float = key("jitter")
    """Steps of doubt about the moment of contact."""
    weights: np.ndarray = array("weights")
    """(features, modes): a logistic regression of the mode, given a bounce."""

    def meet(self, tail: np.ndarray, intended: np.ndarray, arrivals: Arrivals) -> Contacts:
        """`tail`, (N, P, T + 1), is its place at steps 0 to T. `intended`, (N, P, T), is how far
        each step's option would have moved it without lag.

        Contact falls between two steps, and a tail that lags carries on its old way for a part of
        the step before it turns.
        """
        when = np.clip(arrivals.times - self.lead, 0, intended.shape[2] - 1e-6)
        rows, step, part = np.arange(len(when)), when.astype(int), when[:, None] % 1
        start = tail[rows, :, step]
        move = tail[rows, :, step + 1] - start
        bend = self.curvature * (move - intended[rows, :, step])
        return Contacts(
            arrivals.places[:, None] - (start + part * move + part * (1 - part) * bend),
            arrivals.drifts[:, None] - (move + (1 - 2 * part) * bend),
        )

    def margins(self, contacts: Contacts) -> np.ndarray:
        """(N, P): the log odds of a bounce."""
        width = self.half_width + self.sweep * np.abs(contacts.relative_velocities)
        miss = np.abs(contacts.offsets + self.delay * contacts.relative_velocities - self.centre)
        return (width - miss) / np.hypot(self.blur, self.jitter * contacts.relative_velocities)

    def log_bounce(self, contacts: Contacts) -> np.ndarray:
        return log_expit(self.margins(contacts))

    def features(self, contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
        """(N, P, features)."""
        x = np.clip((contacts.offsets - self.centre) / self.half_width, -1, 1)
        side = np.tanh(4 * x / (1 + np.abs(contacts.relative_velocities) / (2 * self.half_width)))
        slope = np.tanh(arrivals.drifts / arrivals.speeds)
        given = [np.ones_like(slope), slope, np.abs(slope), np.log(arrivals.speeds) - 1]
        columns = [column[:, None] for column in (*given, 2 * arrivals.corners)]
        return np.stack(np.broadcast_arrays(*columns, x, side, np.abs(x)), axis=-1)

    def mode_chances(self, contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
        """(N, P, modes), given a bounce."""
        return softmax(self.features(contacts, arrivals) @ self.weights)

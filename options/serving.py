"""Serving: bringing an absent head into play."""

from dataclasses import dataclass

import numpy as np

from changepoint.interaction import appearance_cause
from rollouts.tracks import Tracks

LOST_AFTER = 8
"""Steps out of sight after which the head is lost, and not merely hidden."""
TRIES = 16
"""Steps for which the known action is tried before as many random ones are."""


@dataclass(frozen=True)
class Serve:
    """What the chain does for every option while the head is lost."""

    action: int | None
    """The game's action that makes the head appear; None if it comes by itself."""
    patience: int
    """Steps of absence after which random actions are tried."""

    @classmethod
    def learn(cls, tracks: Tracks, head: str) -> "Serve":
        action = appearance_cause(tracks.actions, tracks.path(head), tracks.starts)
        if action is not None:
            return cls(action, LOST_AFTER + TRIES)
        waits = np.diff(np.flatnonzero(tracks.starts | (tracks.attribute(head) != 0)))
        return cls(None, LOST_AFTER + 2 * int(waits.max(initial=0)))

    def act(self, absent_for: int, num_actions: int, rng: np.random.Generator) -> int | None:
        """The game's action to take in place of the options' own, or None to leave it to them."""
        if absent_for < LOST_AFTER:
            return None
        overdue = absent_for - self.patience
        if overdue >= 0 and overdue // TRIES % 2 == 0:
            return int(rng.integers(num_actions))
        return self.action

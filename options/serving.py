"""Serving: bringing the head into play."""

from dataclasses import dataclass

import numpy as np

from changepoint.interaction import onset_cause
from rewards.bounce_reward import LOST_AFTER, in_play
from rollouts.tracks import Tracks

TRIES = 16
"""Steps for which the known action is tried before as many random ones are."""


@dataclass(frozen=True)
class Serve:
    """What the chain does for every option while the head is lost."""

    action: int | None
    """The game's action that brings the head into play; None if it comes by itself."""
    patience: int
    """Steps out of play after which random actions are tried."""

    @classmethod
    def learn(cls, tracks: Tracks, head: str, normal: np.ndarray) -> "Serve":
        playing = in_play(tracks.path(head), tracks.starts, normal)
        action = onset_cause(tracks.actions, playing, tracks.starts)
        if action is not None:
            return cls(action, LOST_AFTER + TRIES)
        waits = np.diff(np.flatnonzero(tracks.starts | playing))
        return cls(None, LOST_AFTER + 2 * int(waits.max(initial=0)))

    def act(self, idle_for: int, num_actions: int, rng: np.random.Generator) -> int | None:
        """The game's action to take in place of the options' own, or None to leave it to them."""
        if idle_for < LOST_AFTER:
            return None
        overdue = idle_for - self.patience
        if overdue >= 0 and overdue // TRIES % 2 == 0:
            return int(rng.integers(num_actions))
        return self.action

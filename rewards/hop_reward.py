"""`HopReward`: rewards a move that takes several steps, such as a hop, by where it ends."""

from typing import Any, ClassVar, Self

import numpy as np

from changepoint.hops import SPANS, Departures, at_rest, find_hops, nearest_hop
from changepoint.transforms import headings
from rewards.base import Reward
from rewards.changepoint_reward import ChangepointReward
from rewards.modes import Modes
from rollouts.errors import TooLittleData
from rollouts.storage.keys import restored
from rollouts.tracks import Tracks, look_ahead

REST = 0
"""The mode in which the head stays where it is. The hops follow it."""


class HopReward(ChangepointReward):
    """Gives 1 for each step at which `head` has made the move of its mode, over the last `span`.

    The speeds of the `modes` are means over that span. A move that is like none has no mode.
    A hop begins from rest, which is up to `start_speed` pixels a step.
    """

    form: ClassVar[str] = "hop"

    def __init__(self, head: str, modes: Modes, mode: int, span: int, start_speed: float) -> None:
        super().__init__(head, modes, mode)
        self.span, self.start_speed = span, start_speed
        self.window = max(span, *SPANS) + 1  # enough for any span that is found later

    def describe(self) -> str:
        if self.mode == REST:
            return super().describe()
        length = self.span * self.modes.speeds[self.mode]
        return f"{super().describe()} by {length:.0f} px in {self.span} steps"

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the mode of the move that ends at each step, or -1."""
        path, starts = self._checked(trajectories, starts, 2)
        moves = look_ahead(path, starts, self.span) - path
        return self.classify(np.roll(moves, self.span, axis=0))  # the last ones are NaN

    def classify(self, moves: np.ndarray) -> np.ndarray:
        """(N,): the mode of each of (N, 2) moves over the span, in pixels, or -1."""
        hops = nearest_hop(moves, self.span * self.modes.velocities[REST + 1 :])
        stays = np.linalg.norm(moves, axis=1) <= self.span * self.modes.rest_speed
        return np.where(stays, REST, np.where(hops < 0, -1, REST + 1 + hops))

    def can_begin(self, trajectories: np.ndarray) -> bool:
        """Whether the head is seen to be at rest."""
        return bool(at_rest(*self._checked(trajectories, None, 2), self.start_speed)[-1])

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"span": self.span, "start_speed": self.start_speed}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        modes = restored(Modes, content["modes"])
        return cls(content["head"], modes, content["mode"], content["span"], content["start_speed"])


def hop_rewards(tracks: Tracks, head: str, min_length: float) -> list[Reward]:
    """One reward for staying within `min_length` pixels, and one for each hop that is longer."""
    departures = Departures(tracks.actions, tracks.path(head), tracks.starts)
    span, hops = find_hops(departures, min_length)
    if not len(hops):
        raise TooLittleData(f"No action was seen to set {head} off from rest. Raise --max-steps.")
    velocities = np.vstack([(0, 0), hops]) / span
    modes = Modes(headings(velocities, 0), np.linalg.norm(velocities, axis=1), min_length / span)
    return [HopReward(head, modes, m, span, departures.rest_speed) for m in range(len(modes))]

"""`ChangepointReward`: rewards an object's motion in one of its modes."""

from typing import Any, ClassVar, Self

import numpy as np

from changepoint.interaction import MIN_MOVE, find_segments
from changepoint.transforms import REST_SHARE, mean_velocities
from rewards.base import Reward
from rewards.modes import Modes
from rewards.settings import RewardSettings
from rewards.words import direction_words
from rollouts.errors import TooLittleData, UsageError
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import as_json, restored
from rollouts.tracks import Tracks, differences

MIN_MOTION_SHARE = 0.04
"""Minimum share of an object's segments that a direction needs to become a mode."""


class ChangepointReward(Reward):
    """Gives 1 for each step in which `head` moves in mode number `mode` of `modes`.

    The modes were found offline, between changepoints. Recognising one takes only the last
    `window` steps.
    """

    form: ClassVar[str] = "changepoint"
    window = 2
    modes: Modes

    def __init__(self, head: str, modes: Modes, mode: int) -> None:
        if not 0 <= mode < len(modes):
            raise UsageError(f"mode must be from 0 to {len(modes) - 1}, not {mode}.")
        self.head, self.modes, self.mode = head, modes, mode

    @property
    def names(self) -> list[str]:
        """The objects that this reward watches, the head first."""
        return [self.head]

    def describe(self) -> str:
        words = direction_words(self.modes.headings[self.mode])
        return f"{self.head} moves {words}" if words else f"{self.head} stays still"

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the mode that the head is seen to take at each step, or -1."""
        velocities = self._velocities(*self._checked(trajectories, starts, 2 * len(self.names)))
        if np.isnan(velocities).all():  # as on most steps of a contact option
            return np.full(len(velocities), -1)
        return self.modes.classify(velocities)

    def to_json(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "head": self.head,
            "mode": self.mode,
            "modes": as_json(self.modes),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(content["head"], restored(Modes, content["modes"]), content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(N, 2): the velocity to be judged at each step, or NaN where there is none."""
        return differences(paths, starts)


def motion_rewards(tracks: Tracks, head: str, settings: Settings = DEFAULTS) -> list[Reward]:
    """One reward for each direction in which `head` moves between its changepoints."""
    path = tracks.path(head)
    velocities = mean_velocities(path, find_segments(path, tracks.starts, settings))
    velocities = velocities[~np.isnan(velocities[:, 0])]
    if len(velocities) < 2:
        raise TooLittleData(
            f"{head} changed its motion too seldom to show modes. Raise --max-steps."
        )
    top_speed = float(np.quantile(np.linalg.norm(velocities, axis=1), 0.9))
    rest_speed = max(REST_SHARE * top_speed, MIN_MOVE)
    modes = Modes.find(
        velocities, rest_speed, MIN_MOTION_SHARE, settings[RewardSettings].resolution
    )
    return [ChangepointReward(head, modes, mode) for mode in range(len(modes))]

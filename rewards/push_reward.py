"""`PushReward`: rewards an object's being pushed by another in one of its modes."""

from typing import Any, ClassVar, Self

import numpy as np

from changepoint.interaction import MIN_PUSH, beside
from rewards.base import Reward
from rewards.changepoint_reward import ChangepointReward
from rewards.modes import Modes
from rewards.settings import RewardSettings
from rewards.words import direction_words
from rollouts.errors import TooLittleData
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import restored
from rollouts.tracks import Tracks, differences


class PushReward(ChangepointReward):
    """Gives 1 for each step in which `head` moves in mode number `mode`, with `tail` beside it.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """

    form: ClassVar[str] = "push"
    sentence = "{tail} pushes {head}"

    def __init__(self, head: str, tail: str, touch: np.ndarray, modes: Modes, mode: int) -> None:
        super().__init__(head, modes, mode)
        self.tail, self.touch = tail, touch

    @property
    def names(self) -> list[str]:
        return [self.head, self.tail]

    def describe(self) -> str:
        words = direction_words(self.modes.headings[self.mode])
        return f"{self.head} is pushed {words} by {self.tail}"

    def may_have_changed(self, recent: Tracks) -> bool:
        """Whether the head has just moved."""
        places = recent.position(self.head)[-2:].tolist()
        return places[0] != places[-1]

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "tail": self.tail, "touch": self.touch.tolist()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        modes, touch = restored(Modes, content["modes"]), np.array(content["touch"])
        return cls(content["head"], content["tail"], touch, modes, content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return _pushes(paths[:, :2], paths[:, 2:], starts, self.touch, self.modes.rest_speed)


def push_rewards(
    tracks: Tracks, head: str, tail: str, touch: np.ndarray, settings: Settings = DEFAULTS
) -> list[Reward]:
    """One reward for each direction in which `head` moves while `tail` is beside it."""
    config, least = settings[RewardSettings], MIN_PUSH
    moves = _pushes(tracks.path(head), tracks.path(tail), tracks.starts, touch, least)
    moves = moves[~np.isnan(moves[:, 0])]
    if len(moves) < 2:
        raise TooLittleData(f"No edge {tail}->{head}: {tail} was not seen to push {head}.")
    # A push that begins within a step moves the head too little to show its direction well.
    speeds = np.linalg.norm(moves, axis=1)
    usual = float(np.median(speeds))
    whole = moves[speeds >= 0.75 * usual]
    modes = Modes.find(whole, max(least, usual / 2), config.min_contact_share, config.resolution)
    return [PushReward(head, tail, touch, modes, mode) for mode in range(len(modes))]


def _pushes(
    head: np.ndarray, tail: np.ndarray, starts: np.ndarray, touch: np.ndarray, rest_speed: float
) -> np.ndarray:
    """(N, 2): the head's moves away from a tail that is beside it; NaN at all other steps."""
    moves = differences(head, starts)
    away = (moves * (head - tail)).sum(axis=1) > 0
    pushed = (np.linalg.norm(moves, axis=1) > rest_speed) & away & beside(head, tail, touch)
    return np.where(pushed[:, None], moves, np.nan)

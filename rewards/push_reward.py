"""`PushReward`: pays when an object is shoved by another in one of its modes."""

from typing import Any, ClassVar, Self

import numpy as np

from changepoint.interaction import beside
from rewards.base import to_arrays
from rewards.changepoint_reward import ChangepointReward, Modes
from rewards.words import direction_words
from rollouts.tracks import Tracks, differences


class PushReward(ChangepointReward):
    """Pays 1 for each step in which `head` moves in mode number `mode`, with `tail` beside it.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """

    form: ClassVar[str] = "push"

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
        modes, touch = Modes(**to_arrays(content["modes"])), np.array(content["touch"])
        return cls(content["head"], content["tail"], touch, modes, content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return pushes(paths[:, :2], paths[:, 2:], starts, self.touch, self.modes.rest_speed)


def pushes(
    head: np.ndarray, tail: np.ndarray, starts: np.ndarray, touch: np.ndarray, rest_speed: float
) -> np.ndarray:
    """(N, 2): the head's moves away from a tail that is beside it; NaN at all other steps."""
    moves = differences(head, starts)
    away = (moves * (head - tail)).sum(axis=1) > 0
    shoved = (np.linalg.norm(moves, axis=1) > rest_speed) & away & beside(head, tail, touch)
    return np.where(shoved[:, None], moves, np.nan)

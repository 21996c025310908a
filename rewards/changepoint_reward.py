"""`ChangepointReward`: pays while an object moves in one of its modes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from changepoint.modes import nearest_mode
from changepoint.transforms import headings
from rewards.base import Reward, to_arrays, to_lists
from rewards.words import direction_words
from rollouts.errors import UsageError
from rollouts.tracks import differences


@dataclass(frozen=True)
class Modes:
    """The M ways in which an object was seen to move."""

    headings: np.ndarray
    """(M, 2): each mode's direction, as a unit vector of rows and columns; zero for rest."""
    speeds: np.ndarray
    """(M,): each mode's usual speed, in pixels a step."""
    rest_speed: float
    """Pixels a step. An object no faster than this is at rest."""

    def __len__(self) -> int:
        return len(self.headings)

    @property
    def velocities(self) -> np.ndarray:
        return self.headings * self.speeds[:, None]

    def classify(self, velocities: np.ndarray) -> np.ndarray:
        """(N,): the mode of each of (N, 2) velocities, or -1 where it is NaN."""
        return nearest_mode(headings(velocities, self.rest_speed), self.headings)


class ChangepointReward(Reward):
    """Pays 1 for each step in which `head` moves in mode number `mode` of `modes`.

    The modes were found offline, between changepoints. Recognising one takes only the last
    `window` steps.
    """

    form: ClassVar[str] = "changepoint"
    window: ClassVar[int] = 2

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

    def compute_reward(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        return 1.0 * (self.determine_changed(trajectories, starts) == self.mode)

    def to_json(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "head": self.head,
            "mode": self.mode,
            "modes": to_lists(self.modes),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(content["head"], Modes(**to_arrays(content["modes"])), content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(N, 2): the velocity to be judged at each step, or NaN where there is none."""
        return differences(paths, starts)

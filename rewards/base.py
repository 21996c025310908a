"""What all rewards share."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np

from rollouts.errors import UsageError
from rollouts.formats.dumps import read_tracks
from rollouts.storage.files import PathLike
from rollouts.tracks import Tracks


def to_lists(record: Any) -> dict[str, Any]:
    """A dataclass of arrays and numbers, ready for JSON."""
    return {key: np.asarray(value).tolist() for key, value in asdict(record).items()}


def to_arrays(content: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `to_lists`, as the dataclass's arguments."""
    return {key: np.array(v) if isinstance(v, list) else v for key, v in content.items()}


class Reward(ABC):
    """Defines one option. It needs only the last `window` steps, so it can be paid during play."""

    form: ClassVar[str]
    """Its name in the table `reward_forms`."""
    window: ClassVar[int]
    parameter_minmax: np.ndarray | None = None
    """(2, P): the range of the parameter, for a reward that takes one."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The objects that this reward watches."""

    @abstractmethod
    def describe(self) -> str:
        """What it pays for, in words."""

    @abstractmethod
    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the number of the change seen at each step, or -1. No step looks ahead.

        `starts`, bool (N,), marks the first step of each game.
        """

    @abstractmethod
    def compute_reward(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the reward for arriving at each step."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, content: dict[str, Any]) -> Self: ...

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """(N, 2 * objects): the positions of `names`, NaN where absent.

        `source` is tracks, a dump file, or a rollout folder that holds `focus_dumps.txt`.
        """
        tracks = source if isinstance(source, Tracks) else read_tracks(source)
        return np.hstack([tracks.path(name) for name in self.names])

    def changes_in(self, tracks: Tracks) -> np.ndarray:
        """(N,): `determine_changed`, for tracks."""
        return self.determine_changed(self.get_trajectories(tracks), tracks.starts)

    def may_have_changed(self, recent: Tracks) -> bool:
        """False if a glance shows that the last of these steps, all of one game, has no change.

        It spares play most calls of `determine_changed`, and is asked only of the built-in classes.
        """
        return True

    def get_possible_parameters(self, state: np.ndarray | None = None) -> np.ndarray:
        """(choices, P): the parameters that make sense in a state. Most rewards have none."""
        return np.empty((0, 0))

    def _checked(
        self, trajectories: np.ndarray, starts: np.ndarray | None, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        paths = np.asarray(trajectories, dtype=float)
        if paths.ndim != 2 or paths.shape[1] != width:
            raise UsageError(
                f"Expected (N, {width}) positions of {' and '.join(self.names)}, as "
                f"get_trajectories gives, not the shape {paths.shape}."
            )
        return paths, np.zeros(len(paths), bool) if starts is None else np.asarray(starts, bool)

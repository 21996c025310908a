"""What all rewards share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from rewards.modes import Modes
from rollouts.errors import UsageError
from rollouts.formats.dumps import read_tracks
from rollouts.storage.files import PathLike
from rollouts.storage.keys import as_json
from rollouts.tracks import Tracks


class Reward(ABC):
    """Defines one option. It needs only the last `window` steps, so it can be computed in play.

    A subclass gives `form`, `window`, `names`, `describe` and `determine_changed`.
    """

    form: ClassVar[str]
    """The name of the reward's kind of edge, such as "bounce"."""
    reads_scenes: ClassVar[bool] = False
    """Whether the reward watches `Tracks.scenes`, and needs no positions by name."""
    sign: ClassVar[int] = 1
    """-1 if its option is to avoid the change."""
    sentence: ClassVar[str | None] = None
    """The rule that a kept edge with this reward states, if any, with `{head}` and `{tail}`."""
    window: int
    mode: int = 0
    """The number of the change that is rewarded."""
    modes: Modes | None = None
    """The modes, if the changes are directions of motion."""
    parameter_minmax: np.ndarray | None = None
    """(2, P): the range of the parameter, for a reward that takes one."""

    def __init_subclass__(cls) -> None:
        if "may_have_changed" not in vars(cls):  # it may see changes that its parent does not
            cls.may_have_changed = Reward.may_have_changed  # type: ignore[method-assign]

    @property
    def lag(self) -> int:
        """The most steps from the moment that decides a change to the step that shows it."""
        return 0

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The objects that this reward watches."""

    @abstractmethod
    def describe(self) -> str:
        """What is rewarded, in words."""

    @abstractmethod
    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the number of the change seen at each step, or -1. No step looks ahead.

        `starts`, bool (N,), marks the first step of each game.
        """

    def compute_reward(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the reward for arriving at each step."""
        is_rewarded = self.determine_changed(trajectories, starts) == self.mode
        return np.where(is_rewarded, float(self.sign), 0.0)

    def to_json(self) -> dict[str, Any]:
        """Store the reward: by default its attributes, which its constructor must then take."""
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        return {"form": self.form, "arguments": as_json(vars(self)), "arrays": arrays}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        arguments = content.get("arguments", {})
        arrays = {name: np.array(arguments[name]) for name in content.get("arrays", ())}
        return cls(**arguments | arrays)

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """(N, 2 * objects): the positions of `names`, NaN where absent.

        `source` is tracks, a dump file, or a rollout folder that holds `focus_dumps.txt`.
        """
        tracks = as_tracks(source)
        return np.hstack([tracks.path(name) for name in self.names])

    def changes_in(self, tracks: Tracks) -> np.ndarray:
        """Apply `determine_changed` to tracks."""
        return self.determine_changed(self.get_trajectories(tracks), tracks.starts)

    def losses(self, tracks: Tracks) -> np.ndarray:
        """bool (N,): the steps at which the head is lost, as a ball is that passes the paddle."""
        return np.zeros(len(tracks), bool)

    def may_have_changed(self, recent: Tracks) -> bool:
        """False if a quick check shows no change at the last of these steps, all of one game.

        The check spares play most calls of `determine_changed`. A subclass does not inherit it.
        """
        return True

    def can_begin(self, trajectories: np.ndarray) -> bool:
        """Whether the last of these steps is in its option's initiation set."""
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


class GoalReward(Reward):
    """The reward of an option that takes a goal. Goal k is instance k of the edge's head."""

    places: np.ndarray
    """(K, 2): the goals, as rows and columns."""

    @abstractmethod
    def closeness(self, targets: np.ndarray, hits: np.ndarray) -> np.ndarray:
        """The rewards for reaching the goals numbered `hits`, (...), given (..., 2) targets."""


def as_tracks(source: Tracks | PathLike) -> Tracks:
    """The tracks themselves, or those of a dump."""
    return source if isinstance(source, Tracks) else read_tracks(source)


def last_reward(reward: Reward, computed: np.ndarray) -> float:
    """The last of the `computed` rewards, checked: one NaN would spoil a network's weights."""
    if not np.isfinite(last := float(computed[-1])):
        raise UsageError(
            f"{type(reward).__name__}.compute_reward gave {last}, and a reward must be finite. "
            "Positions are NaN where an object is absent."
        )
    return last

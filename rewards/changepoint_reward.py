"""`ChangepointReward`: pays while an object moves in one of its modes."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from changepoint.modes import nearest_mode
from changepoint.transforms import headings
from rewards.words import direction_words
from rollouts.dumps import read_tracks
from rollouts.errors import UsageError
from rollouts.files import PathLike
from rollouts.tracks import Tracks, differences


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


def to_lists(record: Any) -> dict[str, Any]:
    """A dataclass of arrays and numbers, ready for JSON."""
    return {key: np.asarray(value).tolist() for key, value in asdict(record).items()}


def to_arrays(content: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `to_lists`, as the dataclass's arguments."""
    return {key: np.array(v) if isinstance(v, list) else v for key, v in content.items()}


class ChangepointReward:
    """Pays 1 for each step in which `head` moves in mode number `mode` of `modes`.

    The modes were found offline, between changepoints. Recognising one takes only the last
    `window` steps, so the reward can be paid as a game is played.
    """

    form: ClassVar[str] = "changepoint"
    window: ClassVar[int] = 2
    parameter_minmax: np.ndarray | None = None
    """(2, P): the range of the parameter, for a reward that takes one."""

    def __init__(self, head: str, modes: Modes, mode: int) -> None:
        if not 0 <= mode < len(modes):
            raise UsageError(f"mode must be from 0 to {len(modes) - 1}, not {mode}.")
        self.head, self.modes, self.mode = head, modes, mode

    @property
    def names(self) -> list[str]:
        """The objects that this reward watches, the head first."""
        return [self.head]

    def describe(self) -> str:
        """What it pays for, in words."""
        words = direction_words(self.modes.headings[self.mode])
        return f"{self.head} moves {words}" if words else f"{self.head} stays still"

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """(N, 2 * objects): the positions of `names`, NaN where absent.

        `source` is tracks, a dump file, or a rollout folder that holds `focus_dumps.txt`.
        """
        tracks = source if isinstance(source, Tracks) else read_tracks(source)
        return np.hstack([tracks.path(name) for name in self.names])

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the mode that the head is seen to take at each step, or -1. No step looks ahead.

        `starts`, bool (N,), marks the first step of each game.
        """
        paths = np.asarray(trajectories, dtype=float)
        if paths.ndim != 2 or paths.shape[1] != 2 * len(self.names):
            raise UsageError(
                f"Expected (N, {2 * len(self.names)}) positions of {' and '.join(self.names)}, "
                f"as get_trajectories gives, not the shape {paths.shape}."
            )
        starts = np.zeros(len(paths), bool) if starts is None else np.asarray(starts, bool)
        velocities = self._velocities(paths, starts)
        if np.isnan(velocities).all():  # as on most steps of a contact option
            return np.full(len(paths), -1)
        return self.modes.classify(velocities)

    def compute_reward(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the reward for arriving at each step."""
        return 1.0 * (self.determine_changed(trajectories, starts) == self.mode)

    def get_possible_parameters(self, state: np.ndarray | None = None) -> np.ndarray:
        """(choices, P): the parameters that make sense in a state. This reward has none."""
        return np.empty((0, 0))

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

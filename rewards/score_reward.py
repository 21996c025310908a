"""`ScoreReward`: the game's own reward, which defines the one option of an edge into `Reward`."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from rewards.base import Reward
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.formats.dumps import FOCUS_DUMPS, read_dump
from rollouts.storage.files import PathLike
from rollouts.tracks import Tracks


class ScoreReward(Reward):
    """The game's score. A trajectory is the (N, 1) rewards, and a change is any nonzero one."""

    form: ClassVar[str] = "score"
    window = 1

    @property
    def names(self) -> list[str]:
        return [REWARD]

    def describe(self) -> str:
        return "the score is as high as can be"

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """(N, 1): what the action before each step of a dump earned."""
        if isinstance(source, Tracks):
            raise UsageError("Tracks hold no rewards. Give a dump, or a folder with one.")
        dump = read_dump(Path(source, FOCUS_DUMPS) if Path(source).is_dir() else Path(source))
        return np.append(0, dump.rewards[:-1])[:, None]

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        return np.where(self.compute_reward(trajectories, starts) != 0, 0, -1)

    def compute_reward(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        return self._checked(trajectories, starts, 1)[0][:, 0]

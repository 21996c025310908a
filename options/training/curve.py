"""The learning curve of an edge: the same metrics, whichever learner trains it."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

from options.play.monitor import Episode
from rollouts.envs.game import Game
from rollouts.storage.steps import Step

ROW_STEPS = 1000
COLUMNS = (
    "env_steps",
    "seconds",
    "episodes",
    "mean_reward",
    "success_rate",
    "contact_rate",
    "game_score",
)
"""What the fields of a `Point` are stored as."""


class Point(NamedTuple):
    """One row of a curve, for the steps since the row before. A mean of nothing is None."""

    env_steps: int
    """The steps that the run has spent in all."""
    seconds: float
    episodes: int
    mean_reward: float | None
    success_rate: float | None
    contact_rate: float | None
    game_score: float | None


class Curve:
    """Listens to a counted game, and hands `publish` a row for every `ROW_STEPS`."""

    def __init__(self, game: Game, publish: Callable[[Point], None]) -> None:
        self._game, self._publish, self._started = game, publish, time.perf_counter()
        self._steps = 0
        self._scores: list[float] = []
        self._episodes: list[Episode] = []

    def add_episode(self, episode: Episode) -> None:
        self._episodes.append(episode)

    def add_step(self, step: Step) -> None:
        self._steps += 1
        if self._game.over:
            self._scores.append(self._game.score)
        if self._steps >= ROW_STEPS:
            self.end_row()

    def end_row(self) -> None:
        if not self._steps:
            return
        assert self._game.ledger
        columns: list[list[Any]] = [
            [episode[field] for episode in self._episodes] for field in range(3)
        ]
        known = [[v for v in values if v is not None] for values in (*columns, self._scores)]
        means = (float(f"{fmean(values):.6g}") if values else None for values in known)
        seconds = round(time.perf_counter() - self._started, 2)
        self._publish(Point(self._game.ledger.spent, seconds, len(self._episodes), *means))
        self._steps, self._scores, self._episodes = 0, [], []

"""The one rule by which a trained edge is replaced: a new one must beat it in whole games.

The old edge plays before the training, so that its games show how long a game is, and are learned
from. Steps are then held back for the games of the new edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from object_recognition.objects import Objects
from options.edge import Agent, Edge
from options.play.executor import Executor, Runner, TrackedGame
from rollouts.envs.environments import MAX_GAME_STEPS
from rollouts.envs.game import Game
from rollouts.storage.keys import key, restored

MIN_GAMES, ENOUGH_GAMES = 2, 10
"""The least number of games for each side, and the most for the old edge."""
USUAL_SHARE, MAX_SHARE = 1 / 8, 1 / 3
"""The share of a command's steps that one side's games take: as a rule, and at most."""
LONGER_GAMES = 1.5
"""The new edge gets this many times the steps that the old one took, as it may live longer."""
CONFIDENCE = 0.9
"""The confidence level of the one-sided t-test by which one side beats the other."""


class Played(NamedTuple):
    """One game of an edge."""

    score: float
    reward: float
    """What the edge's own options earned. For an edge into `Reward` that is the score."""


def _read_games(rows: list[list[float]]) -> tuple[Played, ...]:
    return tuple(Played(*row) for row in rows)


def _read_matches(content: dict[str, Any]) -> dict[str, "Match"]:
    return {name: restored(Match, match) for name, match in content.items()}


@dataclass
class Match:
    """The games of an old edge and of a new one. Step counts are those of the run's ledger."""

    began_at: int = key("began_at")
    cap: int = key("cap")
    reserve: int | None = key("reserve", None)
    """The steps held back for the new edge. None until the old one has played."""
    old: tuple[Played, ...] = key("old", (), _read_games)
    new: tuple[Played, ...] = key("new", (), _read_games)
    challenger: str | None = key("challenger", None)
    """The identity of the edge that has played the `new` games."""
    ends_at: int = key("ends_at", 0)
    """The count at which those games stop."""
    namesakes: dict[str, "Match"] = key("namesakes", dict, _read_matches)
    """The `old` games of any agent below the top whose name the new one takes, by that name."""

    @property
    def steps(self) -> int:
        """The steps that the command has for training and for these games."""
        return self.cap - self.began_at

    def game_steps(self, least: int) -> int:
        """Where its games are cut: at the protocol's limit, unless the steps do not allow that."""
        return min(max(int(USUAL_SHARE * self.steps / MIN_GAMES), least), MAX_GAME_STEPS)

    def steps_for_old(self, spent: int) -> int:
        """The most steps for another game of the old edge; 0 if it has played enough."""
        used, games = spent - self.began_at, len(self.old)
        is_enough = games >= ENOUGH_GAMES or used * (games + 1) > USUAL_SHARE * self.steps * games
        if games >= MIN_GAMES and is_enough:
            return 0
        return max(int(MAX_SHARE * self.steps) - used, 0)

    def steps_for_new(self, spent: int, least: int) -> int:
        """The steps to hold back once the old edge has played; none if that showed nothing."""
        if len(self.old) < MIN_GAMES:
            return 0
        return int(min(max(LONGER_GAMES * (spent - self.began_at), least), MAX_SHARE * self.steps))

    @property
    def can_tell(self) -> bool:
        return min(len(self.old), len(self.new)) >= MIN_GAMES

    def new_wins(self, by_score: bool) -> bool:
        """Whether the new edge takes over. If its options' own reward decides, it must also not be
        clearly worse in score."""
        if not self.can_tell:
            return False
        (old_scores, old_rewards), (scores, rewards) = np.array(self.old).T, np.array(self.new).T
        if by_score:
            return beats(scores, old_scores)
        return beats(rewards, old_rewards) and not beats(old_scores, scores)


def beats(results: Sequence[float] | np.ndarray, others: Sequence[float] | np.ndarray) -> bool:
    """Whether the mean of some games' results is clearly above that of others: Student's t-test."""
    freedom = len(results) + len(others) - 2
    variance = (np.var(results) * len(results) + np.var(others) * len(others)) / freedom
    error = (variance * (1 / len(results) + 1 / len(others))) ** 0.5
    return bool(fmean(results) - fmean(others) > stdtrit(freedom, CONFIDENCE) * error)


def worst_ending(rewards: np.ndarray, starts: np.ndarray) -> float:
    """The lowest sum of rewards from any of (N,) steps to the end of its game; at most 0.

    A game that is cut short is taken to end as badly, so that cutting it cannot flatter an agent.
    """
    games = np.split(rewards, np.flatnonzero(starts))
    return min(float(np.cumsum(game[::-1]).min(initial=0)) for game in games)


def play_game(
    game: Game, edge: Edge, objects: Objects, rng: np.random.Generator, steps: int
) -> tuple[Played, bool]:
    """Play a new game as `evaluate` does, for at most `steps`. Also says whether it ended."""
    if game.steps:
        game.restart()
    executor = Executor(edge.tracker(objects), edge, rng)
    tracked, runner, earned = TrackedGame(game, executor), Runner(executor), 0.0
    usual, game.max_game_steps = game.max_game_steps, MAX_GAME_STEPS
    try:
        command = None
        while not game.over and game.steps < steps:
            before, command = command, runner()
            if command is not before:
                executor.monitor.begin_episode()
            tracked.step(command)
            earned += (
                game.reward if isinstance(edge, Agent) else executor.monitor.reward(command, 0.0)
            )
    finally:
        game.max_game_steps = usual
    return Played(game.score, earned), game.over

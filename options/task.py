"""`EdgeTask`: all that a learner is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from options.edge import Edge
from options.executor import Executor, Eyes
from options.multi_option import MultiOption
from options.proxy import ProxyEnvironment
from rewards import ChangepointReward
from rollouts.game import Game
from rollouts.tracks import Tracks


class Watcher(Eyes, Protocol):
    """The stages below the options, which follow every step of the game."""

    def tracks(self) -> Tracks:
        """Where the objects were in all the rollouts so far."""

    def review(self) -> None:
        """Let the focus models learn from the steps that they have not yet been checked on."""


@dataclass(frozen=True)
class Experience:
    """All N steps so far, whoever took them, as one edge sees them."""

    tracks: Tracks
    states: np.ndarray
    """(N, D)."""
    resp: np.ndarray
    """(parts,): the lengths of a state's parts."""
    choices: np.ndarray
    """(N,): the edge's own action that would have given the action taken; -1 if none would."""


class EdgeTask:
    """Offers the rollouts so far, and an environment for each option. Every step is counted."""

    def __init__(
        self,
        edge: Edge,
        game: Game,
        watcher: Watcher,
        find_rewards: Callable[[Tracks], list[ChangepointReward]],
        rng: np.random.Generator,
    ) -> None:
        self.edge, self.rng = edge, rng
        self._game, self._watcher, self._find_rewards = game, watcher, find_rewards
        self._executor = Executor(watcher, edge, rng)
        self._executor.observe(game.frame)

    def environment(self, option: int) -> ProxyEnvironment:
        """One option's task. All of them take turns in the same game."""
        return ProxyEnvironment(self._game, self._executor, option)

    def position(self, name: str) -> np.ndarray:
        """(2,): where one of the edge's objects is now, or NaN."""
        return self._executor.recent().path(name)[-1]

    def experience(self) -> Experience:
        tracks = self._watcher.tracks()
        choices = tracks.actions
        for lower in self.edge.stack()[:-1]:
            matches = (
                lower.trained_options.determine_action(*lower.state.of(tracks)).actions == choices
            )
            choices = np.where(matches.any(axis=0), matches.argmax(axis=0), -1)
        return Experience(tracks, *self.edge.state.of(tracks), choices)

    def review(self) -> None:
        """Let the focus models and the modes catch up with the play so far.

        `edge.rewards` may then differ in number and order, so this suits only a learner that can
        start again from `experience`.
        """
        self._watcher.review()
        self.edge.rewards = self._find_rewards(self._watcher.tracks())

    def play(self, options: MultiOption, steps: int) -> list[tuple[int, int]]:
        """Play `steps` steps, drawing an option at random each time an episode ends.

        Returns, for each episode that ended, the option and the mode that it ended in, or -1.
        """
        environments = [self.environment(option) for option in range(options.num_options)]
        results = []
        while steps > 0:
            env = environments[self.rng.integers(len(environments))]
            state, _ = env.reset()
            while steps > 0:
                action = options.determine_action(state, env.resp).actions[env.option, 0]
                state, _, terminated, truncated, info = env.step(action)
                steps -= 1
                if terminated or truncated:
                    results.append((env.option, info["mode"]))
                    break
        return results


class Learner(Protocol):
    """The seam where learners plug in: see the table `learning_algorithms`."""

    def model_form(self, tail: str) -> str:
        """The entry of the table `models` that it trains on an edge with this tail."""

    def state_forms(self, head: str, tail: str) -> list[tuple[str, str]]:
        """The parts of the state that it cannot do without."""

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Train one option for each of `task.edge.rewards`, taking at most `steps` steps."""

"""`EdgeTask`: all that a learner is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from options.edge import Edge
from options.executor import Executor, Eyes
from options.multi_option import MultiOption
from options.proxy import ProxyEnvironment
from rewards import BlockReward
from rewards.base import Reward
from rollouts.folders import Rollouts
from rollouts.game import Game, held_choices
from rollouts.tracks import Tracks


class Watcher(Eyes, Protocol):
    """The stages below the options, which follow every step of the game."""

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """Each object's height and width, in pixels."""

    def rollouts(self) -> Rollouts:
        """All steps so far."""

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


class Trial(NamedTuple):
    """An episode of an option, drawn at random, that came to its end."""

    option: int
    mode: int
    """The mode that it ended in, or the block that it hit; or -1."""
    payoff: float
    chance: float | None = None
    """With a target: what the same hit pays, on average over the targets it might have had."""


class EdgeTask:
    """Offers the rollouts so far, and an environment for each option. Every step is counted."""

    def __init__(
        self,
        edge: Edge,
        game: Game,
        watcher: Watcher,
        find_rewards: Callable[[Tracks], Sequence[Reward]],
        rng: np.random.Generator,
    ) -> None:
        self.edge, self.game, self.watcher, self.rng = edge, game, watcher, rng
        self._find_rewards = find_rewards
        self.executor = Executor(watcher, edge, rng)
        self.executor.observe(game.frame)
        self.trials: list[Trial] = []
        """All that `play` has seen. Each is an intervention, and so counts as evidence."""
        self.previous: MultiOption | None = None
        """What an earlier training gave, if it reads the same states and the same options below."""
        self.remarks: dict[str, Any] = {}
        """What the learner wants saved with the edge, as plain data."""

    def environment(self, option: int) -> ProxyEnvironment:
        """One option's task. All of them take turns in the same game."""
        return ProxyEnvironment(self.game, self.executor, option)

    def new_game(self) -> None:
        """Abandon the game, unless it has only just begun."""
        if self.game.steps:
            self.game.restart()
            self.executor.reset()
            self.executor.observe(self.game.frame)

    def position(self, name: str) -> np.ndarray:
        """(2,): where one of the edge's objects is now, or NaN."""
        return self.executor.recent().path(name)[-1]

    def experience(self, with_choices: bool = True) -> Experience:
        """Finding the `choices` can be slow. Without, they are the game's actions."""
        tracks = self.watcher.tracks()
        choices = (
            self.edge.below.choices_in(tracks)
            if self.edge.below and with_choices
            else tracks.actions
        )
        return Experience(tracks, *self.edge.state.of(tracks), choices)

    def review(self) -> None:
        """Let the focus models and the modes catch up with the play so far.

        `edge.rewards` may then differ in number and order, so this suits only a learner that can
        start again from `experience`.
        """
        self.watcher.review()
        self.edge.rewards = list(self._find_rewards(self.watcher.tracks()))

    def play(self, options: MultiOption, steps: int) -> list[Trial]:
        """Play `steps` steps, drawing an option, and any target, each time an episode ends."""
        trials = self.explore(options, steps)
        self.trials += trials
        return trials

    def explore(self, options: MultiOption, steps: int) -> list[Trial]:
        """`play`, for stand-ins whose results say nothing about the edge's own options."""

        def choose(env: ProxyEnvironment, observation: np.ndarray) -> int:
            state = observation[: options.model.num_inputs]
            return options.determine_action(state, env.resp, env.parameter).actions[env.option, 0]

        return self._episodes(choose, options.num_options, steps)

    def play_at_random(self, steps: int) -> list[Trial]:
        """The same episodes, with the options below held at random."""
        choices = held_choices(self.edge.num_actions, self.rng)
        return self._episodes(lambda env, state: next(choices), len(self.edge.rewards), steps)

    def _episodes(
        self, choose: Callable[[ProxyEnvironment, np.ndarray], int], options: int, steps: int
    ) -> list[Trial]:
        environments = [self.environment(option) for option in range(options)]
        reward, rally, trials = self.edge.rewards[0], self.edge.rally, []
        while steps > 0:
            env = environments[self.rng.integers(len(environments))]
            state, _ = env.reset()
            targets = reward.get_possible_parameters(
                reward.get_trajectories(self.executor.recent(1))[0]
            )
            bounced = ended = False
            while steps > 0 and not ended:
                state, payoff, terminated, truncated, info = env.step(choose(env, state))
                steps, ended = steps - 1, terminated or truncated
                bounced |= rally is not None and self.executor.change(rally) >= 0
            if ended and not isinstance(reward, BlockReward):
                trials.append(Trial(env.option, info["mode"], payoff))
            # No choice has any bearing on a hit that comes before the next bounce.
            elif isinstance(reward, BlockReward) and bounced and info["mode"] >= 0 and len(targets):
                chance = float(reward.closeness(targets, np.array(info["mode"])).mean())
                trials.append(Trial(env.option, info["mode"], payoff, chance))
        return trials


class Learner(Protocol):
    """The seam where learners plug in: see the table `learning_algorithms`.

    The form of an edge's rewards says what kind of edge it is.
    """

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        """The entries of the table `models` that it may give; none for an edge it cannot train."""

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> list[tuple[str, str]]:
        """The parts of the state that it cannot do without. `objects` are all that the run has."""

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Train one option for each of `task.edge.rewards`, taking at most `steps` steps."""

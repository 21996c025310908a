"""`EdgeTask`: all that a learner is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from object_recognition.objects import Objects
from options.behavior import EPSILON, behavior_policies
from options.curve import Curve
from options.edge import Edge
from options.executor import Choice, Executor, Eyes
from options.models import models
from options.models.base import ActionChoice
from options.models.layout import Layout
from options.models.network import Blueprint, NetworkModel, Output, Steering
from options.multi_option import MultiOption
from options.proxy import ProxyEnvironment
from options.scaling import Scaling
from rewards import BlockReward
from rewards.base import Reward
from rollouts.edges import REWARD
from rollouts.envs.environments import EnvSettings
from rollouts.envs.game import Game, held_choices
from rollouts.formats.folders import Rollouts
from rollouts.tracks import Tracks
from rollouts.util.plugins import look_up
from rollouts.util.workers import Workers

CHECKPOINT_STEPS = 500


@dataclass(frozen=True)
class TaskSettings:
    """What the user chose for the learner. docs/commands.md describes each."""

    model_form: str | None = None
    behavior_policy: str | None = None
    normalize: str | None = None
    hindsight: bool = False
    extra_parts: tuple[tuple[str, str], ...] = ()
    """Of the state: the `(object, form)` pairs that were asked for."""


class Watcher(Eyes, Protocol):
    """The stages below the options, which follow every step of the game."""

    objects: Objects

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
        env: EnvSettings,
        watcher: Watcher,
        find_rewards: Callable[[Tracks], Sequence[Reward]],
        rng: np.random.Generator,
    ) -> None:
        self.edge, self.game, self.env, self.watcher, self.rng = edge, game, env, watcher, rng
        self._find_rewards = find_rewards
        self.executor = Executor(watcher, edge, rng)
        self.executor.observe(game.frame)
        self.settings, self.workers = TaskSettings(), Workers()
        self.curve = Curve(game, publish=lambda point: None)
        self.checkpoint: Callable[[MultiOption], None] = lambda options: None
        """Saves options in training, from which an interrupted command goes on."""
        self.trials: list[Trial] = []
        """All that `play` has seen. Each is an intervention, and so counts as evidence."""
        self.previous: MultiOption | None = None
        """What an earlier training gave, if it reads the same states and the same options below."""
        self.resumed: MultiOption | None = None
        """The options to go on from: a checkpoint, or those that `--load-weights` asks for."""
        self.remarks: dict[str, Any] = {}
        """What the learner wants saved with the edge, as plain data."""

    @property
    def network(self) -> NetworkModel:
        """The model that `new_options` gave."""
        model = self.edge.trained_options.model
        assert isinstance(model, NetworkModel)
        return model

    def new_options(
        self, output: Output = "logits", seen: np.ndarray | None = None, **blueprint: Any
    ) -> MultiOption:
        """Untrained options of the chosen model form; or `resumed`.

        They are scaled to the (N, D + P) states `seen`: by default, to the play so far.
        """
        edge, lowest = self.edge, self.edge.stack()[0]
        if not (options := self.resumed):
            resp, steering = self.executor.state(edge)[1], None
            if output == "position":
                columns = edge.state.columns(resp, (lowest.head, "bounds"))[-1]
                steering, blueprint["level"] = Steering(columns, lowest.modes.velocities), 1
            through = edge.at_level(blueprint.get("level"))
            actions = through.num_choices if through else edge.state.num_actions
            layout = Layout.of(
                edge.state, resp, self.game.spaces.frame_shape, edge.targets is not None
            )
            blueprint.setdefault("draws", edge.head == REWARD and output == "logits")
            form = look_up("model form", self.settings.model_form or "basic", models, NetworkModel)
            options, seed = MultiOption(len(edge.rewards), form), int(self.rng.integers(1 << 31))
            assert isinstance(options.model, NetworkModel)
            options.model.setup(Blueprint(layout, output, actions, **blueprint), seed, steering)
        edge.options, kind = options, self.settings.normalize or "standard"
        columns = (
            self._columns() if seen is None else self.network.blueprint.layout.without_frames(seen)
        )
        self.scaling = Scaling(kind, self.network.net.scaler, columns, bool(self.resumed))
        return options

    def environment(self, option: int, steered: bool = False) -> ProxyEnvironment:
        """One option's task. All of them take turns in the same game."""
        log = self.curve.add_episode
        return ProxyEnvironment(self.game, self.executor, option, None, steered, log)

    def behave(self, choice: ActionChoice, epsilon: float = EPSILON) -> np.ndarray:
        """(options, N): actions by the chosen behaviour policy; with none, the most probable."""
        name = self.settings.behavior_policy
        return behavior_policies[name](choice, self.rng, epsilon) if name else choice.actions

    def rounds(self, steps: int, length: int) -> Iterator[int]:
        """Count off rounds of that `length` while, by the ledger, they fit into `steps` more."""
        assert self.game.ledger
        ledger, number = self.game.ledger, 0
        last = ledger.spent + steps
        while ledger.spent + length <= last:
            yield (number := number + 1)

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
        tracks, rollouts, below = self.watcher.tracks(), self.watcher.rollouts(), self.edge.below
        choices = (
            below.choices_in(tracks, rollouts.frames) if below and with_choices else tracks.actions
        )
        frames = np.array(list(rollouts.frames())) if self.edge.state.needs_frames else None
        return Experience(tracks, *self.edge.state.of(tracks, frames), choices)

    def review(self) -> None:
        """Let the focus models and the modes catch up with the play so far.

        `edge.rewards` may then differ in number and order, so this suits only a learner that can
        start again from `experience`.
        """
        self.watcher.review()
        self.edge.rewards = list(self._find_rewards(self.watcher.tracks()))

    def play(self, options: MultiOption, steps: int, exploring: bool = False) -> list[Trial]:
        """Play `steps` steps, drawing an option, and any target, each time an episode ends.

        While `exploring`, actions come from the behaviour policy.
        """
        first = len(self.trials)
        for trial in self._play(options, steps, exploring):
            self.trials.append(trial)  # at once, so that a checkpoint has it
        return self.trials[first:]

    def explore(self, options: MultiOption, steps: int) -> list[Trial]:
        """`play`, for stand-ins whose results say nothing about the edge's own options."""
        return list(self._play(options, steps, exploring=False))

    def _play(self, options: MultiOption, steps: int, exploring: bool) -> Iterator[Trial]:
        def choose(env: ProxyEnvironment, observation: np.ndarray) -> Choice:
            state = observation[: options.model.num_inputs]
            choice = options.determine_action(state, env.resp, env.parameter)
            if choice.positions is not None:
                return choice.positions[env.option, 0]
            return (self.behave(choice) if exploring else choice.actions)[env.option, 0]

        steered = options.model.steers
        environments = [self.environment(option, steered) for option in range(options.num_options)]
        return self._episodes(choose, environments, steps)

    def play_at_random(self, steps: int) -> list[Trial]:
        """The same episodes, with the options below held at random."""
        choices = held_choices(self.edge.num_actions, self.rng)
        environments = [self.environment(option) for option in range(len(self.edge.rewards))]
        return list(self._episodes(lambda env, state: next(choices), environments, steps))

    def _columns(self) -> np.ndarray:
        """(N, columns): the states so far without their frames, each with a random target."""
        state, tracks, targets = self.edge.state, self.watcher.tracks(), self.edge.targets
        forms = tuple(part for part in state.forms if part[1] != "raw")
        parts = [replace(state, forms=forms).of(tracks)[0] if forms else np.empty((len(tracks), 0))]
        if targets is not None:
            parts.append(self.rng.choice(targets, len(tracks)))
        return np.hstack(parts, dtype=np.float32)

    def _episodes(
        self,
        choose: Callable[[ProxyEnvironment, np.ndarray], Choice],
        environments: list[ProxyEnvironment],
        steps: int,
    ) -> Iterator[Trial]:
        reward, rally = self.edge.rewards[0], self.edge.rally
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
                yield Trial(env.option, info["mode"], payoff)
            # No choice has any bearing on a hit that comes before the next bounce.
            elif isinstance(reward, BlockReward) and bounced and info["mode"] >= 0 and len(targets):
                chance = float(reward.closeness(targets, np.array(info["mode"])).mean())
                assert env.parameter is not None
                payoff = float(reward.closeness(env.parameter, np.array(info["mode"])))
                yield Trial(env.option, info["mode"], payoff, chance)

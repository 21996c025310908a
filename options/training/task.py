"""`EdgeTask`: all that a learner is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from object_recognition.objects import Objects
from options.approximators.base import ActionChoice
from options.approximators.layout import Layout
from options.approximators.network import Blueprint, NetworkModel, Output, Steering, networks
from options.edge import Agent
from options.multi_option import MultiOption
from options.play.executor import TrackedGame
from options.play.monitor import Trial
from options.play.proxy import ProxyEnvironment
from options.record import EdgeConfig
from options.settings import NetworkSettings
from options.training.behavior import behavior_policies
from options.training.curve import Curve
from options.training.progress import Progress
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.environments import EnvSettings
from rollouts.storage.ledger import StepLedger
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks
from rollouts.util.plugins import look_up
from rollouts.util.workers import Workers


class RunData(Protocol):
    """All of a run's steps so far, whoever took them. A learner only reads them."""

    objects: Objects

    def rollouts(self) -> Rollouts: ...

    def follow_scenes(self) -> None:
        """Have tracks and play include scenes from now on."""

    def tracks(self) -> Tracks: ...


@dataclass(frozen=True)
class Experience:
    """All N steps so far, as one edge sees them."""

    tracks: Tracks
    states: np.ndarray
    """(N, D): the edge's state at each step."""
    resp: np.ndarray
    """(parts,): the lengths of a state's parts."""
    choices: np.ndarray
    """(N,): the edge's own action that would have given the action taken; -1 if none would."""


@dataclass
class EdgeTask:
    """Offers the rollouts so far, and an environment for each option. Every step is counted."""

    tracked: TrackedGame
    env: EnvSettings
    data: RunData
    config: EdgeConfig
    workers: Workers
    curve: Curve
    progress: Progress
    checkpoint: Callable[[MultiOption | None], None]
    """Saves the progress and any options in training, from which an interrupted command goes on."""
    resumed: MultiOption | None = None
    """The options to go on from: a checkpoint, or those that `--load-weights` asks for."""
    say: Callable[[str], None] = lambda message: None
    """Tells the user something."""

    def __post_init__(self) -> None:
        self.game, self.executor = self.tracked.game, self.tracked.executor
        self.edge, self.rng = self.executor.edge, self.executor.rng
        self.settings, self.budget = self.edge.settings, self.edge.kind.budget
        self.trials, self.planned_state = self.progress.trials, self.edge.state

    def use(self, options: MultiOption | None) -> None:
        """Let these options play the edge, on the state that they read."""
        self.edge.options = options
        self.edge.state = (options and options.state) or self.planned_state

    def follow_scenes(self) -> None:
        """Track scenes, as a value net needs. The executor forgets any frames that it saw without
        them."""
        if not self.executor.history.tracker.scene:
            self.data.follow_scenes()
            self.executor.reset()
            self.tracked.reset()

    @property
    def ledger(self) -> StepLedger:
        """The run's ledger, to which every step of the task is charged."""
        assert self.game.ledger
        return self.game.ledger

    @property
    def resp(self) -> np.ndarray:
        """The lengths of the parts of the edge's state."""
        return self.executor.state()[1]

    @property
    def network(self) -> NetworkModel:
        """The model that `new_options` gave."""
        assert isinstance(self.edge.model, NetworkModel)
        return self.edge.model

    def new_options(
        self,
        output: Output = "logits",
        seen: np.ndarray | None = None,
        through: str | None = None,
        **blueprint: Any,
    ) -> MultiOption:
        """Untrained options of the chosen model form; or `resumed`.

        They are scaled to the (N, D + P) states `seen`: by default, to the play so far.
        """
        options = self.edge.options = self.resumed or self._untrained(output, through, blueprint)
        model, how = self.network, self.config.normalize
        columns = self._columns() if seen is None else model.blueprint.layout.without_frames(seen)
        if not self.resumed:
            model.net.scaler.fit(columns, minmax=how == "minmax")
        if how == "running":
            model.net.scaler.keep_fitting(columns)
        return options

    def environment(self, option: int | range, steered: bool = False) -> ProxyEnvironment:
        """The environment of one option, or of one drawn from a range for each episode. All share
        the same game."""
        options = option if isinstance(option, range) else range(option, option + 1)
        return ProxyEnvironment(self.tracked, options, None, steered, self.curve.add_episode)

    def behave(self, choice: ActionChoice, epsilon: float | None = None) -> np.ndarray:
        """(options, N): actions by the chosen behaviour policy; with none, the most probable."""
        name = self.config.behavior_policy
        epsilon = self.settings[NetworkSettings].epsilon if epsilon is None else epsilon
        return behavior_policies[name](choice, self.rng, epsilon) if name else choice.actions

    def experience(self, with_choices: bool = True) -> Experience:
        """All the run's steps as this edge sees them. Finding the `choices` can be slow; without,
        they are the game's actions."""
        tracks, rollouts, below = self.data.tracks(), self.data.rollouts(), self.edge.lower(None)
        choices = (
            below.choices_in(tracks, rollouts.frames) if below and with_choices else tracks.actions
        )
        frames = np.array(list(rollouts.frames())) if self.edge.state.needs_frames else None
        return Experience(tracks, *self.edge.state.of(tracks, frames), choices)

    def play(self, options: MultiOption, steps: int, exploring: bool = False) -> list[Trial]:
        """Play `steps` steps, drawing an option, and any goal, each time an episode ends.

        While `exploring`, actions come from the behaviour policy.
        """
        first = len(self.trials)
        for trial in self._play(options, steps, exploring):
            self.trials.append(trial)  # at once, so that a checkpoint has it
        return self.trials[first:]

    def probe(self, options: MultiOption, steps: int) -> list[Trial]:
        """`play`, with other options than the edge's own, whose trials are no evidence."""
        return list(self._play(options, steps, exploring=False))

    def play_at_random(self, steps: int) -> list[Trial]:
        """Play the edge's episodes with the options below held at random, as a control."""
        act = random_policy(self.edge.num_actions, self.rng, self.budget.random_hold)
        return list(self._trials(self.environment(range(len(self.edge.rewards))), act, steps))

    def _play(self, options: MultiOption, steps: int, exploring: bool) -> Iterator[Trial]:
        def act(observation: np.ndarray) -> np.ndarray:
            state = observation[: options.model.num_inputs]
            choice = options.determine_action(state, env.resp, env.parameter)
            if choice.positions is not None:
                return choice.positions[env.option, 0]
            return (self.behave(choice) if exploring else choice.actions)[env.option, 0]

        env = self.environment(range(options.num_options), options.model.steers)
        return self._trials(env, act, steps)

    def _trials(
        self, env: ProxyEnvironment, act: Callable[[Any], Any], steps: int
    ) -> Iterator[Trial]:
        for step in collect(env, act, steps):
            if step.done and (trial := self.executor.monitor.trial(env.command, step.reward)):
                yield trial._replace(steps=env.elapsed, options=len(self.edge.rewards))

    def _untrained(self, output: Output, through: str | None, given: dict[str, Any]) -> MultiOption:
        edge, lowest, steering = self.edge, self.edge.stack()[0], None
        if output == "position":
            columns = edge.state.columns(self.resp, (lowest.head, "bounds"))[-1]
            steering, through = Steering(columns, lowest.modes.velocities), lowest.name
        lower, config = edge.lower(through), self.settings[NetworkSettings]
        layout = Layout.of(edge.state, self.resp, self.game.spaces.frame_shape, bool(edge.goals))
        actions = lower.num_choices if lower else edge.state.num_actions
        usual: dict[str, Any] = {
            "width": config.width,
            "depth": config.depth,
            "draws": isinstance(edge, Agent) and output == "logits",
        }
        form = look_up("model form", self.config.model_form or "basic", networks, NetworkModel)
        model, seed = form(len(edge.rewards)), int(self.rng.integers(1 << 31))
        model.settings, model.through = self.settings, through
        model.setup(Blueprint(layout, output, actions, **usual | given), seed, steering)
        return MultiOption.of(model)

    def _columns(self) -> np.ndarray:
        """(N, columns): the states so far without their frames, each with a random goal."""
        state, tracks, goals = self.edge.state, self.data.tracks(), self.edge.goals
        forms = tuple(part for part in state.forms if part[1] != "raw")
        parts = [replace(state, forms=forms).of(tracks)[0] if forms else np.empty((len(tracks), 0))]
        if goals:
            parts.append(self.rng.choice(goals.places, len(tracks)))
        return np.hstack(parts, dtype=np.float32)

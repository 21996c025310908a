"""The executor: shows frames to each edge's monitor, and passes commands down to the game."""

from typing import Any

import numpy as np

from options.edge import Edge
from options.play.history import History, Tracking
from options.play.monitor import Command, Monitor
from options.world.model import WorldModel
from rewards.contact import LOST_AFTER
from rollouts.envs.game import Game
from rollouts.errors import UsageError
from rollouts.supplied import Supplied


class Executor:
    """Follows one game for an edge and the edges below it. Alternate `observe` and `carry_out`."""

    def __init__(
        self,
        tracker: Tracking,
        edge: Edge,
        rng: np.random.Generator,
        least_memory: int = 0,
        world: WorldModel | None = None,
    ) -> None:
        """`least_memory` is the fewest steps to keep, for other options that may share the game.
        With a `world`, the tracker must give scenes with maps."""
        self.edge, self.rng, self.world = edge, rng, world
        memory = max(
            max(e.state.memory, e.rewards[0].window, e.settings.constant(LOST_AFTER) + 2)
            for e in edge.stack()
        )
        self.history = History(tracker, max(memory, least_memory))
        self.reset()

    def reset(self) -> None:
        """Forget the game so far."""
        self.history.reset()
        self.monitors: dict[str, Monitor] = {
            edge.name: edge.kind.monitor(edge, self) for edge in self.edge.stack()
        }

    @property
    def monitor(self) -> Monitor:
        """The monitor of the executor's top edge."""
        return self.monitors[self.edge.name]

    def observe(self, frame: np.ndarray, supplied: Supplied | None = None) -> None:
        """Take in the next uint8 (H, W, C) frame, and its objects if the user supplies them."""
        self.history.add(frame, supplied)
        for monitor in self.monitors.values():
            monitor.observe()

    def state(self) -> tuple[np.ndarray, np.ndarray]:
        """The top edge's present state, (D,), and the lengths of its parts."""
        return self.history.state(self.edge.state)

    def decide(self, command: Command) -> Command:
        """What an edge's option asks of the level below it."""
        assert command.edge
        commanded = self.monitors[command.edge]
        for monitor in self.monitors.values():
            if other := monitor.intercept(commanded.edge):
                return other
        return commanded.act(command)

    def running(self, command: Command) -> tuple[str, int] | None:
        """The edge and the option that acted, for `Step.option`. Call this after `carry_out`."""
        if self.monitor.called:
            return self.monitor.called, 0
        if command.edge:
            return command.edge, int(command.option) if command.goal is None else -1
        return None

    def carry_out(self, command: Command) -> int:
        """The game's action, from 0, for the frame that was observed last."""
        overrides = (monitor.override() for monitor in self.monitors.values())
        command = next(filter(None, overrides), command)
        while command.edge:
            command = self.decide(command)
        if not 0 <= command.option < self.edge.state.num_actions:
            raise UsageError(f"A monitor asked for action {command.option}, which the game lacks.")
        self.history.actions[-1] = command.option
        return command.option


class Runner:
    """Plays the executor's edge: it keeps to one command until that is done."""

    def __init__(self, executor: Executor, fixed: Command | None = None) -> None:
        self._executor, self._fixed, self._elapsed = executor, fixed, 0
        self.command = Command(None)

    def __call__(self, observation: object = None) -> Command:
        executor, running = self._executor, self.command.edge
        is_new_game = executor.history.steps == 1
        if is_new_game or not running or executor.monitors[running].is_done(self._elapsed):
            self.command, self._elapsed = executor.monitor.next_command(self._fixed), 0
        self._elapsed += 1
        return self.command


class TrackedGame:
    """A game whose actions are commands, and all of whose frames an executor observes."""

    def __init__(self, game: Game, executor: Executor) -> None:
        self.game, self.executor = game, executor
        self.reset()

    def restart(self, seed: int | None = None) -> None:
        """Abandon the game, unless it has only just begun and no `seed` is given."""
        if self.game.steps or seed is not None:
            self.game.restart(seed)
            self.executor.reset()
            self.reset()

    def reset(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Go on in the same game while that lasts."""
        if self.game.over:
            self.restart()
        if not self.executor.history.steps:
            self.executor.observe(self.game.frame, self.game.objects)
        return self.game.frame, {}

    def step(
        self, command: Command, on_behalf_of: Command | None = None
    ) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Carry out a command for one step. `info["action"]` is the game's action that was taken.

        The step is recorded under the option of `on_behalf_of`, or else under that of `command`.
        """
        action = self.executor.carry_out(command)
        self.game.option = self.executor.running(on_behalf_of or command)
        frame, reward, terminated, truncated, _ = self.game.step(action)
        self.executor.observe(frame, self.game.objects)
        return frame, reward, terminated, truncated, {"action": action}

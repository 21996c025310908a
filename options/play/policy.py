"""`Policy`: an edge of a chain, playing from pixels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from options.play.executor import Executor, Runner
from options.play.monitor import Command
from rollouts.envs.environments import Spaces
from rollouts.envs.game import Game
from rollouts.envs.pictures import NO_PICTURE
from rollouts.errors import UsageError
from rollouts.supplied import INFO, Detector, Supplied


class Policy:
    """Plays an edge. `OptionChain.policy` makes one.

    Unless an option or a parameter is fixed, a random one is drawn whenever the last one ends.
    """

    def __init__(self, executor: Executor, spaces: Spaces, fixed: Command | None) -> None:
        self._executor, self._spaces = executor, spaces
        self._runner = Runner(executor, fixed)
        self._objects = executor.history.tracker.objects
        self._detector: Detector | None = None

    @property
    def edge(self) -> str | None:
        """The edge that chose the last action; None before the first, and for the game's own."""
        edge = self._executor.monitor.called or self._runner.command.edge
        return edge if self._executor.history.steps else None

    @property
    def option(self) -> int | None:
        """The option that chose the last action; None before the first, and for a parameter."""
        if self._executor.monitor.called:
            return 0
        has_number = self._executor.history.steps and self.parameter is None
        return self._runner.command.option if has_number else None

    @property
    def description(self) -> str | None:
        """What the option that chose the last action does, in words."""
        if self.edge not in self._executor.monitors:
            return self.edge
        rewards = self._executor.monitors[self.edge].edge.rewards
        return rewards[min(self.option or 0, len(rewards) - 1)].describe()

    @property
    def parameter(self) -> np.ndarray | None:
        """(2,): the position that the last action aimed at, if any."""
        goal = self._runner.command.goal if self._executor.history.steps else None
        return None if goal is None else self._objects.units.from_pixels(goal)

    def reset(self) -> None:
        """Call this at the start of each game."""
        self._executor.reset()

    def act(self, frame: Any = None, objects: Mapping[str, Any] | None = None) -> int:
        """The environment's action for an observation, in any form that training takes.

        A run that was trained with `--objects` takes `{name: (row, col, attribute)}`. Without
        those it asks its detector, if it has one. A run that has vision does not read them.
        """
        supply, picture = self._objects.supply, self._picture(frame)
        if supply and objects is not None:
            return self.act_on(picture, Supplied.of(supply.source, objects))
        if frame is None and not (supply and supply.source == INFO):
            raise UsageError("This run finds its objects in frames, and act was given none.")
        if supply and supply.source != INFO:
            self._detector = self._detector or Detector(supply.source)
            if not self._executor.history.steps:
                self._detector.reset()
            return self.act_on(picture, self._detector(picture))
        return self.act_on(picture, None)

    def act_on(self, frame: np.ndarray, supplied: Supplied | None) -> int:
        """Like `act`, for a frame and objects that a `Game` has checked already."""
        self._executor.observe(frame, supplied)
        return self._executor.carry_out(self._runner()) + self._spaces.first_action

    @property
    def running(self) -> tuple[str, int] | None:
        """`edge` and `option`, as rollouts store them."""
        return self._executor.running(self._runner.command)

    def _picture(self, frame: Any) -> np.ndarray:
        shape = self._spaces.frame_shape
        if frame is None or (self._objects.supply and shape == NO_PICTURE.shape):
            return np.zeros(shape, np.uint8)
        return self._spaces.frame_of(frame)


def acting_in(game: Game, policy: Policy) -> Callable[[np.ndarray], int]:
    """Adapt a policy to `collect`: reset it for each game, and record which option acts."""

    def act(frame: np.ndarray) -> int:
        if not game.steps:
            policy.reset()
        action = policy.act_on(frame, game.objects) - game.spaces.first_action
        game.option = policy.running
        return action

    return act

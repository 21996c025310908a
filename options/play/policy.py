"""`Policy`: an edge of a chain, playing from pixels."""

import numpy as np

from options.play.executor import Executor, Runner
from options.play.monitor import Command
from rollouts.envs.environments import Spaces
from rollouts.envs.pictures import picture_in


class Policy:
    """Made by `OptionChain.policy`. With no command fixed, it draws one whenever one ends."""

    def __init__(self, executor: Executor, spaces: Spaces, fixed: Command | None) -> None:
        self._executor, self._spaces = executor, spaces
        self._runner = Runner(executor, fixed)

    @property
    def edge(self) -> str | None:
        """The edge whose `option` that is; None before the first action, and for the game's own."""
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
        """Of that option, in words."""
        if self.edge not in self._executor.monitors:
            return self.edge
        rewards = self._executor.monitors[self.edge].edge.rewards
        return rewards[min(self.option or 0, len(rewards) - 1)].describe()

    @property
    def parameter(self) -> np.ndarray | None:
        """(2,): the position that the last action aimed at, if any."""
        return self._runner.command.goal if self._executor.history.steps else None

    def reset(self) -> None:
        """Call this at the start of each game."""
        self._executor.reset()

    def act(self, frame: np.ndarray) -> int:
        """The environment's action for an observation, in any form that training takes."""
        is_colour = self._spaces.frame_shape[2] == 3 or np.shape(frame)[-1:] == (3,)
        self._executor.observe(picture_in(frame, is_grey=not is_colour))
        return self._executor.carry_out(self._runner()) + self._spaces.first_action

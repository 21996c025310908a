"""`Policy`: an edge of a chain, playing from pixels."""

from collections.abc import Callable

import numpy as np

from options.edge import Edge
from options.executor import Choice, Executor
from options.models.base import OptionModel
from rollouts.edges import REWARD
from rollouts.envs.environments import Spaces, as_frame


class Runner:
    """Runs the options of `level` one after another, asking `pick` for the next as each ends.

    With no `level`, `pick` gives one of the game's actions at every step.
    """

    def __init__(self, executor: Executor, level: Edge | None, pick: Callable[[], Choice]) -> None:
        self._executor, self._level, self._pick = executor, level, pick
        self.choice: Choice | None = None
        self._elapsed = 0

    @classmethod
    def for_score(cls, executor: Executor, model: OptionModel, learning: bool = False) -> "Runner":
        """Let a model of the executor's edge, which leads into `Reward`, do the picking.

        It is told of the misses in this game, unless it is `learning` from them.
        """
        edge = executor.edge

        def pick() -> Choice:
            rally = edge.rally
            loops = executor.loops.laps and not model.wavers
            if loops and rally and edge.at_level(model.level) is rally.below:
                return executor.decide(rally, executor.whim())  # the rally would never end
            misses = 0 if learning else executor.misses
            return executor.pick(model, model.insist(executor.state(edge)[0][None], misses), 0)

        return cls(executor, edge.at_level(model.level), pick)

    @classmethod
    def for_edge(cls, executor: Executor, fixed: Choice | None = None) -> "Runner":
        """Play the executor's edge. With no choice `fixed`, draw one each time an option ends."""
        edge = executor.edge
        if edge.head == REWARD:
            return cls.for_score(executor, edge.trained_options.model)

        def pick() -> Choice:
            if fixed is not None:
                return fixed
            if edge.targets is not None:
                return executor.draw_target(edge)
            return int(executor.rng.integers(len(edge.rewards)))

        return cls(executor, edge, pick)

    def act(self) -> int:
        """The game's action, from 0, for the frame that the executor saw last."""
        executor, level = self._executor, self._level
        if self.choice is None or not level or executor.progress(level, self._elapsed).ending:
            self.choice, self._elapsed = self._pick(), 0
        self._elapsed += 1
        return executor.carry_out(self.choice, level)


class Policy:
    """Made by `OptionChain.policy`. With no choice fixed, it draws one each time an option ends."""

    def __init__(self, executor: Executor, spaces: Spaces, fixed: Choice | None) -> None:
        self._executor, self._spaces, self._fixed = executor, spaces, fixed
        self.reset()

    @property
    def option(self) -> int | None:
        """The option that chose the last action; None before the first, and for a parameter."""
        return None if isinstance(self._runner.choice, np.ndarray) else self._runner.choice

    @property
    def parameter(self) -> np.ndarray | None:
        """(2,): the position that the last action aimed at, if any."""
        return self._runner.choice if isinstance(self._runner.choice, np.ndarray) else None

    def reset(self) -> None:
        """Call this at the start of each game."""
        self._executor.reset()
        self._runner = Runner.for_edge(self._executor, self._fixed)

    def act(self, frame: np.ndarray) -> int:
        """The environment's action for a uint8 (H, W, 3) or (H, W) frame."""
        self._executor.observe(as_frame(frame))
        return self._runner.act() + self._spaces.first_action

"""`Policy`: an edge of a chain, playing from pixels."""

import numpy as np

from options.executor import Executor
from rollouts.environments import Spaces, as_frame


class Policy:
    """Made by `OptionChain.policy`. With no option fixed, it draws one each time one ends."""

    def __init__(
        self,
        executor: Executor,
        spaces: Spaces,
        option: int | None,
        parameter: np.ndarray | None,
    ) -> None:
        self._executor, self._spaces = executor, spaces
        self._fixed = 0 if parameter is not None else option
        self._parameter = parameter
        self.reset()

    @property
    def option(self) -> int | None:
        """The option that chose the last action; None before the first, and for "reach"."""
        return self._option if self._parameter is None else None

    def reset(self) -> None:
        """Call this at the start of each game."""
        self._executor.reset()
        self._option: int | None = None
        self._elapsed = 0

    def act(self, frame: np.ndarray) -> int:
        """The environment's action for a uint8 (H, W, 3) or (H, W) frame."""
        executor = self._executor
        executor.observe(as_frame(frame))
        if self._fixed is not None:
            self._option = self._fixed
        elif self._option is None or executor.progress(self._elapsed).ending:
            self._option = int(executor.rng.integers(len(executor.edge.rewards)))
            self._elapsed = 0
        self._elapsed += 1
        choice = executor.decide(executor.edge, self._option, self._parameter)
        return executor.carry_out(choice) + self._spaces.first_action

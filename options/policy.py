"""`Policy`: an edge of a chain, playing from pixels."""

from collections import Counter

import numpy as np

from options.executor import Ending, Executor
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
        self._failures: Counter[bytes] = Counter()
        self._repeats = 0

    def act(self, frame: np.ndarray) -> int:
        """The environment's action for a uint8 (H, W, 3) or (H, W) frame."""
        executor, edge = self._executor, self._executor.edge
        executor.observe(as_frame(frame))
        progress = executor.progress(self._elapsed)
        if progress.ending is Ending.CONTACT:
            self._watch_for_loop(failed=progress.mode != self._option)
        elif progress.ending:
            self._repeats = 0
        if self._option is None or progress.ending:
            drawn = int(executor.rng.integers(len(edge.rewards)))
            self._option, self._elapsed = drawn if self._fixed is None else self._fixed, 0
        self._elapsed += 1
        if self._repeats:
            state, _ = executor.state(edge)
            choice = edge.trained_options.model.insist(state[None], self._repeats)
            action = int(choice.actions[self._option, 0])
        else:
            action = executor.decide(edge, self._option, self._parameter)
        return executor.carry_out(action) + self._spaces.first_action

    def _watch_for_loop(self, failed: bool) -> None:
        """Count the failures that ended in this very bounce.

        Where no safe move gives the mode asked for, every option makes the same bounce, and a
        deterministic game can then go round for ever. So an option that fails again insists.
        """
        leaving = self._executor.recent().position(self._executor.edge.head)[-2:]
        bounce = np.round(2 * leaving).tobytes()  # centres lie on half pixels
        self._failures[bounce] += failed
        self._repeats = max(self._failures[bounce] - 1, 0)

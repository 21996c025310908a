"""`BlockMonitor`: follows an option that aims at a block, and breaks its loops."""

from typing import cast

import numpy as np

from options.kinds.bounce.monitor import BounceMonitor
from options.play.monitor import Command, Monitor, Trial
from rollouts.settings import StoredConstant

MAX_BOUNCES_WITHOUT_HIT = StoredConstant("block.max_bounces_without_hit", 2)
"""After this many bounces in a row that hit no block, the next bounce is a random option."""


class BlockMonitor(Monitor):
    _bounces_without_hit = 0

    @property
    def _bounce(self) -> BounceMonitor:
        assert self.edge.below
        return cast(BounceMonitor, self.executor.monitors[self.edge.below.name])

    def observe(self) -> None:
        if self._bounce.mode >= 0:
            self._bounces_without_hit += 1
            self._has_bounced = True
        elif self._bounce.is_new_rally:
            self._bounces_without_hit = 0
        if self._bounces_without_hit and self.mode >= 0:
            self._bounces_without_hit = 0

    def act(self, command: Command) -> Command:
        """Play a random bounce if aiming keeps missing, since the game may be in a loop."""
        is_stuck = self._bounces_without_hit >= self.edge.settings.constant(MAX_BOUNCES_WITHOUT_HIT)
        if is_stuck and self.edge.through is self.edge.below:
            return self._bounce.random_option()
        return super().act(command)

    def begin_episode(self) -> None:
        self._standing, self._has_bounced = self.available_goals(), False

    def bonus(self) -> float:
        return 0.0

    def trial(self, command: Command, last_reward: float) -> Trial | None:
        """Return no trial for a hit before the episode's first bounce, which the option could not
        have influenced."""
        if self.mode < 0 or not self._has_bounced or not len(self._standing):
            return None
        goals, hit = self.edge.goals, np.array(self.mode)
        assert goals and command.goal is not None
        chance = float(goals.closeness(self._standing, hit).mean())
        return Trial(command.option, self.mode, float(goals.closeness(command.goal, hit)), chance)

"""`TrackedAgents`: the `TrackedGame` of several agents that are all commanded at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from options.play.executor import TrackedGame
from options.play.monitor import Command
from rollouts.envs.joint import JointGame

States = dict[str, np.ndarray]
"""By agent: the (D,) state of its edge."""


class TrackedAgents:
    """Several agents' tracked games. An episode is one game, and ends when all have left it."""

    def __init__(self, tracked: Mapping[str, TrackedGame]) -> None:
        self.tracked = tracked
        self._joint = JointGame({name: one.game for name, one in tracked.items()})

    def restart(self) -> None:
        self._joint.restart()
        for one in self.tracked.values():
            one.executor.reset()
            one.reset()

    def reset(self) -> tuple[States, dict[str, Any]]:
        """Go on in the same game while that lasts."""
        if not self._joint.frames:
            self.restart()
        return {name: self.tracked[name].executor.state()[0] for name in self._joint.frames}, {}

    def step(self, commands: Mapping[str, Command]) -> tuple[States, Any, bool, bool, Any]:
        """Carry out the commands of the agents that are still playing, and ignore any others.

        The states, the rewards and `info["actions"]` are dicts with an entry for each such agent.
        """
        playing, actions = {name: self.tracked[name] for name in self._joint.frames}, {}
        for name, one in playing.items():
            actions[name] = one.executor.carry_out(commands[name])
            one.game.option = one.executor.running(commands[name])
        _, rewards, is_over, _, _ = self._joint.step(actions)
        for one in playing.values():
            one.executor.observe(one.game.frame, one.game.objects)
        states = {name: one.executor.state()[0] for name, one in playing.items()}
        return states, rewards, is_over, False, {"actions": actions}

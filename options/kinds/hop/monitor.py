"""Hop options in play: each lasts as long as a hop."""

from options.kinds.hop.planner import hop_reward
from options.kinds.motion.monitor import MotionMonitor
from options.play.monitor import Command, Ending, Episode


class HopMonitor(MotionMonitor):
    def ending(self, elapsed: int) -> Ending | None:
        """No time-out cuts a hop short."""
        return super().ending(elapsed) if elapsed >= hop_reward(self.edge).window else None

    def is_done(self, elapsed: int) -> bool:
        return elapsed >= hop_reward(self.edge).span

    def episode(self, command: Command, total_reward: float) -> Episode:
        """An episode succeeds with one hop as asked."""
        return Episode(total_reward, self._steps_as_asked > 0, None)

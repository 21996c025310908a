"""`EventMonitor`: follows the option of an event, whose caller chooses again at every step."""

from options.play.monitor import Command, Episode, Monitor, Trial


class EventMonitor(Monitor):
    @property
    def _succeeded(self) -> bool:
        """Whether the event has just happened or, for an option that avoids it, has not."""
        return (self.mode >= 0) == (self.edge.rewards[0].sign > 0)

    def is_done(self, elapsed: int) -> bool:
        return True

    def shaped(self, reward: float, command: Command) -> float:
        return reward

    def episode(self, command: Command, total_reward: float) -> Episode:
        return Episode(total_reward, self._succeeded, None)

    def trial(self, command: Command, last_reward: float) -> Trial:
        return Trial(command.option, 0 if self._succeeded else -1, last_reward)

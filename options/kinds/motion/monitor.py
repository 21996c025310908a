"""Motion options in play: each lasts one step."""

from functools import cached_property

from options.kinds.motion.planner import HOLD_STEPS, MotionPlanner
from options.play.monitor import Command, Ending, Episode, Monitor
from options.world.reach import ReachPlanner

WRONG_WAY_PENALTY = 1.0
"""Reward shaping: the cost of a step in a moving mode other than the one that was asked for."""


class MotionMonitor(Monitor):
    _steps_as_asked = 0

    @cached_property
    def _planner(self) -> ReachPlanner | None:
        return ReachPlanner(self.executor.world) if self.executor.world else None

    def begin_episode(self) -> None:
        self._steps_as_asked = 0

    def reward(self, command: Command, game_reward: float) -> float:
        if self.mode == command.option:
            self._steps_as_asked += 1
        return super().reward(command, game_reward)

    def ending(self, elapsed: int) -> Ending | None:
        """End only by time-out: an episode repeats the one-step option."""
        return Ending.TIMEOUT if elapsed >= self.config.timeout else None

    def is_done(self, elapsed: int) -> bool:
        return True

    def act(self, command: Command) -> Command:
        """A goal is reached through the world model, if there is one that finds a way. If not, a
        model that cannot plan takes the mode that leads nearest to the goal."""
        edge, model = self.edge, self.edge.model
        if command.goal is not None and self._planner:
            scenes = self.history.recent(2, with_scenes=True).scenes
            assert scenes
            if (action := self._planner.action(scenes, command.goal)) is not None:
                return Command(None, action)
        if command.goal is None and isinstance(model, MotionPlanner):
            return Command(None, int(model.actions[command.option]))  # which needs no state
        if command.goal is not None and not model.plans_reach:
            place = self.history.recent(1).position(edge.head)
            command = Command(edge.name, int(edge.modes.nearest_to(place, command.goal[None])[0]))
        return super().act(command)

    def shaped(self, reward: float, command: Command) -> float:
        """Penalise wrong moves, or an option learns to back off a wall to be rewarded again."""
        if self.mode not in (-1, command.option) and self.edge.modes.headings[self.mode].any():
            return reward - WRONG_WAY_PENALTY
        return reward

    def episode(self, command: Command, total_reward: float) -> Episode:
        """An episode succeeds with `HOLD_STEPS` steps in its mode, even if it ends at a wall."""
        return Episode(total_reward, self._steps_as_asked >= HOLD_STEPS, None)

"""Proxy environments: one option's task, as an ordinary Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from options.edge import Agent
from options.play.executor import TrackedGame
from options.play.monitor import Command, Ending, Episode
from rollouts.errors import UsageError


class ProxyEnvironment(gym.Env[np.ndarray, Any]):
    """Observations are the edge's states, actions the options below, and the reward the option's.

    An episode terminates on a contact, on losing the head and when the game terminates. It is
    truncated by a time-out. `info["ending"]` says which happened, and `info["mode"]` which mode the
    head showed or which goal was hit, or -1. An episode of an edge into `Reward` is a game.

    `reset()` goes on in the same game while that lasts, and takes no step. `reset(seed=...)` starts
    a new game. Environments that share a game can take turns in it.

    Args:
        options: the option of each episode is drawn from these.
        parameter: the goal, which ends each observation. By default it is drawn at each reset.
        steered: an action is then a (row, col), which the lowest edge's option "reach" is given.
    """

    def __init__(
        self,
        tracked: TrackedGame,
        options: range,
        parameter: np.ndarray | None = None,
        steered: bool = False,
        on_episode: Callable[[Episode], None] = lambda episode: None,
    ) -> None:
        self._tracked, self.executor, self.edge = tracked, tracked.executor, tracked.executor.edge
        self._options, self._fixed, self.option = options, parameter, options[0]
        self._steered, self._on_episode = steered, on_episode
        self._begin()
        self.resp = self.executor.state()[1]
        objects = self.executor.history.tracker.objects
        # A second difference is the largest thing in any state: at most twice the frame's side.
        bound = max(4.0 * max(objects.frame_size(tracked.game.spaces)), 255)
        self.observation_space = gym.spaces.Box(
            -bound, bound, self._observation().shape, np.float32
        )
        self.action_space = (
            gym.spaces.Box(-bound, bound, (2,), np.float32)
            if steered
            else gym.spaces.Discrete(self.edge.num_actions)
        )

    @property
    def command(self) -> Command:
        """What is asked of the edge in this episode."""
        return Command(self.edge.name, self.option, self.parameter)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.executor.rng = self.np_random
            self._tracked.restart(seed)
        self.option = self._options[self.executor.rng.integers(len(self._options))]
        self._tracked.reset()
        self._begin()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        game, monitor = self._tracked.game, self.executor.monitor
        action = np.asarray(action, np.float32) if self._steered else action
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not in {self.action_space}.")
        if game.over:
            raise gym.error.ResetNeeded("The game is over. Call reset.")
        lower = monitor.through
        self._tracked.step(
            Command(lower, goal=action) if self._steered else Command(lower, int(action)),
            None if isinstance(self.edge, Agent) else self.command,
        )
        self.elapsed += 1
        ending = monitor.ending(self.elapsed)
        terminated = ending in (Ending.CONTACT, Ending.LOST) or game.terminated
        truncated = not terminated and (ending is Ending.TIMEOUT or game.truncated)
        # Options that only probe the game may be more than the edge has rewards for.
        has_reward = self.option < len(self.edge.rewards)
        reward = monitor.reward(self.command, game.reward) if has_reward else 0.0
        self._total += reward
        if terminated or truncated:
            self._on_episode(monitor.episode(self.command, self._total))
        if ending and not isinstance(ending, Ending):
            raise UsageError(f"A monitor's ending must be an options.Ending or None, not {ending}.")
        why = ending.value if ending else "game over" if game.over else None
        info = {"mode": monitor.mode, "ending": why}
        return self._observation(), reward, terminated, truncated, info

    def close(self) -> None:
        self._tracked.game.env.close()

    def _begin(self) -> None:
        self.elapsed, self._total, self.parameter = 0, 0.0, self._fixed
        if self._fixed is None and self.edge.goals:
            self.parameter = self.executor.monitor.draw_goal()
        self.executor.monitor.begin_episode()

    def _observation(self) -> np.ndarray:
        state, _ = self.executor.state()
        if self.parameter is None:
            return state
        return np.concatenate([state, self.parameter], dtype=np.float32)

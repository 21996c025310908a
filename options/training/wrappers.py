"""An edge's environment, in the forms that learners of one network for all options need."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from options.approximators.network import NetworkModel
from options.play.monitor import Command, Monitor
from options.play.proxy import ProxyEnvironment
from options.training.task import EdgeTask
from rewards.base import GoalReward


class MultiOptionEnv(gym.Wrapper):
    """An observation is the running option, one-hot, and then the inputs of `model`.

    A model that steers acts by two numbers from -1 to 1. With `shaped`, the reward is that of
    `Monitor.shaped`, which curves and success rates never include.
    """

    env: ProxyEnvironment

    def __init__(self, env: ProxyEnvironment, model: NetworkModel, shaped: bool = True) -> None:
        super().__init__(env)
        self._model, self._layout, self._shaped = model, model.blueprint.layout, shaped
        size = model.num_options + self._layout.pixels + self._layout.columns
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        if model.steers:
            self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    @classmethod
    def of(cls, task: EdgeTask, shaped: bool = True) -> "MultiOptionEnv":
        """The environment for the network that `task.new_options` gave."""
        model = task.network
        return cls(task.environment(range(model.num_options), model.steers), model, shaped)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin an episode. The game has its own seed, and is not started again for this one."""
        self._state, _ = self.env.reset()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._model.steering:
            action = self._model.steering.positions(self._state, action)
        self._state, reward, terminated, truncated, info = self.env.step(action)
        if self._shaped:
            reward = self.env.executor.monitor.shaped(reward, self.env.command)
        return self._observation(), reward, terminated, truncated, info

    def _observation(self) -> np.ndarray:
        option = np.arange(self._model.num_options) == self.env.option
        return np.concatenate([option, self._layout.inputs(self._state[None])[0]], dtype=np.float32)


class WithEveryReward(gym.Wrapper):
    """For hindsight over modes: `info["rewards"]` is (options,), the shaped reward that each
    option would have had for the step. It wraps the task's `MultiOptionEnv`."""

    def __init__(self, env: gym.Env, task: EdgeTask) -> None:
        super().__init__(env)
        self._executor = task.executor
        self._commands = [Command(task.edge.name, k) for k in range(len(task.edge.rewards))]

    @staticmethod
    def fits(task: EdgeTask) -> bool:
        """Whether a task's rewards can be worked out for every option. A monitor with a `reward` of
        its own may keep count in it, and so is asked only once."""
        has_modes = len(task.edge.rewards) > 1 and not task.edge.goals
        return has_modes and type(task.executor.monitor).reward is Monitor.reward

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        monitor = self._executor.monitor
        rewards = [monitor.shaped(monitor.reward(each, 0.0), each) for each in self._commands]
        info = info | {"rewards": np.array(rewards)}
        return observation, float(reward), terminated, truncated, info


class WithGoals(gym.Wrapper):
    """The form that hindsight experience replay needs, for an edge whose option takes a goal.

    The goal achieved is the one that was hit. Until one is, it is the goal that was asked for.
    """

    def __init__(self, env: gym.Env, goals: GoalReward) -> None:
        super().__init__(env)
        self._goals, size = goals, gym.spaces.flatdim(env.observation_space)
        sizes = {"observation": size - 2, "achieved_goal": 2, "desired_goal": 2}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (n,), np.float32) for key, n in sizes.items()}
        )

    def reset(self, **settings: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        observation, info = self.env.reset(**settings)
        return self._split(observation, -1), info

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        hit = info["mode"]
        info = {"mode": hit, "other_reward": float(reward) - self._closeness(observation[-2:], hit)}
        return self._split(observation, hit), float(reward), terminated, truncated, info

    def compute_reward(
        self, achieved: np.ndarray, desired: np.ndarray, infos: Sequence[dict[str, Any]]
    ) -> np.ndarray:
        """(N,): the rewards of N steps, had their goals been the (N, 2) `desired`."""
        steps = zip(desired, infos, strict=True)
        return np.array([i["other_reward"] + self._closeness(goal, i["mode"]) for goal, i in steps])

    def _closeness(self, goal: np.ndarray, hit: int) -> float:
        return float(self._goals.closeness(goal, np.array(hit))) if hit >= 0 else 0.0

    def _split(self, observation: np.ndarray, hit: int) -> dict[str, np.ndarray]:
        goal = observation[-2:]
        achieved = self._goals.places[hit].astype(np.float32) if hit >= 0 else goal
        return {"observation": observation[:-2], "achieved_goal": achieved, "desired_goal": goal}

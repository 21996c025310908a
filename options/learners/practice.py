"""All the options of an edge as one environment, for learners that train one network."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np

from options.curve import Episode
from options.executor import Executor
from options.models.network import NetworkModel
from options.proxy import ProxyEnvironment
from rewards import BlockReward, BounceReward, ChangepointReward, PushReward
from rollouts.edges import REWARD
from rollouts.envs.game import Game

APPROACH_PAY = 0.2
"""For closing the gap to the head by the distance at which the two touch."""
CONTACT_PAY = 0.5
WRONG_WAY_PAY = -1.0
"""Without it, a motion option learns to back away from a wall, so as to be paid again."""


class Practice(gym.Env[np.ndarray, Any]):
    """Each episode is of an option drawn at random, in the same game while that lasts.

    An observation is the option, one-hot, and then the inputs of `model`. A model that steers
    acts by two numbers from -1 to 1.

    A contact comes once in a hundred steps, which is too seldom to learn from in minutes. So with
    `shaped`, the option's reward is joined by pay for nearing the head and for any contact, and the
    game's own reward is cut to its sign. Curves and success rates never include that.
    """

    def __init__(
        self,
        game: Game,
        executor: Executor,
        model: NetworkModel,
        on_episode: Callable[[Episode], None],
        shaped: bool = True,
    ) -> None:
        self.executor, self.model, self._shaped = executor, model, shaped
        self._environments = [
            ProxyEnvironment(game, executor, option, None, model.steers, on_episode)
            for option in range(model.num_options)
        ]
        self.current = self._environments[0]
        layout, stack = model.blueprint.layout, executor.edge.stack()
        size = model.num_options + layout.pixels + layout.columns
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = (
            gym.spaces.Box(-1, 1, (2,), np.float32) if model.steers else self.current.action_space
        )
        moves_the_tail = executor.edge.through is stack[0] and stack[1].head != REWARD
        self._contact = stack[1] if moves_the_tail else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The game has its own seed, and is not started again for this one."""
        super().reset(seed=seed)
        self.current = self._environments[self.executor.rng.integers(len(self._environments))]
        self._state, _ = self.current.reset()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.model.steering:
            action = self.model.steering.positions(self._state, action)
        self._state, reward, terminated, truncated, info = self.current.step(action)
        if self._shaped:
            reward = self._shape(reward, info["mode"])
        return self._observation(), reward, terminated, truncated, info

    def _observation(self) -> np.ndarray:
        option = np.arange(self.model.num_options) == self.current.option
        inputs = self.model.blueprint.layout.inputs(self._state[None])[0]
        return np.concatenate([option, inputs], dtype=np.float32)

    def _shape(self, reward: float, mode: int) -> float:
        edge = self.executor.edge
        if edge.head == REWARD:
            return float(np.sign(reward))
        if edge.form == ChangepointReward.form:
            astray = mode not in (-1, self.current.option) and edge.modes.headings[mode].any()
            return reward + WRONG_WAY_PAY * astray
        if not self._contact:
            return reward
        touched = self.executor.change(self._contact) >= 0
        return reward + CONTACT_PAY * touched + APPROACH_PAY * self._approach()

    def _approach(self) -> float:
        """How much the tail's own last move closed the gap. Within half a touch there is none."""
        assert self._contact
        recent, reward = self.executor.recent(2), self._contact.rewards[0]
        gaps = recent.path(self._contact.head)[-1] - recent.path(self._contact.tail)
        if isinstance(reward, BounceReward):  # only along the line of contact
            tangent = reward.contact.tangent
            apart = np.abs(gaps @ tangent) / (np.abs(tangent) @ reward.contact.touch)
        else:
            apart = np.linalg.norm(gaps / cast(PushReward, reward).touch, axis=1)
        return float(np.nan_to_num(-np.diff(np.maximum(apart, 0.5)).sum()))


class WithGoals(gym.Wrapper):
    """`Practice` of an edge into blocks, in the form that hindsight experience replay needs.

    The goal achieved is the block that was hit. Until one is, it is the target itself.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        reward = env.get_wrapper_attr("executor").edge.rewards[0]
        assert isinstance(reward, BlockReward) and env.observation_space.shape
        self._reward, (size,) = reward, env.observation_space.shape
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
        aim = self._closeness(observation[-2:], hit)
        info = {"mode": hit, "other_pay": float(reward) - aim}
        return self._split(observation, hit), float(reward), terminated, truncated, info

    def compute_reward(
        self, achieved: np.ndarray, desired: np.ndarray, infos: Sequence[dict[str, Any]]
    ) -> np.ndarray:
        """(N,): what N steps would have paid, had their targets been the (N, 2) `desired`."""
        steps = zip(desired, infos, strict=True)
        return np.array([i["other_pay"] + self._closeness(goal, i["mode"]) for goal, i in steps])

    def _closeness(self, target: np.ndarray, hit: int) -> float:
        return float(self._reward.closeness(target, np.array(hit))) if hit >= 0 else 0.0

    def _split(self, observation: np.ndarray, hit: int) -> dict[str, np.ndarray]:
        target = observation[-2:]
        achieved = self._reward.places[hit].astype(np.float32) if hit >= 0 else target
        return {"observation": observation[:-2], "achieved_goal": achieved, "desired_goal": target}

"""A replay buffer in which each step teaches every option."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples

END_STEPS = 5.0
"""Steps near an episode's end are drawn by a geometric distribution with this mean length."""


class EveryOptionBuffer(NStepReplayBuffer):
    """Stores each step of a `WithEveryReward` once for each option, as if that one had been
    running. To the base class the options are parallel environments."""

    def __init__(
        self,
        *arguments: Any,
        options: int,
        end_share: float,
        rng: np.random.Generator,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords | {"n_envs": options})
        self._end_share, self._rng = end_share, rng

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        options = self.n_envs
        obs, next_obs, action, done = (a.repeat(options, 0) for a in (obs, next_obs, action, done))
        obs[:, :options] = next_obs[:, :options] = np.eye(options)
        super().add(obs, next_obs, action, infos[0]["rewards"], done, infos * options)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        """Draw `end_share` of a batch from the ends of episodes, which decide the mode."""
        rows = self._rng.integers(0, self.size(), batch_size)
        ends = np.flatnonzero(self.dones[: self.size(), 0])
        if len(ends):
            count = int(batch_size * self._end_share)
            chosen = self._rng.choice(ends, count)
            earlier = self._rng.geometric(1 / END_STEPS, count) - 1
            rows[:count] = (chosen - earlier).clip(0)
        return self._get_samples(rows, env)

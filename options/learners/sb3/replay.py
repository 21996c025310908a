"""A replay buffer in which each step teaches every option."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer


class EveryOptionBuffer(NStepReplayBuffer):
    """Stores each step of a `WithEveryReward` once for each option, as if that one had been
    running. To the base class the options are parallel environments."""

    def __init__(self, *arguments: Any, options: int, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords | {"n_envs": options})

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

"""The wrappers of an environment whose objects the user supplies."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.pictures import NO_PICTURE, as_frame
from rollouts.errors import UsageError
from rollouts.supplied import INFO, Detector, Supplied


class Supplying(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Keeps the `objects` of the latest frame: from `info`, or from a detector."""

    objects: Supplied

    def __init__(self, env: gym.Env, source: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, source=source)
        gym.Wrapper.__init__(self, env)
        self._detector = None if source == INFO else Detector(source)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self._detector:
            self._detector.reset()
        return observation, self._find_objects(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._find_objects(observation, info)

    def _find_objects(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        """Set `objects`, and give the `info`, with any detector's objects put into it."""
        if self._detector:
            self.objects = self._detector(as_frame(observation))
            entries = map(tuple, self.objects.values.tolist())
            return {**info, "objects": dict(zip(self.objects.names, entries, strict=True))}
        if not isinstance(info, Mapping) or "objects" not in info:
            raise UsageError(
                '--objects info needs info["objects"] from every reset and step, and the '
                "environment gave none. It is a dict of (row, col, attribute) by name."
            )
        self.objects = Supplied.of(INFO, info["objects"])
        return info


class WithoutPictures(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Shows `NO_PICTURE`, for an environment that has none."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = gym.spaces.Box(0, 255, NO_PICTURE.shape, np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return NO_PICTURE.copy()

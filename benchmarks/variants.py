"""Breakout with its picture changed, to check that nothing about the game is built in.

Importing this module registers the ids, which is what `--env module:Id` does.
"""

from collections.abc import Callable

import cv2
import gymnasium as gym
import numpy as np

from rollouts.envs.environments import DEFAULT_ENV, EnvSettings, make_env

VARIANTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Mirrored": lambda frame: frame[:, ::-1],
    "Transposed": lambda frame: frame.transpose(1, 0, 2),
    "Recoloured": lambda frame: 255 - frame[:, :, [2, 0, 1]],
}
GREY = "Grey"


def _shrink(frame: np.ndarray) -> np.ndarray:
    """As the usual Atari preprocessing does."""
    return cv2.resize(
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (84, 84), interpolation=cv2.INTER_AREA
    )


def variant_id(variant: str) -> str:
    return f"{__name__}:Breakout{variant}-v0"


def make_variant(variant: str) -> gym.Env:
    """Breakout under the Atari 100k protocol, seen through one of `VARIANTS`, or in `GREY`."""
    env, change = (
        make_env(EnvSettings(DEFAULT_ENV, max_pool=True)),
        _shrink if variant == GREY else VARIANTS[variant],
    )
    shape = change(env.observation_space.sample()).shape
    space = gym.spaces.Box(0, 255, shape, np.uint8)
    return gym.wrappers.TransformObservation(env, lambda f: np.ascontiguousarray(change(f)), space)


for _variant in (*VARIANTS, GREY):
    gym.register(f"Breakout{_variant}-v0", f"{__name__}:make_variant", kwargs={"variant": _variant})

"""How near to its target `Ball->Block` lands, by the true positions."""

from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from optionchain.benchmark.truth import BRICKS, PADDLE_ROW, standing_bricks, true_ball
from options import OptionChain
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import EnvSettings, make_env

GAME_STEPS = 3000
"""Games are cut here, as in training, so that a loop cannot take up the measurement."""


def aim_distances(chain: OptionChain, env_id: str, steps: int, seed: int) -> dict[str, float]:
    """Mean pixels from a random standing block to the first one hit after each bounce.

    `aimed` is with that block as the option's target, and `random` with bounces drawn at random.
    """
    with make_env(EnvSettings(env_id)) as env:
        aimed, blind = (
            _play(chain, edge, env, steps, seed) for edge in ("Ball->Block", "Paddle->Ball")
        )
    return {
        "aimed": fmean(aimed or [np.nan]),
        "random": fmean(blind or [np.nan]),
        "hits": len(aimed),
    }


def _play(chain: OptionChain, edge: str, env: gym.Env, steps: int, seed: int) -> list[float]:
    policy, distances = chain.policy(edge, seed=seed), list[float]()
    env.reset(seed=seed)
    while steps > 0:
        frame, info = env.reset()
        policy.reset()
        rows, targets = [np.nan, np.nan], None
        *_, before = _truth(env, frame, info)
        for _ in range(min(steps, GAME_STEPS)):
            frame, _, terminated, truncated, info = env.step(policy.act(frame))
            ball, paddle, places, standing = _truth(env, frame, info)
            if rows[0] <= rows[1] > ball > paddle - 20:
                targets = places[standing] if policy.parameter is None else policy.parameter[None]
            if targets is not None and len(hit := places[before & ~standing]):
                distances.append(float(np.linalg.norm(targets - hit[0], axis=1).mean()))
                targets = None
            rows, before, steps = [rows[1], ball], standing, steps - 1
            if terminated or truncated:
                break
    return distances


def _truth(
    env: gym.Env, frame: np.ndarray, info: dict[str, Any]
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The ball's row, the paddle's, the (K, 2) blocks, and which of them stand."""
    if env.spec and env.spec.id == MINI_BREAKOUT:
        paddle, ball, *blocks = info["objects"].values()
        return ball[0], paddle[0], np.array(blocks)[:, :2], np.array(blocks)[:, 2] > 0
    return true_ball(env)[0], PADDLE_ROW, BRICKS, standing_bricks(frame)

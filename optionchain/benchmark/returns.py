"""How many of MiniBreakout's balls a policy returns, and in which way, by true positions."""

import numpy as np

from optionchain.benchmark.table import Row
from options import OptionChain
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import EnvSettings, make_env

NEAR = 6
"""Rows from the paddle within which a ball that turns upwards was returned."""


def return_rates(chain: OptionChain, edge: str, steps: int, seed: int) -> Row:
    """Of the balls that came down: the share `returned`, and the share that left `as_asked`.

    With the lowest edge, this is the floor that random options set. Any mode then counts as asked
    for, by its chance of being drawn.
    """
    policy, bounces = chain.policy(edge, seed=seed), chain.edge("Paddle->Ball").modes
    returned = as_asked = lost = 0.0
    with make_env(EnvSettings(MINI_BREAKOUT)) as env:
        (frame, info), move = env.reset(seed=seed), np.zeros(2)
        for _ in range(steps):
            before, last_move = info, move
            frame, _, over, _, info = env.step(policy.act(frame))
            ball, paddle = (np.array(before["objects"][name][:2]) for name in ("Ball", "Paddle"))
            move = info["objects"]["Ball"][:2] - ball
            if info["lives"] < before["lives"]:
                lost, move = lost + 1, np.zeros(2)
            elif last_move[0] > 0 > move[0] and paddle[0] - ball[0] < NEAR:
                returned += 1
                is_top = edge == "Paddle->Ball"
                as_asked += (
                    bounces.classify(move[None])[0] == policy.option if is_top else 1 / len(bounces)
                )
            if over:
                (frame, info), move = env.reset(), np.zeros(2)
                policy.reset()
    balls = max(returned + lost, 1)
    return {"balls": int(balls), "returned": returned / balls, "as_asked": as_asked / balls}

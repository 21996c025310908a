"""How near to its target `Ball->Block` lands, in the game's true positions."""

from statistics import fmean

import numpy as np

from benchmarks.measuring import GAME_STEPS
from benchmarks.truth import (
    true_blocks,
    true_positions,
)
from options import OptionChain
from options.play.policy import acting_in
from rollouts.envs.collector import collect_episode
from rollouts.envs.game import Game


def aim_distances(chain: OptionChain, steps: int, seed: int) -> dict[str, float]:
    """Mean pixels from a random standing block to the first one hit after each bounce.

    `aimed` is with that block as the option's target, and `random` with bounces drawn at random.
    """
    aimed = _distances(chain, "Ball->Block", steps, seed)
    blind = _distances(chain, "Paddle->Ball", steps, seed)
    return {
        "aimed": fmean(aimed or [np.nan]),
        "random": fmean(blind or [np.nan]),
        "hits": len(aimed),
    }


def _distances(chain: OptionChain, edge: str, steps: int, seed: int) -> list[float]:
    policy, distances = chain.policy(edge, seed=seed), list[float]()
    with chain.make_env() as env:
        game = Game(env, seed, max_game_steps=GAME_STEPS)
        while steps > 0:
            game.restart()
            rows, targets = [np.nan, np.nan], None
            before = true_blocks(game)[1]
            for _ in collect_episode(game, acting_in(game, policy), steps):
                paddle, ball = true_positions(game)[:, 0]
                places, standing = true_blocks(game)
                if rows[0] <= rows[1] > ball > paddle - 20:
                    goal = policy.parameter
                    targets = places[standing] if goal is None else goal[None]
                if targets is not None and len(hit := places[before & ~standing]):
                    distances.append(float(np.linalg.norm(targets - hit[0], axis=1).mean()))
                    targets = None
                rows, before = [rows[1], ball], standing
            steps -= game.steps
    return distances

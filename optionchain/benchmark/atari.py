"""A short `discover_chain` on each game of Atari 100k, beside random play."""

from pathlib import Path
from statistics import fmean

import numpy as np

from optionchain.benchmark.costs import evaluation, timed_training
from optionchain.benchmark.table import Row
from optionchain.commands.evaluate import game_seed
from optionchain.run.display import say
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.game import Game

STEPS = 10_000
EPISODES = 2
GAME_STEPS = 1000
"""Games are cut here, for the agent and for random play alike."""


def measure_game(game: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    env_id = f"ALE/{game}-v5"
    run = {"game": game, **timed_training("discover-chain", env_id, seed, steps, run_dir)}
    if run["edges"]:
        run |= evaluation(run_dir, seed, episodes, max_steps=GAME_STEPS)
    run["random"] = _random_score(env_id, seed, episodes)
    say(game_row(run)["what"] + ": " + game_row(run)["measured"])
    return run


def game_row(run: Row) -> Row:
    objects = [
        f"{o['instances']} {name}" if "instances" in o else name
        for name, o in run["objects"].items()
    ]
    score = f"{run['mean']:.1f}" if "mean" in run else "no agent"
    found = (
        f"{', '.join(objects) or 'nothing controllable'}; {', '.join(run['edges']) or 'no edge'}"
    )
    return {
        "what": f"{run['game']} ({found})",
        "measured": f"{score}, random {run['random']:.1f}",
        "target": "",
        "met": None,
    }


def _random_score(env_id: str, seed: int, episodes: int) -> float:
    """With a new action, drawn uniformly, at every step."""
    rng, scores = np.random.default_rng(seed), []
    with make_env(EnvSettings(env_id)) as env:
        game = Game(env, None, max_game_steps=GAME_STEPS)
        for episode in range(episodes):
            game.restart(game_seed(seed, episode))
            while not game.over:
                game.step(int(rng.integers(game.spaces.num_actions)))
            scores.append(game.score)
    return fmean(scores)

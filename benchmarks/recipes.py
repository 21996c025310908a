"""Other sources than Atari's pixels: supplied objects, and other packages' environments."""

from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.measuring import Row, evaluation, table_row, timed_training
from optionchain.commands.evaluate import game_seed
from rollouts.envs.collector import collect_episode, random_policy
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.game import MAX_GAME_STEPS, Game

MINATAR = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
ENVIRONMENTS = (
    "CartPole-v1",
    "minigrid:MiniGrid-Empty-6x6-v0",
    *(f"MinAtar/{game}-v1" for game in MINATAR),
)
TARGETS = {"CartPole-v1": 200}


def measure_objects(seed: int, episodes: int, steps: int, folder: Path) -> Row:
    row = {}
    for name, flags in (("pixels", ()), ("info", ("--objects", "info"))):
        run = timed_training("discover-chain", MINI_BREAKOUT, seed, steps, folder / name, flags)
        mean = evaluation(folder / name, seed, episodes)["mean"]
        row[name] = {"mean": mean, **{key: run[key] for key in ("env_steps", "cpu_seconds")}}
    return row


def object_rows(runs: list[Row]) -> list[Row]:
    rows = [
        table_row(f"MiniBreakout from {name}: {key}", (run[name][key] for run in runs), ".0f")
        for name in ("pixels", "info")
        for key in ("mean", "env_steps", "cpu_seconds")
    ]
    gains = (run["info"]["mean"] - run["pixels"]["mean"] for run in runs)
    return [
        *rows,
        table_row("MiniBreakout: score from info, less that from pixels", gains, ".1f", 0),
    ]


def measure_environment(env_id: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = timed_training("discover-chain", env_id, seed, steps, run_dir)
    return {
        **{key: run[key] for key in ("env", "edges", "cpu_seconds")},
        "mean": evaluation(run_dir, seed, episodes)["mean"],
        "random": random_score(env_id, seed, episodes),
    }


def random_score(env_id: str, seed: int, episodes: int) -> float:
    """The mean score of a player that draws a new action, uniformly, at every step."""
    rng, scores = np.random.default_rng(seed), []
    with make_env(EnvSettings(env_id)) as env:
        game = Game(env, None)
        act = random_policy(game.spaces.num_actions, rng, hold=1)
        for episode in range(episodes):
            game.restart(game_seed(seed, episode))
            scores.append(sum(step.reward for step in collect_episode(game, act, MAX_GAME_STEPS)))
    return fmean(scores)


def environment_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for run in runs:
        env = run["env"]
        rows.append(table_row(f"{env}: score", [run["mean"]], ".2f", TARGETS.get(env)))
        rows.append(table_row(f"{env}: random play", [run["random"]], ".2f"))
    return rows

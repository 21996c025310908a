"""Games of two players. These parts need the extra `pettingzoo`."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measuring import Row, evaluation, table_row, timed_training
from optionchain.commands.evaluate import RANDOM, game_seed
from options import OptionChain
from options.edge import Agent
from rollouts.edges import ACTION
from rollouts.envs.domains import MINI_DOUBLES
from rollouts.envs.environments import EnvSettings, make_parallel_env

PONG = "PettingZoo/pong_v3"
LEARNERS = ("race", "maddpg", "merl")
PONG_SIDES = {"first_0": 1, "second_0": -1}
"""The side of the screen on which each agent's paddle is: 1 for right, -1 for left."""


def measure_pong(seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    """Train both players of Pong, and score each against a random opponent."""
    timed_training("discover-chain", PONG, seed, steps, run_dir)
    games = evaluation(run_dir, seed, episodes, opponent=RANDOM)["agents"]
    chain = OptionChain.load(run_dir)
    return {
        name: {"mean": games[name]["mean"], "true_chain": _is_pong_chain(chain.of(name))}
        for name in PONG_SIDES
    }


def _is_pong_chain(chain: OptionChain) -> bool:
    """Whether the chain moves only this agent's paddle, and bounces what crosses the court."""
    edges, tracks = [chain.edge(name) for name in chain.edges], chain.tracks()
    moved = [edge.head for edge in edges if edge.tails == (ACTION,) and not isinstance(edge, Agent)]
    bounced = [edge.head for edge in edges if edge.kind.form == "bounce"]
    if len(moved) != 1 or len(bounced) != 1:
        return False
    paddle, ball = (tracks.path(name)[:, 1] - 80 for name in (*moved, *bounced))
    side = PONG_SIDES[str(chain.folder.env.agent)]
    return bool(side * np.nanmedian(paddle) > 50 and np.nanstd(ball) > 20)


def pong_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for name in PONG_SIDES:
        means = (run[name]["mean"] for run in runs)
        true_chains = (run[name]["true_chain"] for run in runs)
        rows.append(table_row(f"Pong, {name}: score against random play", means, ".1f", 15))
        rows.append(table_row(f"Pong, {name}: true chain", true_chains, "d", 1))
    return rows


def measure_doubles(learner: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    flags = () if learner == "race" else ("--optimizer-form", learner)
    run = timed_training("discover-chain", MINI_DOUBLES, seed, steps, run_dir, flags)
    return {
        "learner": learner,
        "cpu_seconds": run["cpu_seconds"],
        "mean": evaluation(run_dir, seed, episodes)["mean"],
        "scripted": _team_score(lambda env, agent: env.scripted_action(agent), seed, episodes),
        "random": _team_score(_random_action, seed, episodes),
    }


def doubles_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for run in runs:
        what, share = f"MiniDoubles, {run['learner']}", run["mean"] / run["scripted"]
        rows.append(table_row(f"{what}: score", [run["mean"]], ".1f"))
        rows.append(table_row(f"{what}: share of the scripted team's", [share], ".0%", 0.8))
    for team in ("scripted", "random"):
        rows.append(table_row(f"MiniDoubles, {team}: score", [runs[0][team]], ".1f"))
    return rows


def _random_action(env: Any, agent: str) -> int:
    return int(env.action_space(agent).sample())


def _team_score(act: Callable[[Any, str], int], seed: int, episodes: int) -> float:
    """The mean score on MiniDoubles of a team that does not learn, in the evaluation's games."""
    env = make_parallel_env(EnvSettings(MINI_DOUBLES))
    score = 0.0
    for index, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(game_seed(seed, episodes + index))
    for episode in range(episodes):
        env.reset(seed=game_seed(seed, episode))
        while env.agents:
            rewards = env.step({agent: act(env, agent) for agent in env.agents})[1]
            score += fmean(rewards.values())
    env.close()
    return score / episodes

"""Games of two players. These parts need the extra `pettingzoo`."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from optionchain.benchmark.measuring import Row, evaluation, table_row, timed_training
from optionchain.commands.evaluate import RANDOM, game_seed
from options import OptionChain
from options.edge import Agent
from rollouts.edges import ACTION
from rollouts.envs.domains import MINI_DOUBLES
from rollouts.envs.environments import EnvSettings, make_parallel_env

PONG, BOXING = "PettingZoo/pong_v3", "PettingZoo/boxing_v2"
COOPERATIVE = "pettingzoo.butterfly.cooperative_pong_v6:parallel_env"
LEARNERS = ("race", "maddpg", "merl")
MARGINS = {PONG: 15, BOXING: 50}
PONG_SIDES = {"first_0": 1, "second_0": -1}
"""Of each agent's paddle, from the middle of the screen."""


def measure_duel(env_id: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = timed_training("discover-chain", env_id, seed, steps, run_dir)
    games, agents = evaluation(run_dir, seed, episodes, opponent=RANDOM)["agents"], {}
    for name, own in run["agents"].items():
        agents[name] = {"mean": games[name]["mean"], "edges": own["edges"]}
        if env_id == PONG:
            agents[name]["true_chain"] = _is_pong_chain(OptionChain.load(run_dir).of(name))
    return {"env": env_id, "cpu_seconds": run["cpu_seconds"], "agents": agents}


def _is_pong_chain(chain: OptionChain) -> bool:
    """Its one edge from `Action` is into its own paddle, which bounces what crosses the court."""
    edges, tracks = [chain.edge(name) for name in chain.edges], chain.tracks()
    moved = [edge.head for edge in edges if edge.tails == (ACTION,) and not isinstance(edge, Agent)]
    bounced = [edge.head for edge in edges if edge.kind.form == "bounce"]
    if len(moved) != 1 or len(bounced) != 1:
        return False
    paddle, ball = (tracks.path(name)[:, 1] - 80 for name in (*moved, *bounced))
    side = PONG_SIDES[str(chain.folder.env.agent)]
    return bool(side * np.nanmedian(paddle) > 50 and np.nanstd(ball) > 20)


def duel_rows(runs: list[Row]) -> list[Row]:
    env, rows = runs[0]["env"], []
    for name in runs[0]["agents"]:
        owns, what = [run["agents"][name] for run in runs], f"{env}, {name}"
        means = (own["mean"] for own in owns)
        rows.append(table_row(f"{what}: score against random play", means, ".1f", MARGINS[env]))
        if env == PONG:
            rows.append(table_row(f"{what}: true chain", (o["true_chain"] for o in owns), "d", 1))
    return rows


def measure_cooperative(seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = timed_training("discover-chain", COOPERATIVE, seed, steps, run_dir)
    return {
        "cpu_seconds": run["cpu_seconds"],
        "steps": fmean(evaluation(run_dir, seed, episodes)["steps"]),
        "random": _reference(COOPERATIVE, _random_action, seed, episodes)["steps"],
    }


def cooperative_rows(runs: list[Row]) -> list[Row]:
    what = "cooperative_pong_v6: steps of a game"
    return [
        table_row(what, (run["steps"] for run in runs), ".0f"),
        table_row(f"{what}, random play", (run["random"] for run in runs), ".0f"),
        table_row(
            f"{what}, over random play's", (r["steps"] / r["random"] for r in runs), ".1f", 5
        ),
    ]


def measure_doubles(learner: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    flags = () if learner == "race" else ("--optimizer-form", learner)
    run = timed_training("discover-chain", MINI_DOUBLES, seed, steps, run_dir, flags)
    scripted = _reference(MINI_DOUBLES, lambda env, a: env.scripted_action(a), seed, episodes)
    return {
        "learner": learner,
        "cpu_seconds": run["cpu_seconds"],
        "mean": evaluation(run_dir, seed, episodes)["mean"],
        "scripted": scripted["mean"],
        "random": _reference(MINI_DOUBLES, _random_action, seed, episodes)["mean"],
    }


def doubles_rows(runs: list[Row]) -> list[Row]:
    rows, own = [], runs
    for learner in dict.fromkeys(run["learner"] for run in runs):
        own, what = [run for run in runs if run["learner"] == learner], f"MiniDoubles, {learner}"
        shares = (run["mean"] / run["scripted"] for run in own)
        rows.append(table_row(f"{what}: score", (run["mean"] for run in own), ".1f"))
        rows.append(table_row(f"{what}: share of the scripted team's", shares, ".0%", 0.8))
    for team in ("scripted", "random"):
        rows.append(table_row(f"MiniDoubles, {team}: score", (run[team] for run in own), ".1f"))
    return rows


def _random_action(env: Any, agent: str) -> int:
    return int(env.action_space(agent).sample())


def _reference(env_id: str, act: Callable[[Any, str], int], seed: int, episodes: int) -> Row:
    """The `mean` score and `steps` of a team that does not learn, in the evaluation's games."""
    env, score, steps = make_parallel_env(EnvSettings(env_id)), 0.0, 0
    for index, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(game_seed(seed, episodes + index))
    for episode in range(episodes):
        env.reset(seed=game_seed(seed, episode))
        while env.agents:
            rewards = env.step({agent: act(env, agent) for agent in env.agents})[1]
            score, steps = score + fmean(rewards.values()), steps + 1
    env.close()
    return {"mean": score / episodes, "steps": steps / episodes}

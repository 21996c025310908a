"""`discover_chain`: in full, beside each environment's target and true chain; and briefly on each
game of Atari 100k, beside random play."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from optionchain.benchmark.aim import aim_distances, least_distance
from optionchain.benchmark.measuring import (
    Row,
    evaluation,
    table_row,
    timed_training,
)
from optionchain.benchmark.variants import GREY, variant_id
from optionchain.commands.evaluate import game_seed
from optionchain.run.display import say
from optionchain.sweeps.costs import emulation_seconds
from options import OptionChain
from options.edge import EventEdge
from rollouts.edges import ACTION, REWARD, get_edge
from rollouts.envs.collector import collect_episode, random_policy
from rollouts.envs.domains import MINI_BREAKOUT, PUSHING
from rollouts.envs.environments import DEFAULT_ENV, EnvSettings, make_env
from rollouts.envs.game import MAX_GAME_STEPS, Game
from rollouts.errors import UsageError

BALL_GAME = ("Action->Paddle", "Paddle->Ball")
BREAKOUT = (*BALL_GAME, "Ball->Block")
AIM_STEPS_PER_GAME = 1000
ATARI_STEPS = 10_000
ATARI_EPISODES = 2
ATARI_GAME_STEPS = 1000
"""Games are cut here, for the agent and for random play alike."""


@dataclass(frozen=True)
class Case:
    env_id: str
    target: float | None
    truth: tuple[str, ...] | None = None
    """Its true edges, but for the one into `Reward`."""
    flags: tuple[str, ...] = ()
    games: int = 10
    """For every 10 asked for."""
    aim_target: float | None = None
    emulated: bool = True


CASES = {
    "chain-breakout": Case(DEFAULT_ENV, 750, BREAKOUT, aim_target=0.5),
    "chain-sticky": Case(DEFAULT_ENV, 450, BREAKOUT, ("--sticky", "0.25")),
    "chain-grey": Case(variant_id(GREY), 250, BREAKOUT),
    "chain-pong": Case("ALE/Pong-v5", 20.6, BALL_GAME),
    "chain-freeway": Case("ALE/Freeway-v5", 33.3),
    "chain-boxing": Case("ALE/Boxing-v5", 93.5),
    "chain-mini": Case(MINI_BREAKOUT, None, BREAKOUT, aim_target=0.5, emulated=False),
    "chain-pushing": Case(
        PUSHING,
        0.9,
        ("Action->Gripper", "Gripper->Block"),
        ("--names", "Gripper", "Block"),
        100,
        emulated=False,
    ),
}


def measure_chain(case: Case, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = {
        "seed": seed,
        **timed_training("discover-chain", case.env_id, seed, steps, run_dir, case.flags),
    }
    if case.emulated:
        run["emulation_seconds"] = emulation_seconds(run_dir, run["env_steps"])
    if not run["edges"]:
        raise UsageError(f"{case.env_id}, seed {seed}: {run['message']}")
    chain = OptionChain.load(run_dir)
    run["planned"] = [name for name in chain.edges if not isinstance(chain.edge(name), EventEdge)]
    run |= evaluation(run_dir, seed, episodes * case.games // 10)
    if (
        "Ball->Block" in run["edges"]
        and case.env_id in (MINI_BREAKOUT, DEFAULT_ENV)
        and not case.flags
    ):
        run["aim"] = aim_distances(chain, AIM_STEPS_PER_GAME * episodes, seed)
        if case.env_id == DEFAULT_ENV:
            run["aim"]["least"] = least_distance(chain, AIM_STEPS_PER_GAME * episodes, seed)
    say(f"{case.env_id}, seed {seed}: mean {run['mean']:.2f}, with {', '.join(run['edges'])}")
    return run


def is_true_chain(edges: Sequence[str], truth: Sequence[str] | None) -> bool:
    """With no `truth`, all that is known is that the action moves one object."""
    lower = [edge for edge in edges if get_edge(edge)[0] != REWARD]
    moved = [edge for edge in lower if ACTION in get_edge(edge)[1]]
    return len(edges) == len(lower) + 1 and len(moved) == 1 and (not truth or lower == list(truth))


def chain_rows(part: str, runs: list[Row]) -> list[Row]:
    case, seeds = CASES[part], ", ".join(str(run["seed"]) for run in runs)
    true_chains = [int(is_true_chain(run["planned"], case.truth)) for run in runs]
    rows = [
        table_row(f"{part}: mean score", [fmean(run["mean"] for run in runs)], ".2f", case.target),
        table_row(f"{part}: score of seeds {seeds}", (run["mean"] for run in runs), ".2f"),
        table_row(f"{part}: the chain is the true one", true_chains, "d", 1),
        table_row(f"{part}: steps", (run["env_steps"] for run in runs), "d"),
        table_row(f"{part}: seconds", (run["seconds"] for run in runs), ".0f"),
        table_row(f"{part}: peak memory, GiB", (run["peak_gib"] for run in runs), ".2f", most=2),
    ]
    if case.emulated:
        ratios = (run["cpu_seconds"] / run["emulation_seconds"] for run in runs)
        rows.append(
            table_row(
                f"{part}: time over bare emulation",
                ratios,
                ".1f",
                most=4 if part == "chain-breakout" else 8,
            )
        )
    if aims := [run["aim"]["aimed"] / run["aim"]["random"] for run in runs if "aim" in run]:
        rows.append(
            table_row(
                f"{part}: distance from the target, over a random bounce's",
                aims,
                ".2f",
                most=case.aim_target,
            )
        )
    if aims := [run["aim"] for run in runs if "least" in run.get("aim", ())]:
        least = (aim["least"] / aim["random"] for aim in aims)
        rows.append(table_row(f"{part}: the least that the game allows", least, ".2f"))
    return rows


def measure_game(game: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    env_id = f"ALE/{game}-v5"
    run = {"game": game, **timed_training("discover-chain", env_id, seed, steps, run_dir)}
    if run["edges"]:
        run |= evaluation(run_dir, seed, episodes, max_steps=ATARI_GAME_STEPS)
    run["random"] = random_score(env_id, seed, episodes, ATARI_GAME_STEPS)
    say("{what}: {measured}".format(**game_row(run)))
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


def random_score(env_id: str, seed: int, episodes: int, steps: int = MAX_GAME_STEPS) -> float:
    """With a new action, drawn uniformly, at every step. Games are cut after so many `steps`."""
    rng, scores = np.random.default_rng(seed), []
    with make_env(EnvSettings(env_id)) as env:
        game = Game(env, None)
        act = random_policy(game.spaces.num_actions, rng, hold=1)
        for episode in range(episodes):
            game.restart(game_seed(seed, episode))
            scores.append(sum(step.reward for step in collect_episode(game, act, steps)))
    return fmean(scores)

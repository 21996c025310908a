"""`discover_chain` on each environment, beside its target and its true chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from optionchain.benchmark.aim import aim_distances
from optionchain.benchmark.costs import emulation_seconds, evaluation, timed_training
from optionchain.benchmark.table import Row, table_row
from optionchain.benchmark.variants import GREY, variant_id
from optionchain.run.display import say
from options import OptionChain
from rollouts.edges import ACTION, REWARD, get_edge
from rollouts.envs.domains import MINI_BREAKOUT, PUSHING
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.errors import UsageError

BALL_GAME = ("Action->Paddle", "Paddle->Ball")
BREAKOUT = (*BALL_GAME, "Ball->Block")
AIM_STEPS_PER_GAME = 1000
EMULATED_STEPS = 10_000
"""Bare emulation is timed on so many of a run's steps, and scaled up."""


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
    "chain-breakout": Case(DEFAULT_ENV, 600, BREAKOUT),
    "chain-sticky": Case(DEFAULT_ENV, 350, BREAKOUT, ("--sticky", "0.25")),
    "chain-grey": Case(variant_id(GREY), 250, BREAKOUT),
    "chain-pong": Case("ALE/Pong-v5", 20.6, BALL_GAME),
    "chain-freeway": Case("ALE/Freeway-v5", 32),
    "chain-boxing": Case("ALE/Boxing-v5", 85),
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
        run["emulation_seconds"] = emulation_seconds(run_dir, EMULATED_STEPS)
    if not run["edges"]:
        raise UsageError(f"{case.env_id}, seed {seed}: {run['message']}")
    run |= evaluation(run_dir, seed, episodes * case.games // 10)
    if (
        "Ball->Block" in run["edges"]
        and case.env_id in (MINI_BREAKOUT, DEFAULT_ENV)
        and not case.flags
    ):
        run["aim"] = aim_distances(
            OptionChain.load(run_dir), case.env_id, AIM_STEPS_PER_GAME * episodes, seed
        )
    say(f"{case.env_id}, seed {seed}: mean {run['mean']:.2f}, with {', '.join(run['edges'])}")
    return run


def is_true_chain(edges: Sequence[str], truth: Sequence[str] | None) -> bool:
    """With no `truth`, all that is known is that the action moves one object."""
    lower = [edge for edge in edges if get_edge(edge)[0] != REWARD]
    moved = [edge for edge in lower if ACTION in get_edge(edge)[1]]
    return len(edges) == len(lower) + 1 and len(moved) == 1 and (not truth or lower == list(truth))


def chain_rows(part: str, runs: list[Row]) -> list[Row]:
    case, seeds = CASES[part], ", ".join(str(run["seed"]) for run in runs)
    true_chains = [int(is_true_chain(run["edges"], case.truth)) for run in runs]
    rows = [
        table_row(f"{part}: mean score", [fmean(run["mean"] for run in runs)], ".2f", case.target),
        table_row(f"{part}: score of seeds {seeds}", (run["mean"] for run in runs), ".2f"),
        table_row(f"{part}: the chain is the true one", true_chains, "d", 1),
        table_row(f"{part}: steps", (run["env_steps"] for run in runs), "d"),
        table_row(f"{part}: seconds", (run["seconds"] for run in runs), ".0f"),
        table_row(f"{part}: peak memory, GiB", (run["peak_gib"] for run in runs), ".2f", most=2),
    ]
    if case.emulated:
        ratios = (run["seconds"] / run["emulation_seconds"] for run in runs)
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
    return rows

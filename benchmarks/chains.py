"""`discover_chain` on three small games, beside each game's target score and true chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.aim import aim_distances
from benchmarks.measuring import (
    Row,
    evaluation,
    table_row,
    timed_training,
)
from benchmarks.variants import GREY, variant_id
from optionchain.run.display import say
from options import OptionChain
from options.edge import EventEdge
from rollouts.edges import ACTION, REWARD, get_edge
from rollouts.envs.domains import MINI_BREAKOUT, PUSHING
from rollouts.errors import UsageError

BREAKOUT = ("Action->Paddle", "Paddle->Ball", "Ball->Block")
AIM_STEPS_PER_GAME = 1000
"""Steps of play on which aim is measured, for each of `--episodes`."""


@dataclass(frozen=True)
class Case:
    env_id: str
    target: float | None
    """The mean score to reach."""
    truth: tuple[str, ...]
    """The game's true edges, without the one into `Reward`."""
    flags: tuple[str, ...] = ()
    games: int = 1
    """Games to play for each of `--episodes`. Short games need more for a steady mean."""


CASES = {
    "chain-grey": Case(variant_id(GREY), 250, BREAKOUT),
    "chain-mini": Case(MINI_BREAKOUT, None, BREAKOUT),
    "chain-pushing": Case(
        PUSHING,
        0.9,
        ("Action->Gripper", "Gripper->Block"),
        flags=("--names", "Gripper", "Block"),
        games=10,
    ),
}


def measure_chain(part: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    case = CASES[part]
    run = timed_training("discover-chain", case.env_id, seed, steps, run_dir, case.flags)
    if not run["edges"]:
        raise UsageError(f"{case.env_id}, seed {seed}: {run['message']}")
    chain = OptionChain.load(run_dir)
    run["planned"] = [name for name in chain.edges if not isinstance(chain.edge(name), EventEdge)]
    run |= evaluation(run_dir, seed, episodes * case.games)
    if case.env_id == MINI_BREAKOUT and "Ball->Block" in run["edges"]:
        run["aim"] = aim_distances(chain, AIM_STEPS_PER_GAME * episodes, seed)
    say(f"{case.env_id}, seed {seed}: mean {run['mean']:.2f}, with {', '.join(run['edges'])}")
    return run | {"part": part, "seed": seed}


def is_true_chain(edges: Sequence[str], truth: Sequence[str] | None) -> bool:
    """Whether `edges` are those of `truth`, and one into `Reward`.

    With no `truth`, check only that the action moves exactly one object.
    """
    lower = [edge for edge in edges if get_edge(edge)[0] != REWARD]
    moved = [edge for edge in lower if ACTION in get_edge(edge)[1]]
    return len(edges) == len(lower) + 1 and len(moved) == 1 and (not truth or lower == list(truth))


def chain_rows(runs: list[Row]) -> list[Row]:
    (run,) = runs
    part, case = run["part"], CASES[run["part"]]
    is_true = is_true_chain(run["planned"], case.truth)
    rows = [
        table_row(f"{part}: mean score", [run["mean"]], ".2f", case.target),
        table_row(f"{part}: the chain is the true one", [int(is_true)], "d", 1),
        table_row(f"{part}: steps", [run["env_steps"]], "d"),
        table_row(f"{part}: CPU seconds", [run["cpu_seconds"]], ".0f"),
        table_row(f"{part}: peak memory, GiB", [run["peak_gib"]], ".2f", most=2),
    ]
    if "aim" in run:
        what = f"{part}: distance from the target, over a random bounce's"
        rows.append(table_row(what, [run["aim"]["aimed"] / run["aim"]["random"]], ".2f", most=0.5))
    return rows

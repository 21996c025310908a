"""Every learner on MiniBreakout's bounce edge, and HyPE's published recipe."""

import csv
import shlex
from pathlib import Path

from benchmarks.measuring import Row, evaluation, table_row, timed_training
from benchmarks.truth import return_rates
from options import OptionChain
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.storage.run_folder import RunFolder

LEARNERS = ("mpc", "dqn", "ppo", "a2c", "trpo", "cmaes", "erl", "ddpg", "td3", "sac")
BOUNCE = "Paddle->Ball"
WATCHED_STEPS_PER_GAME = 600
PERIODS = 3
RECIPE_STEPS = 55_000
RECIPE = (
    "--train-edge Action->Paddle --model-form basic --optimizer-form DQN --state-names Paddle "
    "--state-forms bounds --num-stack 2 --behavior-policy egq",
    "--train-edge Paddle->Ball --model-form population --optimizer-form CMAES --state-names Paddle "
    "Ball --state-forms prox vel --behavior-policy esp",
)


def measure_learner(name: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = timed_training(
        "train-edge", MINI_BREAKOUT, seed, steps, run_dir, ["--optimizer-form", name]
    )
    chain, watched = OptionChain.load(run_dir), WATCHED_STEPS_PER_GAME * episodes
    with RunFolder.open(run_dir).curve(BOUNCE).open() as file:
        run |= {"learner": name, "seed": seed, "curve": list(csv.DictReader(file))}
    run |= return_rates(chain, BOUNCE, watched, seed)
    if name == LEARNERS[0]:
        run["floor"] = return_rates(chain, "Action->Paddle", watched, seed)
    return run


def learner_rows(runs: list[Row]) -> list[Row]:
    rows = []
    for run in runs:
        name = f"{run['learner']}, seed {run['seed']}"
        if floor := run.get("floor"):
            shares = floor["returned"], floor["as_asked"]
            rows.append(table_row("Random options: balls returned, and as asked", shares, ".0%"))
        rows += [
            table_row(f"{name}: balls returned in each third of training", _thirds(run), ".0%"),
            table_row(
                f"{name}: balls returned, and as asked", (run["returned"], run["as_asked"]), ".0%"
            ),
            table_row(f"{name}: steps, seconds", (run["env_steps"], run["seconds"]), ".0f"),
        ]
    return rows


def _thirds(run: Row) -> list[float]:
    rows = [row for row in run["curve"] if row["contact_rate"]]
    parts = (
        rows[len(rows) * i // PERIODS : len(rows) * (i + 1) // PERIODS] for i in range(PERIODS)
    )
    return [
        sum(float(row["contact_rate"]) * int(row["episodes"]) for row in part)
        / sum(int(row["episodes"]) for row in part)
        for part in parts
        if part
    ]


def measure_recipe(env_id: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    both = [
        timed_training("train-edge", env_id, seed, steps, run_dir, shlex.split(r)) for r in RECIPE
    ]
    run = both[-1] | {"seed": seed, "seconds": sum(each["seconds"] for each in both)}
    if env_id == MINI_BREAKOUT:
        watched = WATCHED_STEPS_PER_GAME * episodes
        return run | return_rates(OptionChain.load(run_dir), BOUNCE, watched, seed)
    return run | evaluation(run_dir, seed, episodes)


def recipe_rows(runs: list[Row]) -> list[Row]:
    mini = [run for run in runs if run["env"] == MINI_BREAKOUT]
    atari = [run for run in runs if run["env"] != MINI_BREAKOUT]
    return [
        table_row(
            "HyPE's recipe, MiniBreakout: balls returned", (r["returned"] for r in mini), ".1%", 0.9
        ),
        table_row(
            "HyPE's recipe, MiniBreakout: steps",
            (r["env_steps"] for r in mini),
            "d",
            most=RECIPE_STEPS,
        ),
        table_row("HyPE's recipe, Breakout: score", (r["mean"] for r in atari), ".1f"),
        table_row("HyPE's recipe: seconds", (r["seconds"] for r in runs), ".0f"),
    ]

"""The command `benchmark`: every measurement, beside its target."""

from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from optionchain.benchmark import atari, truth
from optionchain.benchmark.chains import CASES, chain_rows, measure_chain
from optionchain.benchmark.champ import measure_champ
from optionchain.benchmark.costs import emulation_seconds, timed_training
from optionchain.benchmark.table import Row, table_row
from optionchain.benchmark.variants import VARIANTS, variant_id
from optionchain.display import say
from optionchain.playing import evaluate
from optionchain.settings import DEFAULT_STEPS, DISCOVERY_STEPS, BenchmarkSettings, RunSettings
from options import OptionChain
from rollouts.environments import DEFAULT_ENV
from rollouts.errors import UsageError

EPISODES = 10
WATCHED_STEPS_PER_GAME = 800
"""Play that is scored against true positions: this many steps for each game evaluated."""
PADDLE_HOLDS = 600


def run_benchmark(settings: BenchmarkSettings, where: RunSettings) -> dict[str, Any]:
    """Measure the chosen parts. `rows` is the table; the rest holds the figures behind it."""
    keep_in = where.run_dir
    if keep_in and keep_in.exists() and any(keep_in.iterdir()):
        raise UsageError(f"{keep_in} is not empty, and every run must start from nothing.")
    result: dict[str, Any] = {"rows": []}
    parts, seeds = settings.only, list(dict.fromkeys(settings.seeds))
    episodes, steps = settings.episodes or EPISODES, settings.max_steps or DEFAULT_STEPS
    if "champ" in parts:
        result["champ"] = measure_champ()
        result["rows"] += _champ_rows(result["champ"])
    with TemporaryDirectory() as scratch:
        root = keep_in or Path(scratch)
        if "breakout" in parts:
            result["breakout"] = runs = [
                _measure_run(DEFAULT_ENV, seed, episodes, steps, root / f"seed{seed}")
                for seed in seeds
            ]
            result["rows"] += _breakout_rows(runs)
        if "variants" in parts:
            result["variants"] = {}
            for name in VARIANTS:
                run = _measure_run(variant_id(name), seeds[0], episodes, steps, root / name.lower())
                result["variants"][name] = run
                result["rows"].append(
                    table_row(f"Score, {name.lower()}", [run["mean"]], ".0f", 300)
                )
        for part in filter(parts.__contains__, CASES):
            budget = settings.max_steps or DISCOVERY_STEPS
            result[part] = [
                measure_chain(CASES[part], seed, episodes, budget, root / f"{part}{seed}")
                for seed in seeds
            ]
            result["rows"] += chain_rows(part, result[part])
        if "atari" in parts:
            sizes = settings.episodes or atari.EPISODES, settings.max_steps or atari.STEPS
            result["atari"] = [
                atari.measure_game(game, seeds[0], *sizes, root / game)
                for game in dict.fromkeys(settings.games)
            ]
            result["rows"] += map(atari.game_row, result["atari"])
    return result


def _measure_run(env_id: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = {"seed": seed, **timed_training("train-edge", env_id, seed, steps, run_dir)}
    run["emulation_seconds"] = emulation_seconds(run_dir)
    run |= evaluate(RunSettings(run_dir, seed=seed), episodes=episodes)
    say(f"{env_id}, seed {seed}: mean {run['mean']:.0f} of {run['scores']}")
    if env_id == DEFAULT_ENV:
        chain = OptionChain.load(run_dir)
        play = truth.watch_play(chain, WATCHED_STEPS_PER_GAME * episodes, seed)
        run["vision"] = truth.vision_scores(play)
        run["bounces"] = truth.bounce_scores(chain, play)
        run["paddle"] = truth.paddle_scores(chain, PADDLE_HOLDS, seed)
    return run


def _breakout_rows(runs: list[Row]) -> list[Row]:
    def each(key: str, part: str | None = None) -> list[Any]:
        return [run[key][part] if part else run[key] for run in runs]

    rows = [
        table_row("Breakout, mean score", [fmean(each("mean"))], ".0f", 400),
        table_row(f"Score of seeds {', '.join(map(str, each('seed')))}", each("mean"), ".0f", 300),
        table_row("Distinct games", each("distinct_games"), "d"),
        table_row("Games cut short", each("cut_short"), "d"),
    ]
    for part in runs[0]["vision"]:
        target = 0.98 if part in ("paddle", "ball, away from the bricks") else None
        rows.append(table_row(f"F-score within 2 px: {part}", each("vision", part), ".3f", target))
    worst_modes = (min(scores.values()) for scores in each("paddle"))
    ratios = (run["seconds"] / run["emulation_seconds"] for run in runs)
    return [
        *rows,
        table_row("Worst paddle mode, held three steps", worst_modes, ".1%", 0.95),
        table_row("Bounces to the side asked for", each("bounces", "side"), ".1%", 0.75),
        table_row("Bounces to that side and at that slope", each("bounces", "mode"), ".1%"),
        table_row("Training, seconds", each("seconds"), ".0f"),
        table_row("Training time over bare emulation", ratios, ".1f", most=8),
        table_row("Peak memory, GiB", each("peak_gib"), ".2f", most=1.5),
    ]


def _champ_rows(champ: Row) -> list[Row]:
    times = champ["seconds"], champ["ruptures_seconds"]
    return [
        *(
            table_row(f"CHAMP F1, noise {px} px", [f1], ".3f", 0.95)
            for px, f1 in champ["f1"].items()
        ),
        table_row("ruptures F1, on the first of those", [champ["ruptures_f1"]], ".3f"),
        table_row("100,000 steps, seconds: CHAMP, ruptures", times, ".3f"),
        table_row("CHAMP's time over ruptures'", [times[0] / times[1]], ".2f", most=1),
    ]

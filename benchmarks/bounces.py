"""`train_edge` on Breakout and on its variants: scores, vision, options and costs."""

from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from benchmarks import truth
from benchmarks.measuring import (
    Row,
    evaluation,
    table_row,
    timed_training,
)
from benchmarks.variants import variant_id
from optionchain.commands.evaluate import game_seed
from optionchain.run.display import say
from optionchain.sweeps.costs import emulation_seconds
from options import OptionChain
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.envs.game import MAX_GAME_STEPS

WATCHED_STEPS_PER_GAME = 800
"""Play that is scored against true positions: this many steps for each game evaluated."""
PADDLE_HOLDS = 600


def measure_breakout(seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = {"seed": seed, **timed_training("train-edge", DEFAULT_ENV, seed, steps, run_dir)}
    run["emulation_seconds"] = emulation_seconds(run_dir, run["env_steps"])
    run |= evaluation(run_dir, seed, episodes)
    say(f"Breakout, seed {seed}: mean {run['mean']:.0f} of {run['scores']}")
    chain = OptionChain.load(run_dir)
    run["unpooled"] = fmean(unpooled_scores(chain, seed, episodes))
    play = truth.track_play(chain, WATCHED_STEPS_PER_GAME * episodes, seed)
    run["vision"] = truth.vision_scores(play)
    run["bounces"] = truth.bounce_scores(chain, play)
    run["paddle"] = truth.paddle_scores(chain, PADDLE_HOLDS, seed)
    return run


def unpooled_scores(
    chain: OptionChain, seed: int, episodes: int, max_steps: int = MAX_GAME_STEPS
) -> list[float]:
    """Play the Breakout of `gym.make`, which skips frames and does not pool them."""
    scores = []
    with gym.make(DEFAULT_ENV, repeat_action_probability=0) as env:
        for episode in range(episodes):
            policy = chain.policy(seed=game_seed(seed, episode))
            policy.reset()
            frame, score = env.reset(seed=game_seed(seed, episode))[0], 0.0
            for _ in range(max_steps):
                frame, reward, terminated, truncated, _ = env.step(policy.act(frame))
                score += float(reward)
                if terminated or truncated:
                    break
            scores.append(score)
    return scores


def measure_variant(variant: str, seed: int, episodes: int, steps: int, run_dir: Path) -> Row:
    run = timed_training("train-edge", variant_id(variant), seed, steps, run_dir)
    return run | evaluation(run_dir, seed, episodes) | {"variant": variant}


def variant_rows(runs: list[Row]) -> list[Row]:
    return [
        table_row(f"Score, {run['variant'].lower()}", [run["mean"]], ".0f", 300) for run in runs
    ]


def breakout_rows(runs: list[Row]) -> list[Row]:
    def each(key: str, part: str | None = None) -> list[Any]:
        return [run[key][part] if part else run[key] for run in runs]

    kept = sum(each("unpooled")) / (sum(each("mean")) or 1)
    rows = [
        table_row("Breakout, mean score", [fmean(each("mean"))], ".0f", 400),
        table_row(f"Score of seeds {', '.join(map(str, each('seed')))}", each("mean"), ".0f", 300),
        table_row("Score on the frames of gym.make, not pooled", each("unpooled"), ".0f"),
        table_row("Share of the mean score that is kept there", [kept], ".0%", 0.8),
        table_row("Distinct games", each("distinct_games"), "d"),
        table_row("Games cut short", each("cut_short"), "d"),
    ]
    for part in runs[0]["vision"]:
        target = 0.98 if part in ("paddle", "ball, away from the bricks") else None
        rows.append(table_row(f"F-score within 2 px: {part}", each("vision", part), ".3f", target))
    worst_modes = (min(scores.values()) for scores in each("paddle"))
    ratios = (run["cpu_seconds"] / run["emulation_seconds"] for run in runs)
    return [
        *rows,
        table_row("Worst paddle mode, held three steps", worst_modes, ".1%", 0.95),
        table_row("Bounces to the side asked for", each("bounces", "side"), ".1%", 0.75),
        table_row("Bounces nearest to the mode asked for", each("bounces", "mode"), ".1%"),
        table_row("Training, CPU seconds", each("cpu_seconds"), ".0f"),
        table_row("Training time over bare emulation", ratios, ".1f", most=8),
        table_row("Peak memory, GiB", each("peak_gib"), ".2f", most=1.5),
    ]

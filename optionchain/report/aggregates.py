"""Aggregates of normalised scores over games, with stratified bootstrap intervals.

`runs` is always a sequence with one (seeds,) array for each game. Games may differ in their seeds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from optionchain.report.scores import CONFIDENCE

RESAMPLES = 2000
THRESHOLDS = np.linspace(0, 8, 321)
"""The normalised scores at which a performance profile is computed."""

Runs = Sequence[np.ndarray]
"""Each game's scores. Seeds are the last axis; a statistic keeps any axis of resamples."""


def _game_means(runs: Runs) -> np.ndarray:
    return np.stack([seeds.mean(axis=-1) for seeds in runs], axis=-1)


def iqm_over_games(runs: Runs) -> np.ndarray:
    return stats.trim_mean(_game_means(runs), 0.25, axis=-1)


def iqm_over_runs(runs: Runs) -> np.ndarray:
    return stats.trim_mean(np.concatenate(runs, axis=-1), 0.25, axis=-1)


def median(runs: Runs) -> np.ndarray:
    return np.median(_game_means(runs), axis=-1)


def mean(runs: Runs) -> np.ndarray:
    return _game_means(runs).mean(axis=-1)


def above_human(runs: Runs) -> int:
    return int((_game_means(runs) > 1).sum())


def profile(runs: Runs) -> np.ndarray:
    """The (thresholds,) shares of runs that score above `THRESHOLDS`, averaged over games."""
    return np.mean([(seeds[..., None] > THRESHOLDS).mean(axis=-2) for seeds in runs], axis=0)


def interval(statistic: Callable[[Runs], np.ndarray], runs: Runs) -> np.ndarray | None:
    """The statistic's bootstrap interval, from resampling the seeds within each game.

    Returns None unless every game has two seeds or more.
    """
    if min(map(len, runs)) < 2:
        return None
    rng = np.random.default_rng(0)
    resampled = [rng.choice(seeds, (RESAMPLES, len(seeds))) for seeds in runs]
    return np.quantile(statistic(resampled), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)


@dataclass(frozen=True)
class Aggregate:
    value: float
    interval: list[float] | None

    @classmethod
    def of(cls, statistic: Callable[[Runs], np.ndarray], runs: Runs) -> "Aggregate | None":
        if not runs:
            return None
        ends = interval(statistic, runs)
        return cls(float(statistic(runs)), None if ends is None else ends.tolist())

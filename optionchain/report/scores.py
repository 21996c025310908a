"""The scores of training games, and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rollouts.storage.steps import Rollouts

CONFIDENCE = 0.95
SMOOTHING = 0.05
"""The share of a run's steps that its running mean looks back over."""
LAST_SHARE = 0.2
"""The share of a run's steps whose games count as its last."""


@dataclass(frozen=True)
class Games:
    """A run's G training games, in order. A last game that is unfinished is left out."""

    ends: np.ndarray
    """The run's step count when each game stopped, (G,)."""
    scores: np.ndarray
    """Each game's unclipped score, (G,)."""
    whole: np.ndarray
    """Whether each game ended by itself and was not cut short, bool (G,)."""

    @classmethod
    def of(cls, rollouts: Rollouts | None) -> "Games":
        if not rollouts:
            return cls(np.empty(0, int), np.empty(0), np.empty(0, bool))
        lasts = np.flatnonzero(np.append(rollouts.starts[1:], rollouts.terminated[-1]))
        scores = np.diff(np.cumsum(rollouts.rewards)[lasts], prepend=0)
        return cls(lasts + 1, scores, rollouts.terminated[lasts])

    def __len__(self) -> int:
        return len(self.ends)

    def running_mean(self) -> np.ndarray:
        """At each game, the mean score of the games within the last `SMOOTHING` of the steps."""
        firsts = np.searchsorted(self.ends, self.ends - SMOOTHING * self.ends.max(initial=0))
        totals = np.append(0, np.cumsum(self.scores))
        return (totals[1:] - totals[firsts]) / (np.arange(len(self)) + 1 - firsts)

    def last_scores(self) -> np.ndarray:
        return self.scores[self.ends > (1 - LAST_SHARE) * self.ends.max(initial=0)]


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds: of one number, or of a curve."""

    mean: np.ndarray
    margin: np.ndarray | None
    """Half the width of the mean's confidence interval. None with one seed."""

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Estimate":
        """Student's t interval, from (seeds,) or (seeds, points) values."""
        samples = np.asarray(values, float)
        seeds, mean = len(samples), samples.mean(axis=0)
        if seeds == 1:
            return cls(mean, None)
        error = samples.std(axis=0, ddof=1) / np.sqrt(seeds)
        return cls(mean, stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * error)


def rate_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's interval for a success rate, as shares."""
    low, high = stats.binomtest(successes, trials).proportion_ci(CONFIDENCE, "wilson")
    return float(low), float(high)

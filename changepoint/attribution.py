"""Sharing out effects, such as lost lives, among the causes that compete to explain them.

The model is a sum of Poisson processes, which is a noisy-or where effects are rare. Each event of
cause c brings an effect with the chance r[c], within a window that opens some steps later.
Other effects come at a steady rate. Expectation-maximisation fits the rates.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rollouts.util.compiled import compiled

ITERATIONS = 60
"""Rounds of expectation-maximisation."""
PRIOR_MISSES = 1.0
"""Each cause is taken to have had so many more events with no effect, so one proves little."""


@dataclass(frozen=True)
class Attribution:
    """How E effects are shared out among C causes."""

    delays: np.ndarray
    """(C,): the steps from each cause to the first step of the window in which its effect comes."""
    preceding: np.ndarray
    """(E, C): how many events of each cause had each effect in their window."""
    totals: np.ndarray
    """(C,): the events of each cause."""
    windows: float
    """How many windows the series is long."""

    @classmethod
    def with_one_delay(
        cls, causes: np.ndarray, effects: np.ndarray, delays: range, width: int
    ) -> "Attribution":
        """Give all causes the likeliest of the `delays`, and windows of `width` steps.

        `causes`, (N, C), counts each cause's events in each step, and `effects` is bool (N,).
        """
        totals, windows = causes.sum(axis=0, dtype=float), len(causes) / width
        tables = zip(delays, _preceding(causes, effects, delays, width), strict=True)
        fits = (cls(np.full(len(totals), at), table, totals, windows) for at, table in tables)
        return max(fits, key=lambda one: one._fit(np.ones(len(totals), bool))[1])

    @classmethod
    def with_own_delays(
        cls, causes: np.ndarray, effects: np.ndarray, delays: range, width: int
    ) -> "Attribution":
        """As `with_one_delay`, but give each cause the delay at which it precedes most effects."""
        tables = np.array(list(_preceding(causes, effects, delays, width)))
        best = (tables > 0).sum(axis=1).argmax(axis=0)
        preceding = np.ascontiguousarray(tables[best, :, np.arange(len(best))].T)
        totals = causes.sum(axis=0, dtype=float)
        return cls(np.array(delays)[best], preceding, totals, len(causes) / width)

    def shares(self) -> np.ndarray:
        """(E, C): the probability that each effect is the work of each cause."""
        return self._fit(np.ones(len(self.totals), bool))[0]

    def z(self, chosen: np.ndarray) -> float:
        """How clearly the bool (C,) `chosen` causes are needed beside the rest, in standard
        deviations: the root of twice the log of the likelihood ratio."""
        gain = self._fit(np.ones_like(chosen))[1] - self._fit(~chosen)[1]
        return float(np.sqrt(2 * max(gain, 0)))

    def _fit(self, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """The `shares` and the log-likelihood, if only the bool (C,) `allowed` causes act."""
        return _maximise(self.preceding * allowed, self.totals, self.windows)


def _preceding(
    causes: np.ndarray, effects: np.ndarray, delays: range, width: int
) -> Iterator[np.ndarray]:
    """Give `Attribution.preceding` for each of the `delays`."""
    steps, so_far = np.flatnonzero(effects), np.zeros((len(causes) + 1, causes.shape[1]), np.int32)
    np.cumsum(causes, axis=0, out=so_far[1:])
    for delay in delays:
        first, stop = np.clip([steps - delay + 1 - width, steps - delay + 1], 0, len(causes))
        yield (so_far[stop] - so_far[first]).astype(float)


@compiled
def _maximise(
    preceding: np.ndarray, totals: np.ndarray, windows: float
) -> tuple[np.ndarray, float]:
    """Fit the rates. The arguments are the fields of an `Attribution`."""
    rates, background = np.full(len(totals), 0.5), len(preceding) / windows
    for _ in range(ITERATIONS):
        weights = 1 / (preceding @ rates + background)
        rates = rates * (weights @ preceding) / (totals + PRIOR_MISSES)
        background = (background * weights.sum() + 0.5) / windows
    expected = preceding @ rates + background
    likelihood = np.log(expected).sum() - rates @ (totals + PRIOR_MISSES) - background * windows
    return preceding * rates / expected.reshape(-1, 1), likelihood

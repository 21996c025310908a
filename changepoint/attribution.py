"""Sharing out effects, such as lost lives, among the causes that compete to explain them.

The model is a sum of Poisson processes, which is a noisy-or where effects are rare. Each event of
cause c brings an effect with the chance r[c], within a window that opens some steps later.
Other effects are background. Expectation-maximisation fits the rates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rollouts.util.compiled import compiled

ITERATIONS = 60
"""Rounds of expectation-maximisation."""
PRIOR_MISSES = 1.0
"""Each cause is taken to have had so many more events with no effect, so one proves little."""
NEIGHBOURHOOD = 200
"""Each event of a cause may also raise the background within so many steps of it. Otherwise a cause
that is common in a busy phase of play would seem to explain that phase's effects."""


@dataclass(frozen=True)
class Attribution:
    """How E effects are shared out among C causes."""

    delays: np.ndarray
    """(C,): the steps from each cause to the first step of the window in which its effect comes."""
    preceding: np.ndarray
    """(E, C): how many events of each cause had each effect in their window."""
    totals: np.ndarray
    """(C,): the events of each cause."""
    background: np.ndarray
    """(E, 1 + C): the share in each effect's window of a steady background, and of one that
    surrounds the events of each cause."""

    @classmethod
    def with_one_delay(
        cls, causes: np.ndarray, effects: np.ndarray, delays: range, width: int
    ) -> "Attribution":
        """Give all causes the likeliest of the `delays`, and windows of `width` steps.

        `causes`, (N, C), counts each cause's events in each step, and `effects` is bool (N,).
        """
        totals, background = causes.sum(axis=0, dtype=float), _background(causes, effects, width)
        tables = zip(delays, _preceding(causes, effects, delays, width), strict=True)
        fits = (cls(np.full(len(totals), at), table, totals, background) for at, table in tables)
        return max(fits, key=lambda one: one._full_fit[1])

    @classmethod
    def with_own_delays(
        cls, causes: np.ndarray, effects: np.ndarray, delays: range, width: int
    ) -> "Attribution":
        """As `with_one_delay`, but give each cause the delay at which it precedes most effects."""
        chosen = np.full(causes.shape[1], delays[0])
        best = np.zeros((np.count_nonzero(effects), causes.shape[1]))
        for delay, table in zip(delays, _preceding(causes, effects, delays, width), strict=True):
            is_better = np.count_nonzero(table, axis=0) > np.count_nonzero(best, axis=0)
            chosen[is_better], best[:, is_better] = delay, table[:, is_better]
        return cls(
            chosen, best, causes.sum(axis=0, dtype=float), _background(causes, effects, width)
        )

    def explained(self) -> np.ndarray:
        """(C,): the expected number of the effects that are each cause's work."""
        return self._full_fit[0]

    def mean_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """(C,): the mean of the (E,) `sizes`, which are above 0, over each cause's effects.

        Effects of a like size are shared out by themselves, so a large one is not put down to a
        cause of small ones that happened to be near.
        """
        groups, sums, counts = np.round(2 * np.log2(sizes)), 0.0, np.full(len(self.totals), 1e-9)
        for rows in (groups == group for group in np.unique(groups)):
            alike = replace(self, preceding=self.preceding[rows], background=self.background[rows])
            explained = alike.explained()
            sums, counts = sums + explained * sizes[rows].mean(), counts + explained
        return sums / counts

    def z(self, chosen: np.ndarray) -> float:
        """How clearly the bool (C,) `chosen` causes are needed beside the rest, in standard
        deviations: the root of twice the log of the likelihood ratio."""
        return float(np.sqrt(2 * max(self._full_fit[1] - self._fit(~chosen)[1], 0)))

    @cached_property
    def _full_fit(self) -> tuple[np.ndarray, float]:
        return self._fit(np.ones(len(self.totals), bool))

    def _fit(self, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """What is `explained`, and the log-likelihood, by the bool (C,) `allowed` causes alone."""
        table = np.hstack([self.preceding * allowed, self.background])
        totals = np.append(self.totals + PRIOR_MISSES, np.ones(self.background.shape[1]))
        rates, likelihood = _maximise(table, totals)
        return (rates * totals)[: len(self.totals)], likelihood


def _preceding(
    causes: np.ndarray, effects: np.ndarray, delays: range, width: int
) -> Iterator[np.ndarray]:
    """Give `Attribution.preceding` for each of the `delays`."""
    steps, so_far = np.flatnonzero(effects), np.zeros((len(causes) + 1, causes.shape[1]), np.int32)
    np.cumsum(causes, axis=0, out=so_far[1:])
    for delay in delays:
        first, stop = np.clip([steps - delay + 1 - width, steps - delay + 1], 0, len(causes))
        yield (so_far[stop] - so_far[first]).astype(float)


def _background(causes: np.ndarray, effects: np.ndarray, width: int) -> np.ndarray:
    """Compute `Attribution.background`."""
    span = 2 * NEIGHBOURHOOD + 1
    (near,) = _preceding(causes, effects, range(-NEIGHBOURHOOD, 1 - NEIGHBOURHOOD), span)
    local = near / span / np.maximum(causes.sum(axis=0), 1)
    return width * np.column_stack([np.full(len(near), 1 / len(effects)), local])


@compiled
def _maximise(table: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, float]:
    """The (K,) rates that maximise sum(log(table @ rates)) - totals @ rates, and that maximum."""
    rates = len(table) / len(totals) / totals
    for _ in range(ITERATIONS):
        rates = rates * ((1 / (table @ rates)) @ table) / totals
    return rates, np.log(table @ rates).sum() - totals @ rates

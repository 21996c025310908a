"""The one test behind every edge of events: do two series of events coincide beyond chance?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp, xlogy

from changepoint.interaction import NO_DATA, NULL_SHIFTS, Evidence, null_shifts
from changepoint.settings import EvidenceSettings
from rollouts.settings import DEFAULTS, Settings

MIN_ODDS_RATIO = 4.0
"""The least factor by which a cause must raise the odds of its effect."""
MIN_RELIABILITY = 0.2
"""The least share of the causes, beyond chance, that the effect must follow."""


class Coincidence(NamedTuple):
    evidence: Evidence
    delay: int
    """The first step of the window that held the most effects, counted from the cause."""


def coincidence_test(
    causes: np.ndarray,
    effects: np.ndarray,
    delays: range,
    width: int,
    settings: Settings = DEFAULTS,
) -> Coincidence:
    """How many of bool (N,) `causes` have one of bool (N,) `effects` within a window of `width`
    steps, at the best of the `delays`.

    Chance is the same count, at its own best delay, when the causes are shifted in time. So the
    search for the delay is allowed for.
    """
    steps = np.flatnonzero(causes)
    if not len(steps):
        return Coincidence(NO_DATA, delays[0])
    follows = np.any([np.roll(effects, -step) for step in range(width)], axis=0)

    def counts(shift: int) -> np.ndarray:
        return follows.take(steps[:, None] + np.add(delays, shift), mode="wrap").sum(axis=0)

    shifts = null_shifts(len(causes), NULL_SHIFTS)
    null, found = np.array([counts(shift).max() for shift in shifts]), counts(0)
    evidence = _binomial_evidence(int(found.max()), null, len(steps), settings[EvidenceSettings])
    return Coincidence(evidence, delays[found.argmax()])


def _binomial_evidence(
    observed: int, null: np.ndarray, trials: int, config: EvidenceSettings
) -> Evidence:
    """Test a count of successes against the counts by chance in `null`.

    z = ±√(binomial deviance / dispersion), which suits small counts. The dispersion is the variance
    of `null` over that of a binomial, and at least 1, so events that come in bursts count for less.
    """
    rate, chance = observed / trials, (null.mean() + 0.25) / (trials + 0.5)
    deviance = (
        2 * trials * (xlogy(rate, rate / chance) + xlogy(1 - rate, (1 - rate) / (1 - chance)))
    )
    dispersion = max(null.var() / (trials * chance * (1 - chance)), 1)
    z = float(np.sign(rate - chance) * np.sqrt(max(deviance, 0) / dispersion))
    odds = MIN_ODDS_RATIO * chance / (1 - chance)
    needed = max(odds / (1 + odds), chance + MIN_RELIABILITY)
    holds = bool(z >= config.min_z and rate >= needed and observed >= config.min_contacts)
    most = (observed + 2 * (dispersion * observed) ** 0.5 + 3) / trials
    return Evidence(float(observed), float(null.mean()), z, holds, holds or bool(most < needed))


def best_of(best: Evidence, modes: Sequence[Evidence], min_z: float) -> Evidence:
    """The evidence for an edge that may have any of several modes, with Bonferroni's correction.
    It is rejected only when each of them is."""
    z = best.z
    if z > 2:
        z = -float(ndtri_exp(log_ndtr(-z) + np.log(len(modes))))
    holds = best.significant and z >= min_z
    is_rejected = all(mode.decided and not mode.significant for mode in modes)
    return replace(best, z=z, significant=holds, decided=holds or is_rejected)


def control_false_discoveries(
    tests: Sequence[Evidence], settings: Settings = DEFAULTS
) -> list[Evidence]:
    """Apply Benjamini and Yekutieli's procedure, which allows tests that depend on each other.

    A test that was significant alone, and is not among all the tests, becomes undecided. A user's
    test that passes with a z under `min_z` has a scale of its own, and is left as it is.
    """
    from scipy.stats import false_discovery_control  # slow, and play has no use for it

    config = settings[EvidenceSettings]
    z = np.nan_to_num([test.z for test in tests])
    adjusted = np.where(z >= config.min_z, false_discovery_control(ndtr(-z), method="by"), 0)
    rate = config.false_discovery_rate
    return [
        replace(test, significant=False, decided=False) if test.significant and q > rate else test
        for test, q in zip(tests, np.atleast_1d(adjusted), strict=True)
    ]

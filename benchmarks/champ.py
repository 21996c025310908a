"""CHAMP on planted paths, beside ruptures."""

import timeit
from importlib.util import find_spec

import numpy as np

from benchmarks.measuring import Row, table_row
from benchmarks.planted import f1_score, planted_path
from changepoint import CHAMP
from rollouts.errors import UsageError

STEPS = 100_000
NOISES = (0.5, 1.0)
"""Pixels, before rounding to whole ones. Times are taken at the first."""
PENALTIES = (5, 10, 15, 20, 30, 50)
REPEATS = 15


def measure_champ() -> Row:
    """F1 at each noise, and the best of several times. ruptures gets its best penalty."""
    if not find_spec("ruptures"):
        raise UsageError('This part compares with ruptures: pip install -e ".[dev]".')
    from ruptures import KernelCPD

    planted = [planted_path(STEPS, noise, np.random.default_rng(0)) for noise in NOISES]
    scores = [f1_score(CHAMP().fit_predict(path), truth) for path, truth in planted]
    path, truth = planted[0]

    def theirs(penalty: float) -> np.ndarray:
        """PELT in C, on velocities: ruptures' linear models run in Python, far more slowly."""
        stops = KernelCPD("linear", min_size=2).fit(np.diff(path, axis=0)).predict(pen=penalty)
        return np.array(stops[:-1]) + 1

    their_score, penalty = max((f1_score(theirs(p), truth), p) for p in PENALTIES)
    searches = (lambda: CHAMP().fit_predict(path), lambda: theirs(penalty))
    times = np.min([[timeit.timeit(s, number=1) for s in searches] for _ in range(REPEATS)], axis=0)
    return {
        "f1": dict(zip(map(str, NOISES), scores, strict=True)),
        "seconds": times[0],
        "ruptures_f1": their_score,
        "ruptures_seconds": times[1],
    }


def champ_rows(runs: list[Row]) -> list[Row]:
    (champ,) = runs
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

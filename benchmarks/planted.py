"""Paths with known changepoints, and the score of a detector on them."""

import numpy as np


def planted_path(
    steps: int, noise: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A piecewise-linear (steps, 2) path in whole pixels, and the first index of each new segment.

    Segments last 8 to 50 steps. Velocities are uniform within 4 px a step on each axis, and each
    differs from the last by 1 px a step or more. `noise` is added before rounding, in pixels.
    """
    lengths = rng.integers(8, 50, size=steps // 8 + 1, endpoint=True)
    velocities = [rng.uniform(-4, 4, 2)]
    while len(velocities) < len(lengths):
        velocity = rng.uniform(-4, 4, 2)
        if np.linalg.norm(velocity - velocities[-1]) >= 1:
            velocities.append(velocity)
    path = np.repeat(velocities, lengths, axis=0)[:steps].cumsum(axis=0)
    changepoints = lengths.cumsum()
    return (path + rng.normal(0, noise, path.shape)).round(), changepoints[changepoints < steps]


def f1_score(found: np.ndarray, truth: np.ndarray, margin: int = 1) -> float:
    """F1 of sorted indices, where each true one may be matched once, within `margin` steps."""
    hits = i = j = 0
    while i < len(found) and j < len(truth):
        if abs(found[i] - truth[j]) <= margin:
            hits, i, j = hits + 1, i + 1, j + 1
        elif found[i] < truth[j]:
            i += 1
        else:
            j += 1
    return 2 * hits / (len(found) + len(truth)) if len(found) + len(truth) else 1.0

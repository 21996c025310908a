"""Segment transforms: a few numbers that describe each segment."""

import numpy as np

from changepoint.champ import Segments

REST_SHARE = 0.25
"""An object that moves at under this share of its top speed counts as at rest."""


def mean_velocities(path: np.ndarray, segments: Segments) -> np.ndarray:
    """The (S, D) velocity over each whole segment, in pixels a step; NaN for a single sample."""
    return _velocities(path, segments.starts, segments.stops)


def end_velocities(
    path: np.ndarray, segments: Segments, samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (S, D) velocities over each segment's last `samples` samples, and over its first."""
    starts, stops = segments.starts, segments.stops
    return (
        _velocities(path, np.maximum(stops - samples, starts), stops),
        _velocities(path, starts, np.minimum(starts + samples, stops)),
    )


def headings(velocities: np.ndarray, rest_speed: float) -> np.ndarray:
    """Turn (N, D) velocities into unit vectors, or zero where the speed is `rest_speed` or less."""
    speeds = np.linalg.norm(velocities, axis=-1, keepdims=True)
    return velocities / np.where(speeds <= rest_speed, np.inf, speeds)


def _velocities(path: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    steps = np.where(stops - starts > 1, stops - starts - 1, np.nan)
    return (path[stops - 1] - path[starts]) / steps[:, None]

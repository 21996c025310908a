"""Segment transforms: a few numbers that describe each segment."""

import numpy as np

from changepoint.champ import Segments

EDGE_SAMPLES = 4
"""Samples at either end of a segment that give its velocity there."""


def mean_velocities(path: np.ndarray, segments: Segments) -> np.ndarray:
    """(S, D) pixels a step, over each whole segment; NaN for a single sample."""
    return _velocities(path, segments.starts, segments.stops)


def first_velocities(path: np.ndarray, segments: Segments) -> np.ndarray:
    """(S, D) pixels a step, as each segment begins."""
    stops = np.minimum(segments.starts + EDGE_SAMPLES, segments.stops)
    return _velocities(path, segments.starts, stops)


def last_velocities(path: np.ndarray, segments: Segments) -> np.ndarray:
    """(S, D) pixels a step, as each segment ends."""
    starts = np.maximum(segments.stops - EDGE_SAMPLES, segments.starts)
    return _velocities(path, starts, segments.stops)


def headings(velocities: np.ndarray, rest_speed: float) -> np.ndarray:
    """(N, D) velocities as unit vectors; zero where the speed is `rest_speed` or less."""
    speeds = np.linalg.norm(velocities, axis=-1, keepdims=True)
    return velocities / np.where(speeds <= rest_speed, np.inf, speeds)


def _velocities(path: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    steps = np.where(stops - starts > 1, stops - starts - 1, np.nan)
    return (path[stops - 1] - path[starts]) / steps[:, None]

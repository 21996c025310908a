"""CHAMP (Niekum et al., 2015): changepoints between models of motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from changepoint.corners import sharpen_corners
from changepoint.search import Tables, least_squares_tables, search
from changepoint.segment_models import ACCELERATING, STEADY, STILL, SegmentModel, length_prior

MIN_NOISE = 0.3
"""Pixels: the deviation that rounding to whole pixels leaves."""
GRACE = 2
"""Steps that a particle gets to prove itself before it can be dropped."""
NOISE_SAMPLE = 5000
PRIOR_RANGE = (3, 1e4)
"""Limits on a typical step, in units of the noise."""
FIRST_TABLE_AGES = 512
"""The search starts again with longer tables if a segment outlasts these."""


@dataclass(frozen=True)
class Segments:
    """S stretches of a trajectory, in order. Gaps belong to none."""

    starts: np.ndarray
    """(S,): the first index of each."""
    stops: np.ndarray
    """(S,): one past the last."""
    models: np.ndarray
    """(S,): the name of the segment model that fits each best."""


class CHAMP:
    """Cuts a trajectory into its most probable segments, in time and memory linear in its length.

    Every index is a candidate. The scale of the motion and of the noise come from the data.

    Args:
        models: the candidate segment models.
        min_length: the fewest samples in a segment, unless a gap or a game's end cuts it short.
        typical_length: the median of the prior on a segment's length.
        max_particles: how many guesses at the present segment are kept, besides the newest.
        noise: the deviation of the measurement noise, in the trajectory's units. By default it is
            estimated, and taken to be at least 0.3, as suits pixels.

    After `fit`: `segments_`, `changepoints_`, and `noise_`.
    """

    def __init__(
        self,
        models: Sequence[SegmentModel] = (STILL, STEADY, ACCELERATING),
        min_length: int = 2,
        typical_length: float = 20,
        max_particles: int = 4,
        noise: float | None = None,
    ) -> None:
        if not models or not all(isinstance(model, SegmentModel) for model in models):
            raise ValueError(f"models must be one or more SegmentModel, not {models!r}.")
        counts = [("min_length", min_length, 1), ("max_particles", max_particles, 2)]
        for name, value, least in counts:
            if not isinstance(value, int | np.integer) or value < least:
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
        if not typical_length > 0:
            raise ValueError(f"typical_length must be above 0, not {typical_length!r}.")
        if noise is not None and not noise > 0:
            raise ValueError(f"noise must be above 0, or None, not {noise!r}.")
        self.models = tuple(models)
        self.min_length = min_length
        self.typical_length = typical_length
        self.max_particles = max_particles
        self.noise = noise

    def fit(self, trajectory: np.ndarray, starts: np.ndarray | None = None) -> "CHAMP":
        """Segment a trajectory, (N, D) or (N,), in which a row with NaN is a gap.

        `starts`, bool (N,), marks the first step of each game. No segment spans a gap or a start.
        """
        samples = np.array(trajectory, dtype=float, order="C")
        samples = samples[:, None] if samples.ndim == 1 else samples
        if samples.ndim != 2 or not samples.shape[1]:
            raise ValueError(f"A trajectory must have the shape (N, D), not {samples.shape}.")
        if np.isinf(samples).any():
            raise ValueError("The trajectory holds infinity. Mark a gap with NaN.")
        starts = np.zeros(len(samples), bool) if starts is None else np.asarray(starts)
        if starts.shape != (len(samples),) or starts.dtype != bool:
            raise ValueError(f"starts must be {len(samples)} booleans, one for each step.")

        seen = ~np.isnan(samples @ np.ones(samples.shape[1]))
        joined = seen[1:] & seen[:-1] & ~starts[1:]
        firsts = np.flatnonzero(seen & np.append(True, ~joined))
        runs = np.stack([firsts, np.flatnonzero(seen & np.append(~joined, True)) + 1], axis=1)
        noise, step = _scales(samples, joined)
        self.noise_ = self.noise or noise

        samples *= 1 / self.noise_
        ages, done = FIRST_TABLE_AGES, False
        while not done:
            tables = self._tables(ages, prior=float(np.clip(step / self.noise_, *PRIOR_RANGE)))
            sizes = tuple((0,) * size for size in (samples.shape[1], *tables.basis.shape[1:]))
            done, best_start, best_model = search(
                samples, runs, tables, self.max_particles, max(GRACE, self.min_length), sizes
            )
            ages = min(ages * 8, len(samples))

        lasts = []
        for first, stop in runs[::-1].tolist():
            while stop > first:
                lasts.append(stop - 1)
                stop = best_start.item(stop - 1)
        ends = np.array(lasts[::-1], dtype=int)
        names = np.array([model.name for model in self.models])
        begins, stops = best_start[ends], ends + 1
        inner = np.flatnonzero(np.append(False, joined)[begins])
        sharpen_corners(samples, begins, stops, inner, self.min_length)
        self.segments_ = Segments(begins, stops, names[best_model[ends]])
        self.changepoints_ = self.segments_.starts[1:]
        return self

    def fit_predict(self, trajectory: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """The first index of each segment but the first."""
        return self.fit(trajectory, starts).changepoints_

    def _tables(self, ages: int, prior: float) -> Tables:
        functions = [model.basis(np.arange(float(ages))) for model in self.models]
        basis = np.zeros((ages, len(functions), max(map(len, functions))))
        for index, columns in enumerate(functions):
            basis[:, index, : len(columns)] = np.transpose(columns)
        lengths = length_prior(ages, self.min_length, self.typical_length)
        return Tables(basis, *least_squares_tables(basis, prior), *lengths)


def _scales(samples: np.ndarray, joined: np.ndarray) -> tuple[float, float]:
    """The deviation of the noise, and the typical step, from evenly spread triples of samples."""
    middles = np.flatnonzero(joined[1:] & joined[:-1]) + 1
    middles = middles[:: len(middles) // NOISE_SAMPLE + 1]
    if not len(middles):
        return MIN_NOISE, 0.0
    steps = samples[middles + 1] - samples[middles]
    bends = np.abs(steps - samples[middles] + samples[middles - 1])
    # On a straight line a second difference is noise alone, with six times its variance. The
    # median gives a first scale that changepoints cannot spoil, and trimming at it refines that.
    limits = 3.5 * np.maximum(np.median(bends, axis=0) / 0.6745, MIN_NOISE * 6**0.5)
    kept = bends <= limits
    noise = np.sqrt((bends**2 * kept).sum(axis=0) / kept.sum(axis=0) / 6).max()
    return max(float(noise), MIN_NOISE), float(np.sqrt(np.mean(steps**2, axis=0)).max())

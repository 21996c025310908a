"""CHAMP (Niekum et al., 2015): changepoints between models of motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from changepoint.checks import as_numbers, check_positive, check_whole
from changepoint.corners import sharpen_corners
from changepoint.search import Tables, least_squares_tables, search
from changepoint.segment_models import ACCELERATING, STEADY, STILL, SegmentModel, length_prior
from rollouts.errors import UsageError

PIXEL_NOISE = 0.3
"""The standard deviation of the error that rounding to whole pixels leaves, in pixels."""
GRACE = 2
"""Steps that a particle gets to prove itself before it can be dropped."""
NOISE_SAMPLE = 5000
"""The most samples from which the noise is estimated."""
PRIOR_RANGE = (3, 1e4)
"""Limits on a typical step, in units of the noise."""
FIRST_TABLE_AGES = 512
"""The segment length that the first tables cover. A longer segment restarts the search."""
_EQUAL = 1e-9
"""The share of the range within which two samples differ only by the error of floats."""


@dataclass(frozen=True)
class Segments:
    """S stretches of a trajectory, in order. Gaps belong to none."""

    starts: np.ndarray
    """(S,) indices of each segment's first sample."""
    stops: np.ndarray
    """(S,) indices just past each segment's last sample."""
    models: np.ndarray
    """(S,) names of the segment model that fits each segment best."""


class CHAMP:
    """Cuts a trajectory into its most probable segments, in time and memory linear in its length.

    Every index is a candidate. The scale of the motion and of the noise come from the data.

    Args:
        models: the candidate segment models.
        min_length: the fewest samples in a segment, unless a gap or a game's end cuts it short.
        typical_length: the median of the prior on a segment's length.
        max_particles: how many guesses at the present segment are kept, besides the newest.
        noise: the deviation of the measurement noise, in the trajectory's units. By default it is
            estimated.
        min_noise: the least that the estimate may be. By default it comes from the data too, so
            that neither their unit nor their offset changes the result.

    After `fit`: `segments_`, `changepoints_`, and `noise_`.
    """

    def __init__(
        self,
        models: Sequence[SegmentModel] = (STILL, STEADY, ACCELERATING),
        min_length: int = 2,
        typical_length: float = 20,
        max_particles: int = 4,
        noise: float | None = None,
        min_noise: float | None = None,
    ) -> None:
        if not models or not all(isinstance(model, SegmentModel) for model in models):
            raise UsageError(f"models must be one or more SegmentModel, not {models!r}.")
        check_whole("min_length", min_length, 1)
        check_whole("max_particles", max_particles, 2)
        check_positive("typical_length", typical_length)
        for name, deviation in ("noise", noise), ("min_noise", min_noise):
            if deviation is not None:
                check_positive(name, deviation)
        self.models = tuple(models)
        self.min_length = min_length
        self.typical_length = typical_length
        self.max_particles = max_particles
        self.noise = noise
        self.min_noise = min_noise

    def fit(self, trajectory: np.ndarray, starts: np.ndarray | None = None) -> "CHAMP":
        """Segment a trajectory, (N, D) or (N,), in which a row with NaN, or masked, is a gap.

        `starts`, bool (N,), marks the first step of each game. No segment spans a gap or a start.
        """
        samples = as_numbers(trajectory, "The trajectory")
        samples = samples[:, None] if samples.ndim == 1 else samples
        if samples.ndim != 2 or not samples.shape[1]:
            raise UsageError(f"A trajectory must have the shape (N, D), not {samples.shape}.")
        starts = np.zeros(len(samples), bool) if starts is None else np.asarray(starts)
        if starts.shape != (len(samples),) or starts.dtype != bool:
            raise UsageError(f"starts must be {len(samples)} booleans, one for each step.")

        seen = ~np.isnan(samples @ np.ones(samples.shape[1]))
        joined = seen[1:] & seen[:-1] & ~starts[1:]
        firsts = np.flatnonzero(seen & np.append(True, ~joined))
        runs = np.stack([firsts, np.flatnonzero(seen & np.append(~joined, True)) + 1], axis=1)
        unit = 1.0
        if seen.any():
            samples -= samples[seen.argmax()].copy()
            unit = float(np.ptp(samples[seen], axis=0).max()) or 1.0
            samples /= unit
        floor = self.min_noise / unit if self.min_noise else _least_noise(samples, seen, joined)
        noise, step = _scales(samples, joined, floor)
        noise = self.noise / unit if self.noise else noise
        self.noise_ = self.noise or noise * unit

        # Rounded, so that no tie depends on the last bits that a change of unit leaves.
        samples, step = (samples / noise).round(6), round(step / noise, 6)
        ages, done = FIRST_TABLE_AGES, False
        while not done:
            tables = self._tables(ages, prior=float(np.clip(step, *PRIOR_RANGE)))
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


def _least_noise(samples: np.ndarray, seen: np.ndarray, joined: np.ndarray) -> float:
    """The noise that rounding to their resolution leaves in samples whose range is 1.

    A few levels are no sign of rounding, so the resolution is at most a tenth of the range. Samples
    that were not rounded count as resolved to a tenth of their usual step.
    """
    if not seen.any():
        return PIXEL_NOISE
    gaps = np.sort(np.diff(np.sort(samples[seen], axis=0), axis=0), axis=None)
    gaps = gaps[gaps > _EQUAL]
    # Jitter around many levels leaves tiny gaps, which together cover little of the range.
    wide = gaps[np.cumsum(gaps) > gaps.sum() / 10]
    resolution = (wide if len(wide) >= 10 else gaps).min(initial=0.1)
    steps = np.abs(np.diff(samples, axis=0)[joined]).max(axis=1, initial=0)
    steps = steps[steps > _EQUAL]
    return PIXEL_NOISE * max(resolution, np.median(steps) / 10 if len(steps) else 0)


def _scales(samples: np.ndarray, joined: np.ndarray, floor: float) -> tuple[float, float]:
    """The deviation of the noise, and the typical step, from evenly spread triples of samples."""
    middles = np.flatnonzero(joined[1:] & joined[:-1]) + 1
    middles = middles[:: len(middles) // NOISE_SAMPLE + 1]
    if not len(middles):
        return floor, 0.0
    steps = samples[middles + 1] - samples[middles]
    bends = np.abs(steps - samples[middles] + samples[middles - 1])
    # On a straight line a second difference is noise alone, with six times its variance. The
    # median gives a first scale that changepoints cannot spoil, and trimming at it refines that.
    limits = 3.5 * np.maximum(np.median(bends, axis=0) / 0.6745, floor * 6**0.5)
    kept = bends <= limits
    noise = np.sqrt((bends**2 * kept).sum(axis=0) / kept.sum(axis=0) / 6).max()
    return max(float(noise), floor), float(np.sqrt(np.mean(steps**2, axis=0)).max())

"""A stretch of supplied objects as arrays: their classes, and the unit of their positions."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from object_recognition.settings import SuppliedSettings
from object_recognition.supplied.supply import split_name
from rollouts.envs.pictures import NO_PICTURE
from rollouts.errors import UsageError
from rollouts.storage.steps import Rollouts
from rollouts.supplied import PIXELS, Units, stacked
from rollouts.tracks import differences


@dataclass(frozen=True)
class Sample:
    """K names, each present at times, over N steps."""

    names: list[str]
    paths: np.ndarray
    """(N, K, 2), NaN where absent."""
    attributes: np.ndarray
    """(N, K)."""
    sizes: np.ndarray
    """(N, K, 2), NaN where absent or not given."""
    starts: np.ndarray
    """bool (N,)."""
    setbacks: np.ndarray
    """bool (N,): whether the step's action cost a life, or ended the game."""

    @classmethod
    def of(cls, rollouts: Rollouts, source: str, steps: slice) -> "Sample":
        """In the user's unit."""
        first, stop, _ = steps.indices(len(rollouts))
        names, table = stacked(list(islice(rollouts.objects(source, first), stop - first)))
        shown = np.flatnonzero(table[:, :, 2].any(axis=0))
        table, starts, lives = table[:, shown], rollouts.starts[steps], rollouts.lives[steps]
        attributes = table[:, :, 2].copy()
        table[attributes == 0] = np.nan
        setbacks = rollouts.terminated[steps] | (differences(lives, starts) < 0)
        kept = [names[column] for column in shown]
        return cls(kept, table[:, :, :2], attributes, table[:, :, 3:], starts, setbacks)

    def in_pixels(self, units: Units) -> "Sample":
        return replace(self, paths=units.to_pixels(self.paths), sizes=units.scale * self.sizes)

    @cached_property
    def moves(self) -> np.ndarray:
        """(N, K, 2): into each step."""
        return differences(self.paths, self.starts)

    @cached_property
    def distances(self) -> np.ndarray:
        """(N, K): those moves, along the axis on which they are longest; 0 where unknown."""
        return np.nan_to_num(np.abs(self.moves).max(axis=2))

    def classes(self, apart: Collection[str] = ()) -> dict[str, list[int]]:
        """The columns of each single object, and of each group under the name without numbers.

        `Coin0` and `Coin1` are a group, and so are three with any numbers, unless one of them is
        to stand `apart`.
        """
        stems: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(self.names):
            stems[split_name(name)[0]].append(column)
        found = {}
        for stem, columns in stems.items():
            names = [self.names[column] for column in columns]
            if stem in names and len(names) > 1:
                other = next(name for name in names if name != stem)
                raise UsageError(
                    f'The objects "{stem}" and "{other}" cannot both be supplied: the second names '
                    "an instance of the first. Number them all, or rename one."
                )
            is_group = len(names) > 2 or (len(names) == 2 and f"{stem}0" in names)
            if is_group and not any(name in apart for name in names):
                found[stem] = columns
            else:
                found |= {name: [column] for name, column in zip(names, columns, strict=True)}
        return found

    def speed(self, columns: Sequence[int]) -> float:
        """The usual length of their moves; 0 if they only ever jump to another place."""
        distances = self.distances[:, columns]
        goes_on = (distances[1:] > 0) & (distances[:-1] > 0)
        is_steady = (distances > 0).mean() > 0.05 or 3 * goes_on.sum() > (distances > 0).sum()
        return float(np.median(distances[distances > 0])) if is_steady else 0.0


def choose_units(
    sample: Sample, frame_shape: tuple[int, ...], own: SuppliedSettings
) -> tuple[Units, tuple[int, int] | None]:
    """Positions that look like pixels of the frames stay as they are. Any others are put on a
    canvas, whose height and width come with the units."""
    places = sample.paths[~np.isnan(sample.paths[:, :, 0])]
    low, high = np.quantile(places, [0.001, 0.999], axis=0, method="nearest")
    slowest = min(filter(None, map(sample.speed, sample.classes().values())), default=0.0)
    size, span = np.array(frame_shape[:2]), float((high - low).max()) or 1.0
    fits = (low >= -size / 4).all() and (high <= 1.25 * size).all() and (high > size / 3).any()
    if fits and frame_shape != NO_PICTURE.shape and not 0 < slowest < own.min_pixel_speed:
        return PIXELS, None
    move = slowest or span / own.min_span  # it becomes a whole number of pixels, where it can
    scale = min(math.ceil(own.min_span * move / span - 1e-6) / move, own.max_span / span)
    margin = round(own.margin * scale * span)
    height, width = (np.round(scale * (high - low)).astype(int) + 2 * margin + 1).tolist()
    row, col = (low - margin / scale).tolist()
    return Units(scale, (row, col)), (height, width)

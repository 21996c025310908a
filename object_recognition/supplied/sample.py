"""A stretch of supplied objects as arrays: their classes, and the unit of their positions."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice

import numpy as np

from object_recognition.supplied.supply import Slots, split_name
from rollouts.envs.pictures import NO_PICTURE
from rollouts.errors import UsageError
from rollouts.storage.steps import Rollouts
from rollouts.supplied import PIXELS, SuppliedSteps, Units
from rollouts.tracks import differences

MIN_SHARING_NAMES = 32
"""The names of a group, such as serial numbers, share columns only if there are more than this."""
MIN_TURNOVER = 4
"""The names of a group share columns only if there are so many times more than show at once."""
MAX_COLUMNS = 1000
"""The most columns of a sample, unless many of them are present at once."""
MIN_PIXEL_SPEED = 0.4
"""Positions whose slowest usual move is shorter than this are not taken for pixels."""
MIN_SPAN = 48
"""The fewest pixels of a canvas over which positions in another unit are spread."""
MAX_SPAN = 400
"""The most pixels of a canvas over which positions in another unit are spread."""
MARGIN = 0.1
"""The room that a canvas leaves on each side, as a share of the positions' span."""


@dataclass(frozen=True)
class Sample:
    """N steps of supplied objects, in K columns.

    A name has a column of its own, unless it is one of many in its group that come and go. Those
    take turns in shared columns, so that K does not grow with N.
    """

    names: list[str]
    """The columns' names. A shared column has the name with the highest number that it held."""
    is_shared: np.ndarray
    """bool (K,): whether several names take turns in each column."""
    paths: np.ndarray
    """(N, K, 2) positions, NaN where absent."""
    attributes: np.ndarray
    """(N, K) attributes, 0 where absent."""
    sizes: np.ndarray
    """(N, K, 2) heights and widths, NaN where absent or not given."""
    starts: np.ndarray
    """bool (N,): whether each step is a game's first."""
    lost_lives: np.ndarray
    """bool (N,): whether the step's action cost a life, or ended the game."""

    @classmethod
    def of(cls, rollouts: Rollouts, source: str, steps: slice) -> "Sample":
        """Read the objects of some recorded steps, in the user's unit."""
        first, stop, _ = steps.indices(len(rollouts))
        listed = SuppliedSteps.of(islice(rollouts.objects(source, first), stop - first))
        present = listed.values[:, 2] != 0
        times = np.repeat(np.arange(stop - first), listed.counts)[present]
        names, is_shared, columns = _columns(listed.names, listed.indices[present], times)
        if len(names) > max(MAX_COLUMNS, MIN_TURNOVER * np.bincount(times).max(initial=0)):
            raise UsageError(
                f"--objects {source} gave {len(names):,} kinds of object in {stop - first:,} "
                f'steps, such as "{names[-1]}". The names of alike objects must differ only in a '
                "decimal number at their end, as Coin7 and Coin1234 do."
            )
        table = np.full((stop - first, len(names), 5), np.nan)
        table[times, columns] = listed.values[present]
        attributes, starts = np.nan_to_num(table[:, :, 2]), rollouts.starts[steps]
        lost_lives = rollouts.terminated[steps] | (differences(rollouts.lives[steps], starts) < 0)
        return cls(
            names, is_shared, table[:, :, :2], attributes, table[:, :, 3:], starts, lost_lives
        )

    def in_pixels(self, units: Units) -> "Sample":
        return replace(self, paths=units.to_pixels(self.paths), sizes=units.scale * self.sizes)

    @cached_property
    def moves(self) -> np.ndarray:
        """The (N, K, 2) moves into each step."""
        return differences(self.paths, self.starts)

    @cached_property
    def distances(self) -> np.ndarray:
        """The (N, K) length of each move along its longer axis; 0 where unknown."""
        return np.nan_to_num(np.abs(self.moves).max(axis=2))

    def classes(self, apart: Collection[str] = ()) -> dict[str, list[int]]:
        """The columns of each single object, and of each group under the name without numbers.

        `Coin0` and `Coin1` are a group, and so are three with any numbers, unless one of them is
        to stand `apart`. Shared columns are always a group, which comes after those that do.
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
            shared = [column for column in columns if self.is_shared[column]]
            is_group = shared or len(names) > 2 or (len(names) == 2 and f"{stem}0" in names)
            if is_group and not any(name in apart for name in names):
                found[stem] = columns
                continue
            found |= {self.names[column]: [column] for column in columns if column not in shared}
            if shared:
                found[stem] = shared
        return found

    def has_turnover(self, columns: Sequence[int]) -> bool:
        """Whether a group's names are like serial numbers: so many that they share columns, or
        over twice as many as ever show at once, of which none comes back within a game."""
        if self.is_shared[columns].any():
            return True
        present = self.attributes[:, columns] != 0
        if len(columns) <= 2 * present.sum(axis=1).max():
            return False
        appears = present.copy()
        appears[1:] &= ~present[:-1] | self.starts[1:, None]
        games = np.split(appears, np.flatnonzero(self.starts))
        return all(game.sum(axis=0).max() <= 1 for game in games)

    def speed(self, columns: Sequence[int]) -> float:
        """The usual length of the columns' moves; 0 if they only ever jump to another place."""
        distances = self.distances[:, columns]
        goes_on = (distances[1:] > 0) & (distances[:-1] > 0)
        is_steady = (distances > 0).mean() > 0.05 or 3 * goes_on.sum() > (distances > 0).sum()
        return float(np.median(distances[distances > 0])) if is_steady else 0.0


def _columns(
    names: list[str], indices: np.ndarray, times: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Lay out S sightings, given the (S,) `indices` of their names and their (S,) rising steps.

    Returns `Sample.names`, `Sample.is_shared`, and the (S,) column of each sighting.
    """
    sightings, groups = np.bincount(indices, minlength=len(names)), defaultdict(list)
    for index in np.flatnonzero(sightings):
        stem, number = split_name(names[index])
        if number is not None and sightings[index] <= times[-1] / 4:  # so it is not the player
            groups[stem].append(index)
    has_column, sharing = sightings > 0, []
    for members in (group for group in groups.values() if len(group) > MIN_SHARING_NAMES):
        rows = np.flatnonzero(np.isin(indices, members))
        if len(members) > MIN_TURNOVER * np.bincount(times[rows]).max():
            has_column[members] = False
            sharing.append(rows)
    headings, columns = list(compress(names, has_column)), (np.cumsum(has_column) - 1)[indices]
    for rows in sharing:
        slots, first = Slots(), len(headings)
        for at_once in np.split(rows, np.cumsum(np.bincount(times[rows]))):
            columns[at_once] = first + slots.assign([names[index] for index in indices[at_once]])
        for column in range(first, columns[rows].max() + 1):
            held = (names[index] for index in np.unique(indices[rows[columns[rows] == column]]))
            headings.append(max(held, key=lambda name: split_name(name)[1] or 0))
    return headings, np.arange(len(headings)) >= has_column.sum(), columns


def choose_units(
    sample: Sample, frame_shape: tuple[int, ...]
) -> tuple[Units, tuple[int, int] | None]:
    """Positions that look like pixels of the frames stay as they are. Any others are put on a
    canvas, whose height and width come with the units."""
    places = sample.paths[~np.isnan(sample.paths[:, :, 0])]
    low, high = np.quantile(places, [0.001, 0.999], axis=0, method="nearest")
    slowest = min(filter(None, map(sample.speed, sample.classes().values())), default=0.0)
    size, span = np.array(frame_shape[:2]), float((high - low).max()) or 1.0
    fits = (low >= -size / 4).all() and (high <= 1.25 * size).all() and (high > size / 3).any()
    if fits and frame_shape != NO_PICTURE.shape and not 0 < slowest < MIN_PIXEL_SPEED:
        return PIXELS, None
    move = slowest or span / MIN_SPAN  # it becomes a whole number of pixels, where it can
    scale = min(math.ceil(MIN_SPAN * move / span - 1e-6) / move, MAX_SPAN / span)
    margin = round(MARGIN * scale * span)
    height, width = (np.round(scale * (high - low)).astype(int) + 2 * margin + 1).tolist()
    row, col = (low - margin / scale).tolist()
    return Units(scale, (row, col)), (height, width)

"""Matching the classes of two runs by how they behave, whatever they look like."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from object_recognition.proposals.survey import Survey
from object_recognition.settings import MatchingSettings
from rollouts.tracks import differences

Old = TypeVar("Old", bound=Hashable)
New = TypeVar("New", bound=Hashable)
BACKGROUND_COLOURS = 32
"""The most colours that a background's palette holds."""
_COLOUR = ("red", "green", "blue")
COLOUR_SLACK = 24
"""Grey levels within which a colour counts as unchanged from one run to the other."""
SAME_COLOUR_BONUS = 0.4
"""What is taken off the distance between two behaviours if their colours are the same."""


class Profile(NamedTuple):
    """How an object or a class behaves in random play, and its colour."""

    behaviour: list[float]
    """Features for the number of instances, their size, their speed along each axis, and their
    place. Each feature is scaled so that a difference of 1 is large."""
    colour: list[int]

    @classmethod
    def of_path(
        cls,
        path: np.ndarray,
        starts: np.ndarray,
        size: Sequence[int],
        colour: Sequence[int],
        frame_size: Sequence[int],
    ) -> "Profile | None":
        """The profile of a (N, 2) path, NaN where absent. None if it never shows twice in a row."""
        moves = np.abs(differences(path, starts))
        if not len(moves := moves[~np.isnan(moves[:, 0])]):
            return None
        places = path[~np.isnan(path[:, 0])] / frame_size
        return cls._of(len(places) / len(path), size, moves, places, colour)

    @classmethod
    def of_class(cls, found: Survey, labels: Sequence[int]) -> "Profile | None":
        seen, rows = found.seen, np.flatnonzero(np.isin(found.labels, labels))
        if not len(rows):
            return None
        members = seen.instances[rows]
        moves = np.abs(np.column_stack([members["row_velocity"], members["col_velocity"]]))
        colour = [np.median(members[name]) for name in _COLOUR]
        size, places = np.median(seen.sizes[rows], axis=0), seen.positions[rows] / seen.frame_size
        return cls._of(len(rows) / len(found.steps), size, moves, places, colour)

    @classmethod
    def _of(
        cls,
        per_step: float,
        size: Sequence[float] | np.ndarray,
        moves: np.ndarray,
        places: np.ndarray,
        colour: Sequence[float],
    ) -> "Profile":
        speeds = np.minimum(moves, np.quantile(moves, 0.95, axis=0)).mean(axis=0)  # less any jumps
        parts = (
            [np.log(per_step + 0.05) / 2],
            np.log(np.add(size, 1)) / 2,
            np.log(speeds + 0.3),
            3 * places.mean(axis=0),
            4 * places.std(axis=0),
        )
        return cls(np.concatenate(parts).tolist(), [int(level) for level in colour])

    def has_colour_of(self, other: "Profile") -> bool:
        return bool(np.abs(np.subtract(self.colour, other.colour)).max() <= COLOUR_SLACK)


def match(
    old: Mapping[Old, Profile], new: Mapping[New, Profile], config: MatchingSettings
) -> dict[Old, New]:
    """Pair old and new classes, by Hungarian matching of their behaviour. Some may stay
    unpaired."""
    costs = np.zeros((len(old), len(new)))
    for row, before in enumerate(old.values()):
        for column, now in enumerate(new.values()):
            distance = np.linalg.norm(np.subtract(before.behaviour, now.behaviour))
            bonus = SAME_COLOUR_BONUS if before.has_colour_of(now) else 0.0
            costs[row, column] = distance - bonus
    pairs = zip(*linear_sum_assignment(np.minimum(costs, config.max_distance)), strict=True)
    olds, news = list(old), list(new)
    return {
        olds[row]: news[column] for row, column in pairs if costs[row, column] < config.max_distance
    }


def background_palette(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Pair the commonest colours of a packed (H, W) background with those of an older one.

    Each of the (n, 2, 3) pairs is a new colour, and the colour that was mostly in its place.
    """
    colours, counts = np.unique(new, return_counts=True)
    pairs = []
    for colour in colours[np.argsort(-counts, kind="stable")[:BACKGROUND_COLOURS]]:
        former, times = np.unique(old[new == colour], return_counts=True)
        pairs.append((colour, former[times.argmax()]))
    return np.array(pairs, np.uint32).view(np.uint8).reshape(-1, 2, 4)[:, :, :3].astype(int)

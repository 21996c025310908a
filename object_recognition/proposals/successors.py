"""Classes that take each other's place, as the enemies of one wave after another do."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from object_recognition.proposals.sightings import Sightings

MIN_MOVES = 30
"""The fewest moves from which a class's habits are told."""
MIN_MEETINGS = 20
"""The fewest steps in which two classes would show together by chance, for their turns to count."""
MAX_MEETING_SHARE = 0.1
"""Two classes take turns if they show together in less than this share of those steps."""
MIN_PASSING = 0.5
"""One class is a form of another if this share of its sightings is in tracks that show both."""
MAX_RATIO = 1.8
"""The factor within which the sides, and the speeds, of two forms of one thing agree."""
MAX_THICKNESS = 3
"""A shot is at most so many pixels thick. Its length tells little: pooled frames draw it out."""


class _Habits(NamedTuple):
    """When, where and how the instances of one class move."""

    shows: np.ndarray
    """bool (N,): the steps that have any."""
    identities: np.ndarray
    """(n,): the identity in each sighting."""
    size: np.ndarray
    """(2,): the usual height and width, in pixels."""
    speed: np.ndarray
    """(2,): the mean rows and columns of a move, without their signs."""
    heading: np.ndarray
    """(2,): their mean with their signs, as a share of the `speed` plus one."""
    area: np.ndarray
    """(2, 2): the least and the greatest row and column of nearly all moves."""

    @classmethod
    def of(cls, seen: Sightings, members: np.ndarray, moved: np.ndarray) -> "_Habits":
        velocities = [seen.instances[f"{axis}_velocity"][moved] for axis in ("row", "col")]
        speed = np.abs(velocities).mean(axis=1)
        return cls(
            np.bincount(seen.steps[members], minlength=len(seen.camera)) > 0,
            seen.instances["identity"][members],
            np.median(seen.sizes[moved], axis=0),
            speed,
            np.mean(velocities, axis=1) / (speed + 1),
            np.quantile(seen.positions[moved], [0.05, 0.95], axis=0),
        )

    def takes_turns_with(self, other: "_Habits") -> bool:
        by_chance = self.shows.sum() * other.shows.mean()
        together = (self.shows & other.shows).sum()
        return bool(by_chance >= MIN_MEETINGS and together < MAX_MEETING_SHARE * by_chance)

    def turns_into(self, other: "_Habits") -> bool:
        return bool(np.isin(self.identities, other.identities).mean() >= MIN_PASSING)

    def is_like(self, other: "_Habits") -> bool:
        sides_agree = _agree(self.size + 1, other.size + 1)
        along = (self.speed + other.speed).argmax()
        if max(self.size[1 - along], other.size[1 - along]) <= MAX_THICKNESS:
            sides_agree[along] = True
        overlap = np.minimum(self.area[1], other.area[1]) - np.maximum(self.area[0], other.area[0])
        speeds_agree = _agree(self.speed + 1, other.speed + 1)
        headings_agree = np.abs(self.heading - other.heading) < 1
        return bool((sides_agree & speeds_agree & headings_agree & (overlap > -self.size)).all())


def _agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(a, b) <= MAX_RATIO * np.minimum(a, b))


def predecessors(
    seen: Sightings, labels: np.ndarray, kept: Collection[int], apart: Collection[int]
) -> dict[int, int]:
    """For each of the (S,) labels that is not `kept`, an earlier one whose place it takes, if any.

    The two are of a like size, move alike in the same part of the frame, and hardly ever show
    together. Those that stay `apart` are left out.
    """
    moves = seen.travels & seen.moved
    counts = np.bincount(labels[moves & (labels >= 0)])
    earlier: dict[int, _Habits] = {}
    found = {}
    for label in np.setdiff1d(np.flatnonzero(counts >= MIN_MOVES), list(apart)).tolist():
        own = _Habits.of(seen, labels == label, moves & (labels == label))
        alike = [
            other
            for other, old in earlier.items()
            if own.is_like(old) and (own.takes_turns_with(old) or own.turns_into(old))
        ]
        if alike and label not in kept:
            found[label], old = alike[0], earlier[alike[0]]
            earlier[alike[0]] = old._replace(shows=old.shows | own.shows)
        else:
            earlier[label] = own
    return found

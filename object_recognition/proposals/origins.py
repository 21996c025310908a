"""Look-alikes that differ in where they come from, as a player's shots and the enemy's do.

An origin is a row of three labels: that of the look-alikes, that of a single object, and the one
that a look-alike gets instead if it appears beside that object.
"""

from collections.abc import Collection
from itertools import product

import numpy as np

from object_recognition.proposals.sightings import Sightings
from object_recognition.sprites.pieces import gap_between
from rollouts.util.compiled import compiled

REACH = 1.5
"""The greatest gap at which a thing is beside an object, in lengths of that one's longer side."""
MIN_TRACKS = 10
"""The fewest tracks that must begin beside the object, and the fewest that must begin elsewhere."""
MIN_GAP = 0.5
"""Pixels a step by which the velocities of the two must lie apart."""
OUTLIERS = 0.2
"""The share of their moves that may fail to, since a track that is lost begins again anywhere."""


@compiled
def is_beside(one: np.ndarray | np.void, source: np.ndarray | np.void) -> np.ndarray:
    """Whether an `INSTANCE` is beside another. Both may be (n,) arrays."""
    return gap_between(one, source) <= REACH * np.maximum(source["height"], source["width"])


def by_origin(seen: Sightings, labels: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """A copy of the sightings' (S,) labels, with the (K, 3) origins applied."""
    labels = labels.copy()
    for label, source, new in origins:
        labels[(labels == label) & _comes_from(seen, labels == source)] = new
    return labels


def find_origins(
    seen: Sightings, labels: np.ndarray, free: Collection[int], sources: Collection[int]
) -> list[tuple[int, int]]:
    """The `free` ones of the (S,) labels that should be split, each with one of the `sources`.

    Some of its instances appear beside the source, and those move unlike the rest.
    """
    identities, moves = seen.instances["identity"], seen.travels & seen.moved
    velocities = np.column_stack([seen.instances[f"{a}_velocity"] for a in ("row", "col")])
    comes_from = {source: _comes_from(seen, labels == source) for source in sorted(sources)}
    found: dict[int, int] = {}
    for label, source in product(sorted(free), comes_from):
        moving = moves & (labels == label)
        own, others = moving & comes_from[source], moving & ~comes_from[source]
        is_enough = min(len(np.unique(identities[rows])) for rows in (own, others)) >= MIN_TRACKS
        if is_enough and _lie_apart(velocities[own], velocities[others]):
            found.setdefault(label, source)
    return list(found.items())


def _comes_from(seen: Sightings, is_source: np.ndarray) -> np.ndarray:
    """bool (S,): the sightings of the instances that appeared beside one that `is_source` (S,)."""
    found = seen.instances
    source_before = np.full(len(seen.camera) + 1, -1)
    source_before[seen.steps[is_source] + 1] = np.flatnonzero(is_source)
    firsts = np.flatnonzero((found["age"] == 0) & (source_before[seen.steps] >= 0))
    firsts = firsts[is_beside(found[firsts], found[source_before[seen.steps[firsts]]])]
    return np.isin(found["identity"], found["identity"][firsts])


def _lie_apart(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether (n, 2) and (m, 2) velocities differ clearly on an axis, in direction or in speed."""
    (a_low, a_high), (b_low, b_high) = (
        np.quantile(np.hstack([each, np.abs(each)]), [OUTLIERS, 1 - OUTLIERS], axis=0)
        for each in (a, b)
    )
    return bool((np.maximum(a_low - b_high, b_low - a_high) > MIN_GAP).any())

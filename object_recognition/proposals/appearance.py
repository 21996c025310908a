"""Label-free object proposals: blobs that are seen to travel, grouped by their look.

A look is a size and a colour. It counts only once a blob of that size has moved twice in a row.
Score digits, holes in the scenery, two objects that touch and an object half behind a wall never
do that, so they give no proposal at all rather than a wrong one.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from object_recognition.proposals.blobs import Blob, Region

COLOUR_STEP = 24
"""Grey levels per bin when colours are compared."""
TINY = 3
"""Pixels a side."""
MIN_MOVES_OF_LOOK = 2
MAX_TOGETHER = 0.2
"""The share of frames in which two looks may both show and still be one object."""

Look = tuple[tuple[int, int], tuple[int, ...]]


@dataclass(frozen=True)
class Proposal:
    """One object, in the frames where it is plain to see."""

    blobs: dict[int, Blob]
    """By their place among the steps examined."""
    region: Region | None = None
    """Where it lives, if only its place tells it from a twin."""

    @property
    def size(self) -> tuple[int, int]:
        """Its usual height and width."""
        return Counter(blob.size for blob in self.blobs.values()).most_common(1)[0][0]

    @property
    def level(self) -> int | None:
        """Its grey level, if it is nearly always the same plain box in a grey frame."""
        boxes = Counter((b.size, b.colour) for b in self.blobs.values() if b.plain and b.mask.all())
        for (_, colour), count in boxes.most_common(1):
            if len(colour) == 1 and count >= 0.9 * len(self.blobs):
                return round(colour[0])
        return None

    def path(self, steps: int) -> np.ndarray:
        """(steps, 2) centres, NaN where it was not proposed."""
        path = np.full((steps, 2), np.nan)
        path[list(self.blobs)] = [blob.centre for blob in self.blobs.values()]
        return path


@dataclass
class Kind:
    """Looks that belong together, and every blob that has one of them."""

    looks: list[Look] = field(default_factory=list)
    blobs: dict[int, list[Blob]] = field(default_factory=dict)
    moves: int = 0


GroupProposal = dict[int, list[Blob]]
"""Look-alikes, by their place among the steps examined."""


def look_of(blob: Blob) -> Look:
    return blob.size, tuple(int(level // COLOUR_STEP) for level in blob.colour)


def count_moves(blobs: list[list[Blob]], reach: float) -> Counter[Look]:
    """How often each look took part in two moves in a row, each of at most `reach` pixels."""
    travellers: dict[Blob, None] = {}
    came_from: dict[Blob, Blob] = {}
    for before, after in pairwise(blobs):
        stayed = {blob.box for blob in before} & {blob.box for blob in after}
        left = [blob for blob in before if blob.box not in stayed]
        arrivals = {}
        for blob in (blob for blob in after if blob.box not in stayed):
            gaps = {
                old: gap
                for old in left
                if _same_size(old, blob) and (gap := math.dist(old.centre, blob.centre)) <= reach
            }
            if gaps:
                origin = arrivals[blob] = min(gaps, key=gaps.__getitem__)
                if origin in came_from:
                    travellers.update(dict.fromkeys([came_from[origin], origin, blob]))
        came_from = arrivals
    return Counter(map(look_of, travellers))


def _same_size(a: Blob, b: Blob) -> bool:
    """In a resized frame, the box of a tiny object gains and loses a pixel as it moves."""
    slack = max(*a.size, *b.size) <= TINY
    return all(abs(x - y) <= slack for x, y in zip(a.size, b.size, strict=True))


def group_looks(blobs: list[list[Blob]], moves: Counter[Look]) -> list[Kind]:
    """Join looks that keep either size or colour and do not show at the same time."""
    sightings: dict[Look, dict[int, list[Blob]]] = defaultdict(lambda: defaultdict(list))
    for t, found in enumerate(blobs):
        for blob in found:
            if moves[look := look_of(blob)] >= MIN_MOVES_OF_LOOK:
                sightings[look][t].append(blob)
    kinds: list[Kind] = []
    for look in sorted(sightings, key=lambda look: -moves[look]):
        seen = sightings[look]
        related = [kind for kind in kinds if any(_alike(look, own) for own in kind.looks)]
        shared = [len(seen.keys() & kind.blobs.keys()) / len(seen) for kind in related]
        if related and min(shared) <= MAX_TOGETHER:
            kind = related[shared.index(min(shared))]
            if _is_compound(next(iter(seen.values()))[0], next(iter(kind.blobs.values()))[0]):
                continue
        else:
            kinds.append(kind := Kind())
        kind.looks.append(look)
        kind.moves += moves[look]
        for t, found in seen.items():
            kind.blobs.setdefault(t, []).extend(found)
    return kinds


def _is_compound(blob: Blob, usual: Blob) -> bool:
    """Whether a plain object has grown a part of another colour, as when it pushes something."""
    grown = max(a - b for a, b in zip(blob.size, usual.size, strict=True)) > 1
    return grown and usual.plain and not blob.plain


def _alike(a: Look, b: Look) -> bool:
    """Whether one look could turn into the other: a new colour, or a size within a factor of 2."""
    sides = list(zip(a[0], b[0], strict=True))
    if all(abs(x - y) <= 1 for x, y in sides):
        return True
    same_colour = all(abs(x - y) <= 1 for x, y in zip(a[1], b[1], strict=True))
    return same_colour and all(max(pair) <= 2 * min(pair) for pair in sides)


def tell_apart(kind: Kind, frame: Region) -> list[Proposal]:
    """One proposal for a kind that shows once a frame; else one for each lane that it fills."""
    if alone := single(kind, None):
        return [alone]
    centres = np.array([blob.centre for found in kind.blobs.values() for blob in found])
    for axis in (0, 1):
        places = np.unique(centres[:, axis])
        wide = np.flatnonzero(np.diff(places) > kind.looks[0][0][axis])
        borders = [frame[axis], *((places[wide] + places[wide + 1]) / 2).tolist(), frame[axis + 2]]
        lanes = [
            single(kind, (frame[0], a, frame[2], b) if axis else (a, frame[1], b, frame[3]))
            for a, b in pairwise(borders)
        ]
        if all(lanes):
            return [lane for lane in lanes if lane]
    return []


def single(kind: Kind, region: Region | None) -> Proposal | None:
    """The kind's blobs in `region` as one object, unless several often show at once."""
    top, left, bottom, right = region or (0, 0, math.inf, math.inf)
    inside = {
        t: [b for b in found if top <= b.centre[0] < bottom and left <= b.centre[1] < right]
        for t, found in sorted(kind.blobs.items())
    }
    alone = {t: found[0] for t, found in inside.items() if len(found) == 1}
    crowded = sum(len(found) > 1 for found in inside.values())
    return Proposal(alone, region) if alone and crowded <= MAX_TOGETHER * len(alone) else None

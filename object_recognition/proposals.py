"""Label-free object proposals: blobs that are seen to travel, grouped by their look.

A look is a size and a colour. It counts only once a blob of that size has moved twice in a row.
Score digits, holes in the scenery, two objects that touch and an object half behind a wall never
do that, so they give no proposal at all rather than a wrong one. An object that moves only when it
is touched, or only between games, counts once it has stood alone in several places.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from object_recognition.blobs import Blob, Region, Scenery
from object_recognition.shapes import MIN_THICKNESS, Outline, follow_outlines
from rollouts.folders import Rollouts

SCENERY_SAMPLE = 101
COLOUR_STEP = 24
"""Grey levels per bin when colours are compared."""
TINY = 3
"""Pixels a side."""
MIN_MOVES_OF_OBJECT = 12
MIN_MOVES_OF_LOOK = 2
MIN_RESTING_PLACES = 4
MIN_REST = 10
"""Steps in one place."""
MAX_TOGETHER = 0.2
"""The share of frames in which two looks may both show and still be one object."""

_Look = tuple[tuple[int, int], tuple[int, ...]]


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
class _Kind:
    """Looks that belong together, and every blob that has one of them."""

    looks: list[_Look] = field(default_factory=list)
    blobs: dict[int, list[Blob]] = field(default_factory=dict)
    moves: int = 0


Throng = dict[int, list[Blob]]
"""Look-alikes, by their place among the steps examined."""


class Survey(NamedTuple):
    """All that was proposed, the most seen first."""

    singles: list[Proposal]
    throngs: list[Throng]
    """Look-alikes that mingle, and so cannot be told apart in one frame."""


def propose_objects(rollouts: Rollouts, steps: np.ndarray) -> list[Proposal]:
    """The single objects of `survey`."""
    return survey(rollouts, steps).singles


def survey(rollouts: Rollouts, steps: np.ndarray) -> Survey:
    """Find the objects in the given steps, which rise and come in runs.

    Look-alikes are single objects if each has a lane of its own.
    """
    every = math.ceil(len(steps) / SCENERY_SAMPLE)
    scenery = Scenery(list(rollouts.frames_at(steps[::every])))
    blobs = scenery.find_blobs(rollouts.frames_at(steps))
    height, width, _ = rollouts.spaces.frame_shape
    moves = _count_moves(blobs, reach=max(height, width) / 4)
    singles, throngs = [], []
    for kind in _group_looks(blobs, moves):
        if kind.moves >= MIN_MOVES_OF_OBJECT:
            apart = _tell_apart(kind, (0, 0, height, width))
            singles += apart
            throngs += [] if apart else [kind.blobs]
    singles += _resting(rollouts, steps, scenery, blobs, singles)
    singles = _with_other_shapes(rollouts, steps, scenery, singles)
    return Survey(
        sorted(singles, key=lambda proposal: -len(proposal.blobs)),
        sorted(throngs, key=lambda throng: -len(throng)),
    )


def _resting(
    rollouts: Rollouts,
    steps: np.ndarray,
    scenery: Scenery,
    blobs: list[list[Blob]],
    travellers: list[Proposal],
) -> list[Proposal]:
    """Other looks that show once a frame, and have rested in several places, clear of all else."""
    taken = {_look(blob) for proposal in travellers for blob in proposal.blobs.values()}
    kinds: dict[_Look, _Kind] = defaultdict(_Kind)
    for t, found in enumerate(blobs):
        for blob in found:
            if (look := _look(blob)) not in taken and min(blob.size) > 1:
                kinds[look].blobs.setdefault(t, []).append(blob)
    resting: list[Proposal] = []
    for kind in sorted(kinds.values(), key=lambda kind: -len(kind.blobs)):
        proposal = _single(kind, None)
        if not proposal or len(proposal.blobs) < len(steps) / 3:
            continue
        stays = Counter(blob.box for blob in proposal.blobs.values())
        latest = {blob.box: t for t, blob in proposal.blobs.items() if stays[blob.box] >= MIN_REST}
        if len(latest) >= MIN_RESTING_PLACES:
            times = sorted(latest.values())[: 3 * MIN_RESTING_PLACES]
            shown = zip(rollouts.frames_at(steps[times]), times, strict=True)
            if np.mean([scenery.stands_alone(f, proposal.blobs[t]) for f, t in shown]) > 0.8:
                resting.append(proposal)
    return resting


def _with_other_shapes(
    rollouts: Rollouts, steps: np.ndarray, scenery: Scenery, proposals: list[Proposal]
) -> list[Proposal]:
    """The proposals, with those that have a telling outline followed by it."""
    outlines = {}
    for index, proposal in enumerate(proposals):
        size = proposal.size
        usual = [
            (blob.mask.tobytes(), t) for t, blob in proposal.blobs.items() if blob.size == size
        ]
        commonest = Counter(shape for shape, _ in usual).most_common(1)[0][0]
        blob = proposal.blobs[t := dict(usual)[commonest]]
        if not blob.mask.all() or min(size) >= MIN_THICKNESS:
            (frame,) = rollouts.frames_at(steps[[t]])
            if (outline := Outline(frame, blob, scenery)).telling:
                outlines[index] = outline
    if not outlines:
        return proposals
    known = [proposals[index].blobs for index in outlines]
    followed = follow_outlines(rollouts.frames_at(steps), list(outlines.values()), known)
    result = list(proposals)
    for (index, outline), blobs in zip(outlines.items(), followed, strict=True):
        if len(blobs) >= len(proposals[index].blobs) / 2:
            centres = np.array([blob.centre for blob in blobs.values()])
            region = proposals[index].region or outline.away_from_twins(centres)
            result[index] = replace(proposals[index], blobs=blobs, region=region)
    # Other shapes of a sprite, and what it makes with a neighbour, may have been proposed apart.
    kept: list[Proposal] = []
    for proposal in sorted(result, key=lambda proposal: -len(proposal.blobs)):
        followed_too = (k for k in kept if any(k is result[index] for index in outlines))
        if not any(_coincide(sprite, proposal, len(steps)) for sprite in followed_too):
            kept.append(proposal)
    return kept


def _coincide(a: Proposal, b: Proposal, steps: int) -> bool:
    close = (np.abs(a.path(steps) - b.path(steps)) < np.maximum(a.size, b.size) / 2).all(axis=1)
    return bool(close.sum() > 0.8 * len(b.blobs))


def _look(blob: Blob) -> _Look:
    return blob.size, tuple(int(level // COLOUR_STEP) for level in blob.colour)


def _count_moves(blobs: list[list[Blob]], reach: float) -> Counter[_Look]:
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
    return Counter(map(_look, travellers))


def _same_size(a: Blob, b: Blob) -> bool:
    """In a resized frame, the box of a tiny object gains and loses a pixel as it moves."""
    slack = max(*a.size, *b.size) <= TINY
    return all(abs(x - y) <= slack for x, y in zip(a.size, b.size, strict=True))


def _group_looks(blobs: list[list[Blob]], moves: Counter[_Look]) -> list[_Kind]:
    """Join looks that keep either size or colour and do not show at the same time."""
    sightings: dict[_Look, dict[int, list[Blob]]] = defaultdict(lambda: defaultdict(list))
    for t, found in enumerate(blobs):
        for blob in found:
            if moves[look := _look(blob)] >= MIN_MOVES_OF_LOOK:
                sightings[look][t].append(blob)
    kinds: list[_Kind] = []
    for look in sorted(sightings, key=lambda look: -moves[look]):
        seen = sightings[look]
        related = [kind for kind in kinds if any(_alike(look, own) for own in kind.looks)]
        shared = [len(seen.keys() & kind.blobs.keys()) / len(seen) for kind in related]
        if related and min(shared) <= MAX_TOGETHER:
            kind = related[shared.index(min(shared))]
            if _is_compound(next(iter(seen.values()))[0], next(iter(kind.blobs.values()))[0]):
                continue
        else:
            kinds.append(kind := _Kind())
        kind.looks.append(look)
        kind.moves += moves[look]
        for t, found in seen.items():
            kind.blobs.setdefault(t, []).extend(found)
    return kinds


def _is_compound(blob: Blob, usual: Blob) -> bool:
    """Whether a plain object has grown a part of another colour, as when it pushes something."""
    grown = max(a - b for a, b in zip(blob.size, usual.size, strict=True)) > 1
    return grown and usual.plain and not blob.plain


def _alike(a: _Look, b: _Look) -> bool:
    """Whether one look could turn into the other: a new colour, or a size within a factor of 2."""
    sides = list(zip(a[0], b[0], strict=True))
    if all(abs(x - y) <= 1 for x, y in sides):
        return True
    same_colour = all(abs(x - y) <= 1 for x, y in zip(a[1], b[1], strict=True))
    return same_colour and all(max(pair) <= 2 * min(pair) for pair in sides)


def _tell_apart(kind: _Kind, frame: Region) -> list[Proposal]:
    """One proposal for a kind that shows once a frame; else one for each lane that it fills."""
    if alone := _single(kind, None):
        return [alone]
    centres = np.array([blob.centre for found in kind.blobs.values() for blob in found])
    for axis in (0, 1):
        places = np.unique(centres[:, axis])
        wide = np.flatnonzero(np.diff(places) > kind.looks[0][0][axis])
        borders = [frame[axis], *((places[wide] + places[wide + 1]) / 2).tolist(), frame[axis + 2]]
        lanes = [
            _single(kind, (frame[0], a, frame[2], b) if axis else (a, frame[1], b, frame[3]))
            for a, b in pairwise(borders)
        ]
        if all(lanes):
            return [lane for lane in lanes if lane]
    return []


def _single(kind: _Kind, region: Region | None) -> Proposal | None:
    """The kind's blobs in `region` as one object, unless several often show at once."""
    top, left, bottom, right = region or (0, 0, math.inf, math.inf)
    inside = {
        t: [b for b in found if top <= b.centre[0] < bottom and left <= b.centre[1] < right]
        for t, found in sorted(kind.blobs.items())
    }
    alone = {t: found[0] for t, found in inside.items() if len(found) == 1}
    crowded = sum(len(found) > 1 for found in inside.values())
    return Proposal(alone, region) if alone and crowded <= MAX_TOGETHER * len(alone) else None

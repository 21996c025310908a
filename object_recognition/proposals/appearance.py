"""Label-free object proposals: blobs that are seen to move, clustered by their appearance.

An appearance is a size and a colour. It counts only once a blob of that size has moved twice in a
row. Score digits, holes in the background, two objects that touch and an object half behind a wall
never do that, so they give no proposal at all rather than a wrong one.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from object_recognition.proposals.blobs import Blob, Region
from object_recognition.settings import ProposalSettings

Appearance = tuple[tuple[int, int], tuple[int, ...]]
"""Height and width in pixels, and the colour's bin in each channel."""
GroupProposal = dict[int, list[Blob]]
"""Alike blobs, by their place among the steps examined."""


@dataclass(frozen=True)
class Proposal:
    """One object, in the frames where it is plain to see."""

    blobs: dict[int, Blob]
    """By their place among the steps examined."""
    region: Region | None = None
    """Where it lives, if only its place tells it from a look-alike."""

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


@dataclass(frozen=True)
class Cluster:
    """Appearances that belong together, the commonest first, and every blob that has one."""

    appearances: list[Appearance]
    blobs: GroupProposal


def appearance_of(blob: Blob, settings: ProposalSettings) -> Appearance:
    return blob.size, tuple(int(level // settings.colour_bin) for level in blob.colour)


def by_appearance(
    blobs: list[list[Blob]], settings: ProposalSettings
) -> dict[Appearance, GroupProposal]:
    """Each step's blobs, sorted into one group per appearance."""
    groups: dict[Appearance, GroupProposal] = {}
    for t, found in enumerate(blobs):
        for blob in found:
            groups.setdefault(appearance_of(blob, settings), {}).setdefault(t, []).append(blob)
    return groups


def count_moves(
    blobs: list[list[Blob]], reach: float, settings: ProposalSettings
) -> Counter[Appearance]:
    """How often each appearance took part in two moves in a row, of `reach` pixels at most."""
    moving: set[Blob] = set()
    came_from: dict[Blob, Blob] = {}
    for before, after in pairwise(blobs):
        stayed = {blob.box for blob in before} & {blob.box for blob in after}
        left = [blob for blob in before if blob.box not in stayed]
        arrivals = {}
        for blob in (blob for blob in after if blob.box not in stayed):
            gaps = {
                old: gap
                for old in left
                if _same_size(old, blob, settings.tiny_size)
                and (gap := math.dist(old.centre, blob.centre)) <= reach
            }
            if gaps:
                origin = arrivals[blob] = min(gaps, key=gaps.__getitem__)
                if origin in came_from:
                    moving |= {came_from[origin], origin, blob}
        came_from = arrivals
    return Counter(appearance_of(blob, settings) for blob in moving)


def _same_size(a: Blob, b: Blob, tiny_size: int) -> bool:
    """In a resized frame, the box of a tiny object gains and loses a pixel as it moves."""
    slack = 1 if max(*a.size, *b.size) <= tiny_size else 0
    return all(abs(x - y) <= slack for x, y in zip(a.size, b.size, strict=True))


def cluster_appearances(
    groups: dict[Appearance, GroupProposal], moves: Counter[Appearance], settings: ProposalSettings
) -> list[Cluster]:
    """Join moving appearances that keep either size or colour and do not show at the same time."""
    clusters: list[Cluster] = []
    moving = [own for own in groups if moves[own] >= settings.min_appearance_moves]
    for appearance in sorted(moving, key=lambda own: -moves[own]):
        seen = groups[appearance]
        related = [c for c in clusters if any(_alike(appearance, own) for own in c.appearances)]
        shared = [len(seen.keys() & cluster.blobs.keys()) / len(seen) for cluster in related]
        if related and min(shared) <= settings.max_cooccurrence:
            cluster = related[shared.index(min(shared))]
            if _is_compound(next(iter(seen.values()))[0], next(iter(cluster.blobs.values()))[0]):
                continue
        else:
            clusters.append(cluster := Cluster([], {}))
        cluster.appearances.append(appearance)
        for t, found in seen.items():
            cluster.blobs.setdefault(t, []).extend(found)
    return clusters


def _is_compound(blob: Blob, usual: Blob) -> bool:
    """Whether a plain object has grown a part of another colour, as when it pushes something."""
    grown = max(a - b for a, b in zip(blob.size, usual.size, strict=True)) > 1
    return grown and usual.plain and not blob.plain


def _alike(a: Appearance, b: Appearance) -> bool:
    """Whether one could turn into the other: by a new colour, or a size within a factor of 2."""
    sides = list(zip(a[0], b[0], strict=True))
    if all(abs(x - y) <= 1 for x, y in sides):
        return True
    same_colour = all(abs(x - y) <= 1 for x, y in zip(a[1], b[1], strict=True))
    return same_colour and all(max(pair) <= 2 * min(pair) for pair in sides)


def tell_apart(cluster: Cluster, frame: Region, settings: ProposalSettings) -> list[Proposal]:
    """One proposal for a cluster that shows once a frame; else one for each lane that it fills."""
    if alone := as_single(cluster.blobs, None, settings):
        return [alone]
    centres = np.array([blob.centre for found in cluster.blobs.values() for blob in found])
    for axis in (0, 1):
        places = np.unique(centres[:, axis])
        wide = np.flatnonzero(np.diff(places) > cluster.appearances[0][0][axis])
        borders = [frame[axis], *((places[wide] + places[wide + 1]) / 2).tolist(), frame[axis + 2]]
        lanes = [
            (frame[0], a, frame[2], b) if axis else (a, frame[1], b, frame[3])
            for a, b in pairwise(borders)
        ]
        singles = [one for lane in lanes if (one := as_single(cluster.blobs, lane, settings))]
        if len(singles) == len(lanes):
            return singles
    return []


def as_single(
    group: GroupProposal, region: Region | None, settings: ProposalSettings
) -> Proposal | None:
    """The group's blobs in `region` as one object, unless several often show at once."""
    top, left, bottom, right = region or (0, 0, math.inf, math.inf)
    inside = {
        t: [b for b in found if top <= b.centre[0] < bottom and left <= b.centre[1] < right]
        for t, found in sorted(group.items())
    }
    alone = {t: found[0] for t, found in inside.items() if len(found) == 1}
    crowded = sum(len(found) > 1 for found in inside.values())
    is_single = alone and crowded <= settings.max_cooccurrence * len(alone)
    return Proposal(alone, region) if is_single else None

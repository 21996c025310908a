"""Proposals of single objects: the frames in which one of a class is plain to see, and where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

from object_recognition.proposals.sightings import MIN_REST_STEPS, Sightings
from rollouts.scenes import DISPLAY, positions_of, sizes_of

Region = tuple[float, float, float, float]
"""Top, left, bottom and right limits of an object's centre, in pixels."""
BOX_FILL = 0.8
"""A sprite that fills more of its box is a plain rectangle. Smear takes two corners off one."""
STEADY_APPEARANCE = 2 / 3
"""The share of its places in which a class has one size and colour, unless it blurs or smears."""
MAX_COOCCURRENCE = 0.2
"""A single object shows twice in at most so many frames for each in which it shows once."""
MIN_BLINKS = 0.1
"""An object blinks if it is out of sight after over this share of its sightings."""
MAX_ALIKE, MIN_STAY = 4, 10
"""A class has a leader if at most so many show at once, that each stay for so many steps."""


@dataclass(frozen=True)
class ObjectProposal:
    """A candidate for a single object, with the n steps in which it is plain to see."""

    steps: np.ndarray
    """(n,) rising indices among the steps that were examined."""
    instances: np.ndarray
    """The `INSTANCE` (n,) that the object was in those steps."""
    labels: tuple[int, ...]
    """The labels of the object's classes."""
    region: Region | None = None
    """The part of the frame where the object lives, if only its place tells it from a
    look-alike."""

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def size(self) -> tuple[int, int]:
        """The height and width that a box has in the most places, or a sprite's median size.

        Places count, and not steps, since a box may rest for long where a wall hides a part of it.
        """
        boxes = np.unique(
            np.hstack([sizes_of(self.instances), positions_of(self.instances)]), axis=0
        )
        if not self.is_box:
            height, width = np.median(boxes[:, :2], axis=0).astype(int).tolist()
            return height, width
        sizes, counts = np.unique(boxes[:, :2].astype(int), axis=0, return_counts=True)
        height, width = sizes[(counts >= counts.max() / 2).argmax()].tolist()
        return height, width

    @property
    def is_box(self) -> bool:
        """Whether the object is a plain rectangle, whose centre is beyond doubt."""
        return bool(np.median(self.instances["fill"]) > BOX_FILL)

    @property
    def level(self) -> int | None:
        """The object's grey level, if it is nearly always the same plain box of one grey."""
        found, level = self.instances, int(np.median(self.instances["red"]))
        same = (sizes_of(found) == self.size).all(axis=1) & (found["fill"] == 1)
        for name in ("red", "green", "blue"):
            same &= found[name] == level
        return level if same.mean() >= 0.9 else None

    @cached_property
    def blink(self) -> int:
        """For how many steps at a time the object is not drawn, if it keeps blinking; else 0."""
        is_next = (np.diff(self.instances["identity"]) == 0) & (np.diff(self.instances["age"]) == 1)
        gaps = np.diff(self.steps)[is_next] - 1
        if np.count_nonzero(gaps) <= MIN_BLINKS * len(gaps):
            return 0
        return int(np.quantile(gaps[gaps > 0], 0.9, method="lower"))

    def steady_path(self, steps: int) -> np.ndarray:
        """`path`, with each blink bridged by a straight line."""
        path = self.path(steps)
        before = np.searchsorted(self.steps, np.arange(steps), side="right") - 1
        gaps = np.append(np.diff(self.steps) - 1, steps)[before]
        blinks = np.flatnonzero(np.isnan(path[:, 0]) & (gaps <= self.blink))
        for axis in range(2):
            path[blinks, axis] = np.interp(blinks, self.steps, path[self.steps, axis])
        return path

    def path(self, steps: int) -> np.ndarray:
        """The (steps, 2) centres of the object, NaN where it was not proposed."""
        path = np.full((steps, 2), np.nan)
        path[self.steps] = positions_of(self.instances)
        return path

    def moves(self, actions: np.ndarray, count: int) -> np.ndarray:
        """The (count, 2) usual move that follows each action, given those of the (N,) steps.

        A player may heed an action only at times, so each axis has the larger of its two quartiles.
        """
        follows = np.diff(self.steps) == 1
        moves = np.diff(positions_of(self.instances), axis=0)[follows]
        taken, usual = actions[self.steps[:-1][follows]], np.zeros((count, 2))
        for action in np.unique(taken):
            low, high = np.quantile(moves[taken == action], [0.25, 0.75], axis=0)
            usual[action] = np.where(high > -low, high, low)
        return usual

    def poses(self, steps: int) -> np.ndarray:
        """The (steps, 4) fill, leans and slant of the object, NaN where it was not proposed."""
        poses = np.full((steps, 4), np.nan)
        poses[self.steps] = self.instances[["fill", "row_lean", "col_lean", "slant"]].tolist()
        return poses

    def is_among(self, identities: ArrayLike) -> bool:
        """Whether most sightings are of those tracks. A few may be of another object's, since a
        track can pass from one thing to another where they meet."""
        return bool(np.isin(self.instances["identity"], identities).mean() > 0.5)

    def joined(self, other: "ObjectProposal") -> "ObjectProposal":
        """Add another appearance of the same object, in the steps that this proposal lacks."""
        steps, kept = np.unique(np.append(self.steps, other.steps), return_index=True)
        instances = np.append(self.instances, other.instances)[kept]
        return replace(self, steps=steps, instances=instances, labels=self.labels + other.labels)


def propose_singles(seen: Sightings, labels: np.ndarray) -> list[ObjectProposal]:
    """Propose each class that shows once a frame, or once in each lane; the most seen first.

    `labels`, (S,), are the sightings' classes. Look-alikes that never move are passed over.
    """
    proposals = []
    for label in np.unique(labels[labels >= 0]).tolist():
        members = _untouched(seen, labels == label)
        if not len(members):
            continue
        whole = members[_is_whole(seen, members)]
        moving = whole[seen.travels[whole]]
        found = _in_lanes(seen, moving if len(moving) else whole, label)
        if len(found) == 1 and len(moving):  # it may also rest for the whole of a track
            found = [_with_rests(seen, whole, found[0])]
        proposals += [_without_copies(seen, proposal) for proposal in found]
    return sorted(proposals, key=lambda proposal: -len(proposal))


def propose_leaders(seen: Sightings, labels: np.ndarray) -> list[ObjectProposal]:
    """Propose, for each class of a few movers, the one that stays longest at each step.

    That is how a player shows which looks like others, since they come and go. Such a proposal has
    no labels: the class is not its own.
    """
    proposals, stays = [], np.bincount(seen.instances["identity"])[seen.instances["identity"]]
    for label in np.unique(labels[labels >= 0]).tolist():
        rows = np.flatnonzero((labels == label) & (stays >= MIN_STAY))
        rows = rows[np.argsort(-stays[rows], kind="stable")]
        _, firsts, counts = np.unique(seen.steps[rows], return_index=True, return_counts=True)
        rows = np.sort(rows[firsts])
        rows = rows[~seen.instances["touches"][rows]]
        if len(rows) and counts.mean() <= MAX_ALIKE and seen.travels[rows].any():
            proposal = _alone(seen, rows[_is_whole(seen, rows)], label, None)
            proposals += [replace(proposal, labels=())] if proposal else []
    return proposals


def propose_one(
    seen: Sightings, labels: np.ndarray, chosen: Sequence[int]
) -> ObjectProposal | None:
    """Propose the `chosen` classes as one object, moving or not, because a user says so. None if
    several often show at once."""
    members = [_untouched(seen, labels == label) for label in chosen]
    whole = [rows[_is_whole(seen, rows)] for rows in members if len(rows)]
    if not whole or not len(rows := np.concatenate(whole)):
        return None
    found = _alone(seen, rows, chosen[0], None) or _alone(seen, rows[seen.travels[rows]], 0, None)
    return _without_copies(seen, replace(found, labels=tuple(chosen))) if found else None


def propose_fixed(seen: Sightings, labels: np.ndarray) -> list[ObjectProposal]:
    """Propose the things that keep their place on the screen for most steps, though they change
    their pose or the view moves. They belong to no class that travels."""
    is_fixed = (seen.spans < seen.min_span) & (seen.lengths >= MIN_REST_STEPS)
    if seen.camera.any(axis=1).mean() < 0.05:
        is_fixed &= np.bincount(seen.tracks, seen.changed)[seen.tracks] > 0.05 * seen.lengths
    travelling = np.unique(labels[seen.keeps_moving & (labels >= 0)])
    rows, proposals = _untouched(seen, is_fixed & ~np.isin(labels, [*travelling, DISPLAY])), []
    while len(rows):
        longest = rows[seen.lengths[rows].argmax()]
        gaps = np.abs(seen.positions[rows] - seen.positions[longest])
        there = (gaps <= seen.sizes[longest] / 2).all(axis=1)
        label = int(labels[longest])
        proposal, rows = _alone(seen, rows[there], label, None), rows[~there]
        if proposal and 2 * len(proposal) > len(seen.camera):
            own = (label,) if label >= 0 else ()
            proposals.append(_without_copies(seen, replace(proposal, labels=own)))
    return proposals


def _untouched(seen: Sightings, chosen: np.ndarray) -> np.ndarray:
    """The rows of the bool (S,) `chosen` sightings that share their blob with nothing."""
    return np.flatnonzero(chosen & ~seen.instances["touches"])


def _is_whole(seen: Sightings, rows: np.ndarray) -> np.ndarray:
    """Which of n sightings of a class show the whole object, and nothing else, as bool (n,).

    Two objects that touch, and an object half behind a wall, change their size as they move. Their
    centres would be wrong training labels, so a sighting counts only in one of these cases.

    (1) Its size is usual, which is to say seen in many places, or the class was seen to move in
    that size.

    (2) Its size is the commonest, and shows in the open: pooling smears a box unless it rests.

    (3) No appearance is steady, as in a resized frame, and its size is within a pixel of a usual
    one, and it is not both rare and at rest.

    (4) It is a box that has shrunk, and rests in the open, with nothing beside it.

    (5) It is a sprite, whose size may change with every step, in a common size in which it has not
    gained many pixels.
    """
    _, examples, sizes, counts = np.unique(
        seen.sizes[rows] @ (4096, 1), return_index=True, return_inverse=True, return_counts=True
    )
    positions, tracks, moves = seen.positions[rows], seen.tracks[rows], np.zeros(len(counts))
    for lag in (1, 2, 3):  # an animation comes round again
        moved = np.abs(positions[lag:] - positions[:-lag]).max(axis=1, initial=0) >= 1
        same = (tracks[lag:] == tracks[:-lag]) & (sizes[lag:] == sizes[:-lag])
        moves += np.bincount(sizes[lag:][moved & same], minlength=len(counts))
    _, firsts = np.unique(np.column_stack([sizes, positions]), axis=0, return_index=True)
    places = np.bincount(sizes[firsts])
    is_usual, has_moved = 2 * places >= places.max(), moves >= np.maximum(0.1 * counts, 2)
    in_open = _in_the_open(seen, rows, (is_usual | has_moved)[sizes], examples[places.argmax()])
    open_places = np.bincount(sizes[firsts], in_open[firsts])
    is_usual |= (counts == counts.max()) & (places >= 3) & (2 * open_places >= places)
    whole = (is_usual | has_moved)[sizes]
    colours = [seen.instances[name][rows[firsts]] for name in ("red", "green", "blue")]
    _, variants = np.unique(np.column_stack([sizes[firsts], *colours]), axis=0, return_counts=True)
    if variants.max() < STEADY_APPEARANCE * variants.sum():
        is_likely = seen.changed[rows] | (2 * counts >= counts.max())[sizes]
        for usual in seen.sizes[rows[examples[is_usual]]]:
            whole |= is_likely & (np.abs(seen.sizes[rows] - usual) <= 1).all(axis=1)
    fills = seen.instances["fill"][rows]
    if np.median(fills) > BOX_FILL:
        has_shrunk = ~whole & in_open & (seen.instances["still"][rows] >= MIN_REST_STEPS)
        whole[has_shrunk] = seen.stand_free(rows[has_shrunk])
        return whole
    areas = seen.sizes[rows].prod(axis=1) * fills
    return whole | ((counts[sizes] >= 0.03 * len(rows)) & (areas < 1.5 * np.median(areas)))


def _in_the_open(seen: Sightings, rows: np.ndarray, whole: np.ndarray, usual: int) -> np.ndarray:
    """Which of n sightings are smaller than sighting `usual`, where no fixed thing can hide them.

    A place is open if the bool (n,) `whole` sightings have covered the box, and a pixel beyond each
    side that falls short.
    """
    sizes = seen.sizes[rows].astype(int)
    starts = np.round(seen.positions[rows] - (sizes - 1) / 2).astype(int) + 1
    # The box of a thing that touches another is its last whole one, and may overhang the frame.
    starts = starts.clip(1, np.add(seen.frame_size, 1) - sizes)
    covered = np.zeros(np.add(seen.frame_size, 2), np.uint8)  # with a margin that nothing covers
    for top, left, height, width in np.unique(np.hstack([starts, sizes])[whole], axis=0):
        covered[top : top + height, left : left + width] = 1
    is_short = sizes < sizes[usual]
    (top, left), (bottom, right) = (starts - is_short).T, (starts + sizes + is_short).T
    sums = cv2.integral(1 - covered)
    uncovered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return (uncovered == 0) & is_short.any(axis=1) & (sizes <= sizes[usual]).all(axis=1)


def _alone(
    seen: Sightings, rows: np.ndarray, label: int, region: Region | None
) -> ObjectProposal | None:
    """Propose the sightings `rows` as one object, unless several often show at once."""
    steps, firsts, counts = np.unique(seen.steps[rows], return_index=True, return_counts=True)
    alone = counts == 1
    if not alone.any() or (~alone).sum() > MAX_COOCCURRENCE * alone.sum():
        return None
    return ObjectProposal(steps[alone], seen.instances[rows[firsts[alone]]], (label,), region)


def _in_lanes(seen: Sightings, rows: np.ndarray, label: int) -> list[ObjectProposal]:
    if not len(rows):
        return []
    if alone := _alone(seen, rows, label, None):
        return [alone]
    height, width = seen.frame_size
    for axis in (0, 1):
        along = seen.positions[rows, axis]
        places = np.unique(along)
        wide = np.flatnonzero(np.diff(places) > np.median(seen.sizes[rows, axis]))
        borders = [0, *((places[wide] + places[wide + 1]) / 2).tolist(), seen.frame_size[axis]]
        singles = []
        for low, high in pairwise(borders):
            lane = (0, low, height, high) if axis else (low, 0, high, width)
            singles.append(_alone(seen, rows[(low <= along) & (along < high)], label, lane))
        if all(singles) and seen.travels[rows].all():
            return list(filter(None, singles))
    return []


def _with_rests(seen: Sightings, rows: np.ndarray, moving: ObjectProposal) -> ObjectProposal:
    """Add the tracks that do not travel, and hardly ever show beside one that does."""
    beside = np.bincount(seen.tracks[rows], np.isin(seen.steps[rows], moving.steps))
    others = rows[~seen.travels[rows] & (beside[seen.tracks[rows]] <= 1)]
    rests = _alone(seen, others, moving.labels[0], None)
    return replace(moving.joined(rests), labels=moving.labels) if rests else moving


def _without_copies(seen: Sightings, proposal: ObjectProposal) -> ObjectProposal:
    """Limit a proposal's region so as to leave out look-alikes elsewhere, such as life icons."""
    size, found = np.array(proposal.size), proposal.instances
    alike = seen.rests & (np.abs(seen.sizes - size) <= size / 4 + 1).all(axis=1)
    for name in ("red", "green", "blue"):
        alike &= np.abs(seen.instances[name] - np.median(found[name])) <= 24
    places, counts = np.unique(seen.positions[alike].round(), axis=0, return_counts=True)
    low, high = np.quantile(positions_of(found), [0.005, 0.995], axis=0)
    limits = np.array(proposal.region or (0, 0, *seen.frame_size), float).reshape(2, 2)
    whole = limits.copy()
    for place in places[counts > 0.1 * len(seen.camera)]:
        gaps = np.array([low - place, place - high]) - size
        side, axis = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps[side, axis] > 0:  # the border lies close to the copy: more may be explored
            border = place[axis] + (size[axis] if side == 0 else -size[axis])
            limits[side, axis] = (max, min)[side](limits[side, axis], border)
    if (limits == whole).all():
        return proposal
    top, left, bottom, right = limits.ravel().tolist()
    return replace(proposal, region=(top, left, bottom, right))

"""Classes of instances, and the display that is no part of the game.

An appearance is a size and a colour. Appearances are of one class if tracks pass from one to the
other, as those of a sprite do that animates, turns or changes colour.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from object_recognition.proposals.segmentation import Segmenter
from object_recognition.proposals.sightings import MIN_REST_STEPS, Sightings
from rollouts.scenes import (
    DISPLAY,
    INSTANCE,
    SCENERY,
    SETTLED,
    colour_gap,
    make_instances,
    positions_of,
    size_gap,
)
from rollouts.storage.keys import array
from rollouts.util.compiled import compiled

_APPEARANCE = ("height", "width", "red", "green", "blue")
APPEARANCE_COLUMNS = (*_APPEARANCE, "label")
"""The fields of an `INSTANCE` that the columns of `Classifier.appearances` hold."""
MAX_APPEARANCES = 600
"""The most appearances that are told apart, the commonest first."""
MIN_MOVES = 12
"""The fewest moves, in tracks that travel, that make a class of moving objects."""
MIN_MOVE_SHARE = 0.04
"""The least share of its sightings in which a class of moving objects must move."""
MIN_REST_PLACES = 4
"""The fewest places in which a class that never travels must come and go."""
MAX_DISPLAY = 0.25
"""The greatest share of the frame that a display, such as the score, takes at one edge."""
LINK_SHARE = 0.3
"""An appearance joins another's class if this share of its sightings is in the other's tracks."""


@dataclass(frozen=True)
class Classifier:
    """Gives instances their labels."""

    appearances: np.ndarray = array("appearances")
    """(A, 6): the height, width, red, green, blue and label of each appearance."""
    view: np.ndarray = array("view")
    """(2, 2): the least and the greatest row and column of the game. Beyond lies the display."""

    @classmethod
    def blank(cls, frame_size: tuple[int, ...]) -> "Classifier":
        return cls(np.zeros((0, 6), int), np.array([(-1, -1), frame_size], float))

    @property
    def prototypes(self) -> np.ndarray:
        """The appearances, as `INSTANCE` (A,)."""
        fields = dict(zip(APPEARANCE_COLUMNS, self.appearances.T, strict=True))
        return make_instances(len(self.appearances), **fields)

    def differs_from(self, other: "Classifier") -> bool:
        """Whether the two may give an instance different labels."""
        is_alike = np.array_equal(self.appearances, other.appearances)
        return not (is_alike and np.array_equal(self.view, other.view))

    def with_class_of(
        self, blob: np.ndarray, slack: int, size_slack: float
    ) -> tuple["Classifier", int]:
        """A classifier in which an `INSTANCE` (1,) is in view and has a label; and that label."""
        view, (place,) = self.view, positions_of(blob)
        view = np.array([np.minimum(view[0], place - 1), np.maximum(view[1], place + 1)])
        table, nearest = (
            self.appearances,
            nearest_prototype(blob[0], self.prototypes, slack, size_slack),
        )
        if nearest >= 0 and table[nearest, -1] >= 0:
            return Classifier(table, view), int(table[nearest, -1])
        label = int(table[:, -1].max(initial=-1)) + 1
        row = [*(int(blob[0][name]) for name in _APPEARANCE), label]
        return Classifier(np.vstack([row, table]), view), label

    def extended(self, seen: Sightings, segmenter: Segmenter) -> tuple["Classifier", np.ndarray]:
        """Add the appearances that are new in `seen`, and label its S sightings. Old labels
        stay."""
        view = _narrowed(self.view, seen)
        in_game = seen.keeps_moving | ((seen.positions > view[0]) & (seen.positions < view[1])).all(
            1
        )
        known = self.prototypes[self.appearances[:, -1] >= 0]
        prototypes, shown = _appearances(seen.instances[in_game], known, segmenter)
        groups = _linked(shown, seen.tracks[in_game], len(prototypes))
        group_of = np.full(len(in_game), -1)
        group_of[in_game] = np.append(groups, -1)[shown]

        labels, unused = prototypes["label"], self.appearances[:, -1].max(initial=-1) + 1
        for group in np.argsort(-np.bincount(group_of[group_of >= 0]), kind="stable"):
            unlabelled = (groups == group) & (labels < 0)
            named = labels[shown[(group_of[in_game] == group) & (labels[shown] >= 0)]]
            if len(named):
                labels[unlabelled] = np.bincount(named).argmax()
            elif _is_object(seen, group_of == group, segmenter):
                labels[unlabelled] = unused
                unused += 1
        table = np.column_stack([prototypes[name] for name in APPEARANCE_COLUMNS]).astype(int)
        given = np.full(len(in_game), DISPLAY)
        given[in_game] = np.append(labels, SCENERY)[shown]
        return Classifier(table, view), given


@compiled
def classify(
    instances: np.ndarray, prototypes: np.ndarray, view: np.ndarray, slack: int, size_slack: float
) -> None:
    """Label (n,) instances in place. One that looks like no prototype keeps the label it has."""
    for one in instances:
        if one["still"] > 0 and one["age"] > SETTLED:
            continue
        inside = view[0, 0] < one["row"] < view[1, 0] and view[0, 1] < one["col"] < view[1, 1]
        if not inside and one["label"] < 0:
            one["label"] = DISPLAY
            continue
        nearest = nearest_prototype(one, prototypes, slack, size_slack)
        label = prototypes[nearest]["label"] if nearest >= 0 else SCENERY
        if label >= 0 or one["label"] < 0:
            one["label"] = label


@compiled
def nearest_prototype(one: np.void, prototypes: np.ndarray, slack: int, size_slack: float) -> int:
    """The index of the prototype that is most like an instance in size and colour, or -1."""
    best, least = -1, np.inf
    for index, prototype in enumerate(prototypes):
        colour = colour_gap(one, prototype) / slack
        if colour <= 1:
            size = size_gap(one, prototype) / size_slack
            if size <= 1 and colour + size < least:
                best, least = index, colour + size
    return best


def nearest_appearances(
    instances: np.ndarray, prototypes: np.ndarray, segmenter: Segmenter
) -> np.ndarray:
    """The (n,) index of the prototype that is most like each instance, or -1."""
    return _appearances(instances, prototypes, segmenter, most=0)[1]


def _appearances(
    instances: np.ndarray, known: np.ndarray, segmenter: Segmenter, most: int = MAX_APPEARANCES
) -> tuple[np.ndarray, np.ndarray]:
    """The `known` prototypes with new ones added, up to `most` in all; and the (n,) prototype of
    each instance, or -1."""
    keys = np.zeros(len(instances), np.int64)
    for name in _APPEARANCE:
        keys = keys << 12 | instances[name] // (1 if name in ("height", "width") else 8)
    _, firsts, inverse, counts = np.unique(keys, True, True, True)
    order = np.argsort(-counts, kind="stable")
    prototypes = np.zeros(max(most, len(known)), INSTANCE)
    prototypes[: len(known)] = known
    count, nearest = _cluster(
        instances[firsts], order, prototypes, len(known), segmenter.slack, segmenter.size_slack
    )
    return prototypes[:count], nearest[inverse]


@compiled
def _cluster(
    candidates: np.ndarray,
    order: np.ndarray,
    prototypes: np.ndarray,
    count: int,
    slack: int,
    size_slack: float,
) -> tuple[int, np.ndarray]:
    """Leader clustering: one that is like no prototype so far becomes the next."""
    for index in order:
        if (
            count < len(prototypes)
            and nearest_prototype(candidates[index], prototypes[:count], slack, size_slack) < 0
        ):
            prototypes[count] = candidates[index]
            count += 1
    nearest = np.empty(len(candidates), np.intp)
    for index, one in enumerate(candidates):
        nearest[index] = nearest_prototype(one, prototypes[:count], slack, size_slack)
    return count, nearest


def _linked(shown: np.ndarray, tracks: np.ndarray, count: int) -> np.ndarray:
    """Group `count` appearances, given the (n,) appearances that were shown in (n,) tracks.

    An appearance links to one other at most, so that the blob of two touching objects cannot join
    their classes.
    """
    tracks, shown = tracks[shown >= 0], shown[shown >= 0]
    if not len(shown):
        return np.arange(count)
    table = coo_array((np.ones(len(shown)), (tracks, shown)), (tracks.max() + 1, count)).tocsr()
    commonest = table.argmax(axis=1).ravel()[tracks]
    votes = np.bincount(shown * count + commonest, minlength=count**2).reshape(count, count)
    totals = votes.sum(axis=1)
    np.fill_diagonal(votes, 0)
    linked = np.flatnonzero(votes.max(axis=1) > LINK_SHARE * totals)
    links = coo_array((np.ones(len(linked)), (linked, votes.argmax(axis=1)[linked])), votes.shape)
    return connected_components(links, directed=False)[1]


def _is_object(seen: Sightings, members: np.ndarray, segmenter: Segmenter) -> bool:
    """Whether the bool (S,) `members` travel, or else come and go in one size in several places."""
    rows = np.flatnonzero(members)
    moves = (seen.moved[rows] & members[rows - 1] & seen.travels[rows]).sum()
    if moves >= max(MIN_MOVES, MIN_MOVE_SHARE * len(rows)):
        return True
    resting = rows[seen.rests[rows]]
    if not len(resting) or segmenter.is_ground(seen.instances[resting[0]]):
        return False
    boxes = np.hstack([seen.positions[resting].round(), seen.sizes[resting]]).astype(int)
    _, firsts, stays = np.unique(
        boxes @ 4096 ** np.arange(4), return_index=True, return_counts=True
    )
    sizes = boxes[firsts[stays < 0.75 * len(seen.camera)], 2:]
    usual = (np.abs(sizes - np.median(boxes[:, 2:], axis=0)) <= 1).all(axis=1)
    return bool(usual.sum() >= max(MIN_REST_PLACES, 0.75 * len(sizes)))


def _narrowed(view: np.ndarray, seen: Sightings) -> np.ndarray:
    """The `view`, less each margin in which something changes in its place and nothing travels."""
    if not (moving := seen.keeps_moving).any():
        return view
    lows, highs = seen.positions - seen.sizes / 2, seen.positions + seen.sizes / 2
    share = 0.01  # a flash or a wipe may travel anywhere
    least, most = np.quantile(lows[moving], share, 0), np.quantile(highs[moving], 1 - share, 0)
    is_last = np.append(np.diff(seen.tracks) > 0, True)
    vanishes = is_last & seen.rests & np.isin(seen.steps + 1, seen.steps[seen.instances["age"] > 0])
    events = ~moving & (seen.lengths >= MIN_REST_STEPS) & (seen.changed | vanishes)
    view, size = view.copy(), np.array(seen.frame_size)
    # Each event belongs to the nearest edge of the frame, if it lies beyond all travel that way.
    depths = np.hstack([highs[events], size - lows[events]])
    clear = np.hstack([highs[events] <= least, lows[events] >= most])
    depths = np.where(clear & (depths < MAX_DISPLAY * np.tile(size, 2)), depths, np.inf)
    for side in range(4):
        found = depths[(depths.argmin(axis=1) == side) & np.isfinite(depths[:, side]), side]
        if len(found) and side < 2:
            view[0, side] = max(view[0, side], found.max())
        elif len(found):
            view[1, side - 2] = min(view[1, side - 2], size[side - 2] - found.max())
    return view

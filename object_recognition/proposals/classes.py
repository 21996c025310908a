"""Classes of instances.

An appearance is a size and a colour. Appearances are of one class if tracks pass from one to the
other, as those of a sprite do that animates, turns or changes colour.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from object_recognition.proposals.behaviour import Behaviour, Tally
from object_recognition.proposals.display import view_after
from object_recognition.proposals.origins import by_origin
from object_recognition.proposals.shapes import relabelled, with_new_labels
from object_recognition.proposals.sightings import MAX_AREA_JUMP, Sightings
from object_recognition.sprites.segmentation import Segmenter
from rollouts.scenes import (
    DISPLAY,
    INSTANCE,
    MAP,
    SCENERY,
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
REMEMBERED = 150
"""The most appearances of no class that are kept from one survey to the next, the commonest."""
MIN_DISPROOF = 100
"""The fewest sightings that can show a class, or one of its appearances, to be of no object."""
LINK_SHARE = 0.3
"""An appearance joins another's class if this share of its sightings is in the other's tracks."""
MIN_CHANGES = 3
"""How often instances must change from one group of appearances to another, to link the two."""


@dataclass(frozen=True)
class Classifier:
    """Gives instances their labels."""

    appearances: np.ndarray = array("appearances")
    """(A, 6): the height, width, red, green, blue and label of each appearance."""
    view: np.ndarray = array("view")
    """(2, 2): the least and the greatest row and column of the game. Beyond lies the display."""
    shapes: np.ndarray = array("shapes")
    """(K, 3): a label, the signature of a shape, and how many of its 1,000 sightings show that."""
    tallies: np.ndarray = array("tallies")
    """(A, fields): the `Tally` of each appearance."""
    origins: np.ndarray = array("origins")
    """(K, 3): the look-alikes that are told apart by where they appear. See `proposals.origins`."""

    @classmethod
    def of(cls, appearances: np.ndarray, view: np.ndarray, shapes: np.ndarray) -> "Classifier":
        """A classifier that has no evidence on its appearances yet."""
        tallies = np.zeros((len(appearances), len(Tally._fields)), int)
        return cls(appearances, view, shapes, tallies, np.zeros((0, 3), int))

    @classmethod
    def blank(cls, frame_size: tuple[int, ...]) -> "Classifier":
        view = np.array([(-1, -1), frame_size], float)
        return cls.of(np.zeros((0, 6), int), view, np.zeros((0, 3), int))

    @property
    def prototypes(self) -> np.ndarray:
        """The appearances, as `INSTANCE` (A,)."""
        fields = dict(zip(APPEARANCE_COLUMNS, self.appearances.T, strict=True))
        return make_instances(len(self.appearances), **fields)

    @property
    def labels(self) -> set[int]:
        """The labels of all classes."""
        labels = self.appearances[:, -1]
        return {*labels[labels >= 0].tolist(), *self.origins[:, -1].tolist()}

    @property
    def unused_label(self) -> int:
        return max(self.labels, default=-1) + 1

    def differs_from(self, other: "Classifier") -> bool:
        """Whether the two may give an instance different labels."""
        fields = "appearances", "view", "origins"
        return not all(np.array_equal(getattr(self, f), getattr(other, f)) for f in fields)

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
            return replace(self, view=view), int(table[nearest, -1])
        label = self.unused_label
        row = [*(int(blob[0][name]) for name in _APPEARANCE), label]
        tallies = np.pad(self.tallies, ((1, 0), (0, 0)))
        return replace(self, appearances=np.vstack([row, table]), view=view, tallies=tallies), label

    def with_reserved_label(self) -> tuple["Classifier", int]:
        """A classifier with one more label, which it gives to no instance; and that label. The
        label's one appearance has no size."""
        label, tallies = self.unused_label, np.pad(self.tallies, ((0, 1), (0, 0)))
        appearances = np.vstack([self.appearances, [0] * len(_APPEARANCE) + [label]])
        return replace(self, appearances=appearances, tallies=tallies), label

    def relabelled(self, changes: Mapping[int, int]) -> "Classifier":
        """The classifier with each label that is a key of `changes` replaced by its value."""
        appearances, shapes = self.appearances.copy(), self.shapes.copy()
        appearances[:, -1] = relabelled(appearances[:, -1], changes)
        shapes[:, 0] = relabelled(shapes[:, 0], changes)
        origins = relabelled(self.origins, changes)
        return replace(self, appearances=appearances, shapes=shapes, origins=origins)

    def with_origin(self, label: int, source: int, new: int) -> "Classifier":
        """The classifier that gives a `new` label to the instances of a label that appear beside
        one of the `source` label."""
        return replace(self, origins=np.vstack([self.origins, (label, source, new)]))

    def extended(
        self, seen: Sightings, segmenter: Segmenter, kept: Collection[int] | None, is_new_play: bool
    ) -> tuple["Classifier", np.ndarray]:
        """Add the appearances and the evidence that are new in `seen`, and label its S sightings.

        Old classes keep their labels. If the `kept` labels are given, any other is withdrawn that
        now proves to be of no object. A thing that touches another may be hidden in part, so it
        teaches nothing, and keeps the label that it had.
        """
        view = view_after(self.view, seen)
        is_inside = ((seen.positions > view[0]) & (seen.positions < view[1])).all(axis=1)
        in_game = is_inside | seen.keeps_moving
        is_whole = in_game & ~seen.instances["touches"]
        shown, known = np.full(len(is_whole), -1), self._remembered()
        prototypes, shown[is_whole] = _appearances(
            seen.instances[is_whole], self.prototypes[known], segmenter
        )
        labels = prototypes["label"]
        tallies = np.pad(self.tallies[known], ((0, len(labels) - len(known)), (0, 0)))
        if is_whole.any():
            groups = _linked(shown, seen.tracks, len(labels))
            groups = _linked_by_changes(np.append(groups, -1)[shown], seen, groups.max() + 1)[
                groups
            ]
            behaviour = Behaviour(seen, np.append(groups, -1)[shown], segmenter.slack)
            now = behaviour.tallies(shown, len(labels))
            if is_new_play:
                tallies += now
            else:  # no step may count twice, so the tally of more sightings stands alone
                tallies = np.where(now[:, :1] > tallies[:, :1], now, tallies)
            unused = max(self.unused_label, max(kept or (), default=-1) + 1)
            if kept is not None:
                _withdraw(labels, tallies, kept)
            _label(labels, groups, tallies, unused)
        table = np.column_stack([prototypes[name] for name in APPEARANCE_COLUMNS]).astype(int)
        given = np.where(in_game, np.append(labels, SCENERY)[shown], DISPLAY)
        shapes = self.shapes[np.isin(self.shapes[:, 0], labels)]
        shapes = with_new_labels(shapes, seen.instances, given)
        is_first = np.diff(seen.instances["identity"], prepend=-1) != 0
        is_told = is_first | ~seen.instances["touches"]
        given = given[np.maximum.accumulate(np.where(is_told, np.arange(len(given)), 0))]
        origins = self.origins[np.isin(self.origins[:, 0], labels)]
        return Classifier(table, view, shapes, tallies, origins), by_origin(seen, given, origins)

    def _remembered(self) -> np.ndarray:
        """The indices of the appearances that have a class, and of the commonest others."""
        others = np.flatnonzero(self.appearances[:, -1] < 0)
        commonest = others[np.argsort(-self.tallies[others, 0], kind="stable")[:REMEMBERED]]
        return np.union1d(np.flatnonzero(self.appearances[:, -1] >= 0), commonest)


def _withdraw(labels: np.ndarray, tallies: np.ndarray, kept: Collection[int]) -> None:
    """Take from the (A,) labels what has proved to be of no object: appearances that are of the
    map, and whole classes that are not `kept`. One that is kept keeps its commonest appearance."""
    for label in set(labels[labels >= 0].tolist()):
        strays = _strays(labels == label, tallies)
        if label in kept:
            strays[np.where(labels == label, tallies[:, 0], -1).argmax()] = False
        labels[strays] = MAP
        tally = Tally.of(tallies[labels == label])
        if label not in kept and tally.sightings >= MIN_DISPROOF and not tally.is_object:
            labels[labels == label] = SCENERY


def _strays(members: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    """bool (A,): those of a group's `members` that by themselves are of the map.

    A track may slip from a sprite to the scenery behind it, and so link the two. A rare appearance
    has shown little, so it is no stray if the rest are like the map too, as pellets are.
    """
    is_stray = members.copy()
    for index in np.flatnonzero(members):
        own = Tally.of(tallies[[index]])
        is_stray[index] = own.is_scenery and not own.is_object
    is_rare = tallies[:, 0] < MIN_DISPROOF
    if Tally.of(tallies[members & (is_rare | ~is_stray)]).is_scenery:
        is_stray &= ~is_rare
    return is_stray


def _label(labels: np.ndarray, groups: np.ndarray, tallies: np.ndarray, unused: int) -> None:
    """Decide on the appearances that have no class among the (A,) labels, a group at a time.

    They join a class in their group, unless it would then be no object. So a scrap that once
    looked like an object does not bring all the scenery with it.
    """
    for group in np.argsort(-np.bincount(groups, tallies[:, 0]), kind="stable"):
        new, old = (groups == group) & (labels < 0), (groups == group) & (labels >= 0)
        strays = new & _strays(groups == group, tallies)
        labels[strays], new = MAP, new & ~strays
        label = np.bincount(labels[old], tallies[old, 0] + 1).argmax() if old.any() else unused
        tally = Tally.of(tallies[new | (labels == label)])
        if tally.is_object:
            labels[new] = label
            unused += label == unused
        else:
            labels[new] = MAP if tally.is_map else SCENERY


@compiled
def nearest_prototype(one: np.void, prototypes: np.ndarray, slack: int, size_slack: float) -> int:
    """The index of the prototype that is most like an instance in size and colour, or -1."""
    best, least = -1, np.inf
    for index, prototype in enumerate(prototypes):
        colour = colour_gap(one, prototype)
        if colour <= slack:
            size = size_gap(one, prototype) / size_slack
            if size <= 1 and colour / slack + size < least:
                best, least = index, colour / slack + size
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
    return _components(votes, np.maximum(LINK_SHARE * totals, 1))


def _linked_by_changes(shown: np.ndarray, seen: Sightings, count: int) -> np.ndarray:
    """Group `count` groups further, given the (S,) group of each sighting, or -1.

    A group links to the one that it mostly comes from, as a ghost that has turned blue does. That
    must be of a like size, since anything that comes on to the screen begins as a sliver.
    """
    identities, areas = seen.instances["identity"][shown >= 0], seen.sizes.prod(axis=1)[shown >= 0]
    shown = shown[shown >= 0]
    usual = np.bincount(shown, areas, count) / np.maximum(np.bincount(shown, minlength=count), 1)
    before, is_first = np.roll(shown, 1), np.diff(identities, prepend=-1) != 0
    changes = ~is_first & (before != shown)
    votes = np.bincount((shown * count + before)[changes], minlength=count**2).reshape(count, count)
    votes[np.maximum.outer(usual, usual) > MAX_AREA_JUMP * np.minimum.outer(usual, usual)] = 0
    entries = np.bincount(shown[is_first | changes], minlength=count)
    return _components(votes, np.maximum(entries / 2, MIN_CHANGES))


def _components(votes: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Link each of n things to the one that it gives most of its (n, n) votes, if those are at
    least the (n,) `needed`. Gives the (n,) number of each one's connected component."""
    linked = np.flatnonzero(votes.max(axis=1) >= needed)
    links = coo_array((np.ones(len(linked)), (linked, votes.argmax(axis=1)[linked])), votes.shape)
    return connected_components(links, directed=False)[1]

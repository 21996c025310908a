"""Following supplied objects, with the interface of vision's tracker."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from object_recognition.detectors.scene import SceneDetector
from object_recognition.supplied.histories import Histories
from object_recognition.supplied.supply import Slots, Supply, colour_of, split_name
from object_recognition.tracker import Tracker
from rollouts.errors import UsageError
from rollouts.scenes import INSTANCE, SCENERY, concatenate, make_instances
from rollouts.supplied import Supplied
from rollouts.util.compiled import compiled

if TYPE_CHECKING:
    from object_recognition.objects import Objects


class _Identity(NamedTuple):
    """What a name says about its object."""

    instance: np.ndarray
    """An `INSTANCE` (1,) with the object's label, size and colour."""
    label: int
    number: int
    """The object's number in its group; 0 for a single object."""
    max_attribute: float


class _Listing(NamedTuple):
    """What is known of the n names that a step lists."""

    instances: np.ndarray
    """The objects as `INSTANCE` (n,), with their labels, sizes and colours."""
    keys: np.ndarray
    """(n,): a checksum of each name."""
    columns: np.ndarray
    """(n,): each one's place among the tracker's `names`, or -1."""
    max_attributes: np.ndarray
    is_unnumbered: np.ndarray
    """(n,) flags of the objects among followed tiles that have no place for their number."""
    slotted: dict[int, np.ndarray]
    """By label, the indices of the names that take a free column of their group: all of a
    renumbered group's, and those whose numbers lie past the last column."""


class SuppliedTracker(Tracker):
    def __init__(
        self,
        objects: "Objects",
        supply: Supply,
        wanted: Sequence[str] | None,
        scenes: bool,
        maps: bool,
    ) -> None:
        super().__init__(objects, wanted, scenes, maps)
        self._supply, self._dropped = supply, 0
        self.refresh()
        self.reset()

    def _add_detectors(self, followed: Collection[str]) -> None:
        """Nothing is searched for in frames. Each label gets the columns of its instances."""
        catalogue, class_names = self.objects.catalogue, self.objects.class_names
        assert catalogue
        self._columns: dict[int, list[int]] = {}
        for column, name in enumerate(self.names):
            label = catalogue.classes[class_names[name]].labels[0]
            self._columns.setdefault(label, []).append(column)
        if self._with_scenes:
            self._named = _NamedInstances(catalogue.segmenter)
            self._instances = SceneDetector(catalogue, self._named)

    @property
    def dropped(self) -> int:
        return self._dropped

    def reset(self) -> None:
        super().reset()
        self._slots: dict[int, Slots] = defaultdict(Slots)
        self._was_owned = np.zeros(len(self.names), bool)

    def refresh(self) -> None:
        self._listing = lru_cache(maxsize=256)(self._list)
        self._identity = lru_cache(maxsize=4096)(self._identity_of)

    def see(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> np.ndarray:
        if supplied is None:
            raise UsageError("This run was trained with --objects info. Give act the objects too.")
        listing, present = self._listing(supplied.names), supplied.values[:, 2] != 0
        places = self._supply.units.to_pixels(supplied.values[:, :2])
        positions = np.full((len(self.names), 2), np.nan)
        followed = present & (listing.columns >= 0)
        positions[listing.columns[followed]] = places[followed]
        self._dropped += int((present & listing.is_unnumbered).sum())
        is_owned = ~np.isnan(positions[:, 0])
        for label in listing.slotted.keys() | self._slots.keys():
            members = listing.slotted.get(label, np.zeros(0, int))
            shown, columns = members[present[members]], np.array(self._columns[label])
            owned = set(np.flatnonzero((is_owned | self._was_owned)[columns]).tolist())
            names = [supplied.names[index] for index in shown]
            numbers = self._slots[label].assign(names, owned, len(columns))
            fits = numbers < len(columns)
            positions[columns[numbers[fits]]] = places[shown[fits]]
            self._dropped += int((~fits).sum())
        self._was_owned = is_owned
        if self._instances:
            blobs = _placed(
                *(listing.instances, places, supplied.values),
                *(listing.max_attributes, self._supply.units.scale),
            )
            self._named.follow(blobs, listing.keys[present], self._supply.max_move)
            self._make_scene(positions)
        return positions

    def _list(self, names: tuple[str, ...]) -> _Listing:
        listed, count = [self._identity(name) for name in names], len(names)
        instances = concatenate([np.zeros(0, INSTANCE), *(each.instance for each in listed)])
        listing = _Listing(
            instances,
            np.array([zlib.crc32(name.encode()) for name in names], np.int64),
            np.full(count, -1),
            np.array([each.max_attribute for each in listed], float),
            np.zeros(count, bool),
            {},
        )
        slotted, tiled = defaultdict(list), self._tile_labels()
        for index, each in enumerate(listed):
            if not (columns := self._columns.get(each.label)):
                continue
            if each.number < len(columns) and not self._supply.classes[each.label].is_renumbered:
                listing.columns[index] = columns[each.number]
            elif each.label in tiled:
                listing.is_unnumbered[index] = True
            else:
                slotted[each.label].append(index)
        listing.slotted.update({label: np.array(each) for label, each in slotted.items()})
        return listing

    def _tile_labels(self) -> set[int]:
        """The labels of the groups in which the user's number stands for a fixed place."""
        assert self.objects.catalogue
        labels = (self.objects.catalogue.classes[name].labels[0] for name in self.objects.grids)
        return {label for label in labels if not self._supply.classes[label].is_renumbered}

    def _identity_of(self, name: str) -> _Identity:
        label, number = self._supply.identify(name)
        known = self._supply.classes[label] if label != SCENERY else None
        height, width = known.size if known else (2, 2)
        red, green, blue = colour_of(known.name if known else split_name(name)[0])
        one = make_instances(
            1, label=label, height=height, width=width, red=red, green=green, blue=blue
        )
        return _Identity(one, label, number or 0, known.max_attribute if known else 1)


class _NamedInstances(Histories):
    """An instance tracker that matches each object with the instance that had its name."""

    def reset(self) -> None:
        super().reset()
        self.pixels, self._keys = np.zeros((1, 1), np.uint32), np.zeros(0, np.int64)

    def follow(self, blobs: np.ndarray, keys: np.ndarray, max_move: float) -> None:
        """Take up a step's `INSTANCE` (n,), with the (n,) checksums of their names."""
        known = self.instances
        self.carry_over(blobs, _origins(blobs, keys, self.matchable, self._keys, max_move))
        self.instances["label"][: len(blobs)] = blobs["label"]
        if len(lingering := self.instances["identity"][len(blobs) :]):
            keys = np.append(
                keys, self._keys[(known["identity"][:, None] == lingering).any(axis=1)]
            )
        self._keys = keys


@compiled
def _placed(
    listed: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    max_attributes: np.ndarray,
    scale: float,
) -> np.ndarray:
    """Give the present ones among `INSTANCE` (n,) their positions and sizes.

    An attribute shows as the share of its box that an instance fills.
    """
    blobs, count = listed.copy(), 0
    for index in range(len(listed)):
        if values[index, 2] == 0:
            continue
        blobs[count] = listed[index]
        one = blobs[count]
        count += 1
        one["row"], one["col"] = places[index, 0], places[index, 1]
        one["fill"] = min(max(values[index, 2] / max_attributes[index], -1), 1)
        if not np.isnan(values[index, 3] + values[index, 4]):
            one["height"] = min(max(round(scale * values[index, 3]), 1), 4096)
            one["width"] = min(max(round(scale * values[index, 4]), 1), 4096)
    return blobs[:count]


@compiled
def _origins(
    blobs: np.ndarray, keys: np.ndarray, known: np.ndarray, known_keys: np.ndarray, max_move: float
) -> np.ndarray:
    """The (n,) index among the `known` of each blob, or -1."""
    origins = np.full(len(blobs), -1)
    for index, blob in enumerate(blobs):
        for old in range(len(known)):
            if keys[index] == known_keys[old]:
                rows, cols = blob["row"] - known[old]["row"], blob["col"] - known[old]["col"]
                origins[index] = old if max(abs(rows), abs(cols)) <= max_move else -1
                break
    return origins

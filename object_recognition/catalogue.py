"""The classes of a run that have names, and how the instances of any class are found."""

import colorsys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from object_recognition.detectors.gauge import Gauge
from object_recognition.legacy.blobs import BlobSegmenter
from object_recognition.proposals.behaviour import MIN_MOVE_SHARE, Tally
from object_recognition.proposals.classes import (
    APPEARANCE_COLUMNS,
    MAX_APPEARANCES,
    Classifier,
)
from object_recognition.proposals.origins import find_origins
from object_recognition.proposals.shapes import older_labels
from object_recognition.proposals.successors import predecessors
from object_recognition.proposals.survey import Survey
from object_recognition.settings import ClassSettings
from object_recognition.sprites.segmentation import Segmenter
from object_recognition.sprites.tiles import Tiles
from rollouts.edges import group_name, numbered_names
from rollouts.settings import Settings
from rollouts.storage.keys import key, restored, stored
from rollouts.storage.stages import nest, unnest

_HUES = {15: "red", 42: "orange", 70: "yellow", 165: "green", 195: "cyan", 255: "blue"}
_HUES |= {300: "purple", 345: "pink", 361: "red"}
"""Colour names, each by the hue in degrees at which it ends."""
COUNT_QUANTILE = 0.98
"""A class gets as many numbers as this quantile of its instances per frame."""


def colour_name(colour: Sequence[int]) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*(level / 255 for level in colour))
    if saturation < 0.15 or value < 0.15:
        return "black" if value < 0.2 else "white" if value > 0.8 else "grey"
    return next(name for limit, name in _HUES.items() if 360 * hue < limit)


@dataclass(frozen=True)
class ObjectClass:
    """Alike objects, such as all the cars of one colour."""

    labels: tuple[int, ...] = key("labels", read=tuple)
    """The labels that the classifier gives the class's instances."""
    count: int = key("count")
    """The most instances that show at once."""
    size: tuple[int, int] = key("size", read=tuple)
    """The usual height and width, in pixels."""
    colour: tuple[int, int, int] = key("colour", read=tuple)
    motion: tuple[bool, bool] = key("motion", read=tuple)
    """Whether the class travels up and down, and whether it travels sideways."""

    @classmethod
    def of(cls, found: Survey, labels: Sequence[int]) -> "ObjectClass":
        seen, rows = found.seen, np.flatnonzero(np.isin(found.labels, labels))
        lasting = rows[seen.lengths[rows] > 1] if (seen.lengths[rows] > 1).any() else rows
        at_once = np.unique(seen.steps[lasting], return_counts=True)[1]
        members, moved = seen.instances[rows], rows[seen.travels[rows] & seen.moved[rows]]
        if len(moved) < MIN_MOVE_SHARE * len(rows) / 4:
            moved = moved[:0]
        moving = seen.instances[moved]
        height, width, red, green, blue = (
            int(np.median(members[name])) for name in ("height", "width", "red", "green", "blue")
        )
        rows_moved, cols_moved = (np.abs(moving[f"{a}_velocity"]).sum() for a in ("row", "col"))
        motion = bool(4 * rows_moved > cols_moved), bool(4 * cols_moved > rows_moved)
        count = int(np.quantile(at_once, COUNT_QUANTILE, method="lower"))
        return cls(tuple(labels), count, (height, width), (red, green, blue), motion)

    def describe(self, has_colour: bool = True) -> str:
        """Describe the class in words, such as "green, 8x7, moves sideways"."""
        directions = {(True, True): "moves", (True, False): "moves up and down"}
        directions |= {(False, True): "moves sideways", (False, False): "stands still"}
        words = f"{self.size[0]}x{self.size[1]}, {directions[self.motion]}"
        return f"{colour_name(self.colour)}, {words}" if has_colour else words

    @property
    def appearance(self) -> dict[str, int]:
        """The class's usual size and colour, and its first label, as fields of an `INSTANCE`."""
        values = *self.size, *self.colour, self.labels[0]
        return dict(zip(APPEARANCE_COLUMNS, values, strict=True))


@dataclass
class Catalogue:
    """What finds a game's instances and labels them, and the classes that have names."""

    segmenter: Segmenter
    classifier: Classifier
    classes: dict[str, ObjectClass] = field(default_factory=dict)
    """The classes by name. A single object that has a focus model is among them too."""
    unnamed: int = 0
    """How many classes `classes.max_classes` left without a name. Scenes still show them."""
    overflow: float = 0
    """The greatest share of a survey's blobs for which `proposals.max_instances` left no room."""
    is_full: bool = False
    """Whether a survey has met more appearances than `MAX_APPEARANCES`."""
    is_closed: bool = False
    """Whether no new class gets a name, as in a run of format 1, whose dumps keep their columns."""
    ignored: tuple[int, ...] = ()
    """The labels that the user has dropped. They never get a name again."""
    palette: np.ndarray = field(default_factory=lambda: np.zeros((0, 7), int))
    """(P, 7) rows after a transfer to a game with other colours: a label, a colour that it has now,
    and the colour that it had before. Scenes show the latter, which the value nets know."""
    resets_numbers: bool = True
    """Whether each game numbers the instances of a class afresh. False in objects stored before
    version 4, whose agents play with the numbers that the game before left."""
    gauges: dict[str, Gauge] = field(default_factory=dict)
    look_alikes: dict[str, ObjectClass] = field(default_factory=dict)
    """By name, the further instances of each class in which a focus model follows one."""

    @property
    def names(self) -> list[str]:
        return [*self.classes, *self.look_alikes, *self.gauges]

    @property
    def frame_size(self) -> tuple[int, ...]:
        return self.segmenter.background.shape

    @property
    def has_quotas(self) -> bool:
        """Whether scenes choose their instances as they did before version 5."""
        return not self.segmenter.finds_sprites

    @classmethod
    def blank(cls, frame_size: tuple[int, ...], settings: Settings) -> "Catalogue":
        """A catalogue for supplied objects, which are never searched for in frames."""
        segmenter = Segmenter(settings, 0, np.zeros(frame_size, np.uint32))
        return cls(segmenter, Classifier.blank(frame_size))

    def name_new(
        self,
        found: Survey,
        taken: Sequence[str],
        fixed: Collection[str],
        is_edited: bool = False,
        growing: Collection[str] = (),
        names_still: bool = True,
    ) -> list[str]:
        """Adopt a survey's classes, and return the new names.

        The `fixed` names keep their classes and their counts, but the `growing` groups among them
        may get more numbers. Once the user has edited the classes, none that has a name is joined
        or split. Without `names_still`, no new class that stands still gets a name.
        """
        if not self.is_closed:
            found = self._regrouped(found, fixed, is_edited)
        self.classifier = found.classifier
        new: list[str] = []
        self.overflow = max(
            self.overflow, found.seen.dropped / max(found.seen.dropped + len(found.labels), 1)
        )
        self.is_full |= len(found.classifier.appearances) >= MAX_APPEARANCES
        if self.is_closed:
            return new
        unnamed, remaining = 0, found.classifier.labels
        for gone in [n for n, known in self.classes.items() if not remaining & {*known.labels}]:
            if gone not in fixed:
                del self.classes[gone]
        max_classes = self.segmenter.settings[ClassSettings].max_classes
        owners = {label: name for name, known in self.classes.items() for label in known.labels}
        labels, sightings = np.unique(found.labels[found.labels >= 0], return_counts=True)
        for label in labels[np.argsort(-sightings, kind="stable")].tolist():
            if label in self.ignored:
                continue
            name, now = owners.get(label), ObjectClass.of(found, [label])
            if name in fixed and name not in growing:
                continue
            if not (name or names_still or any(now.motion)):
                continue
            if name or len(self.classes) < max_classes:
                new += self._enter(self.classes, name, now, taken)
            else:
                unnamed += 1
        self.unnamed = max(self.unnamed, unnamed)
        return new

    def name_look_alikes(
        self, found: Survey, singles: Collection[str], taken: Sequence[str], fixed: Collection[str]
    ) -> None:
        """Name what shows beside the `singles`, which have focus models, and is of their classes.
        Objects stored before version 5 get no such names, so their dumps keep their columns."""
        owners = {known.labels: name for name, known in self.look_alikes.items()}
        followed = Counter(self.classes[name].labels for name in singles if name in self.classes)
        for labels, count in followed.items():
            if self.segmenter.finds_sprites and np.isin(found.labels, labels).any():
                name, now = owners.get(labels), ObjectClass.of(found, labels)
                if now.count > count and name not in fixed:
                    others = replace(now, count=now.count - count)
                    self._enter(self.look_alikes, name, others, taken)

    def _enter(
        self,
        table: dict[str, ObjectClass],
        name: str | None,
        now: ObjectClass,
        taken: Sequence[str],
    ) -> list[str]:
        """Put a class into a table, or raise its count if it has a `name` there. Returns its new
        name, if it gets one."""
        if name and now.count <= table[name].count:
            return []
        if name and table[name].count > 1:
            table[name] = replace(table[name], count=now.count)
            return []
        table.pop(name or "", None)  # what seemed single is one of several
        used = [*taken, *self.names]
        name = group_name(used) if now.count > 1 else numbered_names(1, used)[0]
        table[name] = now
        return [name]

    def labels_of(self, names: Collection[str]) -> set[int]:
        return {n for name, known in self.classes.items() if name in names for n in known.labels}

    def name_gauges(self, gauges: Sequence[Gauge], taken: Sequence[str]) -> None:
        """Adopt new gauges. Objects stored before version 5 get none, so their dumps keep their
        columns."""
        if self.segmenter.finds_sprites:
            names = numbered_names(len(gauges), [*taken, *self.names], "Gauge")
            self.gauges |= zip(names, gauges, strict=True)

    def _regrouped(self, found: Survey, fixed: Collection[str], is_edited: bool) -> Survey:
        """Join the labels that are of one class, and split those that are of two.

        A label joins an earlier one with the same shapes, if it has no name yet; or one whose place
        it takes. The `fixed` classes stay. A single object among them takes no other label in,
        since it may have a twin.
        """
        counts = {name: known.count for name, known in self.classes.items()}
        singles = self.labels_of([name for name in fixed if counts.get(name) == 1])
        settled = {*self.labels_of(self.classes), *self.ignored}
        found = found.relabelled(older_labels(found.classifier.shapes, settled, singles))
        if not self.segmenter.finds_sprites:
            return found
        origins = found.classifier.origins
        kept = {*self.labels_of(fixed), *self.ignored, *origins.ravel().tolist()}
        if is_edited:
            kept |= settled
        free = found.classifier.labels - kept
        for label, source in find_origins(found.seen, found.labels, free, singles):
            unused = max(found.classifier.unused_label, self.classifier.unused_label)
            found = found.with_origin(label, source, unused)
            kept.add(label)
        apart = {*singles, *self.ignored, *found.classifier.origins[:, -1].tolist()}
        return found.relabelled(predecessors(found.seen, found.labels, kept, apart))

    def set_tiles(self, name: str, tiles: Tiles) -> None:
        """Cut the map into these tiles, in place of any others. They are the class of that name,
        which is made if it is new."""
        if name in self.classes:
            label = self.classes[name].labels[0]
        else:
            self.classifier, label = self.classifier.with_reserved_label()
        if not tiles.are_supplied:
            height, width = tiles.size.tolist()
            red, green, blue = tiles.colours[len(tiles.colours) // 2].astype(int).tolist()
            self.classes[name] = ObjectClass(
                (label,), len(tiles.places), (height, width), (red, green, blue), (False, False)
            )
        self.segmenter = replace(self.segmenter, tiles=replace(tiles, label=label))

    def dropped(self) -> list[str]:
        """Sentences that say what vision had to leave out."""
        notes = []
        if self.overflow:
            notes.append(
                f"Up to {self.overflow:.1%} of the blobs, the smallest, were dropped: a frame "
                f"keeps {self.segmenter.limits.max_blobs} (proposals.max_instances)."
            )
        if self.is_full:
            notes.append(f"Only the {MAX_APPEARANCES} commonest sizes and colours have a class.")
        if self.unnamed:
            notes.append(
                f"{self.unnamed} rarer classes have no name, and so are in no dump "
                "(classes.max_classes). The value net still sees them."
            )
        return notes

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"background": self.segmenter.background, **stored(self.classifier)}
        arrays["palette"] = self.palette
        for name, counts in zip(Tally._fields, arrays.pop("tallies").T, strict=True):
            arrays[f"tally_{name}"] = counts
        content = {"tolerance": self.segmenter.tolerance, "classes": self.classes, "tiles": None}
        if tiles := self.segmenter.tiles:
            content["tiles"] = {"label": tiles.label, "are_lifted": tiles.are_lifted}
            arrays |= nest({"tiles": stored(tiles)})
        return content | {
            "unnamed": self.unnamed,
            "overflow": self.overflow,
            "full": self.is_full,
            "closed": self.is_closed,
            "ignored": self.ignored,
            "shows_vanishing": self.segmenter.shows_vanishing,
            "resets_numbers": self.resets_numbers,
            "finds_sprites": self.segmenter.finds_sprites,
            "gauges": self.gauges,
            "look_alikes": self.look_alikes,
        }, arrays

    @classmethod
    def load(
        cls, content: Mapping[str, Any], arrays: Mapping[str, np.ndarray], settings: Settings
    ) -> "Catalogue":
        background = arrays["background"].astype(np.uint32)
        shows_vanishing = content.get("shows_vanishing", False)
        segmenter = Segmenter if content.get("finds_sprites") else BlobSegmenter
        appearances = arrays["appearances"].reshape(-1, 6)
        uncounted = np.zeros(len(appearances), int)
        classifier = Classifier(
            appearances,
            arrays["view"].reshape(2, 2),
            np.reshape(arrays.get("shapes", ()), (-1, 3)).astype(int),
            np.column_stack([arrays.get(f"tally_{name}", uncounted) for name in Tally._fields]),
            np.reshape(arrays.get("origins", ()), (-1, 3)).astype(int),
        )
        tiles = None
        if content.get("tiles"):
            tiles = Tiles.load("tiles", unnest(arrays, "tiles"), **content["tiles"])
        return cls(
            segmenter(settings, int(content["tolerance"]), background, shows_vanishing, tiles),
            classifier,
            {name: restored(ObjectClass, each) for name, each in content["classes"].items()},
            content["unnamed"],
            content["overflow"],
            content["full"],
            content["closed"],
            tuple(content.get("ignored", ())),
            np.reshape(arrays.get("palette", ()), (-1, 7)).astype(int),
            content.get("resets_numbers", False),
            {name: restored(Gauge, each) for name, each in content.get("gauges", {}).items()},
            {n: restored(ObjectClass, each) for n, each in content.get("look_alikes", {}).items()},
        )

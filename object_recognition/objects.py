"""The objects of a run, and their stored form."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from object_recognition.catalogue import Catalogue, ObjectClass, colour_name
from object_recognition.detectors.gauge import Gauge
from object_recognition.focus.appearances import KnownAppearances
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.singles import ObjectProposal, Region
from object_recognition.proposals.survey import survey
from object_recognition.settings import SECTIONS
from object_recognition.sprites.tiles import Tiles
from object_recognition.supplied.supply import Supply
from object_recognition.supplied.tracker import SuppliedTracker
from object_recognition.tracker import Tracker
from rollouts.envs.environments import Spaces
from rollouts.scenes import INSTANCE, SETTLED, make_instances
from rollouts.sets import scenes_of_positions
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import restored
from rollouts.storage.stages import check_shapes, loading_stage, nest, save_stage, unnest
from rollouts.storage.steps import Rollouts
from rollouts.supplied import PIXELS, Units
from rollouts.tracks import Tracks, instance_names

T = TypeVar("T")
VERSION = 5
"""The version of `objects.json`. Version 1 has no catalogue and no settings: see `legacy/`. Objects
before version 3 are never supplied, edited or transferred. Objects before version 4 lack the
catalogue's `shows_vanishing` and `resets_numbers`, and renumber no supplied group. Objects before
version 5 have blobs in place of sprites, no map and no gauges, and a grid in place of tiles. They
keep all that when they are saved again, as version 5."""
_CATALOGUE = "_catalogue"
"""The name of the catalogue's arrays in the weights file. No object can have this name."""


@dataclass
class Objects:
    """Single objects with a focus model each, none with a parent; and groups of alike ones."""

    models: ModelCollectionDAG
    measured_sizes: dict[str, tuple[int, int]]
    """The usual height and width, in pixels, of each of the `singles`."""
    identity: str
    """Set when the objects are found, and kept through refits and additions: edges stay fresh."""
    levels: dict[str, int] = field(default_factory=dict)
    """The grey level of each single object that is a plain box of one grey."""
    settings: Settings = DEFAULTS
    """The settings that the objects were found with, and are tracked with."""
    catalogue: Catalogue | None = None
    player: str | None = None
    """The single object that the actions steer; None if none was found."""
    supply: Supply | None = None
    """What is known of objects that the user supplies, which have no focus models; else None."""
    is_edited: bool = False
    """Whether the user has corrected the objects. If so, they are never searched for afresh."""

    @property
    def singles(self) -> list[str]:
        """The names of the single objects that have focus models, or are supplied."""
        return list(self.measured_sizes)

    @property
    def grids(self) -> dict[str, Tiles]:
        """The map's tiles, by the name of their class. Each tile has the number of its place."""
        if not (self.catalogue and (tiles := self.catalogue.segmenter.tiles)):
            return {}
        return {name: tiles for name in self.catalogue.classes if tiles.label in self.labels(name)}

    @property
    def has_dropped_tiles(self) -> bool:
        """Whether the user has dropped the class of the tiles. None are then searched for."""
        return bool(self.catalogue and self.catalogue.segmenter.tiles and not self.grids)

    def set_tiles(self, name: str, tiles: Tiles) -> None:
        """Give the map these tiles, in place of any others, as the instances of that name."""
        assert self.catalogue
        self.catalogue.set_tiles(name, tiles)

    @property
    def units(self) -> Units:
        """The unit of the positions in dumps, and of those that a user asks an option for."""
        return self.supply.units if self.supply else PIXELS

    def frame_size(self, spaces: Spaces) -> tuple[int, ...]:
        """The height and width of what the positions lie in: a frame, or a canvas."""
        return self.catalogue.frame_size if self.catalogue else spaces.frame_shape[:2]

    def picture(self, frame: np.ndarray, names: Sequence[str], positions: np.ndarray) -> np.ndarray:
        """The frame, if the (names, 2) positions are its pixels. If not, a drawing of them."""
        if not self.supply or self.supply.in_picture or not self.catalogue:
            return frame
        picture, classes = np.zeros((*self.catalogue.frame_size, 3), np.uint8), self.class_names
        for name, position in zip(names, positions, strict=True):
            if not np.isnan(position[0]):
                known = self.catalogue.classes[classes[name]]
                corner = np.round(position - np.subtract(known.size, 1) / 2).astype(int)
                (top, left), (bottom, right) = np.maximum([corner, corner + known.size], 0)
                picture[top:bottom, left:right] = known.colour
        return picture

    @property
    def class_names(self) -> dict[str, str]:
        """The name of the class of each single object and each instance."""
        counts = self.counts
        return {
            each: name
            for name in self.names
            for each in (instance_names(name, counts[name]) if name in counts else [name])
        }

    @property
    def classes(self) -> dict[str, ObjectClass]:
        """The named classes of sprites that have no focus model. One that shows singly has no
        numbers."""
        others = {*self.measured_sizes, *self.grids}
        return {name: known for name, known in self.all_classes.items() if name not in others}

    @property
    def all_classes(self) -> dict[str, ObjectClass]:
        """The class of each name that has one, the look-alikes of single objects included."""
        return self.catalogue.classes | self.catalogue.look_alikes if self.catalogue else {}

    @property
    def _look_alikes(self) -> dict[str, ObjectClass]:
        return self.catalogue.look_alikes if self.catalogue else {}

    def resembled_by(self, name: str) -> list[str]:
        """The `singles` whose look-alikes have that name; none if it is any other name."""
        if name not in self._look_alikes:
            return []
        label = self._look_alikes[name].labels[0]
        return [single for single in self.singles if label in self.labels(single)]

    @property
    def gauges(self) -> dict[str, Gauge]:
        return self.catalogue.gauges if self.catalogue else {}

    @property
    def names(self) -> list[str]:
        return [*self.singles, *self.gauges, *self.classes, *self.grids]

    @property
    def associated(self) -> list[str]:
        """The names whose instances are followed by data association from frame to frame."""
        return [n for n in self.names if n not in self.singles and n not in self.grids]

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """The height and width, in pixels, of each single object and of one instance of each
        group."""
        others: dict[str, Gauge | ObjectClass] = {**self.gauges, **self.classes}
        sizes = self.measured_sizes | {name: known.size for name, known in others.items()}
        return sizes | {name: tuple(tiles.size.tolist()) for name, tiles in self.grids.items()}

    def labels(self, name: str) -> set[int]:
        """The labels that the classifier gives an object's instances; none if it has no class."""
        known = self.catalogue.classes if self.catalogue else {}
        return set(known[name].labels) if name in known else set()

    def role(self, name: str) -> str | None:
        return "the player" if name == self.player else None

    def describe(self, name: str) -> str:
        """Describe an object's appearance in words, as far as it is known."""
        if (known := self.all_classes.get(name)) and name not in self.grids:
            return replace(known, size=self.sizes[name]).describe(has_colour=not self.supply)
        if gauge := self.gauges.get(name):
            what = "a bar, whose value is its length" if gauge.is_bar else "a count of icons"
            return f"{colour_name(gauge.colour)}, {what}"
        size = "{}x{}".format(*self.sizes[name])
        return f"{size}, stands until it vanishes" if name in self.grids else size

    def touch(self, a: str, b: str) -> np.ndarray:
        """The (2,) rows and columns between the centres of two objects when they touch."""
        sizes = self.measured_sizes if {a, b} <= self.measured_sizes.keys() else self.sizes
        return touching_distance(sizes[a], sizes[b])

    def tracker(
        self, wanted: Sequence[str] | None = None, scenes: bool = False, maps: bool = False
    ) -> Tracker:
        """What follows these objects, by default all, through a game's frames."""
        if self.supply:
            return SuppliedTracker(self, self.supply, wanted, scenes, maps)
        return Tracker(self, wanted, scenes, maps)

    def set_single(self, name: str, proposal: ObjectProposal, model: ModelFocusCNN) -> None:
        """Give an object, new or not, a focus model that is yet to be trained on that proposal."""
        self.models[name] = model
        self.measured_sizes[name] = proposal.size
        self.levels.pop(name, None)
        if proposal.level is not None:
            self.levels[name] = proposal.level

    def on_cpu(self) -> "Objects":
        """The objects with their models on the CPU, for a worker. The originals are not moved."""
        if all(model.device.type == "cpu" for model in self.models.values()):
            return self
        models = ModelCollectionDAG({n: deepcopy(model).cpu() for n, model in self.models.items()})
        return replace(self, models=models)

    def with_scenes(self, tracks: Tracks) -> Tracks:
        """Give scenes to tracks from a dump: each object has its usual appearance, with no
        scenery."""
        appearances = {name: known.appearance for name, known in self.all_classes.items()}
        scenes = scenes_of_positions(tracks, appearances)
        scenes = replace(scenes, has_quotas=not self.catalogue or self.catalogue.has_quotas)
        if self.player in tracks.names:
            column = tracks.names.index(self.player)
            anchor, others = scenes.instances[:, [column]], np.delete(scenes.instances, column, 1)
        elif self.catalogue:
            row, col = np.divide(self.catalogue.frame_size, 2)
            anchor = make_instances((len(tracks), 1), row=row, col=col, unseen=SETTLED)
            others = scenes.instances
        else:
            return replace(tracks, scenes=scenes)
        others["height"][others["unseen"] != 0] = 0
        instances = np.hstack([anchor, others]).astype(INSTANCE)
        return replace(tracks, scenes=replace(scenes, instances=instances))

    @property
    def counts(self) -> dict[str, int]:
        """How many instances each group has."""
        classes = {name: known.count for name, known in self.classes.items() if known.count > 1}
        return classes | {name: len(tiles.places) for name, tiles in self.grids.items()}

    def rename(self, names: Mapping[str, str]) -> None:
        """Replace old names by new ones, all at once, so that two objects may swap theirs."""
        self.models = ModelCollectionDAG(renamed(self.models, names))
        self.measured_sizes = renamed(self.measured_sizes, names)
        self.levels = renamed(self.levels, names)
        self.player = self.player and names.get(self.player, self.player)
        if self.catalogue:
            self.catalogue.classes = renamed(self.catalogue.classes, names)
            self.catalogue.gauges = renamed(self.gauges, names)
            self.catalogue.look_alikes = renamed(self._look_alikes, names)

    def forget(self, name: str) -> None:
        """Remove an object or a group, with its focus model and its class."""
        classes = self.catalogue.classes if self.catalogue else {}
        for table in (
            self.models,
            self.measured_sizes,
            self.levels,
            self.gauges,
            self._look_alikes,
            classes,
        ):
            table.pop(name, None)
        if self.player == name:
            self.player = None

    def forget_lone_look_alikes(self) -> None:
        """Remove the look-alikes of objects that are gone, or are no longer single."""
        for name in [name for name in self._look_alikes if not self.resembled_by(name)]:
            self.forget(name)

    def take(self, name: str, earlier: "Objects") -> None:
        """Undo `forget`: take an object or a group from an earlier copy of these objects."""
        if name in earlier.models.names:
            self.models.add_model(name, earlier.models[name])
        self.measured_sizes |= only(earlier.measured_sizes, name)
        self.levels |= only(earlier.levels, name)
        if self.catalogue and earlier.catalogue:
            self.catalogue.classes |= only(earlier.catalogue.classes, name)
            self.catalogue.gauges |= only(earlier.gauges, name)
            self.catalogue.look_alikes |= only(earlier._look_alikes, name)
        if not self.player and earlier.player == name:
            self.player = name

    def order_like(self, earlier: "Objects") -> None:
        """Put the objects in an earlier copy's order, before any that the copy lacks."""
        self.models = ModelCollectionDAG(ordered(self.models, earlier.models))
        self.measured_sizes = ordered(self.measured_sizes, earlier.measured_sizes)
        if self.catalogue and earlier.catalogue:
            self.catalogue.classes = ordered(self.catalogue.classes, earlier.catalogue.classes)
            self.catalogue.gauges = ordered(self.gauges, earlier.gauges)
            self.catalogue.look_alikes = ordered(self._look_alikes, earlier._look_alikes)

    def catalogue_for(self, rollouts: Rollouts, steps: np.ndarray) -> Catalogue:
        """The objects' catalogue. Objects of format 1 have none, and make it from those steps.

        A catalogue that is made here names no class, so that dumps keep their columns.
        """
        if self.catalogue:
            return self.catalogue
        found = survey(rollouts, steps, self.settings)
        return Catalogue(found.segmenter, found.classifier, is_closed=True)

    def save(self, path: Path) -> None:
        content, arrays = self._stored()
        save_stage(path, content, nest(arrays), version=VERSION)

    def _stored(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        """The content of `objects.json`, and the arrays of each name for the weights file."""
        catalogue, tables = self.catalogue.save() if self.catalogue else (None, {})
        content = {
            "identity": self.identity,
            "player": self.player,
            "catalogue": catalogue,
            "objects": [self._entry(name, self.models.get(name)) for name in self.singles],
            "levels": self.levels,
            "supply": self.supply,
            "edited": self.is_edited,
            "settings": self.settings.in_full(SECTIONS).with_constants(),
        }
        arrays = {name: _arrays_of(model) for name, model in self.models.items()}
        return content, arrays | {_CATALOGUE: tables}

    @staticmethod
    def load(path: Path) -> "Objects":
        # Both are subclasses of this class.
        from object_recognition.legacy.grids import GridObjects
        from object_recognition.legacy.objects import Format1Objects

        with loading_stage(path, version=VERSION) as (content, arrays):
            supply = restored(Supply, content["supply"]) if content.get("supply") else None
            focused = [] if supply else content["objects"]
            models = ModelCollectionDAG(
                {e["name"]: load_model(e, unnest(arrays, e["name"])) for e in focused}
            )
            settings = Settings(content.get("settings")).in_full(SECTIONS)
            objects = Objects(
                models,
                {e["name"]: tuple(e["size"]) for e in content["objects"]},
                content["identity"],
                levels=content.get("levels", {}),
                settings=settings,
                player=content["player"] if "player" in content else models.names[0],
                supply=supply,
                is_edited=content.get("edited", False),
            )
            if content.get("catalogue"):
                tables = unnest(arrays, _CATALOGUE)
                objects.catalogue = Catalogue.load(content["catalogue"], tables, settings)
            if not objects.catalogue or objects.catalogue.is_closed:  # found in format 1
                return Format1Objects.of(objects, content, arrays)
            if "grids" in content:  # found before version 5
                return GridObjects.of(objects, content, arrays)
            return objects

    def _entry(self, name: str, model: ModelFocusCNN | None) -> dict[str, Any]:
        if model is None:
            return {"name": name, "size": self.sizes[name]}
        return {
            "name": name,
            "size": self.sizes[name],
            "image_shape": model.image_shape,
            "net_params": model.net_params,
            "region": model.region,
            "usual_region": model.usual_region,
            "box_size": model.box_size,
            "blink": model.blink,
        }


def weights_of(model: ModelFocusCNN) -> dict[str, np.ndarray]:
    return {f"net.{key}": tensor.cpu().numpy() for key, tensor in model.net.state_dict().items()}


def _arrays_of(model: ModelFocusCNN) -> dict[str, np.ndarray]:
    return weights_of(model) | {"appearances": model.appearances.table, "moves": model.moves}


def load_model(entry: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> ModelFocusCNN:
    model = new_model(entry["image_shape"], entry["net_params"], entry["region"], 0)
    if usual := entry.get("usual_region"):
        model.widen_usual_region(np.reshape(usual, (2, 2)))
    model.blink = int(entry.get("blink", 0))
    if box_size := entry.get("box_size"):
        model.box_size = int(box_size[0]), int(box_size[1])
    model.appearances = KnownAppearances(np.reshape(arrays.get("appearances", ()), (-1, 7)))
    model.moves = np.reshape(arrays.get("moves", ()), (-1, 2)).astype(float)
    check_shapes(entry["name"], arrays, {key: a.shape for key, a in weights_of(model).items()})
    model.net.load_state_dict(
        {key: torch.tensor(arrays[f"net.{key}"]) for key in model.net.state_dict()}
    )
    return model


def renamed(table: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    """Copy a table, with each key that is among `names` replaced by its new name."""
    return {names.get(name, name): value for name, value in table.items()}


def ordered(table: Mapping[str, T], first: Iterable[str]) -> dict[str, T]:
    """Copy a table, beginning with those of its keys that are among `first`, in that order."""
    return {name: table[name] for name in (*first, *table) if name in table}


def only(table: Mapping[str, T], name: str) -> dict[str, T]:
    """A table's entry for one name, if it has any."""
    return {key: value for key, value in table.items() if key == name}


def touching_distance(a: tuple[int, int], b: tuple[int, int]) -> np.ndarray:
    """The (2,) rows and columns between the centres of two touching objects of these sizes."""
    return np.add(a, b) / 2


def new_model(
    image_shape: Sequence[int],
    net_params: Mapping[str, Any] | Path,
    region: Region | None,
    seed: int,
) -> ModelFocusCNN:
    """A focus model whose first weights come from `seed`, and not from torch's global state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ModelFocusCNN(image_shape, net_params, region)

"""The objects of a run, and their stored form."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.detectors.crowd import Crowd
from object_recognition.detectors.grid import Grid
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.singles import Proposal, Region
from object_recognition.settings import SECTIONS
from object_recognition.supplied.supply import Supply
from object_recognition.supplied.tracker import SuppliedTracker
from object_recognition.tracker import Tracker
from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.scenes import INSTANCE, SETTLED
from rollouts.sets import scenes_of_positions
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import loading_stage, nest, save_stage, unnest
from rollouts.supplied import PIXELS, Units
from rollouts.tracks import Tracks, instance_names

VERSION = 4
"""Of `objects.json`. Version 1 has no catalogue and no settings, and only it has crowds. Those
before 3 are never supplied, edited or transferred. Those before 4 lack the catalogue's
`shows_vanishing` and `resets_numbers`, and renumber no supplied group."""
_CATALOGUE = "_catalogue"
"""Among the weights. No object can have this name."""


@dataclass
class Objects:
    """Single objects with a focus model each, none with a parent; and groups of alike ones."""

    models: ModelCollectionDAG
    own_sizes: dict[str, tuple[int, int]]
    """Usual height and width, in pixels, of the `singles`, and of one of a crowd or a grid."""
    identity: str
    """Set when the objects are found, and kept through refits and additions: edges stay fresh."""
    crowds: dict[str, Crowd] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    levels: dict[str, int] = field(default_factory=dict)
    """The grey level of each single object that is a plain box of one grey."""
    settings: Settings = DEFAULTS
    """Those that the objects were found with, and are tracked with."""
    catalogue: Catalogue | None = None
    player: str | None = None
    """The single object that the actions steer; None if none was found."""
    supply: Supply | None = None
    """Set if the user supplies them. There are then no focus models."""
    is_edited: bool = False
    """If so, they are never searched for afresh."""
    seeks_grid: bool = True
    """False once the user has dropped one."""

    @property
    def singles(self) -> list[str]:
        """The names of the single objects that have focus models, or are supplied."""
        return [n for n in self.own_sizes if n not in self.crowds and n not in self.grids]

    @property
    def units(self) -> Units:
        """Of the positions in dumps, and of those that a user asks an option for."""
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
        """For each single object and each instance: the name of its class."""
        counts = self.counts
        return {
            own: name
            for name in self.names
            for own in (instance_names(name, counts[name]) if name in counts else [name])
        }

    @property
    def classes(self) -> dict[str, ObjectClass]:
        """The named classes that have no focus model. One that shows singly has no numbers."""
        known = self.catalogue.classes if self.catalogue else {}
        return {name: each for name, each in known.items() if name not in self.own_sizes}

    @property
    def names(self) -> list[str]:
        return [*self.singles, *self.crowds, *self.classes, *self.grids]

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """Of one of each name."""
        return self.own_sizes | {name: known.size for name, known in self.classes.items()}

    def role(self, name: str) -> str | None:
        return "the player" if name == self.player else None

    def describe(self, name: str) -> str:
        """Its look, as far as that is known."""
        if self.catalogue and name in self.catalogue.classes and name not in self.grids:
            return replace(self.catalogue.classes[name], size=self.sizes[name]).describe(
                has_colour=not self.supply
            )
        return "{}x{}".format(*self.sizes[name]) + ", stands until it vanishes" * (
            name in self.grids
        )

    def touch(self, a: str, b: str) -> np.ndarray:
        """(2,): rows and columns between the centres of two objects when they touch."""
        sizes = self.own_sizes if {a, b} <= self.own_sizes.keys() else self.sizes
        return touching_distance(sizes[a], sizes[b])

    def tracker(self, wanted: Sequence[str] | None = None, scenes: bool = False) -> Tracker:
        """What follows these objects, by default all, through a game's frames."""
        if self.supply:
            return SuppliedTracker(self, self.supply, wanted, scenes)
        return Tracker(self, wanted, scenes)

    def set_single(self, name: str, proposal: Proposal, model: ModelFocusCNN) -> None:
        """Give an object, new or not, a focus model that is yet to be trained on that proposal."""
        self.set_models({own: self.models[own] for own in self.models.names} | {name: model})
        self.own_sizes[name] = proposal.size
        self.levels.pop(name, None)
        if proposal.level is not None:
            self.levels[name] = proposal.level

    def set_models(self, models: Mapping[str, ModelFocusCNN]) -> None:
        self.models = ModelCollectionDAG()
        for name, model in models.items():
            self.models.add_model(name, model)

    def on_cpu(self) -> "Objects":
        """For a worker, which may have no GPU. These objects stay where they are."""
        if all(self.models[name].device.type == "cpu" for name in self.models.names):
            return self
        models = deepcopy(self.models)
        for name in models.names:
            models[name].cpu()
        return replace(self, models=models)

    def with_scenes(self, tracks: Tracks) -> Tracks:
        """For tracks from a dump: each object has its usual look, and there is no scenery."""
        known = self.catalogue.classes if self.catalogue else {}
        looks = {name: each.instance for name, each in known.items()}
        scenes = scenes_of_positions(tracks, looks)
        anchor = np.zeros((len(tracks), 1), INSTANCE)
        if self.player in tracks.names:
            column = tracks.names.index(self.player)
            anchor, others = scenes.instances[:, [column]], np.delete(scenes.instances, column, 1)
        elif self.catalogue:
            anchor["row"], anchor["col"] = np.divide(self.catalogue.frame_size, 2)
            anchor["unseen"], others = SETTLED, scenes.instances
        else:
            return replace(tracks, scenes=scenes)
        others["height"] *= others["unseen"] == 0
        instances = np.hstack([anchor, others]).astype(INSTANCE)
        return replace(tracks, scenes=replace(scenes, instances=instances))

    @property
    def counts(self) -> dict[str, int]:
        """How many instances each group has."""
        crowds = {name: len(crowd.initial_positions) for name, crowd in self.crowds.items()}
        classes = {name: known.count for name, known in self.classes.items() if known.count > 1}
        return crowds | classes | {name: len(grid.places) for name, grid in self.grids.items()}

    def save(self, path: Path) -> None:
        catalogue, tables = self.catalogue.save() if self.catalogue else (None, {})
        models = {name: self.models[name] for name in self.models.names}
        content = {
            "identity": self.identity,
            "player": self.player,
            "catalogue": catalogue,
            "objects": [self._entry(name, models.get(name)) for name in self.singles],
            "crowds": [self._entry(name, crowd.model) for name, crowd in self.crowds.items()],
            "grids": [{"name": name, "size": self.sizes[name]} for name in self.grids],
            "levels": self.levels,
            "supply": self.supply,
            "edited": self.is_edited,
            "seeks_grid": self.seeks_grid,
            "settings": self.settings.in_full(SECTIONS).values,
        }
        arrays = {name: _weights(model) for name, model in models.items()}
        arrays |= {name: _weights(c.model) | stored(c) for name, c in self.crowds.items()}
        arrays |= {name: stored(grid) for name, grid in self.grids.items()}
        save_stage(path, content, nest(arrays | {_CATALOGUE: tables}), version=VERSION)

    @classmethod
    def load(cls, path: Path) -> "Objects":
        with loading_stage(path, version=VERSION) as (content, arrays):
            models = ModelCollectionDAG()
            supply = restored(Supply, content["supply"]) if content.get("supply") else None
            for entry in () if supply else content["objects"]:
                models.add_model(entry["name"], _load_model(entry, unnest(arrays, entry["name"])))
            crowds, grids = content.get("crowds", []), content.get("grids", [])
            settings, catalogue = Settings(content.get("settings")).in_full(SECTIONS), None
            if content.get("catalogue"):
                tables = unnest(arrays, _CATALOGUE)
                catalogue = Catalogue.load(content["catalogue"], tables, settings)
            return cls(
                models,
                {e["name"]: tuple(e["size"]) for e in (*content["objects"], *crowds, *grids)},
                content["identity"],
                {e["name"]: _load_crowd(e, unnest(arrays, e["name"])) for e in crowds},
                {e["name"]: _load_grid(e, unnest(arrays, e["name"])) for e in grids},
                content.get("levels", {}),
                settings,
                catalogue,
                content["player"] if "player" in content else models.names[0],
                supply,
                content.get("edited", False),
                content.get("seeks_grid", True),
            )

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
        }


def _weights(model: ModelFocusCNN) -> dict[str, np.ndarray]:
    return {f"net.{key}": tensor.cpu().numpy() for key, tensor in model.net.state_dict().items()}


def _load_model(entry: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> ModelFocusCNN:
    model = new_model(entry["image_shape"], entry["net_params"], entry["region"], 0)
    if usual := entry.get("usual_region"):
        model.widen_usual_region(np.reshape(usual, (2, 2)))
    _check_shapes(entry["name"], arrays, {key: a.shape for key, a in _weights(model).items()})
    model.net.load_state_dict(
        {key: torch.tensor(arrays[f"net.{key}"]) for key in model.net.state_dict()}
    )
    return model


def _load_crowd(entry: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Crowd:
    _check_shapes(entry["name"], arrays, {"homes": (len(arrays["homes"]), 2), "strides": (2,)})
    return restored(Crowd, arrays, model=_load_model(entry, arrays))


def _load_grid(entry: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Grid:
    count = len(arrays["places"])
    templates = (count, int(arrays["size"].prod()), len(arrays["ground"]))
    _check_shapes(entry["name"], arrays, {"places": (count, 2), "size": (2,), "looks": templates})
    return restored(Grid, arrays)


def _check_shapes(
    name: str, arrays: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    for key, shape in shapes.items():
        if arrays[key].shape != shape:
            raise UsageError(
                f"The weights do not fit: {name}.{key} has the shape {arrays[key].shape}, "
                f"not {shape}."
            )


def touching_distance(a: tuple[int, int], b: tuple[int, int]) -> np.ndarray:
    """(2,): rows and columns between the centres of two objects of these sizes when they touch."""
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

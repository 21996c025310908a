"""The objects of a run, and their stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from object_recognition.detectors.crowd import Crowd
from object_recognition.detectors.grid import Grid
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.blobs import Region
from object_recognition.tracker import Tracker
from rollouts.errors import UsageError
from rollouts.storage.stages import loading_stage, nest, save_stage, unnest


@dataclass(frozen=True)
class Objects:
    """Single objects with a focus model each, none with a parent; and groups of alike ones."""

    models: ModelCollectionDAG
    sizes: dict[str, tuple[int, int]]
    """Usual height and width, in pixels, of each single object and of one of each group."""
    identity: str
    """Set when the objects are found, and kept through refits and additions: edges stay fresh."""
    crowds: dict[str, Crowd] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    levels: dict[str, int] = field(default_factory=dict)
    """The grey level of each single object that is a plain box in grey frames."""

    @property
    def singles(self) -> list[str]:
        """The names of the single objects."""
        return self.models.names

    @property
    def names(self) -> list[str]:
        """Of the single objects, and then of the groups."""
        return [*self.singles, *self.counts]

    def touch(self, a: str, b: str) -> np.ndarray:
        """(2,): rows and columns between the centres of two objects when they touch."""
        return touching_distance(self.sizes[a], self.sizes[b])

    def tracker(self, wanted: Sequence[str] | None = None) -> Tracker:
        """What follows these objects, by default all, through a game's frames."""
        return Tracker(self, wanted)

    @property
    def counts(self) -> dict[str, int]:
        """How many instances each group has."""
        crowds = {name: len(crowd.homes) for name, crowd in self.crowds.items()}
        return crowds | {name: len(grid.places) for name, grid in self.grids.items()}

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {
            "identity": self.identity,
            "objects": [],
            "crowds": [],
            "grids": [],
            "levels": self.levels,
        }
        arrays = {}
        for name in self.names:
            entry = {"name": name, "size": self.sizes[name]}
            if grid := self.grids.get(name):
                content["grids"].append(entry)
                arrays[name] = asdict(grid)
                continue
            crowd = self.crowds.get(name)
            model = crowd.model if crowd else self.models[name]
            entry |= {key: getattr(model, key) for key in ("image_shape", "net_params", "region")}
            content["crowds" if crowd else "objects"].append(entry)
            arrays[name] = {key: t.cpu().numpy() for key, t in model.state_dict().items()}
            if crowd:
                arrays[name] |= {"homes": crowd.homes, "strides": crowd.strides}
        save_stage(path, content, nest(arrays))

    @classmethod
    def load(cls, path: Path) -> "Objects":
        with loading_stage(path) as (content, arrays):
            objects = cls(
                ModelCollectionDAG(), {}, content["identity"], levels=content.get("levels", {})
            )
            for kind in ("objects", "crowds", "grids"):
                for entry in content[kind] if kind == "objects" else content.get(kind, []):
                    objects._add(kind, entry, unnest(arrays, entry["name"]))
            return objects

    def _add(self, kind: str, entry: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        name = entry["name"]
        self.sizes[name] = tuple(entry["size"])
        if kind == "grids":
            count, pixels = len(arrays["places"]), int(arrays["size"].prod())
            looks = (count, pixels, len(arrays["ground"]))
            _check_shapes(name, arrays, {"places": (count, 2), "size": (2,), "looks": looks})
            self.grids[name] = Grid(**arrays)
            return
        model = new_model(entry["image_shape"], entry["net_params"], entry["region"], 0)
        _check_shapes(name, arrays, {key: tuple(t.shape) for key, t in model.state_dict().items()})
        model.load_state_dict({key: torch.tensor(arrays[key]) for key in model.state_dict()})
        if kind == "crowds":
            _check_shapes(name, arrays, {"homes": (len(arrays["homes"]), 2), "strides": (2,)})
            self.crowds[name] = Crowd(model, arrays["homes"], arrays["strides"])
        else:
            self.models.add_model(name, model)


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

"""The objects of a run, and their stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from object_recognition.collection import ModelCollectionDAG
from object_recognition.focus import ModelFocusCNN
from object_recognition.proposals import Region
from rollouts.stages import loading_stage, nest, save_stage, unnest


@dataclass(frozen=True)
class Objects:
    """Named objects with a focus model each, none of which has a parent."""

    models: ModelCollectionDAG
    sizes: dict[str, tuple[int, int]]
    """Usual height and width, in pixels."""
    identity: str
    """Set when the objects are found and kept through refits, so that edges stay fresh."""

    @property
    def names(self) -> list[str]:
        return self.models.names

    def save(self, path: Path) -> None:
        entries, weights = [], {}
        for name in self.names:
            model = self.models[name]
            entries.append(
                {
                    "name": name,
                    "size": self.sizes[name],
                    "image_shape": model.image_shape,
                    "net_params": model.net_params,
                    "region": model.region,
                }
            )
            weights[name] = {key: t.cpu().numpy() for key, t in model.state_dict().items()}
        save_stage(path, {"identity": self.identity, "objects": entries}, nest(weights))

    @classmethod
    def load(cls, path: Path) -> "Objects":
        models, sizes = ModelCollectionDAG(), {}
        with loading_stage(path) as (content, arrays):
            for entry in content["objects"]:
                name = entry["name"]
                model = new_model(entry["image_shape"], entry["net_params"], entry["region"], 0)
                weights = unnest(arrays, name)
                model.load_state_dict(
                    {key: torch.tensor(weights[key]) for key in model.state_dict()}
                )
                models.add_model(name, model)
                sizes[name] = tuple(entry["size"])
            return cls(models, sizes, content["identity"])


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

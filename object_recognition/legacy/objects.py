"""The objects of a run of format 1, if they have crowds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from object_recognition.legacy.crowd import Crowd, CrowdDetector
from object_recognition.legacy.grids import GridObjects
from object_recognition.objects import (
    Objects,
    load_model,
    only,
    ordered,
    renamed,
    weights_of,
)
from object_recognition.tracker import Tracker
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import check_shapes, unnest
from rollouts.supplied import Supplied


@dataclass
class Format1Objects(GridObjects):
    """`Objects` with crowds, which come between the single objects and the classes."""

    crowds: dict[str, Crowd] = field(default_factory=dict)

    @classmethod
    def of(
        cls, objects: Objects, content: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> Self:
        """Add the crowds of an `objects.json`, with their weights, to the rest of its objects."""
        loaded = super().of(objects, content, arrays)
        for entry in content.get("crowds", []):
            name = entry["name"]
            weights = unnest(arrays, name)
            check_shapes(name, weights, {"homes": (len(weights["homes"]), 2), "strides": (2,)})
            loaded.crowds[name] = restored(Crowd, weights, model=load_model(entry, weights))
            loaded.measured_sizes[name] = tuple(entry["size"])
        return loaded

    @property
    def singles(self) -> list[str]:
        return [name for name in super().singles if name not in self.crowds]

    @property
    def names(self) -> list[str]:
        return [*self.singles, *self.crowds, *self.classes, *self.grids]

    @property
    def counts(self) -> dict[str, int]:
        crowds = {name: len(crowd.initial_positions) for name, crowd in self.crowds.items()}
        return crowds | super().counts

    def tracker(
        self, wanted: Sequence[str] | None = None, scenes: bool = False, maps: bool = False
    ) -> Tracker:
        if any(wanted is None or name in wanted for name in self.crowds):
            return CrowdTracker(self, wanted, scenes, maps)
        return super().tracker(wanted, scenes, maps)

    def rename(self, names: Mapping[str, str]) -> None:
        super().rename(names)
        self.crowds = renamed(self.crowds, names)

    def forget(self, name: str) -> None:
        super().forget(name)
        self.crowds.pop(name, None)

    def take(self, name: str, earlier: Objects) -> None:
        super().take(name, earlier)
        if isinstance(earlier, Format1Objects):
            self.crowds |= only(earlier.crowds, name)

    def order_like(self, earlier: Objects) -> None:
        super().order_like(earlier)
        self.crowds = ordered(self.crowds, earlier.names)

    def _stored(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        content, arrays = super()._stored()
        content["crowds"] = []
        for name, crowd in self.crowds.items():
            content["crowds"].append(self._entry(name, crowd.model))
            arrays[name] = weights_of(crowd.model) | stored(crowd)
        return content, arrays


class CrowdTracker(Tracker):
    """A `Tracker` that puts the instances of one or more crowds after the single objects."""

    def __init__(
        self, objects: Format1Objects, wanted: Sequence[str] | None, scenes: bool, maps: bool
    ) -> None:
        super().__init__(objects, wanted, scenes, maps)
        self._first = len(self.focused)
        self._crowds = [
            CrowdDetector(crowd, objects.sizes[name], objects.settings)
            for name, crowd in objects.crowds.items()
            if wanted is None or name in wanted
        ]

    def see(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> np.ndarray:
        found = np.concatenate([crowd.see(frame) for crowd in self._crowds])
        return np.insert(super().see(frame), self._first, found, axis=0)

    def see_with_confidences(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        positions, confidences = super().see_with_confidences(frame)
        of_crowds = np.concatenate([crowd.confidences() for crowd in self._crowds])
        confidences[self._first : self._first + len(of_crowds)] = of_crowds
        return positions, confidences

"""The objects of a run from before version 5, whose bricks are a grid.

A grid is read from each frame as tiles are. But it is no part of the map, and need have no class,
so scenes do not show it. The stored agents play with those scenes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from object_recognition.objects import Objects, renamed
from object_recognition.sprites.tiles import Tiles
from rollouts.storage.keys import stored
from rollouts.storage.stages import unnest


@dataclass
class GridObjects(Objects):
    """`Objects` that keep their grid beside the catalogue."""

    stored_grids: dict[str, Tiles] = field(default_factory=dict)
    seeks_grid: bool = True
    """False once the user has dropped the grid."""

    @classmethod
    def of(
        cls, objects: Objects, content: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> Self:
        """Add the grid of an `objects.json`, with its weights, to the rest of its objects."""
        names = [entry["name"] for entry in content.get("grids", [])]
        grids = {name: Tiles.load(name, unnest(arrays, name)) for name in names}
        return cls(**vars(objects), stored_grids=grids, seeks_grid=content.get("seeks_grid", True))

    @property
    def grids(self) -> dict[str, Tiles]:
        return self.stored_grids

    @property
    def has_dropped_tiles(self) -> bool:
        return not self.seeks_grid

    def set_tiles(self, name: str, tiles: Tiles) -> None:
        self.stored_grids, self.seeks_grid = {name: tiles}, True

    def rename(self, names: Mapping[str, str]) -> None:
        super().rename(names)
        self.stored_grids = renamed(self.stored_grids, names)

    def forget(self, name: str) -> None:
        super().forget(name)
        if self.stored_grids.pop(name, None):
            self.seeks_grid = False

    def take(self, name: str, earlier: Objects) -> None:
        super().take(name, earlier)
        if name in earlier.grids:
            self.set_tiles(name, earlier.grids[name])

    def _stored(self) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
        content, arrays = super()._stored()
        content["grids"] = [{"name": name, "size": self.sizes[name]} for name in self.grids]
        content["seeks_grid"] = self.seeks_grid
        return content, arrays | {name: stored(grid) for name, grid in self.grids.items()}

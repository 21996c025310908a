"""A scene: the instances on the screen at one step, however many there are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rollouts.util.compiled import compiled

if TYPE_CHECKING:
    from rollouts.maps import MapView

INSTANCE = np.dtype(
    [
        # The middle of the instance's box, and its smoothed move per step on the screen, in pixels.
        ("row", np.float32),
        ("col", np.float32),
        ("row_velocity", np.float32),
        ("col_velocity", np.float32),
        # The pose: the share of the box that is filled; the centroid's offset from the middle,
        # as a share of the box; and the correlation of its pixels' rows and columns.
        ("fill", np.float32),
        ("row_lean", np.float32),
        ("col_lean", np.float32),
        ("slant", np.float32),
        # An instance keeps its identity for as long as it is followed.
        ("identity", np.int32),
        # From the middle of the box to a fixed point of the sprite, which no pose moves. Scenes
        # have that point as their row and column.
        ("row_offset", np.float32),
        ("col_offset", np.float32),
        # In pixels. A row of a table that holds no instance has a height of 0.
        ("height", np.int16),
        ("width", np.int16),
        # The number of its class, or `SCENERY`, `DISPLAY` or `MAP`.
        ("label", np.int16),
        # Steps since it appeared, since it last moved or changed, and since it was last seen.
        ("age", np.int16),
        ("still", np.int16),
        ("unseen", np.int16),
        ("red", np.uint8),
        ("green", np.uint8),
        ("blue", np.uint8),
        # Whether it has a colour of the scenery, and whether it is in one blob with another.
        ("blends", np.bool_),
        ("touches", np.bool_),
        # How many more of its latest sightings looked like its class than like another.
        ("votes", np.int8),
        # Whether it is a tile of the map, such as a brick, whose place tells its class.
        ("is_tile", np.bool_),
    ],
    align=True,
)
SCENERY = -1
"""The label of an instance that is of no class."""
DISPLAY = -2
"""The label of a score digit, a life icon or a gauge."""
MAP = -3
"""The label of an instance that is known to be a piece of the map, such as a wall or a star."""

# Stored weights assume these numbers, so they are no settings.
KEPT = 24
"""The instances of each step that tracks keep."""
CELLS = 9
"""The number of cells along each side of `Scenes.surroundings`."""
CELL_SIDE = 1 / 30
"""The side of such a cell, as a share of the frame's longer side."""
SETTLED = 12
"""Steps without a change after which an instance counts as still."""
HIDDEN = 2
"""An instance has vanished once it has been out of sight for so many steps."""


@dataclass(frozen=True)
class Scenes:
    """N steps, as seen from the anchor: the player or, where there is none, the frame's centre."""

    instances: np.ndarray
    """`INSTANCE` (N, KEPT): the anchor, and then the instances that matter most to it."""
    surroundings: np.ndarray
    """uint8 (N, CELLS, CELLS, 3): mean colours around the anchor, which show walls and ladders."""
    camera: np.ndarray
    """(N, 2): the rows and columns by which the view has moved since the step before."""
    has_quotas: bool = False
    """Whether they are of objects stored before version 5: see `most_relevant`."""
    maps: "list[MapView] | None" = None
    """Each step's view of the map, if those were asked for."""

    @classmethod
    def empty(cls, steps: int, has_quotas: bool = False) -> "Scenes":
        return cls(
            np.zeros((steps, KEPT), INSTANCE),
            np.zeros((steps, CELLS, CELLS, 3), np.uint8),
            np.zeros((steps, 2), np.float32),
            has_quotas,
        )

    @classmethod
    def joined(cls, parts: "list[Scenes]") -> "Scenes":
        return cls(
            concatenate([part.instances for part in parts]),
            np.concatenate([part.surroundings for part in parts]),
            np.concatenate([part.camera for part in parts]),
            parts[0].has_quotas,
            [view for part in parts for view in part.maps or ()] or None,
        )

    def __getitem__(self, steps: slice | np.ndarray) -> "Scenes":
        parts = self.instances[steps], self.surroundings[steps], self.camera[steps]
        maps = self.maps and [self.maps[step] for step in np.arange(len(self.maps))[steps]]
        return Scenes(*parts, self.has_quotas, maps)


@compiled
def colour_gap(a: np.void, b: np.void) -> np.integer:
    """The greatest difference between two colours in any channel, in grey levels."""
    return max(
        abs(np.int32(a["red"]) - np.int32(b["red"])),
        abs(np.int32(a["green"]) - np.int32(b["green"])),
        abs(np.int32(a["blue"]) - np.int32(b["blue"])),
    )


@compiled
def size_gap(a: np.void, b: np.void) -> float:
    """How much two boxes differ in size: |a - b| / (max(a, b) + 2), summed over both sides."""
    heights, widths = max(a["height"], b["height"]) + 2, max(a["width"], b["width"]) + 2
    return abs(a["height"] - b["height"]) / heights + abs(a["width"] - b["width"]) / widths


def make_instances(shape: int | tuple[int, ...], /, **fields: ArrayLike) -> np.ndarray:
    """Make an `INSTANCE` array with the given fields, each broadcast to `shape`. Others are 0."""
    instances = np.zeros(shape, INSTANCE)
    for name, values in fields.items():
        instances[name] = values
    return instances


def concatenate(tables: list[np.ndarray]) -> np.ndarray:
    """Join tables of instances as bytes. NumPy would compare their fields, which is slow."""
    as_bytes = np.dtype((np.void, INSTANCE.itemsize))
    return np.concatenate([table.view(as_bytes) for table in tables]).view(INSTANCE)


def positions_of(instances: np.ndarray) -> np.ndarray:
    """The instances' rows and columns, as (..., 2)."""
    return np.stack([instances["row"], instances["col"]], axis=-1).astype(float)


def fixed_points(instances: np.ndarray) -> np.ndarray:
    """The (..., 2) rows and columns of the points of a tracker's sprites that no pose moves."""
    offsets = np.stack([instances["row_offset"], instances["col_offset"]], axis=-1)
    return np.asarray(positions_of(instances) + offsets)


def sizes_of(instances: np.ndarray) -> np.ndarray:
    """The instances' heights and widths, as (..., 2)."""
    return np.stack([instances["height"], instances["width"]], axis=-1).astype(int)

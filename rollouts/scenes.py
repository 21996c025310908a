"""A scene: the instances on the screen at one step, however many there are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollouts.util.compiled import compiled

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
        # In pixels. A row of a table that holds no instance has a height of 0.
        ("height", np.int16),
        ("width", np.int16),
        # The number of its class, or `SCENERY` or `DISPLAY`.
        ("label", np.int16),
        # Steps since it appeared, since it last moved or changed, and since it was last seen.
        ("age", np.int16),
        ("still", np.int16),
        ("unseen", np.int16),
        ("red", np.uint8),
        ("green", np.uint8),
        ("blue", np.uint8),
    ],
    align=True,
)
SCENERY = -1
"""The label of an instance that is of no class."""
DISPLAY = -2
"""The label of a score digit, a life icon or a gauge."""

# Stored weights assume these numbers, so they are no settings.
KEPT = 24
"""The instances of each step that tracks keep."""
CELLS = 9
"""The number of cells along each side of `Scenes.surroundings`."""
ALIKE_MOVING, ALIKE_STILL = 10, 4
"""The most moving, and still, instances of one appearance that a scene keeps, so that no class
crowds out the rest."""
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

    @classmethod
    def empty(cls, steps: int) -> "Scenes":
        return cls(
            np.zeros((steps, KEPT), INSTANCE),
            np.zeros((steps, CELLS, CELLS, 3), np.uint8),
            np.zeros((steps, 2), np.float32),
        )

    @classmethod
    def joined(cls, parts: "list[Scenes]") -> "Scenes":
        return cls(
            concatenate([part.instances for part in parts]),
            np.concatenate([part.surroundings for part in parts]),
            np.concatenate([part.camera for part in parts]),
        )

    def __getitem__(self, steps: slice | np.ndarray) -> "Scenes":
        return Scenes(self.instances[steps], self.surroundings[steps], self.camera[steps])


@compiled
def most_relevant(instances: np.ndarray, anchor: np.void, count: int) -> np.ndarray:
    """The indices of up to `count` of (n,) instances: moving ones before still ones, and near ones
    before far ones. Of the display, only gauges are among them."""
    distances = np.full(len(instances), np.inf)
    reach = max(anchor["height"] + anchor["width"], 16)
    for index, one in enumerate(instances):
        is_gauge = one["fill"] > 0.9 and one["still"] < min(one["age"], 10 * SETTLED)
        if one["height"] == 0 or (one["label"] == DISPLAY and not is_gauge):
            continue
        # A scrap of scenery may have a box that is far larger than it is.
        solid = 1.0 if one["label"] >= 0 else min(one["fill"], 0.5)
        distance = max(abs(one["row"] - anchor["row"]) - solid * one["height"] / 2, 0)
        distance += max(abs(one["col"] - anchor["col"]) - solid * one["width"] / 2, 0)
        is_fixed = one["row_velocity"] == 0 and one["col_velocity"] == 0
        flickers = is_fixed and one["label"] < 0 and one["age"] > 4 * SETTLED
        if one["label"] == DISPLAY:
            distance = 6 * reach
        elif one["still"] >= SETTLED or one["age"] == 0 or flickers:
            distance = 3 * distance + reach
        distances[index] = distance
    chosen, found = np.empty(count, np.intp), 0
    while found < count and len(instances):
        best = distances.argmin()
        if distances[best] == np.inf:
            break
        one, alike = instances[best], 0
        chosen[found], distances[best] = best, np.inf
        found += 1
        for other in chosen[:found]:
            alike += _look_alike(one, instances[other])
        if alike < ALIKE_STILL:
            continue
        for index in range(len(instances)):
            is_full = alike >= ALIKE_MOVING or instances[index]["still"] >= SETTLED
            if is_full and _look_alike(one, instances[index]):
                distances[index] = np.inf
    return chosen[:found]


@compiled
def _look_alike(a: np.void, b: np.void) -> bool:
    return colour_gap(a, b) < 16 and size_gap(a, b) < 0.5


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


def sizes_of(instances: np.ndarray) -> np.ndarray:
    """The instances' heights and widths, as (..., 2)."""
    return np.stack([instances["height"], instances["width"]], axis=-1).astype(int)

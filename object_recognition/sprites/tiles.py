"""Tiles: the pieces of the map that vanish one by one, such as the bricks of a wall.

Bricks that touch make one region, which is far too large for a sprite. So the tiles that stand are
lifted off each frame before it is segmented, and each of them is an instance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from object_recognition.settings import GridSettings
from object_recognition.sprites.following import MAX_COUNT
from object_recognition.sprites.limits import Limits
from object_recognition.sprites.regions import channels, packed, planes
from rollouts.errors import UsageError
from rollouts.scenes import HIDDEN, SCENERY, SETTLED, make_instances
from rollouts.settings import Settings
from rollouts.storage.keys import array, restored
from rollouts.storage.stages import check_shapes
from rollouts.util.compiled import compiled, plain

MAX_BLUR = 2
"""Pixels beyond its box over which a tile that is not of one plain colour may spread."""


@dataclass(frozen=True)
class Tiles:
    """K tiles of one size, row by row."""

    places: np.ndarray = array("places")
    """(K, 2) centres of the tiles, in pixels."""
    size: np.ndarray = array("size")
    """(2,) height and width of the box that is read at each place."""
    templates: np.ndarray = array("looks")
    """(K, pixels, C) levels of each tile while it stands."""
    ground: np.ndarray = array("ground")
    """(C,) colour that shows once a tile is gone."""
    label: int = SCENERY
    """The label of the tiles' class."""
    are_lifted: bool = False
    """Whether they are lifted off the frames. If not, scenes stay as they were before the tiles
    were found, for the edges that were trained on those."""

    @property
    def are_supplied(self) -> bool:
        """Whether they are the user's objects, whose pixels are never read."""
        return not self.templates.size

    @classmethod
    def at(cls, places: np.ndarray, size: np.ndarray) -> "Tiles":
        """Make tiles of supplied objects."""
        return cls(places, size, np.zeros((len(places), int(size.prod()), 0)), np.zeros(0))

    @classmethod
    def load(cls, name: str, arrays: Mapping[str, np.ndarray], **others: Any) -> "Tiles":
        """Restore the tiles whose arrays a weights file has under that name, with the fields
        that are no arrays."""
        count = len(arrays["places"])
        templates = (count, int(arrays["size"].prod()), len(arrays["ground"]))
        check_shapes(name, arrays, {"places": (count, 2), "size": (2,), "looks": templates})
        return restored(cls, arrays, **others)

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns that are read, (K, pixels) each."""
        return pixels_at(self.places, self.size)

    @cached_property
    def colours(self) -> np.ndarray:
        """The (K, 3) mean red, green and blue of each tile."""
        return np.broadcast_to(self.templates.mean(axis=1).round(), (len(self.places), 3))

    @cached_property
    def _least_shape(self) -> list[int]:
        return [*(int(np.abs(index).max()) + 1 for index in self.pixels), len(self.ground)]

    @cached_property
    def halfway(self) -> np.ndarray:
        """Half the distance from each template to the ground, (K, pixels), in grey levels."""
        return np.abs(self.templates - self.ground).sum(axis=2) / 2

    def standing(self, frame: np.ndarray, settings: Settings) -> np.ndarray:
        """Which of the K tiles stand in a uint8 (H, W, C) frame. A covered tile still stands."""
        return self.confidences(frame) >= settings[GridSettings].min_presence

    def confidences(self, frame: np.ndarray) -> np.ndarray:
        """The (K,) share of each tile's pixels that does not look like the ground."""
        # Compiled code checks no index.
        if any(have < need for have, need in zip(frame.shape, self._least_shape, strict=False)):
            raise UsageError(f"The tiles do not fit into a frame of the shape {frame.shape}.")
        bare = _bare(plain(frame), *self.pixels, self.ground, self.halfway)
        return 1 - bare / self.templates.shape[1]


class TileTracker:
    """Lifts the standing tiles off a game's frames, and follows them as instances."""

    def __init__(self, tiles: Tiles, limits: Limits, settings: Settings) -> None:
        self._tiles, self._settings = tiles, settings
        (rows, cols), (red, green, blue) = tiles.places.T, tiles.colours.T
        self._absent = make_instances(
            len(rows),
            row=rows,
            col=cols,
            height=tiles.size[0],
            width=tiles.size[1],
            fill=1,
            red=red,
            green=green,
            blue=blue,
            label=tiles.label,
            is_tile=True,
            unseen=HIDDEN + 1,
        )
        least, most = tiles.templates.min(axis=1), tiles.templates.max(axis=1)
        margin = 0
        if (most - least).max() > limits.tolerance:  # Blurred edges fade into the ground.
            least, most = np.minimum(least, tiles.ground), np.maximum(most, tiles.ground)
            margin = MAX_BLUR
        levels = np.stack([least - limits.slack, most + limits.slack], axis=1)
        self._levels = np.broadcast_to(levels, (len(rows), 2, 3)).astype(int)
        corners = np.column_stack([index[:, 0] for index in tiles.pixels])
        self._boxes = np.hstack([corners - margin, corners + tiles.size + margin]).clip(min=0)
        self._ground = packed(tiles.ground.round().astype(np.uint8)[None, None])[0, 0]
        self.reset()

    def reset(self) -> None:
        """Prepare for a game's first frame."""
        self._instances = self._absent.copy()

    def lift(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A packed (H, W) frame with ground in place of its tiles; and which of the K stood."""
        standing = self._tiles.standing(planes(pixels), self._settings)
        return _erased(pixels, standing, self._boxes, self._levels, self._ground), standing

    def follow(self, standing: np.ndarray, identities: int) -> tuple[np.ndarray, int]:
        """The `INSTANCE` (n,) of the bool (K,) `standing` tiles, and of those that have just gone.
        New ones continue the count of `identities`, which is returned too."""
        return _follow(self._instances, standing, identities)


@compiled
def _bare(
    frame: np.ndarray, rows: np.ndarray, cols: np.ndarray, ground: np.ndarray, halfway: np.ndarray
) -> np.ndarray:
    """Count, for each of K tiles, the pixels that differ from the ground by under `halfway`."""
    counts = np.zeros(len(rows))
    for k in range(len(rows)):
        count = 0
        for p in range(rows.shape[1]):
            gap = np.float32(0)
            for c in range(len(ground)):
                gap += abs(np.float32(frame[rows[k, p], cols[k, p], c]) - ground[c])
            count += gap < halfway[k, p]
        counts[k] = count
    return counts


@compiled
def _erased(
    pixels: np.ndarray, standing: np.ndarray, boxes: np.ndarray, levels: np.ndarray, ground: int
) -> np.ndarray:
    """A copy of a packed frame with the `ground` in each standing tile's box, as (K, 4) top, left,
    bottom and right. A pixel outside the tile's (K, 2, 3) least and most `levels` is of a thing in
    front of it, and stays."""
    erased, (height, width) = pixels.copy(), pixels.shape
    for k in np.flatnonzero(standing):
        for row in range(boxes[k, 0], min(boxes[k, 2], height)):
            for col in range(boxes[k, 1], min(boxes[k, 3], width)):
                red, green, blue = channels(pixels[row, col])
                if (
                    levels[k, 0, 0] <= red <= levels[k, 1, 0]
                    and levels[k, 0, 1] <= green <= levels[k, 1, 1]
                    and levels[k, 0, 2] <= blue <= levels[k, 1, 2]
                ):
                    erased[row, col] = ground
    return erased


@compiled
def _follow(tiles: np.ndarray, standing: np.ndarray, identities: int) -> tuple[np.ndarray, int]:
    """`TileTracker.follow`, which brings the `INSTANCE` (K,) of all `tiles` up to date."""
    listed, count = np.empty_like(tiles), 0
    for k, one in enumerate(tiles):
        if not standing[k]:
            one["unseen"] = min(one["unseen"], HIDDEN) + 1
        elif one["unseen"] > HIDDEN:
            one["identity"], one["age"], one["still"], one["unseen"] = identities, 0, SETTLED, 0
            identities += 1
        else:
            one["age"], one["unseen"] = min(one["age"] + 1, MAX_COUNT), 0
            one["still"] = min(one["still"] + 1, MAX_COUNT)
        if one["unseen"] <= HIDDEN:
            listed[count] = one
            count += 1
    return listed[:count], identities


def pixels_at(places: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns, (..., pixels) each, of boxes with (..., 2) centres."""
    corners = np.round(places - (size - 1) / 2).astype(int)
    rows, cols = np.indices(size.tolist()).reshape(2, -1)
    return corners[..., :1] + rows, corners[..., 1:] + cols

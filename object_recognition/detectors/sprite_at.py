"""Which instance of a frame is the sprite of an object whose place is known."""

import numpy as np

from rollouts.scenes import MAP
from rollouts.util.compiled import compiled

MAX_GROWTH = 3
"""An object's sprite has at most so many times its usual height plus width."""


@compiled
def sprite_at(
    instances: np.ndarray, row: float, col: float, height: float, width: float, by_size: bool
) -> int:
    """The index of the sprite of an object of that place and usual size, among (n,) instances.

    It is the nearest of those whose box holds the place, or -1 if there is none. With `by_size`, a
    difference in size adds to the distance, and the map is passed over. That suits a place from a
    focus model, which may lie nearer to a scrap that shows through the sprite.
    """
    best, least = -1, np.inf
    for index, one in enumerate(instances):
        rows = abs(one["row"] + one["row_offset"] - row)
        cols = abs(one["col"] + one["col_offset"] - col)
        holds = 2 * rows <= one["height"] + 2 and 2 * cols <= one["width"] + 2
        if not (holds and may_be_sprite(one, height, width)) or (by_size and one["label"] == MAP):
            continue
        distance = rows + cols
        if by_size:
            distance += (abs(one["height"] - height) + abs(one["width"] - width)) / 2
        if distance < least:
            best, least = index, distance
    return best


@compiled
def may_be_sprite(one: np.void, height: float, width: float) -> bool:
    """Whether an instance is in sight, and not too large for an object of that usual size."""
    return not one["unseen"] and one["height"] + one["width"] <= MAX_GROWTH * (height + width)

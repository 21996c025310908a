"""What a track remembers, beside the `INSTANCE` that it was when it was last seen."""

import numpy as np

from object_recognition.sprites.regions import differ, packed_colour
from rollouts.util.compiled import compiled

COLOURS = 8
"""The most colours that a track remembers."""
MEMORY = np.dtype(
    [
        # The packed colours that it had when it last touched nothing, followed by zeros.
        ("colours", np.uint32, (COLOURS,)),
        # The greatest size of late of its largest piece, in pixels.
        ("height", np.int16),
        ("width", np.int16),
        # The steps in which it has moved by itself; and those in a row along with a larger thing.
        ("moves_alone", np.int16),
        ("steps_along", np.int16),
        # Whether it is painted into the map; and whether, in this step, it shares its blob, and
        # has moved other than with the scenery.
        ("in_map", np.bool_),
        ("touches", np.bool_),
        ("has_moved", np.bool_),
        # Whether it began at rest, with no sprite near it.
        ("stood_apart", np.bool_),
    ],
    align=True,
)
MOVER = 3
"""A thing that has moved by itself in so many steps stays out of the map, even while it rests."""


@compiled
def has_colour(memory: np.void, part: np.void, tolerance: int) -> bool:
    """Whether a track has the colour of a run or a region."""
    colour = packed_colour(part)
    for index in range(COLOURS):
        known = memory["colours"][index]
        if known and not differ(known, colour, tolerance):
            return True
    return False


@compiled
def add_colour(memory: np.void, colour: np.uint32, tolerance: int) -> None:
    """Add a packed colour to a track's, if there is room."""
    for index in range(COLOURS):
        if not memory["colours"][index]:
            memory["colours"][index] = colour
        if not differ(memory["colours"][index], colour, tolerance):
            return

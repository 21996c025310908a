"""Finding a sharp box's place in the newer of two pooled frames.

A pooled frame shows a moving box in two places at once, and its focus model points midway between
them. The outline's extent beyond the box's own size says how far apart the two are, and the box's
motion says which is the newer. The way from the middle to that one is the `shift`. A frame that is
not pooled has no smear and so no shift, and both kinds of frame give the same position.
"""

import math

import numpy as np

from object_recognition.focus.boxes import outline
from rollouts.util.compiled import compiled, plain

# Stored agents play with these numbers, so they are no settings.
SHIFTS_PER_STEP = 8.0
"""A shift is half a frame's move, so a steady box moves so many in a step of four frames."""
REBOUND = 2.5
"""How much the last shift counts against the next: a box that was fast, and has hardly moved since,
has turned back. Even acceleration would give 4, at which an error never dies away."""
CLEAR_SHIFT = 0.5
"""Pixels of expected shift from which a smear, or the lack of one, says if frames are pooled."""
MAX_MOVE = 34.0
"""Pixels along an axis beyond which a step's move is believed only of a box that has an outline.
While a wall hides the box, its model's best cell may be any scrap that looks like it."""
MAX_SURPRISE = 2
"""Pixels by which the outline of a box's two images may differ in size from what its move gives."""
MEMORY = 2
"""The steps of a path from which the filter is resumed."""


class SmearFilter:
    """Follows a box of that height and width, and moves each position to its smear's newer end."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._usual_size = size
        self.reset()

    def reset(self) -> None:
        """Prepare for a game's first frame."""
        self._middle, self._shift, self._extent = np.full(2, math.nan), np.zeros(2), np.zeros(2)
        self._size = np.array(self._usual_size, float)
        """The box's height and width when it last rested, since a paddle may shrink."""
        self._is_pooled = False

    def resume(self, path: np.ndarray) -> None:
        """Go on from the last of a game's (N, 2) corrected positions, which are NaN where absent.

        The size and the kind of frames are taken to be as this filter last saw them.
        """
        older, last = np.vstack([np.full((MEMORY, 2), math.nan), path[-MEMORY:]])[-MEMORY:]
        self._shift = np.nan_to_num(last - older) * self._is_pooled / SHIFTS_PER_STEP
        self._middle, self._extent = last - self._shift, np.zeros(2)

    def correct(self, position: np.ndarray, frame: np.ndarray) -> None:
        """Correct, in place, the (2,) position that a model gives in the next uint8 (H, W, C)
        frame. It is NaN where the box is absent, or becomes so if it jumps to a look-alike."""
        memory = self._middle, self._shift, self._extent, self._size
        self._is_pooled = _correct(
            position, plain(frame), *self._usual_size, *memory, self._is_pooled
        )


@compiled
def _correct(
    position: np.ndarray,
    frame: np.ndarray,
    usual_height: int,
    usual_width: int,
    middle: np.ndarray,
    shift: np.ndarray,
    extent: np.ndarray,
    size: np.ndarray,
    is_pooled: bool,
) -> bool:
    """`SmearFilter.correct`, which also updates the four (2,) arrays that it remembers.

    Returns whether frames are now taken to be pooled. If they are, a box that has no outline, as it
    touches something, gets the shift that its motion predicts.
    """
    top = left = height = width = 0
    if not math.isnan(position[0]):
        top, left, height, width = _whole_outline(
            frame, position, middle, usual_height, usual_width
        )
    # A smear is at most twice the move of its middle, or twice the last one if the box has turned.
    for axis, excess in enumerate((height - usual_height, width - usual_width)):
        if excess > 2 * abs(position[axis] - middle[axis]) + 4 * abs(shift[axis]) + 1:
            height = width = 0  # the outline is of a larger thing, within which the box lies
    has_jumped = abs(position[0] - middle[0]) > MAX_MOVE or abs(position[1] - middle[1]) > MAX_MOVE
    if math.isnan(position[0]) or (has_jumped and not height):
        position[:], middle[:], shift[:] = math.nan, math.nan, 0
        return is_pooled
    if height:
        position[0], position[1] = top + (height - 1) / 2, left + (width - 1) / 2
    is_in_place = position[0] == middle[0] and position[1] == middle[1]
    is_at_rest = height > 0 and is_in_place and height == extent[0] and width == extent[1]
    if is_at_rest:  # never above the usual size: a box that trembles leaves the same smear twice
        size[0], size[1] = min(height, usual_height), min(width, usual_width)
    extent[0], extent[1] = height, width
    is_fast = False
    for axis in range(2):
        expected, move = 0.0, position[axis] - middle[axis]
        if not (math.isnan(move) or is_at_rest):
            expected = (move - REBOUND * shift[axis]) / (SHIFTS_PER_STEP - REBOUND)
        if height:
            shift[axis] = np.sign(expected) * max(extent[axis] - size[axis], 0) / 2
        else:
            shift[axis] = expected if is_pooled else 0
        is_fast |= abs(expected) >= CLEAR_SHIFT
        middle[axis] = position[axis]
        position[axis] += shift[axis]
    if height and is_fast:
        return shift[0] != 0 or shift[1] != 0
    return is_pooled


@compiled
def _whole_outline(
    frame: np.ndarray, position: np.ndarray, last: np.ndarray, height: int, width: int
) -> tuple[int, int, int, int]:
    """The `outline` of a box of that height and width, whose `last` (2,) middle may be NaN.

    A box that moves further than its size in one frame shows twice, and its model may point at
    either image. So an outline that is as large as both is also sought ahead and behind.
    """
    best = outline(frame, position, height, width)
    if best[2]:
        position = np.array([best[0] + (best[2] - 1) / 2, best[1] + (best[3] - 1) / 2])
    shift = (position - last) / SHIFTS_PER_STEP
    shows_twice = 2 * abs(shift[0]) >= height or 2 * abs(shift[1]) >= width
    if not shows_twice or np.abs(position - last).max() > MAX_MOVE:
        return best
    high, wide = height + int(2 * abs(shift[0]) + 0.5), width + int(2 * abs(shift[1]) + 0.5)
    for middle in (position + shift, position - shift):
        both = outline(frame, middle, high, wide)
        is_as_expected = max(abs(both[2] - high), abs(both[3] - wide)) <= MAX_SURPRISE
        if is_as_expected and both[2] * both[3] > best[2] * best[3]:
            best = both
    return best

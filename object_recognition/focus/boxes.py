"""Plain boxes with sharp edges, such as paddles and balls: their outline and their own size.

Pooling shows a box that moves in two places at once. Its outline then holds both.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rollouts.util.compiled import compiled, plain

# Stored agents play with these two numbers, so they are no settings.
MAX_MARGIN = 7
"""The most pixels beyond a box's own size, on each side, at which plain ground is sought."""
MAX_MISMATCH = 1.5
"""Pixels by which an outline's middle may miss the given one. Beyond, it holds something else."""
MIN_OUTLINED = 0.25
"""The least share of an object's examples that must have plain ground all around them."""
MIN_SHARP = 0.8
"""The least share of those that must show one sharp box, or two copies of it."""
COMMON = 0.2
"""A length is common if it is seen this share as often as the commonest."""


@compiled
def outline(
    frame: np.ndarray, middle: np.ndarray, height: int, width: int
) -> tuple[int, int, int, int]:
    """The top, left, height and width of all that is not ground around a (2,) middle.

    A window begins a pixel beyond a box of that height and width, and each side moves out until the
    rim has one colour. The result is zeros if it never does, or if what it holds is not symmetric
    about that middle, as a smear is and two things that touch are not. The frame is (H, W, C).
    """
    top = int(np.floor(middle[0] - height / 2))
    left = int(np.floor(middle[1] - width / 2))
    bottom, right = top + height + 1, left + width + 1
    for _ in range(MAX_MARGIN):
        rows = range(max(top, 0), min(bottom + 1, frame.shape[0]))
        cols = range(max(left, 0), min(right + 1, frame.shape[1]))
        first_row, first_col, last_row, last_col = bottom + 1, right + 1, top - 1, left - 1
        for row in rows:
            for col in cols:
                for c in range(frame.shape[2]):
                    if frame[row, col, c] != frame[rows.start, cols.start, c]:
                        first_row, last_row = min(first_row, row), max(last_row, row)
                        first_col, last_col = min(first_col, col), max(last_col, col)
        if top < first_row <= last_row < bottom and left < first_col <= last_col < right:
            off_rows = abs((first_row + last_row) / 2 - middle[0])
            off_cols = abs((first_col + last_col) / 2 - middle[1])
            pixels = frame[first_row : last_row + 1, first_col : last_col + 1]
            ground = frame[rows.start, cols.start]
            if max(off_rows, off_cols) > MAX_MISMATCH or not _is_symmetric(pixels, ground):
                break
            return first_row, first_col, last_row - first_row + 1, last_col - first_col + 1
        top, bottom = top - (first_row == top), bottom + (last_row == bottom)
        left, right = left - (first_col == left), right + (last_col == right)
    return 0, 0, 0, 0


@compiled
def _is_symmetric(pixels: np.ndarray, ground: np.ndarray) -> bool:
    """Whether half a turn keeps the shape of all in (h, w, C) pixels that is not (C,) ground."""
    for row in range((len(pixels) + 1) // 2):
        for col in range(pixels.shape[1]):
            is_drawn = is_opposite_drawn = False
            for c in range(len(ground)):
                is_drawn |= pixels[row, col, c] != ground[c]
                is_opposite_drawn |= pixels[-1 - row, -1 - col, c] != ground[c]
            if is_drawn != is_opposite_drawn:
                return False
    return True


def sharp_box_size(
    frames: Sequence[np.ndarray], middles: np.ndarray, sizes: np.ndarray
) -> tuple[int, int] | None:
    """The height and width that an object has in one frame, or None if it is no sharp box.

    In each of N uint8 (H, W, C) frames it is a blob, with the (N, 2) middles and sizes.
    """
    masks, are_crisp = [], []
    for frame, middle, size in zip(frames, middles, sizes.tolist(), strict=True):
        top, left, height, width = outline(plain(frame), middle, *size)
        if height and top and left:
            pixels = frame[top : top + height, left : left + width]
            ground = frame[top - 1, left - 1]
            masks.append((pixels != ground).any(axis=2))
            # Where a box was in one frame only, it may have a second colour. Blur gives it more.
            # One that is darker than the ground in every channel does not show there at all.
            colours = np.unique(pixels[masks[-1]], axis=0)
            are_crisp.append(len(colours) <= 2 and (colours > ground).any())
    if not masks or len(masks) < MIN_OUTLINED * len(frames):
        return None
    # The first row and column of a slanting smear belong to only one of the two copies.
    height = _shortest_common([int(mask[:, 0].sum()) for mask in masks])
    width = _shortest_common([int(mask[0].sum()) for mask in masks])
    are_sharp = np.array([_is_smeared_box(mask, (height, width)) for mask in masks]) & are_crisp
    return (height, width) if are_sharp.mean() >= MIN_SHARP else None


def _shortest_common(lengths: Sequence[int]) -> int:
    """The shortest of the lengths that are common."""
    counts = Counter(lengths)
    return min(length for length in counts if counts[length] >= COMMON * max(counts.values()))


def _is_smeared_box(mask: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether a mask is a full rectangle, or two boxes of that size in opposite corners."""
    both = np.zeros_like(mask)
    both[: size[0], : size[1]] = both[-size[0] :, -size[1] :] = True
    return bool(mask.all() or (mask == both).all() or (mask == both[::-1]).all())

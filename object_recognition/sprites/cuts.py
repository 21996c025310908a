"""Cuts: the steps at which the view jumps to another room."""

from collections import deque

import numpy as np

from object_recognition.sprites.map import GROUND
from object_recognition.sprites.regions import unpacked
from rollouts.util.compiled import compiled

# Stored agents play with these numbers, so they are no settings.
COLOUR_SLACK = 24
"""Grey levels within which two colours are the same."""
STRIDE = 4
"""Maps are compared at every so many rows and columns."""
MIN_CHANGE = 0.03
"""The least share of the frame whose ground changes at a cut."""
MIN_SURGE = 4
"""A cut changes so many times as much as any of the `CALM_STEPS` before it, unlike scrolling."""
CALM_STEPS = 6


class CutDetector:
    """Tells when much of the map's ground changes at once, other than by a change of palette.

    Sprites are no ground, so a crowd of them that moves in one step makes no cut. Nor does a
    flash that lights a dark room, since at a cut each view has something that the other lacks.
    """

    def __init__(self) -> None:
        self._changes = deque([0.0], maxlen=CALM_STEPS)

    def is_cut(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Take up the `ground_sample` of the map before a step, and that after it."""
        changed, change = _changed(before, after)
        if change > MIN_CHANGE:  # Only then is it worth the time to compare palettes.
            a, b = unpacked(before), unpacked(after)
            change = min((changed & _is_unusual(*pair)).mean() for pair in ((a, b), (b, a)))
        is_cut = change > max(MIN_CHANGE, MIN_SURGE * max(self._changes))
        self._changes.append(change)
        return bool(is_cut)


@compiled
def ground_sample(colours: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A `Map`'s packed colours at every `STRIDE` rows and columns; 0 where it has no ground."""
    sample = colours[::STRIDE, ::STRIDE].copy()
    for row in range(sample.shape[0]):
        for col in range(sample.shape[1]):
            if owners[STRIDE * row, STRIDE * col] != GROUND:
                sample[row, col] = 0
    return sample


@compiled
def _changed(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
    """The bool (h, w) places at which two samples have different ground, and their share."""
    changed = (before != after) & (before != 0) & (after != 0)
    return changed, changed.sum() / changed.size


def differences(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """bool (H, W): where two uint8 (H, W, 3) pictures differ other than by a change of palette.

    So a flash, or a new level's colours, make no difference.
    """
    return np.asarray(_is_unusual(a, b) | _is_unusual(b, a))


@compiled
def _is_unusual(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """bool (H, W): where `b` has neither the colour of `a`, nor its own usual colour under that."""
    height, width = a.shape[:2]
    shades = np.empty((height, width), np.intp)  # the colours of `a`, with 16 levels a channel
    usual, votes = np.zeros((1, 16**3, 3), np.uint8), np.zeros((1, 16**3), np.int32)
    for row in range(height):
        for col in range(width):
            shade = (a[row, col, 0] // 16 * 16 + a[row, col, 1] // 16) * 16 + a[row, col, 2] // 16
            shades[row, col] = shade
            if not votes[0, shade]:
                for channel in range(3):
                    usual[0, shade, channel] = b[row, col, channel]
            votes[0, shade] += 1 if is_same(usual, 0, shade, b, row, col) else -1
    is_unusual = np.zeros((height, width), np.bool_)
    for row in range(height):
        for col in range(width):
            if not is_same(a, row, col, b, row, col):
                is_unusual[row, col] = not is_same(usual, 0, shades[row, col], b, row, col)
    return is_unusual


@compiled
def is_same(a: np.ndarray, a_row: int, a_col: int, b: np.ndarray, b_row: int, b_col: int) -> bool:
    """Whether a pixel of one uint8 (H, W, 3) picture has the colour of a pixel of another."""
    red = abs(np.intp(a[a_row, a_col, 0]) - np.intp(b[b_row, b_col, 0]))
    green = abs(np.intp(a[a_row, a_col, 1]) - np.intp(b[b_row, b_col, 1]))
    blue = abs(np.intp(a[a_row, a_col, 2]) - np.intp(b[b_row, b_col, 2]))
    return bool(max(red, green, blue) <= COLOUR_SLACK)

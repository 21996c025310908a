"""Gauges: the bars and the rows of icons by which a display shows a number."""

from dataclasses import dataclass

import numpy as np

from rollouts.storage.keys import key
from rollouts.util.compiled import compiled, plain


@dataclass(frozen=True)
class Gauge:
    """A line of evenly spaced pixels. Its value is how many in a row have the gauge's colour.

    That is the length of a bar, in pixels, or the count of a counter's icons.
    """

    origin: tuple[int, int] = key("origin", read=tuple)
    """The row and column of the first pixel."""
    pitch: tuple[int, int] = key("pitch", read=tuple)
    """The rows and columns from each pixel to the next."""
    colour: tuple[int, int, int] = key("colour", read=tuple)
    size: tuple[int, int] = key("size", read=tuple)
    """The height and width of one unit of the value: an icon, or a slice of a bar."""

    @property
    def is_bar(self) -> bool:
        return max(map(abs, self.pitch)) == 1

    def value(self, frame: np.ndarray, tolerance: int) -> int:
        """Read a uint8 (H, W, C) frame. Colours are the same within `tolerance` grey levels."""
        return int(_count(plain(frame), self.origin, self.pitch, self.colour, tolerance))

    def position(self, frame: np.ndarray, tolerance: int) -> tuple[int, int]:
        """The last pixel that counts in a uint8 (H, W, C) frame, so that it moves with the value.
        At a value of 0 it is one pitch before the origin."""
        steps = self.value(frame, tolerance) - 1
        return self.origin[0] + steps * self.pitch[0], self.origin[1] + steps * self.pitch[1]

    def value_at(self, position: np.ndarray) -> float:
        """The value for which the gauge has a (2,) `position`."""
        return float((position - self.origin).sum() / sum(self.pitch) + 1)


@compiled
def _count(
    frame: np.ndarray,
    origin: tuple[int, int],
    pitch: tuple[int, int],
    colour: tuple[int, int, int],
    tolerance: int,
) -> int:
    (row, col), count = origin, 0
    while 0 <= row < frame.shape[0] and 0 <= col < frame.shape[1]:
        for channel in range(frame.shape[2]):
            if abs(np.intp(frame[row, col, channel]) - colour[channel]) > tolerance:
                return count
        row, col, count = row + pitch[0], col + pitch[1], count + 1
    return count

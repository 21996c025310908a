"""One step of a track: how far its sprite has moved, whatever its pose, and whether it rests."""

import numpy as np

from object_recognition.sprites.regions import differ, packed_colour
from rollouts.scenes import colour_gap, size_gap
from rollouts.util.compiled import compiled

MAX_COUNT = 30_000
"""An instance's counts of steps stop here, short of what their type can hold."""
PULL = 0.15
"""The share by which a sprite's fixed point returns to the middle of its box in each step, so that
the errors of its moves do not add up."""
MAX_SEARCH = 2
"""Pixels on either side of the box's move within which every move is tried. Where the box has grown
by more, one of its edges is taken to have kept its place in the sprite."""


@compiled
def register(
    now: np.void,
    one: np.void,
    runs: np.ndarray,
    links: np.ndarray,
    first: int,
    before: np.ndarray,
    tolerance: int,
) -> tuple[float, float]:
    """The rows and columns by which a sprite has moved from the instance `one` to `now`.

    If its box has changed, that is the shift under which most of its pixels agree with the packed
    frame `before`. Its runs are `first`, and those that `links` leads on to. Two pooled frames fit
    as well by either edge, and the leading one, which is of the newer frame, then wins.
    """
    rows, cols = float(now["row"] - one["row"]), float(now["col"] - one["col"])
    taller, wider = abs(now["height"] - one["height"]) / 2, abs(now["width"] - one["width"]) / 2
    if (taller == 0 and wider == 0) or one["unseen"] or one["blends"] or one["fill"] == 1:
        return rows, cols
    height, width = before.shape
    downwards = np.sign(rows + one["row_velocity"] / 10)
    rightwards = np.sign(cols + one["col_velocity"] / 10)
    row_step = 1 if taller <= MAX_SEARCH else round(2 * taller)
    col_step = 1 if wider <= MAX_SEARCH else round(2 * wider)
    best, most = (rows, cols), -np.inf
    for down in range(round(rows - taller), round(rows + taller) + 1, row_step):
        for right in range(round(cols - wider), round(cols + wider) + 1, col_step):
            index, score = first, 0.3 * (down * downwards + right * rightwards)
            while index >= 0:
                run, index = runs[index], links[index]
                row, colour = run["row"] - down, packed_colour(run)
                if not 0 <= row < height:
                    continue
                for col in range(max(run["start"] - right, 0), min(run["stop"] - right, width)):
                    score += not differ(before[row, col], colour, tolerance)
            if score > most:
                best, most = (float(down), float(right)), score
    return best


@compiled
def follow(
    now: np.void,
    one: np.void,
    memory: np.void,
    move: tuple[float, float],
    camera: tuple[int, int],
    slack: int,
) -> None:
    """Give a new sighting the history of the instance `one`, given its `move` since then."""
    steps, rate = one["unseen"] + 1, 0.6 if one["age"] else 1.0
    rows, cols = now["row"] - one["row"], now["col"] - one["col"]
    now["row_offset"] = _offset(one["row_offset"] + move[0] - rows, now["height"])
    now["col_offset"] = _offset(one["col_offset"] + move[1] - cols, now["width"])
    now["row_velocity"] = smoothed(one["row_velocity"], move[0] / steps, rate)
    now["col_velocity"] = smoothed(one["col_velocity"], move[1] / steps, rate)
    now["identity"], now["age"] = one["identity"], min(one["age"] + 1, MAX_COUNT)
    in_world = abs(move[0] / steps + camera[0]) + abs(move[1] / steps + camera[1])
    scrolls = camera != (0, 0) and in_world <= 1
    now["still"] = 0
    if (scrolls or has_stood(now, one)) and colour_gap(now, one) <= slack:
        now["still"] = min(one["still"] + 1, MAX_COUNT)
    taller, wider = abs(now["height"] - one["height"]), abs(now["width"] - one["width"])
    both_ends_move = 2 * abs(rows) > taller or 2 * abs(cols) > wider
    memory["has_moved"] = both_ends_move and not scrolls


@compiled
def _offset(offset: float, size: int) -> float:
    offset = min(max((1 - PULL) * offset, -size / 2), size / 2)
    return offset if abs(offset) > 0.02 else 0.0


@compiled
def has_stood(now: np.void, one: np.void) -> bool:
    """Whether two sightings have the same box and the same pose."""
    if now["row"] != one["row"] or now["col"] != one["col"] or size_gap(now, one) > 0:
        return False
    posed = abs(now["fill"] - one["fill"]) + abs(now["slant"] - one["slant"]) / 4
    posed += abs(now["row_lean"] - one["row_lean"]) + abs(now["col_lean"] - one["col_lean"])
    return posed < 0.03


@compiled
def smoothed(velocity: float, move: float, rate: float) -> float:
    """A velocity that has gone a share `rate` of the way to the last move."""
    velocity += rate * (move - velocity)
    return velocity if abs(velocity) > 0.02 else 0.0

"""Regions: the connected patches of one colour that a frame is made of.

Colours count as one if they are within a tolerance, so no palette is needed. The work is done on
runs of pixels within a row, of which a drawn frame has few.
"""

import cv2
import numpy as np

from rollouts.errors import UsageError
from rollouts.scenes import colour_gap
from rollouts.util.compiled import compiled, plain

RUN = np.dtype(
    [(name, np.int32) for name in ("row", "start", "stop", "red", "green", "blue", "region")]
)
REGION = np.dtype(
    [(name, np.int64) for name in ("top", "left", "bottom", "right", "area")]
    + [(name, np.int64) for name in ("red", "green", "blue", "thick", "usual", "fringe")]
)
"""`bottom` and `right` lie just outside. The last three are flags, which segmentation sets."""
NEIGHBOURS = 6
"""The most neighbours of a region that are considered."""


def packed(frame: np.ndarray) -> np.ndarray:
    """Pack a uint8 (H, W, C) frame into uint32 (H, W), with red in the lowest byte."""
    code = cv2.COLOR_RGB2RGBA if frame.shape[2] == 3 else cv2.COLOR_GRAY2RGBA
    return cv2.cvtColor(plain(frame), code).view("<u4")[:, :, 0]


def unpacked(pixels: np.ndarray) -> np.ndarray:
    """The uint8 (H, W, 3) picture of packed (H, W) pixels."""
    return cv2.cvtColor(planes(pixels), cv2.COLOR_RGBA2RGB)


def planes(pixels: np.ndarray) -> np.ndarray:
    """The uint8 (H, W, 4) red, green, blue and alpha bytes of packed (H, W) pixels."""
    return np.ascontiguousarray(pixels, "<u4")[:, :, None].view(np.uint8)


def check_size(pixels: np.ndarray, background: np.ndarray) -> None:
    """Refuse a packed frame of another size than the game's. Compiled code checks no index."""
    if pixels.shape != background.shape:
        raise UsageError(f"Expected frames of {background.shape} px, not {pixels.shape}.")


@compiled
def channels(pixel: np.uint32) -> tuple[np.int64, np.int64, np.int64]:
    value = np.int64(pixel)
    return value & 255, (value >> 8) & 255, (value >> 16) & 255


@compiled
def packed_colour(one: np.void) -> np.uint32:
    """The colour of a run, a region or an instance, as a packed pixel."""
    return np.uint32(one["red"] | one["green"] << 8 | one["blue"] << 16 | 255 << 24)


@compiled
def differ(a: np.uint32, b: np.uint32, tolerance: int) -> bool:
    """Whether two packed pixels differ by more than `tolerance` in some channel."""
    if a == b:
        return False
    (red, green, blue), (other_red, other_green, other_blue) = channels(a), channels(b)
    return max(abs(red - other_red), abs(green - other_green), abs(blue - other_blue)) > tolerance


@compiled
def find_runs(pixels: np.ndarray, tolerance: int) -> tuple[np.ndarray, np.ndarray]:
    """The (n,) runs of packed pixels, and (H + 1,) the index of each row's first.

    A run ends at a pixel that differs from its mean by more than `tolerance` in some channel.
    """
    height, width = pixels.shape
    runs = np.empty(height * width, RUN)
    firsts = np.zeros(height + 1, np.intp)
    count = 0
    for row in range(height):
        line, col = pixels[row], 0
        while col < width:
            start = col
            red = green = blue = 0
            while col < width:
                pixel, length = line[col], col - start
                r, g, b = channels(pixel)
                gap = max(abs(r * length - red), abs(g * length - green), abs(b * length - blue))
                if gap > tolerance * length:
                    break
                first = col
                while col < width and line[col] == pixel:
                    col += 1
                red, green = red + r * (col - first), green + g * (col - first)
                blue += b * (col - first)
            run, length = runs[count], col - start
            run["row"], run["start"], run["stop"] = row, start, col
            run["red"], run["green"], run["blue"] = red // length, green // length, blue // length
            count += 1
        firsts[row + 1] = count
    return runs[:count], firsts


@compiled
def root(parents: np.ndarray, index: int) -> np.intp:
    """The root of an element's tree in a union-find forest."""
    at = np.uintp(index)  # Unsigned indices cannot wrap around, which makes them quicker.
    while np.uintp(parents[at]) != at:
        parents[at] = parents[np.uintp(parents[at])]
        at = np.uintp(parents[at])
    return np.intp(at)


@compiled
def find_regions(runs: np.ndarray, firsts: np.ndarray, tolerance: int) -> np.ndarray:
    """Join runs into (m,) regions, in reading order, and give each run its region's number."""
    parents = np.arange(len(runs))
    for row in range(1, len(firsts) - 1):
        first_above, first = np.uintp(firsts[row - 1]), np.uintp(firsts[row])
        for index in range(first, np.uintp(firsts[row + 1])):
            run = runs[index]
            while runs[first_above]["stop"] < run["start"]:
                first_above += np.uintp(1)
            for above in range(first_above, first):
                if runs[above]["start"] > run["stop"]:
                    break
                if colour_gap(run, runs[above]) <= tolerance:
                    a, b = root(parents, index), root(parents, above)
                    parents[max(a, b)] = min(a, b)
    regions, count = np.empty(len(runs), REGION), 0
    for index, run in enumerate(runs):
        if parents[index] == index:
            run["region"], new = count, regions[count]
            new["top"], new["left"], new["right"] = run["row"], run["start"], run["stop"]
            new["area"] = new["red"] = new["green"] = new["blue"] = 0
            count += 1
        else:
            run["region"] = runs[root(parents, index)]["region"]
        region, length = regions[np.uintp(run["region"])], run["stop"] - run["start"]
        region["left"] = min(region["left"], run["start"])
        region["right"] = max(region["right"], run["stop"])
        region["bottom"] = run["row"] + 1
        region["area"] += length
        region["red"] += run["red"] * length
        region["green"] += run["green"] * length
        region["blue"] += run["blue"] * length
    for region in regions[:count]:
        region["red"] //= region["area"]
        region["green"] //= region["area"]
        region["blue"] //= region["area"]
    return regions[:count]


@compiled
def find_borders(
    runs: np.ndarray, firsts: np.ndarray, wanted: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two (m, most) tables for the bool (m,) `wanted` regions: their first neighbours, followed by
    -1; and the length of the border with each, in pixels."""
    neighbours, lengths = np.full((len(wanted), most), -1), np.zeros((len(wanted), most), np.intp)

    def add(region: np.uintp, other: np.uintp, length: int) -> None:
        if not wanted[region]:
            return
        for slot in range(np.uintp(most)):
            if neighbours[region, slot] < 0 or neighbours[region, slot] == other:
                neighbours[region, slot] = other
                lengths[region, slot] += length
                return

    def meet(a: np.uintp, b: np.uintp, length: int) -> None:
        if a != b:
            add(a, b, length)
            add(b, a, length)

    one = np.uintp(1)
    for row in range(len(firsts) - 1):
        above, first = np.uintp(firsts[max(row - 1, 0)]), np.uintp(firsts[row])
        for index in range(first, np.uintp(firsts[row + 1])):
            run = runs[index]
            if index > first:
                meet(np.uintp(run["region"]), np.uintp(runs[index - one]["region"]), 1)
            while above < first and runs[above]["start"] < run["stop"]:
                other = runs[above]
                shared = min(run["stop"], other["stop"]) - max(run["start"], other["start"])
                meet(np.uintp(run["region"]), np.uintp(other["region"]), shared)
                if other["stop"] > run["stop"]:
                    break
                above += one
    return neighbours, lengths

"""Regions that are only artefacts: blur, JPEG's ringing, and the smear of two pooled frames."""

import numpy as np

from object_recognition.sprites.limits import Limits
from object_recognition.sprites.regions import NEIGHBOURS
from rollouts.scenes import colour_gap
from rollouts.util.compiled import compiled


@compiled
def is_ground_blur(
    index: int,
    regions: np.ndarray,
    small: np.ndarray,
    neighbours: np.ndarray,
    borders: np.ndarray,
    limits: Limits,
) -> bool:
    """Whether a region is the ringing of the ground that it borders most, or a thin blend of two
    grounds that it runs between. One that only touches the second is a thing."""
    region = regions[index]
    first = second = -1
    longest = next_longest = elsewhere = 0
    for slot in range(NEIGHBOURS):
        other, border = neighbours[index, slot], borders[index, slot]
        if other < 0 or small[other]:
            elsewhere += border
        elif border > longest:
            second, next_longest = first, longest
            first, longest = other, border
        elif border > next_longest:
            second, next_longest = other, border
    if first >= 0 and _is_ringing(region, regions[first], limits):
        return True
    if region["thick"] or second < 0:
        return False
    if 2 * next_longest < longest or elsewhere > longest + next_longest:
        return False
    a, b = regions[first], regions[second]
    slack = limits.tolerance if _is_drawn(region, limits) else limits.faint
    return mixes(region, a, b) or _blend_error(region, a, b) <= slack


@compiled
def _is_ringing(region: np.void, ground: np.void, limits: Limits) -> bool:
    """Whether a region is faint and slight, as JPEG's ringing is."""
    if colour_gap(region, ground) > limits.faint or _is_drawn(region, limits):
        return False
    return not region["thick"] or region["area"] <= 2 * limits.thin**2


@compiled
def _is_drawn(region: np.void, limits: Limits) -> bool:
    """Whether a region is a box in a clean frame, and more than a line or a speck."""
    height, width = region["bottom"] - region["top"], region["right"] - region["left"]
    return limits.is_clean and min(height, width) > 1 and region["area"] == height * width > 4


@compiled
def _blend_error(region: np.void, a: np.void, b: np.void) -> float:
    """Grey levels between a region's colour and the nearest weighted mean of two others."""
    red, green, blue = a["red"] - b["red"], a["green"] - b["green"], a["blue"] - b["blue"]
    offset = region["red"] - b["red"], region["green"] - b["green"], region["blue"] - b["blue"]
    weight = (offset[0] * red + offset[1] * green + offset[2] * blue) / max(
        red**2 + green**2 + blue**2, 1
    )
    weight = min(max(weight, 0.0), 1.0)
    return max(
        abs(offset[0] - weight * red),
        abs(offset[1] - weight * green),
        abs(offset[2] - weight * blue),
    )


@compiled
def fades_from(
    core: np.void,
    index: int,
    regions: np.ndarray,
    small: np.ndarray,
    neighbours: np.ndarray,
    limits: Limits,
) -> bool:
    """Whether the region `index` is blur around a `core`.

    Blur is thin, and a blend of the core and a ground, or close to the core where cubic scaling
    overshoots. If it also borders a ground of the core's colour, it is a ring around a hole.
    """
    if regions[index]["thick"]:
        return False
    is_blend = colour_gap(core, regions[index]) <= limits.overshoot
    for ground in neighbours[index]:
        if ground < 0 or small[ground]:
            continue
        if colour_gap(core, regions[ground]) <= limits.tolerance:
            return False
        is_blend |= lies_between(regions[index], core, regions[ground])
    return is_blend


@compiled
def lies_between(region: np.void, a: np.void, b: np.void) -> bool:
    """Whether each channel of a region's colour lies between two others', give or take 2 levels."""
    red = abs(2 * region["red"] - a["red"] - b["red"]) - abs(a["red"] - b["red"])
    green = abs(2 * region["green"] - a["green"] - b["green"]) - abs(a["green"] - b["green"])
    blue = abs(2 * region["blue"] - a["blue"] - b["blue"]) - abs(a["blue"] - b["blue"])
    return max(red, green, blue) <= 4


@compiled
def mixes(region: np.void, a: np.void, b: np.void) -> bool:
    """Whether each channel of a region's colour is that of `a` or of `b`, and not all are `b`'s."""
    return (
        (region["red"] == a["red"] or region["red"] == b["red"])
        and (region["green"] == a["green"] or region["green"] == b["green"])
        and (region["blue"] == a["blue"] or region["blue"] == b["blue"])
        and colour_gap(region, b) > 0
    )

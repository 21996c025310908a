"""Parts: the small regions of a frame, each compared with the map."""

from typing import NamedTuple

import numpy as np

from object_recognition.sprites.blur import fades_from, is_ground_blur, lies_between, mixes
from object_recognition.sprites.limits import Limits
from object_recognition.sprites.map import GROUND, NOBODY, Map, compare, owner_alike, paint
from object_recognition.sprites.regions import NEIGHBOURS, channels, find_borders, find_regions
from rollouts.scenes import colour_gap
from rollouts.util.compiled import compiled

COMMON_SHARE = 0.02
COMMON_LENGTH = 0.5
"""A colour is of the scenery if its small regions fill that share of the frame, and end to end
would be as long as this share of its longer side."""
MOSTLY = 0.75
"""The share of a region that must agree with the map, where noise or scrolling blurs its edges."""


class Parts(NamedTuple):
    """A frame's m regions. One that the map has too is marked as `usual`."""

    runs: np.ndarray
    firsts: np.ndarray
    """(H + 1,): the index of each row's first run."""
    regions: np.ndarray
    is_thing: np.ndarray
    """bool (m,): whether a region is neither ground nor an artefact."""
    blends: np.ndarray
    """bool (m,): whether it has a colour of the scenery: a common one, or one that is beside it."""
    owners: np.ndarray
    """(m,): the map's owner of the pixels that it agrees with."""


@compiled
def find_parts(
    runs: np.ndarray, firsts: np.ndarray, known: Map, limits: Limits, has_scrolled: bool
) -> Parts:
    """Join a frame's runs into regions, and paint the large ones into the map as its ground."""
    regions = find_regions(runs, firsts, limits.tolerance)
    small, painted = np.zeros(len(regions), np.bool_), np.empty(len(regions), np.intp)
    for index, region in enumerate(regions):
        length = max(region["bottom"] - region["top"], region["right"] - region["left"])
        region["thick"], region["fringe"] = region["area"] > limits.thin * length, False
        small[index] = length <= limits.max_side and region["area"] <= limits.max_area
        painted[index] = NOBODY if small[index] else GROUND
    matching, owners = compare(known, runs, small, limits.tolerance)
    paint(known, runs, painted)
    share = 1.0 if limits.is_clean and not has_scrolled else MOSTLY
    for index, region in enumerate(regions):
        region["usual"] = matching[index] >= share * region["area"]
    blends = _have_common_colours(regions, small, known.colours.shape, limits)
    parts = Parts(runs, firsts, regions, small.copy(), blends, owners)
    is_new = small.copy()
    for index, region in enumerate(regions):
        is_new[index] &= not region["usual"] or owners[index] < 0
    neighbours, borders = find_borders(runs, firsts, is_new, NEIGHBOURS)
    _drop_ground(parts, is_new, known, matching, neighbours, borders, limits)
    _recolour_smears(parts, neighbours)
    if not limits.is_clean:
        _drop_halos(parts, known, limits)
    return parts


@compiled
def _have_common_colours(
    regions: np.ndarray, small: np.ndarray, frame_size: tuple[int, int], limits: Limits
) -> np.ndarray:
    """bool (m,): which `small` regions have a colour that many such have."""
    examples, areas = np.empty(len(regions), np.intp), np.zeros(len(regions), np.intp)
    colours, lengths = np.zeros(len(regions), np.intp), np.zeros(len(regions), np.intp)
    count = 0
    for index, region in enumerate(regions):
        if not small[index]:
            continue
        colour = count - 1
        while colour >= 0 and colour_gap(region, regions[examples[colour]]) > limits.tolerance:
            colour -= 1
        if colour < 0:
            colour, examples[count] = count, index
            count += 1
        colours[index] = colour
        areas[colour] += region["area"]
        lengths[colour] += max(region["bottom"] - region["top"], region["right"] - region["left"])
    common = small.copy()
    min_area, min_length = (
        COMMON_SHARE * frame_size[0] * frame_size[1],
        COMMON_LENGTH * max(frame_size),
    )
    for index in range(len(regions)):
        colour = colours[index]
        common[index] &= areas[colour] >= min_area and lengths[colour] >= min_length
    return common


@compiled
def _drop_ground(
    parts: Parts,
    is_new: np.ndarray,
    known: Map,
    matching: np.ndarray,
    neighbours: np.ndarray,
    borders: np.ndarray,
    limits: Limits,
) -> None:
    """Unmark the things that are only ground: a hole in a sprite, a scrap that a sprite cuts off,
    or the ground's own blur. Mark what has the colour of the ground, or of a still thing, nearby.
    """
    _, _, regions, is_thing, blends, owners = parts
    small, stands = is_thing.copy(), np.zeros(max(owners.max(), 0) + 1, np.bool_)
    for index in range(len(regions)):
        if small[index] and not is_new[index]:
            stands[owners[index]] = True
    is_like_ground = np.zeros(len(regions), np.bool_)
    for index, region in enumerate(regions):
        if is_new[index]:
            nearby = owner_alike(known, region, limits.tolerance)
            is_like_ground[index] = nearby == GROUND
            blends[index] |= nearby == GROUND or (0 <= nearby < len(stands) and stands[nearby])
    for index, region in enumerate(regions):
        if not is_new[index]:
            continue
        outline = at_sprites = 0
        for slot in range(NEIGHBOURS):
            other, border = neighbours[index, slot], borders[index, slot]
            outline += border
            if not is_like_ground[index] or other < 0 or not small[other] or blends[other]:
                continue
            if not fades_from(region, other, regions, small, neighbours, limits):
                at_sprites += border
        if 2 * region["area"] <= limits.min_thin * outline:  # a ring or a curve
            region["thick"] = False
        is_hole = 2 * at_sprites > outline
        if is_hole or is_ground_blur(index, regions, small, neighbours, borders, limits):
            is_thing[index] = False
    for index, region in enumerate(regions):
        if owners[index] == GROUND and matching[index] >= MOSTLY * region["area"]:
            for slot in range(NEIGHBOURS):
                other = neighbours[index, slot]
                if other >= 0 and is_thing[other] and 2 * matching[other] < regions[other]["area"]:
                    is_thing[index] = False


@compiled
def _drop_halos(parts: Parts, known: Map, limits: Limits) -> None:
    """Unmark the blur and the ringing around things in a noisy frame: what differs from the map by
    less than half as much as a region close to it does, and is thin or faint."""
    runs, _, regions, is_thing, _, _ = parts
    contrasts = np.zeros(len(regions), np.intp)
    for run in runs:
        red, green, blue = channels(known.colours[run["row"], run["start"]])
        gap = max(abs(run["red"] - red), abs(run["green"] - green), abs(run["blue"] - blue))
        contrasts[run["region"]] = max(contrasts[run["region"]], gap)
    new = [i for i in range(len(regions)) if is_thing[i] and not regions[i]["usual"]]
    for index in new:
        halo = regions[index]
        if halo["thick"] and contrasts[index] > 2 * limits.faint:
            continue
        for other in new:
            core = regions[other]
            rows = max(core["top"] - halo["bottom"], halo["top"] - core["bottom"])
            cols = max(core["left"] - halo["right"], halo["left"] - core["right"])
            if max(rows, cols) <= 2 * limits.max_gap and contrasts[other] > 2 * contrasts[index]:
                is_thing[index] = False
                break


@compiled
def _recolour_smears(parts: Parts, neighbours: np.ndarray) -> None:
    """Where a thing was in only one of two pooled frames, each channel is the thing's or the
    scenery's. Such a region takes the thing's colour. A thin one whose colour is any blend of the
    two is blur, and is marked as a `fringe`."""
    _, _, regions, is_thing, blends, _ = parts
    for index, region in enumerate(regions):
        if not is_thing[index]:
            continue
        for first in range(NEIGHBOURS):
            core = neighbours[index, first]
            if core < 0 or not is_thing[core]:
                continue
            may_blur = not region["thick"] and region["usual"] == regions[core]["usual"]
            for second in range(NEIGHBOURS):
                ground = neighbours[index, second]
                if ground < 0 or ground == core or (is_thing[ground] and not blends[ground]):
                    continue
                if may_blur and lies_between(region, regions[core], regions[ground]):
                    region["fringe"] = True
                if mixes(region, regions[core], regions[ground]):
                    region["red"], region["green"] = regions[core]["red"], regions[core]["green"]
                    region["blue"], blends[index] = regions[core]["blue"], blends[core]

"""Blobs: the parts that lie together in one frame, of whatever colours."""

import numpy as np

from object_recognition.sprites.limits import Limits, fits
from object_recognition.sprites.map import Map
from object_recognition.sprites.parts import Parts, find_parts
from object_recognition.sprites.regions import REGION, find_runs, root
from rollouts.scenes import INSTANCE, SCENERY, SETTLED, colour_gap
from rollouts.util.compiled import compiled

FRINGE_WEIGHT = 1 / 30
"""The weight of a pixel of blur in a blob's mean colour."""


@compiled
def blobs_of_frame(
    pixels: np.ndarray, known: Map, limits: Limits
) -> tuple[np.ndarray, np.ndarray, int]:
    """The fields of a packed frame's `Segmentation`."""
    runs, firsts = find_runs(pixels, limits.tolerance)
    parts = find_parts(runs, firsts, known, limits, np.bool_(False))
    numbers, count, dropped = group(parts, parts.is_thing, limits)
    blobs = describe(parts, numbers, count)
    for index, region in enumerate(parts.regions):
        if numbers[index] >= 0 and region["usual"]:
            blobs[numbers[index]]["still"] = SETTLED
    for run in runs:
        run["region"] = numbers[run["region"]]
    return blobs, runs, dropped


@compiled
def group(parts: Parts, chosen: np.ndarray, limits: Limits) -> tuple[np.ndarray, int, int]:
    """Join the bool (m,) `chosen` regions that lie close together into blobs.

    Gives the (m,) number of each region's blob, or -1; the count of blobs; and how many more, the
    smallest, there was no room for.
    """
    runs, firsts, regions, _, blends, _ = parts
    parents, boxes, gap = np.arange(len(regions)), regions.copy(), limits.max_gap
    earlier, count = np.empty(len(runs), np.intp), 0
    for index, run in enumerate(runs):
        a = np.intp(run["region"])
        if not chosen[a]:
            continue
        nearest = firsts[max(run["row"] - gap - 1, 0)]
        for back in range(count - 1, -1, -1):
            if earlier[back] < nearest:
                break
            other = runs[earlier[back]]
            b = np.intp(other["region"])
            if a == b or other["start"] > run["stop"] + gap or other["stop"] < run["start"] - gap:
                continue
            if _may_join(regions[a], regions[b], blends[a] or blends[b], limits):
                whole, part = root(parents, a), root(parents, b)
                whole, part = min(whole, part), max(whole, part)
                if whole != part and fits(boxes[whole], boxes[part], limits):
                    parents[part] = whole
                    _take_in(boxes[whole], boxes[part])
        earlier[count] = index
        count += 1
    return _numbered(parents, boxes, chosen, limits)


@compiled
def _may_join(a: np.void, b: np.void, blends: bool, limits: Limits) -> bool:
    """Whether two close regions are of one blob. What is in the map never joins what is not. Two
    colours do not join if one `blends` with the scenery, or is a still bar, as a gauge is."""
    if a["usual"] != b["usual"]:
        return False
    if colour_gap(a, b) <= limits.tolerance:
        return True
    if not limits.is_clean and (a["fringe"] or b["fringe"]):
        return True
    return not blends and not (a["usual"] and (_is_bar(a) or _is_bar(b)))


@compiled
def _is_bar(region: np.void) -> bool:
    height, width = region["bottom"] - region["top"], region["right"] - region["left"]
    is_long = max(height, width) >= 3 * min(height, width)
    return bool(region["thick"]) and is_long and region["area"] == height * width


@compiled
def _take_in(whole: np.void, part: np.void) -> None:
    """Widen a region's box by that of a later one."""
    whole["left"] = min(whole["left"], part["left"])
    whole["right"] = max(whole["right"], part["right"])
    whole["bottom"] = max(whole["bottom"], part["bottom"])
    whole["area"] += part["area"]


@compiled
def _numbered(
    parents: np.ndarray, boxes: np.ndarray, chosen: np.ndarray, limits: Limits
) -> tuple[np.ndarray, int, int]:
    """Number the trees of a union-find forest of regions, as `group` returns them."""
    areas, count = np.zeros(len(parents), np.intp), 0
    for index in range(len(parents)):
        if chosen[index] and parents[index] == index and boxes[index]["area"] >= limits.min_area:
            areas[index] = boxes[index]["area"]
            count += 1
    dropped = max(count - limits.max_blobs, 0)
    if dropped:
        for index in np.argsort(-areas, kind="mergesort")[limits.max_blobs :]:
            areas[index] = 0
    numbers, count = np.full(len(parents), -1), 0
    for index in range(len(parents)):
        if areas[index]:
            numbers[index] = count
            count += 1
        elif chosen[index]:
            numbers[index] = numbers[root(parents, index)]
    return numbers, count, dropped


@compiled
def describe(parts: Parts, numbers: np.ndarray, count: int) -> np.ndarray:
    """Measure groups of regions, given the (m,) number of each region's group, or -1.

    Gives `INSTANCE` (count,) without any history. A group with no region has a height of 0.
    """
    blobs, blends = np.zeros(count, INSTANCE), parts.blends
    boxes, colours = np.zeros(count, REGION), np.zeros((count, 5))
    for index, region in enumerate(parts.regions):
        number = numbers[index]
        if number < 0:
            continue
        if boxes[number]["area"]:
            _take_in(boxes[number], region)
        else:
            boxes[number] = region
        weight = region["area"] * (FRINGE_WEIGHT if region["fringe"] else 1.0)
        colours[number, 0] += weight * region["red"]
        colours[number, 1] += weight * region["green"]
        colours[number, 2] += weight * region["blue"]
        colours[number, 3] += weight * blends[index]
        colours[number, 4] += weight
    moments = np.zeros((count, 3))
    for run in parts.runs:
        number = numbers[run["region"]]
        if number >= 0:
            box, length = boxes[number], run["stop"] - run["start"]
            row = run["row"] + 0.5 - (box["top"] + box["bottom"]) / 2
            col = run["start"] + length / 2 - (box["left"] + box["right"]) / 2
            moments[number, 0] += length * row
            moments[number, 1] += length * col
            moments[number, 2] += length * row * col
    for number, blob in enumerate(blobs):
        box = boxes[number]
        area, weight = box["area"], colours[number, 4]
        if not area:
            continue
        height, width = box["bottom"] - box["top"], box["right"] - box["left"]
        blob["height"], blob["width"], blob["fill"] = height, width, area / (height * width)
        blob["row"], blob["col"] = box["top"] + (height - 1) / 2, box["left"] + (width - 1) / 2
        rows, cols = moments[number, 0] / area, moments[number, 1] / area
        blob["row_lean"], blob["col_lean"] = rows / height, cols / width
        blob["slant"] = 12 * (moments[number, 2] / area - rows * cols) / (height * width)
        blob["red"] = round(colours[number, 0] / weight)
        blob["green"] = round(colours[number, 1] / weight)
        blob["blue"] = round(colours[number, 2] / weight)
        blob["label"], blob["blends"] = SCENERY, 2 * colours[number, 3] > weight
    return blobs

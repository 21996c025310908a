"""The blobs of objects stored before version 5, whose agents play with them.

Small regions are joined into blobs: pieces of one colour that lie close together, and thin regions
with what they run along. A sprite of several colours is therefore several blobs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from object_recognition.legacy.blob_tracker import BlobTracker
from object_recognition.sprites.blur import fades_from, is_ground_blur, lies_between, mixes
from object_recognition.sprites.limits import Limits, fits
from object_recognition.sprites.regions import (
    NEIGHBOURS,
    REGION,
    channels,
    check_size,
    find_borders,
    find_regions,
    find_runs,
    root,
)
from object_recognition.sprites.segmentation import Segmentation, Segmenter
from rollouts.scenes import INSTANCE, SCENERY, SETTLED, colour_gap
from rollouts.util.compiled import compiled


@dataclass(frozen=True)
class BlobSegmenter(Segmenter):
    """A `Segmenter` with no map but its fixed background."""

    finds_sprites: ClassVar[bool] = False

    def tracker(self) -> BlobTracker:
        return BlobTracker(self)

    def __call__(self, pixels: np.ndarray) -> Segmentation:
        check_size(pixels, self.background)
        limits = self.limits
        runs, firsts = find_runs(pixels, limits.tolerance)
        regions = find_regions(runs, firsts, limits.tolerance)
        small = _mark(regions, runs, self.background, limits)
        neighbours, borders = find_borders(runs, firsts, small, NEIGHBOURS)
        small &= ~_ground_showing(regions, small, neighbours, borders, limits)
        parents, boxes = np.arange(len(regions)), regions.view(np.int64).copy().view(REGION)
        _join_smears(regions, small, neighbours, parents, boxes, limits)
        _join_thin(regions, small, neighbours, borders, parents, boxes, limits)
        _join_close(runs, firsts, regions, small, parents, boxes, limits)
        areas = np.where(small & (parents == np.arange(len(parents))), boxes["area"], 0)
        kept = np.flatnonzero(areas >= limits.min_area)
        if dropped := max(len(kept) - limits.max_blobs, 0):
            kept = np.sort(kept[np.argsort(-areas[kept], kind="stable")[: limits.max_blobs]])
        return Segmentation(_describe(kept, boxes, parents, regions, runs), runs, dropped)


@compiled
def _mark(
    regions: np.ndarray, runs: np.ndarray, background: np.ndarray, limits: Limits
) -> np.ndarray:
    """Set which regions are `thick`, and which `usual`. Gives bool (m,): which are no ground."""
    matching, small = np.zeros(len(regions), np.intp), np.zeros(len(regions), np.bool_)
    for run in runs:
        pixel = background[run["row"], (run["start"] + run["stop"]) // 2]
        red, green, blue = channels(pixel)
        gap = max(abs(red - run["red"]), abs(green - run["green"]), abs(blue - run["blue"]))
        if pixel and gap <= limits.tolerance:
            matching[run["region"]] += run["stop"] - run["start"]
    for index, region in enumerate(regions):
        length = max(region["bottom"] - region["top"], region["right"] - region["left"])
        region["fringe"] = False
        region["usual"] = 4 * matching[index] > 3 * region["area"]
        region["thick"] = region["area"] > limits.thin * length
        small[index] = length <= limits.max_side and region["area"] <= limits.max_area
    return small


@compiled
def _ground_showing(
    regions: np.ndarray,
    small: np.ndarray,
    neighbours: np.ndarray,
    borders: np.ndarray,
    limits: Limits,
) -> np.ndarray:
    """bool (m,): which of the `small` are holes in sprites, or the ground's own ringing and blur.

    What lies within its own blur is no hole, though in a grey frame some ground may have its level.
    """
    grounds = np.flatnonzero(~small)
    showing = np.zeros(len(small), np.bool_)
    for index, region in enumerate(regions):
        if not small[index]:
            continue
        enclosed = outline = 0
        for slot in range(NEIGHBOURS):
            other = neighbours[index, slot]
            outline += borders[index, slot]
            if other < 0 or not small[other]:
                continue
            if not fades_from(region, other, regions, small, neighbours, limits):
                enclosed += borders[index, slot]
        if 2 * region["area"] <= limits.min_thin * outline:  # a ring or a curve
            region["thick"] = False
        if 2 * enclosed > outline:
            for ground in grounds:
                showing[index] |= colour_gap(region, regions[ground]) <= limits.tolerance
        if not showing[index]:
            showing[index] = is_ground_blur(index, regions, small, neighbours, borders, limits)
    return showing


@compiled
def _join(a: int, b: int, parents: np.ndarray, boxes: np.ndarray, limits: Limits) -> None:
    """Join two regions into one blob, unless both are thick and their colours differ."""
    a, b = root(parents, a), root(parents, b)
    whole, part = boxes[min(a, b)], boxes[max(a, b)]
    if whole["thick"] and part["thick"] and colour_gap(whole, part) > limits.tolerance:
        return
    if a != b and whole["usual"] == part["usual"] and fits(whole, part, limits):
        parents[max(a, b)] = min(a, b)
        if part["thick"]:
            whole["red"], whole["green"], whole["blue"] = part["red"], part["green"], part["blue"]
            whole["thick"] = True
        whole["left"] = min(whole["left"], part["left"])
        whole["right"] = max(whole["right"], part["right"])
        whole["bottom"] = max(whole["bottom"], part["bottom"])
        whole["area"] += part["area"]


@compiled
def _join_smears(
    regions: np.ndarray,
    small: np.ndarray,
    neighbours: np.ndarray,
    parents: np.ndarray,
    boxes: np.ndarray,
    limits: Limits,
) -> None:
    """Where an object was in only one of two pooled frames, each channel is the object's or the
    ground's. Such a region joins the object, and takes its colour. A thin one whose colour is
    any blend of the two is blur, and is marked as a `fringe`."""
    for index, region in enumerate(regions):
        for core in neighbours[index]:
            if core < 0 or not small[core] or not small[index]:
                continue
            may_blur = not region["thick"] and region["usual"] == regions[core]["usual"]
            for ground in neighbours[index]:
                if ground < 0 or small[ground]:
                    continue
                if may_blur and lies_between(region, regions[core], regions[ground]):
                    region["fringe"] = True
                if mixes(region, regions[core], regions[ground]):
                    for one in (region, boxes[index]):
                        one["red"], one["green"] = regions[core]["red"], regions[core]["green"]
                        one["blue"] = regions[core]["blue"]
                    _join(index, np.intp(core), parents, boxes, limits)


@compiled
def _join_thin(
    regions: np.ndarray,
    small: np.ndarray,
    neighbours: np.ndarray,
    borders: np.ndarray,
    parents: np.ndarray,
    boxes: np.ndarray,
    limits: Limits,
) -> None:
    """A thin region joins all the thin ones that it runs along, and one thick one."""
    for index, region in enumerate(regions):
        if region["thick"] or not small[index]:
            continue
        outline = 2 * (region["bottom"] - region["top"] + region["right"] - region["left"])
        thick, longest = np.intp(-1), 0
        for slot in range(NEIGHBOURS):
            other, border = np.intp(neighbours[index, slot]), borders[index, slot]
            if other < 0 or not small[other] or border < limits.min_border * outline:
                continue
            if not regions[other]["thick"]:
                _join(index, other, parents, boxes, limits)
            elif border > longest and regions[other]["usual"] == region["usual"]:
                thick, longest = other, border
        if thick >= 0:
            _join(index, thick, parents, boxes, limits)


@compiled
def _join_close(
    runs: np.ndarray,
    firsts: np.ndarray,
    regions: np.ndarray,
    small: np.ndarray,
    parents: np.ndarray,
    boxes: np.ndarray,
    limits: Limits,
) -> None:
    """Pieces of one colour join across small gaps, and so do specks of any."""
    gap = limits.max_gap
    if not gap:
        return
    for row in range(len(firsts) - 1):
        for near in range(max(row - gap - 1, 0), row + 1):
            first = firsts[near]
            for run in runs[firsts[row] : firsts[row + 1]]:
                if not small[run["region"]]:
                    continue
                while runs[first]["stop"] < run["start"] - gap:
                    first += 1
                for other in runs[first : firsts[near + 1]]:
                    if other["start"] > run["stop"] + gap:
                        break
                    a, b = np.intp(run["region"]), np.intp(other["region"])
                    if a == b or not small[b]:
                        continue
                    are_specks = max(regions[a]["area"], regions[b]["area"]) <= limits.thin**2
                    if are_specks or colour_gap(run, other) <= limits.tolerance:
                        _join(a, b, parents, boxes, limits)


@compiled
def _describe(
    kept: np.ndarray, boxes: np.ndarray, parents: np.ndarray, regions: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """The blobs whose roots are `kept`. Each run is given the number of its blob, or -1."""
    numbers = np.full(len(regions), -1)
    for number, index in enumerate(kept):
        numbers[index] = number
    colours, moments = np.zeros((len(kept), 4)), np.zeros((len(kept), 3))
    for index, region in enumerate(regions):
        numbers[index] = numbers[root(parents, index)]
        if numbers[index] >= 0:
            weight = region["area"] / (30 if region["fringe"] else 1)
            sums = colours[numbers[index]]
            sums[0] += weight * region["red"]
            sums[1] += weight * region["green"]
            sums[2] += weight * region["blue"]
            sums[3] += weight
    for run in runs:
        run["region"] = numbers[run["region"]]
        if run["region"] >= 0:
            box = boxes[kept[run["region"]]]
            sums = moments[run["region"]]
            length = run["stop"] - run["start"]
            row = (run["row"] + 0.5 - box["top"]) / (box["bottom"] - box["top"]) - 0.5
            col = (run["start"] + length / 2 - box["left"]) / (box["right"] - box["left"]) - 0.5
            sums[0] += length * row
            sums[1] += length * col
            sums[2] += length * row * col
    blobs = np.zeros(len(kept), INSTANCE)
    for index in range(len(kept)):
        box = boxes[kept[index]]
        blob, colour, sums = blobs[index], colours[index], moments[index]
        area = box["area"]
        blob["height"], blob["width"] = box["bottom"] - box["top"], box["right"] - box["left"]
        blob["row"] = (box["top"] + box["bottom"] - 1) / 2
        blob["col"] = (box["left"] + box["right"] - 1) / 2
        blob["fill"] = area / (np.int64(blob["height"]) * blob["width"])
        blob["row_lean"], blob["col_lean"] = sums[0] / area, sums[1] / area
        blob["slant"] = 12 * (sums[2] / area - sums[0] * sums[1] / area**2)
        blob["red"], blob["green"] = round(colour[0] / colour[3]), round(colour[1] / colour[3])
        blob["blue"], blob["label"] = round(colour[2] / colour[3]), SCENERY
        blob["still"] = SETTLED if box["usual"] else 0
    return blobs

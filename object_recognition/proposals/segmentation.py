"""Segmenting one frame into blobs.

Large regions are the ground. The small ones are joined into blobs: pieces of one colour that lie
close together, and thin regions with what they run along. That joins a sprite's stripes, and the
fringes that blur and frame pooling give it, but not two things that merely touch. Where a game has
a background that stands still, what is part of it is never joined to what is not. None is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from object_recognition.proposals.regions import (
    REGION,
    channels,
    find_borders,
    find_regions,
    find_runs,
    packed,
    root,
)
from object_recognition.settings import ProposalSettings
from rollouts.errors import UsageError
from rollouts.scenes import INSTANCE, SCENERY, SETTLED, colour_gap
from rollouts.settings import Settings, StoredConstant
from rollouts.util.compiled import compiled

NEIGHBOURS = 6
"""The most neighbours of a region that are considered."""
TOLERANCES = StoredConstant("proposals.tolerances", (6, 12, 18, 26, 36, 48))
"""Grey levels within which colours may count as one. The least that suits a game is used."""
STABLE_SHARE = 0.75
"""A tolerance suits a game if the next leaves at least this share of the regions."""
BACKGROUND_SHARE = 0.6
"""The share of frames in which a pixel must have one colour to be part of the background."""
MAX_RINGING = StoredConstant("proposals.max_ringing", 12)
"""The most grey levels beyond the tolerance within which a speck or a line is JPEG's ringing."""
MAX_FAINT = StoredConstant("proposals.max_faint", 48)
"""Grey levels from the ground beyond which no region counts as ringing."""
MAX_OVERSHOOT = StoredConstant("proposals.max_overshoot", 24)
"""Grey levels by which cubic scaling may overshoot at an edge."""
NOISY_TOLERANCE = StoredConstant("proposals.noisy_tolerance", 12)
"""The tolerance above which frames count as noisy."""
MIN_NOISY_AREA = StoredConstant("proposals.min_noisy_area", 3)
"""The fewest pixels of a blob in a noisy frame."""
MAX_GAP = StoredConstant("proposals.max_gap", 0.01)
"""The widest gap between pieces of one object, as a share of the frame's longer side."""
THIN = StoredConstant("proposals.thin", 0.012)
"""The greatest thickness of a stripe or a fringe, as a share of the frame's longer side."""
MIN_THIN = StoredConstant("proposals.min_thin", 1.3)
"""The thickness, in pixels, up to which a region is thin however small the frame is."""
MIN_BORDER = StoredConstant("proposals.min_border", 0.2)
"""The share of a thin region's outline that a neighbour must border to be joined to it."""
COLOUR_SLACK = StoredConstant("proposals.colour_slack", 24)
"""Grey levels, beyond the tolerance, by which an instance's colour may vary."""
MAX_SIZE_GAP = StoredConstant("classes.max_size_gap", 0.3)
"""The greatest `size_gap` between two instances of one appearance."""


class Limits(NamedTuple):
    """The thresholds of segmentation, in the pixels and grey levels of one game."""

    tolerance: int
    faint: int
    """Grey levels from the neighbouring ground up to which a region may be JPEG's ringing."""
    is_clean: bool
    overshoot: int
    max_side: float
    max_area: float
    min_area: int
    max_gap: int
    thin: float
    min_thin: float
    min_border: float
    max_blobs: int


class Segmentation(NamedTuple):
    blobs: np.ndarray
    """The blobs as `INSTANCE` (n,), in reading order, without any history."""
    runs: np.ndarray
    """The frame's `RUN` array. The `region` of each run is its blob's index, or -1."""
    dropped: int
    """How many of the smallest blobs there was no room for."""

    def mask(self, index: int) -> np.ndarray:
        """The bool (height, width) mask of a blob's pixels within its box."""
        runs = self.runs[self.runs["region"] == index]
        blob, top, left = self.blobs[index], runs["row"].min(), runs["start"].min()
        mask = np.zeros((blob["height"], blob["width"]), bool)
        for row, start, stop in runs[["row", "start", "stop"]].tolist():
            mask[row - top, start - left : stop - left] = True
        return mask


@dataclass(frozen=True)
class Segmenter:
    """Segments the frames of one game."""

    settings: Settings
    tolerance: int
    """Grey levels within which colours count as one."""
    background: np.ndarray
    """Packed (H, W): what usually shows at each pixel, or 0 where nothing does."""
    shows_vanishing: bool = True
    """Whether an instance that is lost stays listed until it counts as vanished, however short the
    `patience`. False in objects stored before version 4, whose agents never saw that."""

    @classmethod
    def fitted(cls, frames: Sequence[np.ndarray], settings: Settings) -> "Segmenter":
        """Choose the tolerance and the background from a sample of uint8 (H, W, C) frames."""
        sample = frames[:: max(len(frames) // 8, 1)]
        tolerance = _choose_tolerance(sample, settings.constant(TOLERANCES))
        median = median_frame(frames)
        gaps = (cv2.absdiff(frame, median).reshape(median.shape) for frame in frames)
        agree = sum(reduce(np.maximum, gap.transpose(2, 0, 1)) <= tolerance for gap in gaps)
        usual = agree >= BACKGROUND_SHARE * len(frames)
        return cls(settings, tolerance, np.where(usual, packed(median), 0))

    @cached_property
    def slack(self) -> int:
        """Grey levels by which an instance's colour may vary, and still be the same."""
        return self.tolerance + self.settings.constant(COLOUR_SLACK)

    @cached_property
    def size_slack(self) -> float:
        """The `size_gap` by which an instance's size may vary, and still be the same."""
        return self.settings.constant(MAX_SIZE_GAP)

    @cached_property
    def limits(self) -> Limits:
        config, constant = self.settings[ProposalSettings], self.settings.constant
        side = max(self.background.shape)
        faint = self.tolerance + min(self.tolerance, constant(MAX_RINGING))
        is_noisy = self.tolerance > constant(NOISY_TOLERANCE)
        return Limits(
            tolerance=self.tolerance,
            faint=min(faint, max(constant(MAX_FAINT), self.tolerance)),
            is_clean=self.tolerance == constant(TOLERANCES)[0],
            overshoot=constant(MAX_OVERSHOOT),
            max_side=config.max_side * side,
            max_area=config.max_area * side**2,
            min_area=constant(MIN_NOISY_AREA) if is_noisy else 1,
            max_gap=int(constant(MAX_GAP) * side),
            thin=max(constant(THIN) * side, constant(MIN_THIN)),
            min_thin=constant(MIN_THIN),
            min_border=constant(MIN_BORDER),
            max_blobs=config.max_instances,
        )

    def is_ground(self, instance: np.void) -> bool:
        """Whether an instance has the background's median colour, as a hole in a wall has."""
        colour = np.median(self.background.view(np.uint8).reshape(-1, 4)[:, :3], axis=0)
        levels = [instance[name] for name in ("red", "green", "blue")]
        return bool(np.abs(colour - levels).max() <= self.tolerance)

    def __call__(self, pixels: np.ndarray) -> Segmentation:
        """Segment a `packed` frame. Blobs that are part of the background count as still."""
        if pixels.shape != self.background.shape:  # compiled code checks no index
            raise UsageError(f"Expected frames of {self.background.shape} px, not {pixels.shape}.")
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


def median_frame(frames: Sequence[np.ndarray]) -> np.ndarray:
    """The median of uint8 (H, W, C) frames. Between two middle levels it takes the higher."""
    return np.sort(np.stack(frames, axis=-1), kind="stable")[..., len(frames) // 2].copy()


def _choose_tolerance(frames: Sequence[np.ndarray], tolerances: Sequence[int]) -> int:
    """The least tolerance beyond which the uint8 (H, W, C) frames' regions hardly get fewer.

    Noise and compression make many regions that differ little, and a drawing has none such.
    """
    counts = []
    for tolerance in tolerances:
        tables = (find_runs(packed(frame), tolerance) for frame in frames)
        counts.append(sum(len(find_regions(*table, tolerance)) for table in tables))
    for tolerance, (count, fewer) in zip(tolerances, pairwise(counts), strict=False):
        pixels = len(frames) * frames[0].shape[0] * frames[0].shape[1]
        hardly_fewer = fewer >= STABLE_SHARE * count - 3 * len(frames)
        if hardly_fewer and count < pixels / 10:
            return tolerance
    return tolerances[-1]


@compiled
def _fits(a: np.void, b: np.void, limits: Limits) -> bool:
    """Whether the box around two regions could be an object's."""
    height = max(a["bottom"], b["bottom"]) - min(a["top"], b["top"])
    width = max(a["right"], b["right"]) - min(a["left"], b["left"])
    return max(height, width) <= limits.max_side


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
            if not _fades_from(region, other, regions, small, neighbours, limits):
                enclosed += borders[index, slot]
        if 2 * region["area"] <= limits.min_thin * outline:  # a ring or a curve
            region["thick"] = False
        if 2 * enclosed > outline:
            for ground in grounds:
                showing[index] |= colour_gap(region, regions[ground]) <= limits.tolerance
        if not showing[index]:
            showing[index] = _is_ground_blur(index, regions, small, neighbours, borders, limits)
    return showing


@compiled
def _is_ground_blur(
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
    return _mixes(region, a, b) or _blend_error(region, a, b) <= slack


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
def _fades_from(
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
        is_blend |= _lies_between(regions[index], core, regions[ground])
    return is_blend


@compiled
def _lies_between(region: np.void, a: np.void, b: np.void) -> bool:
    """Whether each channel of a region's colour lies between two others', give or take 2 levels."""
    red = abs(2 * region["red"] - a["red"] - b["red"]) - abs(a["red"] - b["red"])
    green = abs(2 * region["green"] - a["green"] - b["green"]) - abs(a["green"] - b["green"])
    blue = abs(2 * region["blue"] - a["blue"] - b["blue"]) - abs(a["blue"] - b["blue"])
    return max(red, green, blue) <= 4


@compiled
def _join(a: int, b: int, parents: np.ndarray, boxes: np.ndarray, limits: Limits) -> None:
    """Join two regions into one blob, unless both are thick and their colours differ."""
    a, b = root(parents, a), root(parents, b)
    whole, part = boxes[min(a, b)], boxes[max(a, b)]
    if whole["thick"] and part["thick"] and colour_gap(whole, part) > limits.tolerance:
        return
    if a != b and whole["usual"] == part["usual"] and _fits(whole, part, limits):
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
                if may_blur and _lies_between(region, regions[core], regions[ground]):
                    region["fringe"] = True
                if _mixes(region, regions[core], regions[ground]):
                    for one in (region, boxes[index]):
                        one["red"], one["green"] = regions[core]["red"], regions[core]["green"]
                        one["blue"] = regions[core]["blue"]
                    _join(index, np.intp(core), parents, boxes, limits)


@compiled
def _mixes(region: np.void, a: np.void, b: np.void) -> bool:
    """Whether each channel of a region's colour is that of `a` or of `b`, and not all are `b`'s."""
    return (
        (region["red"] == a["red"] or region["red"] == b["red"])
        and (region["green"] == a["green"] or region["green"] == b["green"])
        and (region["blue"] == a["blue"] or region["blue"] == b["blue"])
        and colour_gap(region, b) > 0
    )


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

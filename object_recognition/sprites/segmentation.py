"""How the frames of one game are cut into things: its colour tolerance and its first map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from object_recognition.settings import ProposalSettings
from object_recognition.sprites.blobs import blobs_of_frame
from object_recognition.sprites.limits import Limits
from object_recognition.sprites.map import Map
from object_recognition.sprites.regions import check_size, find_regions, find_runs, packed
from object_recognition.sprites.tiles import Tiles, TileTracker
from object_recognition.sprites.tracker import InstanceTracker, SpriteTracker
from rollouts.settings import Settings, StoredConstant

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
"""Before version 5, the share of a thin region's outline that a neighbour borders to join it."""
PATIENCE = StoredConstant("proposals.patience", 8)
"""Steps for which an instance may be out of sight and keep its identity."""
COLOUR_SLACK = StoredConstant("proposals.colour_slack", 24)
"""Grey levels, beyond the tolerance, by which an instance's colour may vary."""
MAX_SIZE_GAP = StoredConstant("classes.max_size_gap", 0.3)
"""The greatest `size_gap` between two instances of one appearance."""


class Segmentation(NamedTuple):
    blobs: np.ndarray
    """The blobs as `INSTANCE` (n,), in reading order, without any history."""
    runs: np.ndarray
    """The frame's `RUN` array. The `region` of each run is its blob's index, or -1."""
    dropped: int
    """How many of the smallest blobs there was no room for."""

    def mask(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """The bool (height, width) mask of the blobs' pixels within a box. Those that are part of
        the background count only if there are no others."""
        runs = self.runs[(self.runs["row"] >= top) & (self.runs["row"] < top + height)]
        runs = runs[(runs["region"] >= 0) & (runs["stop"] > left) & (runs["start"] < left + width)]
        is_new = self.blobs["still"][runs["region"]] == 0
        mask = np.zeros((height, width), bool)
        for row, start, stop in runs[is_new | ~is_new.any()][["row", "start", "stop"]].tolist():
            mask[row - top, max(start - left, 0) : stop - left] = True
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
    tiles: Tiles | None = None
    """The pieces of the map that have been found to vanish one by one."""
    finds_sprites: ClassVar[bool] = True
    """False in objects stored before version 5: see `legacy/blobs.py`."""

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
            max_move=config.max_move * side,
            slack=self.slack,
            patience=constant(PATIENCE),
        )

    @cached_property
    def _tile_tracker(self) -> TileTracker | None:
        tiles = self.lifted_tiles
        return TileTracker(tiles, self.limits, self.settings) if tiles else None

    @property
    def lifted_tiles(self) -> Tiles | None:
        return self.tiles if self.tiles and self.tiles.are_lifted else None

    def tracker(self) -> InstanceTracker:
        """What follows the things of this game from frame to frame."""
        return SpriteTracker(self.background, self.lifted_tiles, self.limits, self.settings)

    def __call__(self, pixels: np.ndarray) -> Segmentation:
        """Segment a `packed` frame by itself. Things that touch are then one blob, unless one is
        part of the background, in which case it counts as still. Tiles are left out."""
        check_size(pixels, self.background)
        if self._tile_tracker:
            pixels, _ = self._tile_tracker.lift(pixels)
        return Segmentation(*blobs_of_frame(pixels, Map.of(self.background), self.limits))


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

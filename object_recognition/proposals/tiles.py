"""Finding where the map is made of tiles.

Bricks that touch make one region. They show what they are by vanishing, one at a time, beside
something that moves. The holes give their size and spacing, and that gives the unbroken ones.

A thing that passes over the map, appears on it or changes its colour seems to open holes too. So
the holes must show the ground, and what vanishes must stay away.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress, islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from object_recognition.settings import GridSettings
from object_recognition.sprites.segmentation import median_frame
from object_recognition.sprites.tiles import Tiles, pixels_at
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.steps import Rollouts
from rollouts.tracks import differences, look_ahead

MIN_GROUND_SHARE = 0.05
"""A colour that fills less of a game's first frame is that of some object, and not the ground."""
MIN_CLUSTER_SHARE = 0.2
"""The share of the alike holes that must lie together. Scattered holes are of no wall."""
RETURN_STEPS = 64
"""A tile that shows again within so many steps was only covered."""
SEARCH_STEPS = 24_000
"""Steps at the start of the rollouts that are searched for tiles."""
FRAME_INTERVAL = 4
"""Steps between the frames that are compared to find what has vanished."""
INITIAL_FRAMES = 9
"""How many games' first frames are used to see what stands at the start."""
MAX_TILES = 400
"""The most tiles that a map may have."""
MIN_CONTRAST = 8
"""The least change of a pixel, in grey levels, as a tile vanishes from a frame without noise."""
NOISE_MARGIN = 6.0
"""The multiple of the frames' median noise that is added to `MIN_CONTRAST`."""
MAX_GAP = 4.0
"""The distance, in tiles, beyond which two holes are not of one wall."""
MIN_REGULARITY = 0.5
"""How well the holes must fit a lattice, from 0 to 1, for the tiles to be spaced evenly."""


class _Hole(NamedTuple):
    centre: tuple[float, float]
    size: tuple[int, int]
    colour: tuple[float, ...]
    """The colour of the ground that the hole shows."""
    plain: bool
    """Whether all of the hole has that colour."""


class _Start:
    """What stands at the start of a game: the median of some games' first frames."""

    def __init__(self, firsts: Sequence[np.ndarray], noise: float, min_contrast: int) -> None:
        self.picture = median_frame(firsts)
        self.min_contrast = min_contrast
        self.contrast = min_contrast + int(NOISE_MARGIN * noise)

    def differs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The bool (H, W) pixels at which two frames differ in any channel."""
        return reduce(cv2.max, cv2.split(cv2.absdiff(a, b))) > self.contrast

    def share_of(self, colour: np.ndarray) -> float:
        """The share of the picture's pixels that have a (C,) colour."""
        return float((np.abs(self.picture - colour).max(axis=2) <= self.contrast).mean())

    def holes(self, frame: np.ndarray, changed: np.ndarray) -> Iterator[_Hole]:
        """The connected parts of the bool (H, W) `changed`."""
        outlines, _ = cv2.findContours(
            changed.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        for left, top, width, height in map(cv2.boundingRect, outlines):
            box = np.s_[top : top + height, left : left + width]
            pixels, old = frame[box][changed[box]], self.picture[box][changed[box]]
            # Where its edges are blurred, the pixel that changed most shows the ground.
            deepest = np.abs(pixels - old.astype(float)).sum(axis=1).argmax()
            centre = top + (height - 1) / 2, left + (width - 1) / 2
            plain = bool(pixels.std(axis=0).max() < self.min_contrast)
            yield _Hole(centre, (height, width), tuple(pixels[deepest].astype(float)), plain)


def find_tiles(
    rollouts: Rollouts,
    movers: np.ndarray,
    sizes: np.ndarray,
    settings: Settings = DEFAULTS,
    tolerance: int = 0,
) -> Tiles | None:
    """The alike things that vanish beside (N, M, 2) objects of (M, 2) sizes, if any.

    Changes within `tolerance` grey levels, such as JPEG leaves around a sprite, make no hole.
    """
    min_instances = settings[GridSettings].min_instances
    min_contrast = max(MIN_CONTRAST, tolerance)
    firsts = np.flatnonzero(rollouts.starts)[:INITIAL_FRAMES]
    # Most pixels differ from one frame to the next by the noise of both, and by nothing else.
    changes = [np.median(cv2.absdiff(*pair)) for pair in pairwise(islice(rollouts.frames(), 6))]
    noise = float(np.median(changes or 0)) / 2**0.5
    initial = _Start(list(rollouts.frames_at(firsts)), noise, min_contrast)
    holes = {
        (hole.centre, hole.size): hole for hole in _holes(rollouts, initial, firsts, movers, sizes)
    }
    if not holes:
        return None
    usual, alike = _alike(list(holes.values()), min_contrast)
    if len(alike) < min_instances:
        return None
    ground = np.median([hole.colour for hole in alike], axis=0).astype(np.float32)
    if initial.share_of(ground) < MIN_GROUND_SHARE:
        return None
    centres = _largest_cluster(np.array([hole.centre for hole in alike]), usual)
    if len(centres) < MIN_CLUSTER_SHARE * len(alike):
        return None
    (rows, row_pitch), (cols, col_pitch) = (_lines(centres[:, a], usual[a]) for a in (0, 1))
    pitch = np.array([row_pitch, col_pitch])
    size = np.minimum(usual, np.floor(pitch + 0.1)).astype(int)
    wall = _Wall(initial, ground, size)
    places = wall.grow(np.stack(np.meshgrid(rows, cols, indexing="ij"), axis=-1), pitch)
    places = places[wall.solid(places)]
    gaps = np.abs(places[:, None, None] - movers[firsts])
    places = places[~(gaps < (sizes + size) / 2 - 0.5).all(axis=3).any(axis=(1, 2))]
    if not min_instances <= len(places) <= MAX_TILES:
        return None
    tiles = Tiles(places, size, wall.templates(places), ground)
    return None if _come_back(tiles, rollouts, settings) else tiles


def _come_back(tiles: Tiles, rollouts: Rollouts, settings: Settings) -> bool:
    """Whether most tiles that vanish usually show again soon, other than with a whole new wall."""
    steps = np.arange(0, min(len(rollouts), SEARCH_STEPS), FRAME_INTERVAL)
    standing = np.array([tiles.standing(frame, settings) for frame in rollouts.frames_at(steps)])
    gone = (~standing).sum(axis=1)
    is_new_wall = np.diff(np.cumsum(rollouts.starts)[steps], prepend=0) > 0
    is_new_wall[1:] |= 2 * gone[1:] < gone[:-1]
    vanishes = differences(1.0 * standing, is_new_wall) < 0
    shows_again = np.zeros_like(standing)
    for ahead in range(1, RETURN_STEPS // FRAME_INTERVAL + 1):
        shows_again |= look_ahead(standing, is_new_wall, ahead) == 1
    is_covered = 2 * (vanishes & shows_again).sum(axis=0) > vanishes.sum(axis=0)
    return bool(2 * is_covered.sum() > vanishes.any(axis=0).sum())


def _holes(
    rollouts: Rollouts,
    initial: _Start,
    firsts: np.ndarray,
    movers: np.ndarray,
    sizes: np.ndarray,
) -> Iterator[_Hole]:
    """Patches that were as in the steps `firsts`, changed beside a mover, and then stayed so."""
    window: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=4)
    reach = 1 + np.quantile(
        np.nan_to_num(np.abs(differences(movers, rollouts.starts))), 0.95, axis=0
    )
    steps = range(0, min(len(rollouts), SEARCH_STEPS), FRAME_INTERVAL)
    for t, frame in zip(steps, islice(rollouts.frames(), 0, None, FRAME_INTERVAL), strict=False):
        window.append((frame, initial.differs(frame, initial.picture)))
        if len(window) < 4:
            continue
        (_, early), (_, before), (after, changed), _ = window
        lasting = changed & ~before & ~early & ~initial.differs(after, frame)
        nearby, known = (
            movers[t - 2 * FRAME_INTERVAL : t - FRAME_INTERVAL + 1],
            movers[[*firsts, t]],
        )
        for hole in initial.holes(frame, lasting) if lasting.any() else []:
            touch = (sizes + hole.size) / 2
            # A mover that comes to rest, or leaves the place where it began, changes things too.
            is_mover = (np.abs(known - hole.centre) < touch - 0.5).all(axis=2).any()
            if not is_mover and (np.abs(nearby - hole.centre) <= touch + reach).all(axis=2).any():
                yield hole


def _alike(holes: list[_Hole], contrast: int) -> tuple[tuple[int, int], list[_Hole]]:
    """The holes' usual size, and those that have it. In a resized frame they are blurred."""
    sizes = np.array([hole.size for hole in holes])
    if np.mean([hole.plain for hole in holes]) > 0.5:
        usual = Counter(hole.size for hole in holes).most_common(1)[0][0]
        holes = [hole for hole in holes if hole.size == usual]
        colours = np.array([hole.colour for hole in holes])
        same = (np.abs(colours[:, None] - colours) <= contrast).all(axis=2)
        return usual, list(compress(holes, same[same.sum(axis=1).argmax()]))
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    close = np.abs(sizes - (height, width)) <= np.maximum([height // 3, width // 3], 1)
    return (height, width), list(compress(holes, close.all(axis=1)))


def _largest_cluster(centres: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The largest cluster among (n, 2) holes. A score's digits leave holes too, far off."""
    for axis in (0, 1):
        centres = centres[np.argsort(centres[:, axis])]
        far = np.diff(centres[:, axis]) > MAX_GAP * size[axis]
        centres = max(np.split(centres, np.flatnonzero(far) + 1), key=len)
    return centres


def _lines(centres: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Evenly spaced lines through the holes' centres along one axis, and their spacing.

    In a resized frame the spacing is no whole number. Where the holes keep to none, the lines are
    just those on which they were seen.
    """
    pitches = size * np.arange(120, 801) / 200
    phases = np.exp(2j * np.pi * centres / pitches[:, None]).mean(axis=1)
    fits = np.abs(phases)
    if fits.max() < MIN_REGULARITY:
        ordered = np.sort(centres)
        groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > size / 2) + 1)
        return np.array([np.median(group) for group in groups]), float(size)
    best = np.where(fits >= 0.97 * fits.max(), np.abs(pitches - size), np.inf).argmin()
    numbers = np.round(centres / pitches[best] - np.angle(phases[best]) / (2 * np.pi))
    numbers -= numbers.min()
    pitch, first = np.polyfit(numbers, centres, 1) if numbers.any() else (size, np.median(centres))
    return np.round(first + pitch * np.arange(numbers.max() + 1), 2), float(pitch)


@dataclass(frozen=True)
class _Wall:
    """Reads tiles of a game's first frame. Places are (..., 2) centres."""

    initial: _Start
    ground: np.ndarray
    size: np.ndarray

    def templates(self, places: np.ndarray) -> np.ndarray:
        rows, cols = pixels_at(places, self.size)
        picture = self.initial.picture
        return picture[rows.clip(0, len(picture) - 1), cols.clip(0, picture.shape[1] - 1)].astype(
            np.float32
        )

    def solid(self, places: np.ndarray) -> np.ndarray:
        """Whether each tile is on the screen, and mostly unlike the ground."""
        half = (self.size - 1) / 2
        inside = (places >= half) & (places + half <= np.array(self.initial.picture.shape[:2]) - 1)
        unlike = np.abs(self.templates(places) - self.ground).max(axis=-1) > self.initial.contrast
        return inside.all(axis=-1) & (unlike.mean(axis=-1) > 0.5)

    def same(self, a: np.ndarray, b: np.ndarray) -> bool:
        gaps = np.abs(self.templates(a) - self.templates(b)).max(axis=-1)
        return bool(np.median(gaps, axis=-1).max() <= self.initial.contrast)

    def grow(self, tiles: np.ndarray, pitch: np.ndarray) -> np.ndarray:
        """Add lines to (rows, cols, 2) tiles, for as long as they look like more of the same.

        A solid line counts if it has its neighbour's colour, or a colour that ends where the line
        does. A wall around the field has neither.
        """
        grown = True
        while grown and tiles.size <= 2 * MAX_TILES:
            grown = False
            for axis, end in ((1, 0), (1, -1), (0, 0), (0, -1)):
                outward, along = np.diag(pitch)[axis] * (1 if end else -1), np.diag(pitch)[1 - axis]
                last = tiles.take(end, axis)
                line = last + outward
                runs_on = self.same(line[0], line[0] - along) or self.same(
                    line[-1], line[-1] + along
                )
                if self.solid(line).all() and (self.same(line, last) or not runs_on):
                    tiles = np.insert(tiles, tiles.shape[axis] if end else 0, line, axis)
                    grown = True
        return tiles

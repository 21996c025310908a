"""Following every thing on the screen from frame to frame, in front of a map of the room."""

import numpy as np

from object_recognition.sprites.association import associate, place_merged
from object_recognition.sprites.blobs import describe, group
from object_recognition.sprites.camera import camera_move
from object_recognition.sprites.cuts import CutDetector, ground_sample
from object_recognition.sprites.following import MAX_COUNT, follow, has_stood, register
from object_recognition.sprites.limits import Limits
from object_recognition.sprites.map import NOBODY, Map, paint, without_objects
from object_recognition.sprites.memory import COLOURS, MEMORY, MOVER, add_colour
from object_recognition.sprites.parts import Parts, find_parts
from object_recognition.sprites.pieces import join_pieces
from object_recognition.sprites.regions import check_size, find_runs, packed, packed_colour
from object_recognition.sprites.tiles import Tiles, TileTracker
from rollouts.scenes import HIDDEN, INSTANCE, SETTLED, colour_gap, concatenate, size_gap
from rollouts.settings import Settings
from rollouts.util.compiled import compiled

SETTLING = 4
"""Steps for which a thing must stand before it is painted into the map."""
MIN_DOUBLE_SPEED = 8
"""The least speed, in pixels a step, at which pooled frames show a thing as two."""


class InstanceTracker:
    """What says which things each step has, and which of them were there before."""

    def __init__(self) -> None:
        self.dropped = 0
        """How many blobs there have been for which a frame had no room."""
        self.reset()

    def reset(self) -> None:
        """Forget all instances, since the next frame does not follow from the last."""
        self.instances = np.zeros(0, INSTANCE)
        self.camera = (0, 0)
        self.pixels: np.ndarray | None = None

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the `INSTANCE` (n,) of a uint8 (H, W, C) frame, with those that were just missed."""
        raise NotImplementedError

    def bare_map(self) -> np.ndarray | None:
        """The packed (H, W) map without the `instances` that have a class, if a map is kept."""
        return None


class SpriteTracker(InstanceTracker):
    """Follows everything that is not ground. Each game's map begins as the packed `background`,
    and each further room's begins empty.

    A track keeps one slot of a table while it lasts. A free slot has a height of 0.
    """

    def __init__(
        self, background: np.ndarray, tiles: Tiles | None, limits: Limits, settings: Settings
    ) -> None:
        self._background, self._limits, self._settings = background, limits, settings
        self._tiles = TileTracker(tiles, limits, settings) if tiles else None
        self._identities = 0
        super().__init__()

    def reset(self) -> None:
        super().reset()
        self.map = Map.of(self._background)
        self._tracks, self._memories = np.zeros(0, INSTANCE), np.zeros(0, MEMORY)
        self._before: np.ndarray | None = None
        """The last packed frame, without its tiles."""
        self._cuts = CutDetector()
        if self._tiles:
            self._tiles.reset()

    def see(self, frame: np.ndarray) -> np.ndarray:
        self.pixels = packed(frame)
        check_size(self.pixels, self._background)
        if not self._tiles:
            self.instances = self._follow_sprites(self.pixels)
            return self.instances
        pixels, standing = self._tiles.lift(self.pixels)
        tiles, self._identities = self._tiles.follow(standing, self._identities)
        self.instances = concatenate([self._follow_sprites(pixels), tiles])
        return self.instances

    def _follow_sprites(self, pixels: np.ndarray) -> np.ndarray:
        """Find the `INSTANCE` (n,) of a packed frame that has no tiles."""
        before, self._before, tolerance = self._before, pixels, self._limits.tolerance
        runs, firsts = find_runs(pixels, tolerance)
        if before is None:
            before = pixels
        else:
            self.camera = camera_move(pixels, before, runs, tolerance, self._settings)
        if self.camera != (0, 0):
            self.map = self.map.scrolled(*self.camera)
        ground = ground_sample(*self.map)
        earlier = self._tracks.tobytes(), self._memories.tobytes()  # NumPy copies fields slowly.
        instances, dropped = self._advance(runs, firsts, before)
        if self._cuts.is_cut(ground, ground_sample(*self.map)):
            self._enter_room(np.frombuffer(earlier[0], INSTANCE), np.frombuffer(earlier[1], MEMORY))
            instances, dropped = self._advance(runs, firsts, before)
        self.dropped += dropped
        return instances

    def _enter_room(self, tracks: np.ndarray, memories: np.ndarray) -> None:
        """Begin an empty map. Of the last room's tracks, only those that move by themselves can
        have come along."""
        self.map = Map.of(np.zeros_like(self._background))
        moves = memories["moves_alone"] >= MOVER
        self._tracks, self._memories = tracks[moves], memories[moves]

    def _advance(
        self, runs: np.ndarray, firsts: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Bring the map and the tracks up to a frame's runs, given the packed frame `before`.
        Gives its instances, and the count of its dropped blobs."""
        self._tracks, self._memories, self._identities, instances, dropped = _step(
            *(runs, firsts, before, *self.map, self._tracks, self._memories),
            *(self._identities, self.camera, self._limits),
        )
        return instances, dropped

    def bare_map(self) -> np.ndarray:
        return without_objects(self.map, self.instances)


@compiled
def _step(
    runs: np.ndarray,
    firsts: np.ndarray,
    before: np.ndarray,
    colours: np.ndarray,
    owners: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    identities: int,
    camera: tuple[int, int],
    limits: Limits,
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray, int]:
    """Take up a frame's runs. Gives the tracks, their memories, the count of identities so far,
    the frame's instances, and the count of its dropped blobs."""
    known = Map(colours, owners)
    parts = find_parts(runs, firsts, known, limits, camera != (0, 0))
    slots = _standing(parts, tracks, memories, camera)
    numbers, count, dropped = group(parts, parts.is_thing & (slots < 0), limits)
    blobs = describe(parts, numbers, count)
    hosts = associate(parts.regions, numbers, blobs, slots, tracks, memories, camera, limits)
    tracks, memories = _with_new_tracks(tracks, memories, numbers, count, slots)
    seen = describe(parts, slots, len(tracks))
    is_merged = place_merged(seen, tracks, hosts)
    for slot, now in enumerate(seen):
        if now["height"] and not tracks[slot]["height"]:
            now["identity"] = identities
            identities += 1
    _update(parts, numbers, slots, seen, is_merged, tracks, memories, before, camera, limits)
    _remember(parts, numbers, slots, tracks, memories, known, limits)
    join_pieces(tracks, memories, limits.max_gap, limits.tolerance)
    return tracks, memories, identities, _listed(tracks, limits.slack), dropped


@compiled
def _standing(
    parts: Parts, tracks: np.ndarray, memories: np.ndarray, camera: tuple[int, int]
) -> np.ndarray:
    """The (m,) slot of the still thing that each region is a part of, by the map; or -1."""
    _, _, regions, is_thing, _, owners = parts
    slots = np.full(len(regions), -1)
    for index, region in enumerate(regions):
        slot = owners[index]
        if not (is_thing[index] and region["usual"] and slot >= 0 and memories[slot]["in_map"]):
            continue
        one = tracks[slot]  # The slot may have gone to another thing since the map was painted.
        row, col = one["row"] - camera[0] + 0.5, one["col"] - camera[1] + 0.5
        rows = max(row - region["top"], region["bottom"] - row)
        cols = max(col - region["left"], region["right"] - col)
        if rows <= one["height"] / 2 + 1 and cols <= one["width"] / 2 + 1:
            slots[index] = slot
    return slots


@compiled
def _with_new_tracks(
    tracks: np.ndarray, memories: np.ndarray, numbers: np.ndarray, count: int, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give a free slot to what is left over of each of `count` blobs. The tables may grow."""
    new_slots, free = np.full(count, -1), 0
    for index, number in enumerate(numbers):
        if number < 0 or slots[index] >= 0:
            continue
        if new_slots[number] < 0:
            while free < len(tracks) and tracks[free]["height"]:
                free += 1
            new_slots[number] = free
            free += 1
        slots[index] = new_slots[number]
    if free <= len(tracks):
        return tracks, memories
    more_tracks, more_memories = np.zeros(free, INSTANCE), np.zeros(free, MEMORY)
    for slot in range(len(tracks)):
        more_tracks[slot], more_memories[slot] = tracks[slot], memories[slot]
    return more_tracks, more_memories


@compiled
def _update(
    parts: Parts,
    numbers: np.ndarray,
    slots: np.ndarray,
    seen: np.ndarray,
    is_merged: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    before: np.ndarray,
    camera: tuple[int, int],
    limits: Limits,
) -> None:
    """Move each track on to what was `seen` of it."""
    runs, has_changed = parts.runs, is_merged.copy()
    for index, region in enumerate(parts.regions):
        if slots[index] >= 0 and not region["usual"]:
            has_changed[slots[index]] = True
    firsts, links = np.full(len(tracks), -1), np.empty(len(runs), np.intp)
    for index, run in enumerate(runs):
        slot = slots[run["region"]]
        if slot >= 0:
            links[index], firsts[slot] = firsts[slot], index
    blank = np.zeros(1, MEMORY)
    for slot, now in enumerate(seen):
        one, memory = tracks[slot], memories[slot]
        if not now["height"]:
            one["unseen"] = min(one["unseen"] + 1, MAX_COUNT)
            if one["unseen"] > min(max(limits.patience, HIDDEN), one["age"] + 1):
                one["height"], memories[slot] = 0, blank[0]
            continue
        if not one["height"]:
            now["still"] = 0 if has_changed[slot] else SETTLED
            memory["height"], memory["width"] = now["height"], now["width"]
        elif memory["in_map"] and not has_changed[slot] and _is_whole(now, one, tracks, memories):
            rows, cols = (0, 0) if has_stood(now, one) else camera  # a display does not scroll
            one["row"], one["col"] = one["row"] - rows, one["col"] - cols
            one["age"], one["unseen"] = min(one["age"] + 1, MAX_COUNT), 0
            one["still"] = min(one["still"] + 1, MAX_COUNT)
            one["row_velocity"], one["col_velocity"] = -rows, -cols
            one["row_offset"] = one["col_offset"] = 0
            continue
        else:
            move = float(now["row"] - one["row"]), float(now["col"] - one["col"])
            if limits.is_clean and not is_merged[slot]:
                move = register(now, one, runs, links, firsts[slot], before, limits.tolerance)
            follow(now, one, memory, move, camera, limits.slack)
        now["touches"] = memory["touches"]
        tracks[slot] = now


@compiled
def _is_whole(now: np.void, one: np.void, tracks: np.ndarray, memories: np.ndarray) -> bool:
    """Whether a still thing is as it was, but for what a mover covers. If not, it has shrunk."""
    if size_gap(now, one) == 0 and now["fill"] == one["fill"]:
        return True
    for slot, other in enumerate(tracks):
        if other["height"] and memories[slot]["moves_alone"] >= MOVER:
            rows = abs(other["row"] + other["row_velocity"] - one["row"]) - 3
            cols = abs(other["col"] + other["col_velocity"] - one["col"]) - 3
            if (
                2 * rows < one["height"] + other["height"]
                and 2 * cols < one["width"] + other["width"]
            ):
                return True
    return False


@compiled
def _remember(
    parts: Parts,
    numbers: np.ndarray,
    slots: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    known: Map,
    limits: Limits,
) -> None:
    """Note the colours of each thing that touches no other, and paint those that have settled."""
    is_noted, painted = np.zeros(len(tracks), np.bool_), np.full(len(slots), NOBODY)
    for slot, one in enumerate(tracks):
        memory = memories[slot]
        may_settle = one["blends"] or memory["moves_alone"] < MOVER
        has_room = slot < limits.max_blobs
        memory["in_map"] = (
            one["height"] > 0 and one["still"] >= SETTLING and may_settle and has_room
        )
    for index, slot in enumerate(slots):
        if slot >= 0 and numbers[index] >= 0 and memories[slot]["in_map"]:
            painted[index] = slot
    paint(known, parts.runs, painted)
    for run in parts.runs:
        slot = slots[run["region"]]
        if slot < 0 or numbers[run["region"]] < 0 or memories[slot]["touches"]:
            continue
        if not is_noted[slot]:
            is_noted[slot] = True
            for index in range(COLOURS):
                memories[slot]["colours"][index] = 0
        add_colour(memories[slot], packed_colour(run), limits.tolerance)


@compiled
def _listed(tracks: np.ndarray, slack: int) -> np.ndarray:
    """A copy of the tracks, without free slots and double images."""
    listed, count = np.empty(len(tracks), INSTANCE), 0
    for one in tracks:
        speed = abs(one["row_velocity"]) + abs(one["col_velocity"])
        if one["height"] and (speed < MIN_DOUBLE_SPEED or not _is_double(one, tracks, slack)):
            listed[count] = one
            count += 1
    return listed[:count]


@compiled
def _is_double(one: np.void, tracks: np.ndarray, slack: int) -> bool:
    """Whether an instance is the older image of a fast thing in two pooled frames: a look-alike is
    ahead of it by an eighth to three eighths of a step."""
    rows, cols = one["row_velocity"], one["col_velocity"]
    for other in tracks:
        miss = abs(other["row"] - one["row"] - rows / 4) + abs(other["col"] - one["col"] - cols / 4)
        if (
            8 * miss > abs(rows) + abs(cols)
            or not other["height"]
            or other["unseen"] != one["unseen"]
        ):
            continue
        if colour_gap(one, other) <= slack and size_gap(one, other) < 0.5:
            return True
    return False

"""Instances in play: all of them with their classes, and the scene around the player."""

from collections.abc import Iterator

import numpy as np

from object_recognition.catalogue import Catalogue
from object_recognition.detectors.instance_log import InstanceLog
from object_recognition.detectors.labels import Labelling, label_steps
from object_recognition.detectors.sprite_at import may_be_sprite, sprite_at
from object_recognition.proposals.singles import BOX_FILL
from object_recognition.sprites.following import MAX_COUNT, PULL
from object_recognition.sprites.regions import channels, packed, unpacked
from object_recognition.sprites.tracker import InstanceTracker
from rollouts.maps import MapView
from rollouts.relevance import most_relevant
from rollouts.scenes import (
    CELL_SIDE,
    CELLS,
    INSTANCE,
    KEPT,
    SCENERY,
    SETTLED,
    Scenes,
    make_instances,
)
from rollouts.util.compiled import compiled

PALETTE_SLACK = 24
"""Grey levels within which a colour is that of a row of the palette."""
MAX_WAVER = 0.25
"""The share of its size by which the player's sprite may lead the anchor away from the focus."""


class SceneDetector:
    """Follows and labels instances, and makes scenes of them.

    A scene's first instance, the anchor, stands for the player. Call `refresh` after the catalogue
    has changed.
    """

    def __init__(self, catalogue: Catalogue, tracker: InstanceTracker | None = None) -> None:
        self._catalogue = catalogue
        self.tracker = tracker or catalogue.segmenter.tracker()
        row, col = np.divide(catalogue.frame_size, 2)
        self._first_anchor = make_instances(1, row=row, col=col, identity=-1, unseen=SETTLED)
        self._view: tuple[np.ndarray, MapView] | None = None
        self.refresh()
        self.reset()

    def refresh(self) -> None:
        self._labelling = Labelling.of(self._catalogue.classifier, self._catalogue.segmenter)

    def reset(self) -> None:
        self.tracker.reset()
        self._anchor, self._before = self._first_anchor.copy(), self.tracker.instances
        self._is_ahead = False
        """Whether the tracker has seen the next frame already, as it has after some replays."""

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the labelled `INSTANCE` (n,) in a uint8 (H, W, C) frame."""
        instances = self.tracker.instances if self._is_ahead else self.tracker.see(frame)
        label_steps(instances, np.array([len(instances)]), self._before, *self._labelling)
        self._before, self._is_ahead = instances, False
        return instances

    def scene(self, player: np.ndarray, size: tuple[int, int]) -> Scenes:
        """Make the last frame's scene, for a player of that size at a (2,) position, or at NaN."""
        scene = Scenes.empty(1, self._catalogue.has_quotas)
        tracker, palette = self.tracker, self._catalogue.palette
        anchor = self._anchor[0]
        _choose(
            *(tracker.instances, anchor, player[0], player[1], size),
            *(palette, scene.has_quotas, scene.instances[0]),
        )
        _sample_surroundings(tracker.pixels, anchor, palette, scene.surroundings[0])
        scene.camera[0] = tracker.camera
        return scene

    def map_view(self) -> MapView:
        """The last frame's view of the map. Until that changes, it is one and the same."""
        pixels = self.tracker.bare_map()
        if pixels is None:
            pixels = self._catalogue.segmenter.background
        if not (self._view and np.array_equal(pixels, self._view[0])):
            self._view = pixels, MapView.of(unpacked(pixels))
        return self._view[1]

    def sample_around(self, frame: np.ndarray, position: np.ndarray, cells: np.ndarray) -> None:
        """Fill a scene's surroundings with those of a (2,) position in a frame."""
        anchor = make_instances(1, row=position[0], col=position[1])[0]
        _sample_surroundings(packed(frame), anchor, self._catalogue.palette, cells)

    def replay(
        self,
        log: InstanceLog,
        starts: np.ndarray,
        player: np.ndarray,
        size: tuple[int, int],
    ) -> Iterator[tuple[slice, list[np.ndarray], np.ndarray]]:
        """Label the first N steps of a log anew, which takes a small part of the time of seeing
        them. Afterwards the detector goes on from the last of them.

        `starts` is bool (N,), and `player` (N, 2) positions or NaN. For each block of n steps it
        gives their slice, each one's instances, and the `INSTANCE` (n, KEPT) of their scenes.
        """
        before, self._anchor = np.zeros(0, INSTANCE), self._first_anchor.copy()
        for steps, table, ends in log.blocks(len(starts)):
            each_step, kept = np.split(table, ends[:-1]), np.zeros((len(ends), KEPT), INSTANCE)
            label_steps(table, ends, before, *self._labelling)
            _choose_in_steps(
                *(table, ends, starts[steps], self._anchor, self._first_anchor),
                *(player[steps], size, self._catalogue.palette, self._catalogue.has_quotas, kept),
            )
            before = each_step[-1]
            yield steps, each_step, kept
        self._before, self._is_ahead = before, len(log) > len(starts)


@compiled
def _move_anchor(
    anchor: np.void,
    instances: np.ndarray,
    row: float,
    col: float,
    size: tuple[int, int],
    steadies: bool,
) -> int:
    """Move the anchor to the player, with the pose of the instance there. Return its index, or -1.

    If the player was not found, the anchor follows the instance that it was, or else stays put.
    If it `steadies`, it makes the moves of the player's sprite, and only drifts towards the place
    that is given, which wavers with the pose. A plain box has no pose.
    """
    player_index = sprite_at(instances, row, col, size[0], size[1], steadies)
    if np.isnan(row):
        for index, one in enumerate(instances):
            if one["identity"] == anchor["identity"] and may_be_sprite(one, size[0], size[1]):
                player_index, row, col = index, one["row"], one["col"]
                break
    anchor["row_velocity"] = anchor["col_velocity"] = 0
    if np.isnan(row):
        anchor["unseen"] = min(anchor["unseen"] + 1, SETTLED)
        return -1
    rows, cols = row - anchor["row"], col - anchor["col"]
    if steadies and player_index >= 0:
        one = instances[player_index]
        point = one["row"] + one["row_offset"], one["col"] + one["col_offset"]
        ahead = point[0] - anchor["row_offset"], point[1] - anchor["col_offset"]
        is_near = abs(ahead[0] - row) <= MAX_WAVER * one["height"] + 1
        is_near &= abs(ahead[1] - col) <= MAX_WAVER * one["width"] + 1
        if (
            is_near
            and one["fill"] < BOX_FILL
            and one["identity"] == anchor["identity"]
            and not anchor["unseen"]
        ):
            rows, cols = ahead[0] - anchor["row"], ahead[1] - anchor["col"]
            row, col = ahead[0] + PULL * (row - ahead[0]), ahead[1] + PULL * (col - ahead[1])
        anchor["row_offset"], anchor["col_offset"] = point[0] - row, point[1] - col
    if anchor["unseen"] == 0:
        anchor["row_velocity"], anchor["col_velocity"] = rows, cols
    moved = max(abs(anchor["row_velocity"]), abs(anchor["col_velocity"])) > 0.5
    anchor["row"], anchor["col"] = row, col
    anchor["unseen"] = 0
    anchor["identity"] = -1
    anchor["still"] = 0 if moved else min(anchor["still"] + 1, MAX_COUNT)
    if player_index >= 0:
        one = instances[player_index]
        anchor["identity"] = one["identity"]
        anchor["label"] = one["label"]
        anchor["age"] = one["age"]
        anchor["height"], anchor["width"], anchor["fill"] = one["height"], one["width"], one["fill"]
        anchor["row_lean"], anchor["col_lean"] = one["row_lean"], one["col_lean"]
        anchor["red"], anchor["green"], anchor["blue"] = one["red"], one["green"], one["blue"]
        anchor["slant"] = one["slant"]
    return player_index


@compiled
def _choose(
    instances: np.ndarray,
    anchor: np.void,
    row: float,
    col: float,
    size: tuple[int, int],
    palette: np.ndarray,
    has_quotas: bool,
    kept: np.ndarray,
) -> None:
    """Move the anchor to a player of that place and size, and fill a scene's (KEPT,) instances."""
    player_index = _move_anchor(anchor, instances, row, col, size, not has_quotas)
    kept[0], count = anchor, 1
    for index in most_relevant(instances, anchor, KEPT, has_quotas):
        if index != player_index and count < KEPT:
            kept[count] = instances[index]
            kept[count]["row"] += kept[count]["row_offset"]
            kept[count]["col"] += kept[count]["col_offset"]
            count += 1
    for one in kept:
        if one["height"]:
            colour = _former_colour(one["red"], one["green"], one["blue"], one["label"], palette)
            one["red"], one["green"], one["blue"] = colour


@compiled
def _choose_in_steps(
    table: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    anchor: np.ndarray,
    first_anchor: np.ndarray,
    player: np.ndarray,
    size: tuple[int, int],
    palette: np.ndarray,
    has_quotas: bool,
    kept: np.ndarray,
) -> None:
    """`_choose` in each step of a block of an `InstanceLog`. The anchors are `INSTANCE` (1,)."""
    first = 0
    for t, end in enumerate(ends):
        if starts[t]:
            anchor[0] = first_anchor[0]
        _choose(
            table[first:end],
            anchor[0],
            player[t, 0],
            player[t, 1],
            size,
            palette,
            has_quotas,
            kept[t],
        )
        first = end


@compiled
def _former_colour(
    red: int, green: int, blue: int, label: int, palette: np.ndarray
) -> tuple[np.int64, np.int64, np.int64]:
    """The colour before a transfer, from the nearest row of `Catalogue.palette`.

    A row with the same label wins a near tie. A colour that is like no row's stays as it is, so
    that a new class does not pass for a known one.
    """
    former, least = (np.int64(red), np.int64(green), np.int64(blue)), np.inf
    for row in palette:
        gap = max(abs(row[1] - red), abs(row[2] - green), abs(row[3] - blue))
        cost = gap + (0.0 if row[0] == label else PALETTE_SLACK / 2)
        if gap <= PALETTE_SLACK and cost < least:
            former, least = (row[4], row[5], row[6]), cost
    return former


@compiled
def _sample_surroundings(
    pixels: np.ndarray, anchor: np.void, palette: np.ndarray, cells: np.ndarray
) -> None:
    """Fill the cells around the anchor, each with the mean of 16 pixels. Beyond the frame is
    black."""
    height, width = pixels.shape
    step = max(CELL_SIDE * max(height, width), 2) / 4
    for i in range(CELLS):
        for j in range(CELLS):
            red = green = blue = 0
            for a in range(4 * i, 4 * i + 4):
                row = int(anchor["row"] + (a + 0.5 - 2 * CELLS) * step + 0.5)
                for b in range(4 * j, 4 * j + 4):
                    col = int(anchor["col"] + (b + 0.5 - 2 * CELLS) * step + 0.5)
                    if 0 <= row < height and 0 <= col < width:
                        r, g, bl = channels(pixels[row, col])
                        if len(palette):
                            r, g, bl = _former_colour(r, g, bl, SCENERY, palette)
                        red, green, blue = red + r, green + g, blue + bl
            cells[i, j, 0], cells[i, j, 1], cells[i, j, 2] = red // 16, green // 16, blue // 16

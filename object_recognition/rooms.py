"""Rooms: the views of the map, put together in the world's coordinates.

A room ends at a cut, where much of the view changes within a few steps. Slow change, such as that
of a wall which loses its bricks, is no cut. Once the view is steady again, it is compared with the
rooms that are known.
"""

from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from object_recognition.sprites.cuts import differences, is_same
from object_recognition.sprites.tracker import SETTLING
from rollouts.formats.table import Whereabouts
from rollouts.maps import MapView
from rollouts.storage.files import replacing
from rollouts.util.compiled import compiled, plain

MAX_CHANGE = 0.04
"""The greatest share of the playfield in which two views of one room differ."""
STEADY_STEPS = SETTLING + 2
"""A view is steady if it is like the one so many steps before. The map settles within that time."""
MAX_WAIT = 60
"""A view that is not steady after so many steps is taken to be of the same room still."""
MAX_SCROLL = 8
"""The most frames by which the view moves within a room. An endless road is cut into rooms."""
MAX_ROOMS = 200
"""Once there are so many rooms, a new one counts as the known room that is most like it."""
VOTE_EVERY = 8
"""While the view stands still, it votes on its room's picture once in so many steps."""


class _Shot(NamedTuple):
    """One step's view of the map."""

    view: MapView
    picture: np.ndarray
    """The uint8 (H, W, 3) colours of the `view`."""
    sample: np.ndarray
    """Every second row and column of its playfield, by which views are compared."""
    camera: np.ndarray
    """int (2,): the rows and columns by which the view has moved in all."""


class Room:
    """One room's map. Its world has (0, 0) where the frame's corner was as the room was entered."""

    def __init__(self, entrance: _Shot) -> None:
        self.picture = np.zeros_like(entrance.picture)
        """uint8 (height, width, 3): the usual colour of each place; black if it was never seen."""
        self.corner = np.zeros(2, int)
        """The world's row and column of the picture's first pixel."""
        self.entrance = entrance
        """The first steady view. Its `camera` is its place in the world."""
        self._votes = np.zeros(self.picture.shape[:2], np.int32)

    def usual_entrance(self) -> np.ndarray:
        """The uint8 (H, W, 3) part of the picture that the `entrance` showed."""
        top, left = self.entrance.camera - self.corner
        height, width = self.entrance.view.shape[:2]
        return self.picture[top : top + height, left : left + width]

    def paint(self, view: np.ndarray, offset: np.ndarray, weight: int) -> None:
        """Add a uint8 (H, W, 3) view, whose first pixel is at a (2,) place of the world. With a
        `weight` of 0 in place of 1, it only fills the places that have no colour yet."""
        start = offset - self.corner
        margins = np.column_stack([-start, start + view.shape[:2] - self._votes.shape]).clip(min=0)
        if margins.any():
            self.picture = np.pad(self.picture, [*margins, (0, 0)])
            self._votes = np.pad(self._votes, margins)
            self.corner -= margins[:, 0]
        _vote(self.picture, self._votes, view, *(offset - self.corner), weight)


class Rooms:
    """Tells in which room each step is, and where in it the frame lies.

    `playfield` is (2, 2): the least and the greatest row and column of the game. The display, which
    lies beyond, says nothing of the room.
    """

    def __init__(self, playfield: np.ndarray) -> None:
        self.rooms: list[Room] = []
        (top, left), (bottom, right) = np.ceil(playfield).astype(int).clip(min=0)
        self._playfield = np.s_[top:bottom, left:right]
        self._number = self._steps = 0
        self._camera = np.zeros(2, int)
        self._origin = np.zeros(2, int)
        """The `_camera` at which the view is at the (0, 0) of the present room."""
        self._recent: deque[_Shot] = deque(maxlen=STEADY_STEPS + 1)
        self._waiting: list[_Shot] = []
        """The steps since a cut, whose room is not known yet."""
        self._left: _Shot | None = None
        """The last steady view before those steps; None at the start of a game."""

    def see(self, view: MapView, camera: np.ndarray, is_start: bool) -> list[Whereabouts]:
        """Take up a step's view, and the (2,) move of the camera into it.

        Returns the whereabouts of the steps that are now decided, in order. That is this step
        alone, except after a cut or a start, when steps wait for the view to be steady.
        """
        decided = self.end_game() if is_start else []
        self._camera = self._camera + camera.astype(int)
        self._steps += 1
        shot = self._shot(view)
        self._recent.append(shot)
        self._waiting.append(shot)
        is_far = (np.abs(shot.camera - self._origin) > MAX_SCROLL * np.array(view.shape[:2])).any()
        if self._left and is_far:
            self._left = None
        if len(self._recent) > STEADY_STEPS and _are_alike(self._recent[0], shot):
            if not self._left or (self._was_cut and not _are_alike(self._left, shot)):
                self._enter()
        elif len(self._waiting) < MAX_WAIT:
            return decided
        elif not self._left:
            self._enter()
        is_due = self._steps % VOTE_EVERY == 0
        needs_paint = is_due or self._was_cut or not self._left or bool(camera.any())
        self._left = shot
        return decided + self._release(needs_paint)

    def end_game(self) -> list[Whereabouts]:
        """Decide on the steps that still wait, and return their whereabouts."""
        if self._waiting and not self._left:
            self._enter()
        self._recent.clear()
        self._left = None
        return self._release(needs_paint=True)

    def save(self, path: Path) -> None:
        """Write each room's picture, as `room0`, `room1`, ...; and their (rooms, 2) `corners`."""
        arrays: dict[str, Any] = {f"room{n}": room.picture for n, room in enumerate(self.rooms)}
        arrays["corners"] = np.array([room.corner for room in self.rooms], int).reshape(-1, 2)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @property
    def _was_cut(self) -> bool:
        return len(self._waiting) > 1

    def _shot(self, view: MapView) -> _Shot:
        if self._recent and view is self._recent[-1].view:
            return self._recent[-1]._replace(camera=self._camera)
        picture = plain(view.picture())
        return _Shot(view, picture, self._sample(picture), self._camera)

    def _sample(self, picture: np.ndarray) -> np.ndarray:
        playfield = picture[self._playfield]
        size = [max(side // 2, 1) for side in playfield.shape[1::-1]]
        return cv2.resize(playfield, size, interpolation=cv2.INTER_NEAREST)

    def _change_from(self, room: Room, shot: _Shot) -> float:
        """The `_change` from a room's entrance, as it first looked or as it usually does. The first
        view may have held remains of the room before."""
        usual = room.entrance._replace(sample=self._sample(room.usual_entrance()))
        return min(_change(room.entrance, shot), _change(usual, shot))

    def _enter(self) -> None:
        """Go to the known room that begins with the newest view, or else to a new one."""
        self._origin = self._waiting[0].camera
        shot = self._waiting[-1]._replace(camera=self._camera - self._origin)
        changes = [self._change_from(room, shot) for room in self.rooms]
        if min(changes, default=1) > MAX_CHANGE and len(self.rooms) < MAX_ROOMS:
            self.rooms.append(Room(shot))
            changes.append(0)
        self._number = int(np.argmin(changes))

    def _release(self, needs_paint: bool) -> list[Whereabouts]:
        """Put the waiting steps in the present room. Only the newest view has a vote there."""
        offsets = [shot.camera - self._origin for shot in self._waiting]
        if needs_paint:
            for shot, offset in zip(self._waiting, offsets, strict=True):
                self.rooms[self._number].paint(shot.picture, offset, int(shot is self._waiting[-1]))
        self._waiting = []
        return [Whereabouts(self._number, *offset.tolist()) for offset in offsets]


def _are_alike(before: _Shot, after: _Shot) -> bool:
    """Whether two views are of one room. Most are nearly equal, which is quick to tell."""
    unequal = np.count_nonzero(before.sample != after.sample)  # at least one for each such pixel
    pixels = before.sample.size / 3
    return bool(unequal <= MAX_CHANGE * pixels or _change(before, after) <= MAX_CHANGE)


def _change(before: _Shot, after: _Shot) -> float:
    """The share of the playfield in which two views differ. A pixel must differ both in the
    world and on the screen, since a border does not scroll."""
    a, b = before.sample, after.sample
    differs = differences(a, b)
    rows, cols = np.round((after.camera - before.camera) / 2).astype(int)
    if rows or cols:
        old, new = _overlap(differs.shape, rows, cols), _overlap(differs.shape, -rows, -cols)
        if differs[new].size:
            differs = differs[new] & differences(plain(a[old]), plain(b[new]))
    return np.count_nonzero(differs) / max(differs.size, 1)


def _overlap(size: tuple[int, ...], rows: int, cols: int) -> tuple[slice, slice]:
    """The part of a view that still shows after the camera has moved by those rows and columns."""
    return (
        slice(max(rows, 0), max(size[0] + min(rows, 0), 0)),
        slice(max(cols, 0), max(size[1] + min(cols, 0), 0)),
    )


@compiled
def _vote(
    picture: np.ndarray, votes: np.ndarray, view: np.ndarray, top: int, left: int, weight: int
) -> None:
    """Let a view vote on the colours of the picture under it, by Boyer and Moore's majority vote.

    A place's `votes` are the lead of its colour over all others.
    """
    for row in range(view.shape[0]):
        for col in range(view.shape[1]):
            r, c = top + row, left + col
            if not votes[r, c]:
                for channel in range(3):
                    picture[r, c, channel] = view[row, col, channel]
            votes[r, c] += weight if is_same(picture, r, c, view, row, col) else -weight

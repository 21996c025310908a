"""Rooms: the views of the map, put together in the world's coordinates."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rollouts.maps import MapView
from rollouts.scenes import SETTLED, Scenes
from rollouts.storage.files import replacing

MIN_LIKENESS = 0.6
"""The share of their outlines that two views of one room have in common."""
MAX_FRAMES = 16
"""A room is at most so many frames high or wide. An endless road is cut into rooms of that size."""
MAX_ROOMS = 200
"""Any further rooms share the last number."""


class Room:
    """One room's map. Its world has (0, 0) where the frame's corner was as the room was entered."""

    def __init__(self, view: np.ndarray, outline: np.ndarray) -> None:
        self.picture = view.copy()
        """uint8 (height, width, 3): each place as it was first seen; black if it never was."""
        self.corner = np.zeros(2, int)
        """The world's row and column of the picture's first pixel."""
        self.entrance = outline
        """The outline of the view from the world's (0, 0)."""
        self.steps = 0
        """For how many steps the room has been on the screen."""
        self._outline, self._is_seen = outline.copy(), np.ones(outline.shape, bool)

    def shows(self, outline: np.ndarray, offset: np.ndarray) -> bool:
        """Whether a view with its corner at a (2,) place of the world can be of this room."""
        if (np.abs(offset) > MAX_FRAMES // 2 * np.array(outline.shape)).any():
            return False
        window = self._window(offset, outline.shape)
        return likeness(self._outline[window], outline & self._is_seen[window]) >= MIN_LIKENESS

    def add(self, view: np.ndarray, outline: np.ndarray, offset: np.ndarray) -> None:
        """Paint what a view shows for the first time. A new room takes all of it, since the map
        needs some steps to settle."""
        window = self._window(offset, outline.shape)
        is_new = ~self._is_seen[window] | (self.steps < SETTLED)
        if is_new.any():
            np.copyto(self.picture[window], view, where=is_new[..., None])
            np.copyto(self._outline[window], outline, where=is_new)
            self._is_seen[window] = True
        if self.steps < SETTLED and not offset.any():
            self.entrance = outline
        self.steps += 1

    def _window(self, offset: np.ndarray, size: tuple[int, ...]) -> tuple[slice, slice]:
        """The part of the picture under a view, which the picture first grows to hold."""
        start = offset - self.corner
        margins = np.maximum(np.column_stack([-start, start + size - self._is_seen.shape]), 0)
        if margins.any():
            self.picture = np.pad(self.picture, [*margins, (0, 0)])
            self._outline = np.pad(self._outline, margins)
            self._is_seen = np.pad(self._is_seen, margins)
            self.corner -= margins[:, 0]
        top, left = offset - self.corner
        return slice(top, top + size[0]), slice(left, left + size[1])


class Rooms:
    """Tells in which room each step is, and where in it the frame lies.

    Rooms are compared by their outlines, so that a flash or a new level's colours make no new one.
    """

    def __init__(self) -> None:
        self.rooms: list[Room] = []
        self.number = 0
        """The present room's index among the `rooms`."""
        self.offset = np.zeros(2, int)
        """The world's row and column of the present frame's first pixel."""
        self._last: tuple[MapView, np.ndarray, np.ndarray] | None = None

    def see(self, scene: Scenes, is_start: bool) -> None:
        """Take up the scene of one step, which holds its view of the map."""
        assert scene.maps
        if not self._last or self._last[0] is not scene.maps[0]:
            view = scene.maps[0].picture()
            self._last = scene.maps[0], view, outline_of(view)
        _, view, outline = self._last
        self.offset = self.offset + scene.camera[0].astype(int)
        if is_start or not self.rooms or not self.rooms[self.number].shows(outline, self.offset):
            self._enter(view, outline)
        self.rooms[self.number].add(view, outline, self.offset)

    def save(self, path: Path) -> None:
        """Write each room's picture, as `room0`, `room1`, ...; and their (rooms, 2) `corners`."""
        arrays: dict[str, Any] = {f"room{n}": room.picture for n, room in enumerate(self.rooms)}
        arrays["corners"] = np.array([room.corner for room in self.rooms], int).reshape(-1, 2)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def _enter(self, view: np.ndarray, outline: np.ndarray) -> None:
        """Go to the known room that begins with that view, or to a new one. A new room that has
        lasted only a few steps was a wipe or a fade, and gives its number up."""
        self.offset = np.zeros(2, int)
        if self.rooms and self.rooms[-1].steps < SETTLED:
            self.rooms.pop()
        scores = [likeness(room.entrance, outline) for room in self.rooms]
        if max(scores, default=0) >= MIN_LIKENESS:
            self.number = int(np.argmax(scores))
        else:
            self.rooms[MAX_ROOMS - 1 :] = [Room(view, outline)]
            self.number = len(self.rooms) - 1


def outline_of(view: np.ndarray) -> np.ndarray:
    """bool (H, W): where a uint8 (H, W, 3) picture differs clearly from its next row or column."""
    gradient = cv2.morphologyEx(view, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return np.asarray(cv2.inRange(gradient, np.zeros(3), np.full(3, 24.0)) == 0)


def likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The intersection over the union of two outlines. Two blank pictures are alike."""
    return float((np.count_nonzero(a & b) + 1) / (np.count_nonzero(a | b) + 1))

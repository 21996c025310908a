"""A GIF of play, with the objects marked."""

import textwrap
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from object_recognition.objects import Objects
from rollouts.errors import UsageError
from rollouts.storage.files import replacing
from rollouts.supplied import Supplied

MAX_FRAMES = 750
MIN_SIDE = 400
"""Frames are enlarged until their longer side has this many pixels."""
MILLISECONDS_PER_FRAME = 40
COLOURS = ((0, 255, 255), (255, 255, 0), (255, 0, 255), (0, 255, 0))
INSTANCE_COLOUR = (255, 255, 255)
LETTER_WIDTH, LINE_HEIGHT = 8, 14
"""The size of a caption's letters, in pixels."""


class Clip:
    """Encodes the first `MAX_FRAMES` frames that it is given, as they come."""

    def __init__(self, path: Path, objects: Objects) -> None:
        if path.suffix.lower() != ".gif":
            raise UsageError(f"--video writes a GIF, so {path} must end in .gif.")
        self.path = path
        self._objects, self._tracker = objects, objects.tracker()
        self._frames = 0
        self._shown: np.ndarray | None = None
        self._encoded = bytearray()

    def add(
        self,
        frame: np.ndarray,
        positions: np.ndarray | None = None,
        caption: str | None = None,
        supplied: Supplied | None = None,
        action: int | None = None,
    ) -> None:
        """Take a uint8 (H, W, C) frame, and what `Tracker.see` gave for it if that is at hand.
        A `caption` is written along its foot, and `action` is the one that led to the frame."""
        if self._frames < MAX_FRAMES:
            self._frames += 1
            seen = self._tracker.see(frame, supplied, action) if positions is None else positions
            frame = self._objects.picture(frame, self._tracker.names, seen)
            self._encode(_captioned(self._mark(frame, seen), caption or ""))

    def save(self) -> None:
        with replacing(self.path) as scratch:
            scratch.write_bytes(self._encoded + b";")

    def _encode(self, picture: np.ndarray) -> None:
        """Append the part of a picture that changed. `Image.save` would hold every picture."""
        if self._shown is None:
            whole = Image.fromarray(picture).quantize()
            self._encoded += b"".join(GifImagePlugin.getheader(whole, info={"loop": 0})[0])
            self._shown = ~picture
        changes = cv2.absdiff(picture, self._shown).reshape(len(picture), -1)
        left, top, width, height = cv2.boundingRect(changes)
        left, right = left // 3, (left + width) // 3 + 1
        part = Image.fromarray(picture[top : top + max(height, 1), left:right])
        blocks = GifImagePlugin.getdata(
            part.quantize(),
            (left, top),
            duration=MILLISECONDS_PER_FRAME,
            disposal=1,
            include_color_table=True,
        )
        self._encoded += b"".join(blocks)
        self._shown = picture

    def _mark(self, frame: np.ndarray, positions: np.ndarray) -> np.ndarray:
        zoom = -(-MIN_SIDE // max(frame.shape))
        picture = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        if frame.shape[2] == 1:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        singles = self._objects.singles
        for name, position, colour in zip(self._tracker.names, positions, cycle(COLOURS)):
            if np.isnan(position[0]):
                continue
            row, col = ((position + 0.5) * zoom).astype(int).tolist()
            if name not in singles:
                cv2.circle(picture, (col, row), 1, INSTANCE_COLOUR)
            else:
                cv2.circle(picture, (col, row), 9, colour)
                cv2.putText(picture, name, (col + 11, row - 9), cv2.FONT_HERSHEY_PLAIN, 0.9, colour)
        return picture


def _captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    lines = textwrap.wrap(caption, max(picture.shape[1] // LETTER_WIDTH, 1))
    top = len(picture) - LINE_HEIGHT * len(lines)
    picture[max(top, 0) :] = 0
    for number, line in enumerate(lines, 1):
        corner = 2, top + number * LINE_HEIGHT - 3
        cv2.putText(picture, line, corner, cv2.FONT_HERSHEY_PLAIN, 0.8, INSTANCE_COLOUR)
    return picture

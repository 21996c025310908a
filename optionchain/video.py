"""A GIF of play, with the objects marked."""

from itertools import cycle
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np

from object_recognition.objects import Objects
from object_recognition.watching import Watch
from rollouts.errors import UsageError
from rollouts.files import replacing

MAX_FRAMES = 750
MIN_SIDE = 400
"""Frames are enlarged until their longer side has this many pixels."""
MILLISECONDS_PER_FRAME = 40
COLOURS = ((0, 255, 255), (255, 255, 0), (255, 0, 255), (0, 255, 0))
INSTANCE_COLOUR = (255, 255, 255)


class Clip:
    """Collects the first `MAX_FRAMES` frames that it is given."""

    def __init__(self, path: Path, objects: Objects) -> None:
        if path.suffix.lower() != ".gif":
            raise UsageError(f"--video writes a GIF, so {path} must end in .gif.")
        self.path = path
        self._watch = Watch(objects)
        self._frames: list[np.ndarray] = []

    def add(self, frame: np.ndarray) -> None:
        if len(self._frames) < MAX_FRAMES:
            self._frames.append(frame)

    def save(self) -> None:
        with replacing(self.path) as scratch:
            pictures = [self._mark(frame) for frame in self._frames]
            iio.imwrite(scratch, pictures, is_batch=True, duration=MILLISECONDS_PER_FRAME, loop=0)

    def _mark(self, frame: np.ndarray) -> np.ndarray:
        zoom = -(-MIN_SIDE // max(frame.shape))
        picture = (
            frame.repeat(zoom, axis=0).repeat(zoom, axis=1).repeat(3 // frame.shape[2], axis=2)
        )
        for name, position, colour in zip(
            self._watch.names, self._watch.see(frame), cycle(COLOURS)
        ):
            if np.isnan(position[0]):
                continue
            row, col = ((position + 0.5) * zoom).astype(int).tolist()
            if name not in self._watch.singles.names:
                cv2.circle(picture, (col, row), 1, INSTANCE_COLOUR)
            else:
                cv2.circle(picture, (col, row), 9, colour)
                cv2.putText(picture, name, (col + 11, row - 9), cv2.FONT_HERSHEY_PLAIN, 0.9, colour)
        return picture

"""A GIF of play, with the objects marked."""

from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np

from object_recognition import ModelCollectionDAG
from object_recognition.tracking import Tracker
from rollouts.errors import UsageError
from rollouts.files import replacing

MAX_FRAMES = 750
MIN_SIDE = 400
"""Frames are enlarged until their longer side has this many pixels."""
MILLISECONDS_PER_FRAME = 40
COLOURS = ((0, 255, 255), (255, 255, 0), (255, 0, 255), (0, 255, 0))


class Clip:
    """Collects the first `MAX_FRAMES` frames that it is given."""

    def __init__(self, path: Path, models: ModelCollectionDAG) -> None:
        if path.suffix.lower() != ".gif":
            raise UsageError(f"--video writes a GIF, so {path} must end in .gif.")
        self.path = path
        self._tracker = Tracker(models, models.names)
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
        marks = zip(self._tracker.names, self._tracker.see(frame), COLOURS, strict=False)
        for name, position, colour in marks:
            if not np.isnan(position[0]):
                row, col = ((position + 0.5) * zoom).astype(int).tolist()
                cv2.circle(picture, (col, row), 9, colour)
                cv2.putText(picture, name, (col + 11, row - 9), cv2.FONT_HERSHEY_PLAIN, 0.9, colour)
        return picture

"""Blobs: connected patches of a frame that are not part of the background."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from object_recognition.settings import ProposalSettings

Region = tuple[float, float, float, float]
"""Top, left, bottom and right limits of an object's centre, in pixels."""


@dataclass(frozen=True, eq=False)
class Blob:
    """A patch of one frame."""

    top: int
    left: int
    mask: np.ndarray
    """bool (height, width): its pixels within its bounding box."""
    colour: tuple[float, ...]
    """Its mean level in each channel."""
    plain: bool = True
    """Whether it is all of that colour."""

    @property
    def size(self) -> tuple[int, int]:
        return self.mask.shape

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """Top, left, bottom, right; the last two lie just outside."""
        height, width = self.mask.shape
        return self.top, self.left, self.top + height, self.left + width

    @cached_property
    def centre(self) -> tuple[float, float]:
        """Row and column of the middle of the box. Pixel (0, 0) is centred on (0, 0)."""
        height, width = self.mask.shape
        return self.top + (height - 1) / 2, self.left + (width - 1) / 2

    def crop(self, frame: np.ndarray) -> np.ndarray:
        top, left, bottom, right = self.box
        return frame[top:bottom, left:right]


class Background:
    """What stays put in a stretch of play: the median of a sample of its uint8 (H, W, C) frames."""

    def __init__(self, sample: Sequence[np.ndarray], settings: ProposalSettings) -> None:
        self.settings = settings
        stack = np.stack(sample, axis=-1)
        self.picture = np.ascontiguousarray(np.sort(stack, kind="stable")[..., len(sample) // 2])
        noise = np.median([np.median(cv2.absdiff(frame, self.picture)) for frame in sample[:9]])
        self.contrast = settings.min_contrast + int(settings.noise_margin * noise)

    def differs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """bool (H, W): where two frames differ in any channel."""
        return reduce(cv2.max, cv2.split(cv2.absdiff(a, b))) > self.contrast

    def stands_alone(self, frame: np.ndarray, blob: Blob) -> bool:
        """Whether no pixel around a blob has its colour, as one does beside a hole."""
        top, left, bottom, right = blob.box
        around = frame[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        alike = np.abs(around - np.array(blob.colour)).max(axis=2) <= self.contrast
        return bool(alike.sum() <= blob.mask.sum())

    def find_blobs(self, frames: Iterable[np.ndarray]) -> list[list[Blob]]:
        """The blobs of each frame.

        Most are what differs from the background. That misses an object where the background has
        changed, such as a ball in the gap where a brick of its own colour stood. So a patch also
        counts if it differs from the frames shortly before and after, while those agree.
        """
        lag = self.settings.difference_lag
        blobs: list[list[Blob]] = []
        transient: dict[int, list[Blob]] = {}
        window: deque[np.ndarray] = deque(maxlen=2 * lag + 1)
        changes: deque[np.ndarray] = deque(maxlen=lag + 1)
        for t, frame in enumerate(frames):
            blobs.append(self.components(frame, self.differs(frame, self.picture)))
            window.append(frame)
            if t >= lag:
                changes.append(self.differs(frame, window[-1 - lag]))
            if t >= 2 * lag:
                brief = changes[0] & changes[-1] & ~self.differs(window[0], frame)
                for blob in _not_in_all(blobs[t - 2 * lag :: lag]):  # these leave slivers behind
                    blob.crop(brief).fill(False)
                transient[t - lag] = self.components(window[lag], brief) if brief.any() else []
        for t, found in transient.items():
            blobs[t] += found
        return blobs

    def components(self, frame: np.ndarray, mask: np.ndarray) -> list[Blob]:
        """The connected parts of a bool (H, W) `mask` that span at most half the frame."""
        outlines, _ = cv2.findContours(
            mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        boxes = sorted(map(cv2.boundingRect, outlines), key=lambda box: -box[2] * box[3])
        blobs = []
        for left, top, width, height in boxes[: self.settings.max_blobs]:
            if 2 * height <= mask.shape[0] and 2 * width <= mask.shape[1]:
                window = np.s_[top : top + height, left : left + width]
                own = mask[window].copy()
                mean, spread = cv2.meanStdDev(frame[window], mask=own.view(np.uint8))
                plain = bool(spread.max() < self.settings.min_contrast)
                blobs.append(Blob(top, left, own, tuple(mean.ravel().tolist()), plain))
        return blobs


def _not_in_all(frames: list[list[Blob]]) -> list[Blob]:
    """The blobs whose box is missing from at least one of the frames."""
    lasting = set.intersection(*({blob.box for blob in blobs} for blobs in frames))
    return [blob for blobs in frames for blob in blobs if blob.box not in lasting]

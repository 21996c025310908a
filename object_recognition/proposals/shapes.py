"""Following a sprite through its changes of shape, by template matching.

The middle of a box jumps when an arm shoots out, and two sprites that touch make one blob. So a
sprite with a distinctive shape is placed where its usual shape best covers its own colour. A plain
box has nothing to go by once it changes, and is followed only while it is whole.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from object_recognition.proposals.blobs import Background, Blob, Region


class Template:
    """The pixels of a sprite's main colour, in its usual shape."""

    def __init__(self, frame: np.ndarray, blob: Blob, background: Background) -> None:
        colours, counts = np.unique(blob.crop(frame)[blob.mask], axis=0, return_counts=True)
        self.colour, self.background = colours[counts.argmax()], background
        self.settings = background.settings
        self.mask = self._own(blob.crop(frame)) & blob.mask
        self.is_box = bool(self.mask.all())

    @property
    def is_distinctive(self) -> bool:
        """Whether it is a thick box, or else mostly of one colour and far from being a box."""
        if self.is_box:
            return min(self.mask.shape) >= self.settings.template_min_side
        least = max(self.settings.template_min_pixels, self.mask.size / 4)
        return bool(least <= self.mask.sum() <= self.settings.template_max_fill * self.mask.size)

    def find_near(self, frame: np.ndarray, last: Blob) -> Blob | None:
        """The sprite, if it is within its own size of where it `last` was."""
        height, width = self.mask.shape
        top, left = max(last.top - height, 0), max(last.left - width, 0)
        own = self._own(frame[top : last.top + 2 * height, left : last.left + 2 * width])
        if own.shape[0] < height or own.shape[1] < width or own.sum() > 2 * self.mask.sum():
            return None
        _, cover, _, (col, row) = cv2.minMaxLoc(self._cover(own))
        if cover < self.settings.template_min_match or (
            self.is_box and not cover * self.mask.size + 0.5 > own.sum() == self.mask.size
        ):
            return None
        mask = own[row : row + height, col : col + width].copy()
        return Blob(top + row, left + col, mask, tuple(self.colour.astype(float)))

    def region_without_copies(self, centres: np.ndarray) -> Region | None:
        """A region that holds the sprite's (N, 2) centres, and no copy of it in the background."""
        if self.is_box:
            return None
        own = self._own(self.background.picture)
        area = cv2.matchTemplate(
            own.astype(np.float32), np.ones(self.mask.shape, np.float32), cv2.TM_CCORR
        )
        match = self.settings.template_copy_match
        alike = (self._cover(own) >= match) & (area <= self.mask.sum() / match)
        size = np.array(self.mask.shape)
        low, high = centres.min(axis=0), centres.max(axis=0)
        limits = whole = np.array([(0.0, 0.0), own.shape])
        for copy_centre in np.argwhere(alike) + (size - 1) / 2:
            gaps = np.array([low - copy_centre, copy_centre - high]) - size
            side, axis = np.unravel_index(gaps.argmax(), gaps.shape)
            if gaps[side, axis] > 0:
                limits = limits.copy()
                border = (copy_centre[axis] + (low, high)[side][axis]) / 2
                limits[side, axis] = (max, min)[side](limits[side, axis], border)
        return None if limits is whole else tuple(limits.ravel().tolist())

    def _own(self, pixels: np.ndarray) -> np.ndarray:
        slack = self.background.contrast
        return cv2.inRange(pixels, self.colour - 1.0 * slack, self.colour + 1.0 * slack) > 0

    def _cover(self, own: np.ndarray) -> np.ndarray:
        """For each place of its top left corner, the share of the template that lies on `own`."""
        template = self.mask.astype(np.float32)
        return cv2.matchTemplate(own.astype(np.float32), template / template.sum(), cv2.TM_CCORR)


def follow_templates(
    frames: Iterable[np.ndarray], templates: Sequence[Template], known: Sequence[dict[int, Blob]]
) -> list[dict[int, Blob]]:
    """Each sprite's blob in each frame, starting from the `known` ones wherever there is one."""
    followed: list[dict[int, Blob]] = [{} for _ in templates]
    for t, frame in enumerate(frames):
        for template, blobs, found in zip(templates, known, followed, strict=True):
            last = blobs.get(t) or found.get(t - 1)
            if blob := last and template.find_near(frame, last):
                found[t] = blob
            elif t in blobs and (template.is_box or blobs[t].size == template.mask.shape):
                found[t] = blobs[t]
    return followed

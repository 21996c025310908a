"""Training patches for a focus model, cut from frames in which a proposal marks the object.

An object is in one place at a time, so all the rest of such a frame is a safe negative: that is
what trains "absent". Proposals are silent in the hard cases (touching, half hidden, on a new
background), so those are made by pasting the object's own pixels into other frames.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.singles import BOX_FILL

PATCH_CELLS = 5
"""The net's output cells along the side of a training patch."""
CLUTTER_PROBABILITY = 0.7
"""The probability that distracting blocks are painted on the patch of a random place."""
OCCLUSION_PROBABILITY = 0.3
"""The probability that a pasted object is drawn behind whatever else is there."""
CONTACT_PROBABILITY = 0.4
"""The probability that another object is drawn up against the real one."""
TRIM_PROBABILITY = 0.3
"""The probability that a pasted box is made up to a third shorter along each side."""
MIN_CONTRAST = 8
"""Grey levels by which a pasted pixel must differ from what is behind it to be visible."""
MIN_VISIBLE = 0.25
"""The least share of a pasted object's pixels that must be visible."""


@dataclass(frozen=True)
class Blob:
    """The pixels of one object in one frame."""

    top: int
    left: int
    mask: np.ndarray
    """bool (height, width) mask of the blob's pixels within its box."""
    colour: tuple[int, ...]

    @property
    def size(self) -> tuple[int, int]:
        return self.mask.shape

    @cached_property
    def centre(self) -> np.ndarray:
        """The (2,) middle of the box. Pixel (0, 0) is centred on (0, 0)."""
        return np.add((self.top, self.left), np.subtract(self.size, 1) / 2)

    def crop(self, frame: np.ndarray) -> np.ndarray:
        return frame[self.top : self.top + self.size[0], self.left : self.left + self.size[1]]


@dataclass(frozen=True)
class Example:
    """A uint8 (H, W, C) frame with the object marked, and any other objects in it."""

    frame: np.ndarray
    blob: Blob
    others: np.ndarray
    """(n, 2, 2) centres and sizes of the other objects."""


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray
    """The uint8 (side, side, C) pixels that the net sees."""
    corner: np.ndarray
    """(2,): the frame position of the first cell's first pixel."""
    centres: np.ndarray
    """(2, 2) frame positions of the real object and of a pasted one, or of the real one twice."""


class PatchMaker:
    """Draws random patches from `examples`, sized for `model`."""

    def __init__(
        self,
        model: ModelFocusCNN,
        examples: Sequence[Example],
        rng: np.random.Generator,
    ) -> None:
        self.model, self.examples, self.rng = model, examples, rng
        self.side = model.patch_side(PATCH_CELLS)
        centres = np.array([example.blob.centre for example in examples])
        reach = np.median([example.blob.size for example in examples], axis=0)
        reach = np.minimum(0.75 * reach, np.ptp(centres, axis=0))
        self.range = centres.min(axis=0) - reach, centres.max(axis=0) + reach
        self.is_box = np.median([example.blob.mask.mean() for example in examples]) > BOX_FILL
        self.usual = list(examples)
        if self.is_box:  # the smallest of its common sizes
            sizes = Counter(example.blob.size for example in examples)
            size = min((s for s in sizes if 3 * sizes[s] >= max(sizes.values())), key=math.prod)
            self.usual = [example for example in examples if example.blob.size == size]
        thickness = max(min(example.blob.size) for example in examples)
        self.thick = max(math.ceil(1.5 * thickness), thickness + 2)
        self.frame_size = np.array(model.image_shape[:2])

    def pick(self) -> Example:
        return self.examples[int(self.rng.random() * len(self.examples))]

    def around(self, example: Example, place: Sequence[float] | np.ndarray) -> Patch:
        """A patch with `place` somewhere on its grid."""
        offset = self.rng.random(2) * PATCH_CELLS * self.model.stride
        corner = (place - offset).astype(int) + 1
        pixels = np.zeros((self.side, self.side, example.frame.shape[2]), np.uint8)
        inner, outer = _overlap(corner - self.model.margin, pixels.shape, example.frame.shape)
        pixels[inner] = example.frame[outer]
        return Patch(pixels, corner, np.array([example.blob.centre] * 2))

    def real(self) -> Patch:
        """The object as it was seen; at times, with another object drawn up against it."""
        example = self.pick()
        patch = self.around(example, example.blob.centre)
        if len(example.others) and self.rng.random() < CONTACT_PROBABILITY:
            centre, size = self._other(example)
            top, left = np.round(centre - (size - 1) / 2).astype(int).tolist()
            other = example.frame[top : top + int(size[0]), left : left + int(size[1])]
            drawn = self._differs(other, example.frame[max(top - 1, 0), max(left - 1, 0)])
            side = self.rng.uniform(-1, 1, 2)
            place = example.blob.centre + side / np.abs(side).max() * (size + example.blob.size) / 2
            corner = np.round(place - (size - 1) / 2 - patch.corner).astype(int) + self.model.margin
            inner, outer = _overlap(corner, other.shape, patch.pixels.shape)
            np.copyto(patch.pixels[outer], other[inner], where=drawn[inner][..., None])
        return patch

    def negative(self) -> Patch:
        """A patch around another object, or around a random place."""
        example = self.pick()
        if len(example.others) and self.rng.random() < 0.2:
            return self.around(example, self._other(example)[0])
        patch = self.around(example, self.rng.random(2) * self.frame_size)
        if self.rng.random() < CLUTTER_PROBABILITY:
            self._clutter(patch, example)
        return patch

    def pasted(self) -> Patch:
        """The object pasted into another frame; or, where it would not show, that frame as is."""
        sprite, scene = self.pick(), self.pick()
        if self.rng.random() < 0.6:  # a smeared one that a wall hides could be anywhere
            sprite = self.usual[int(self.rng.random() * len(self.usual))]
        blob = self._trimmed(sprite.blob)
        size = np.array(blob.size)
        top_left = np.round(self._place(sprite, scene) - (size - 1) / 2).astype(int)
        centre = top_left + (size - 1) / 2
        patch = self.around(scene, centre)
        if (np.abs(centre - scene.blob.centre) < size + 2 * self.model.stride).all():
            return patch
        if self.rng.random() < 0.2:
            self._clutter(patch, scene)
        drawn = np.zeros_like(blob.mask)
        on_screen, _ = _overlap(top_left, size, scene.frame.shape)
        drawn[on_screen] = blob.mask[on_screen]
        inner, outer = _overlap(
            top_left - patch.corner + self.model.margin, size, patch.pixels.shape
        )
        behind = patch.pixels[outer]
        pixels = blob.crop(sprite.frame)[inner] if blob is sprite.blob else np.array(blob.colour)
        drawn = drawn[inner]
        if self.rng.random() < OCCLUSION_PROBABILITY:
            background = sprite.frame[max(sprite.blob.top - 1, 0), max(sprite.blob.left - 1, 0)]
            drawn &= ~self._differs(behind, background)
        visible = (drawn & self._differs(behind, pixels)).sum()
        if visible >= MIN_VISIBLE * blob.mask[inner].sum():
            np.copyto(behind, pixels, "unsafe", where=drawn[..., None])
            patch.centres[-1] = centre
        return patch

    def _trimmed(self, blob: Blob) -> Blob:
        """At times, shorten a box, as happens when pooling does not smear it, or when it
        shrinks."""
        if not self.is_box or self.rng.random() >= TRIM_PROBABILITY:
            return blob
        cuts = self.rng.integers(np.array(blob.size) // 3 + 1)
        height, width = np.maximum(blob.size - cuts, np.minimum(blob.size, 2))
        return replace(blob, mask=np.ones((height, width), bool))

    def _clutter(self, patch: Patch, example: Example) -> None:
        """Paint a few blocks that are too thick to be the object, often in its very colour.

        The background changes in ways that early play never shows, and must not pass for it.
        """
        rng, origin = self.rng, patch.corner - self.model.margin
        for _ in range(rng.integers(1, 4)):
            size = rng.integers(self.thick, self.thick + self.side // 2, 2)
            size[rng.integers(2)] = self.thick + rng.integers(3)
            top_left = (
                rng.integers(self.side - self.model.margin, size=2)
                + self.model.margin // 2
                - size // 2
            )
            gap = np.abs(origin + top_left + size / 2 - example.blob.centre)
            if (gap > (size + example.blob.size) / 2 + 2).any():
                row, col = (rng.random(2) * self.frame_size).astype(int)
                colour = self.pick().blob.colour if rng.random() < 0.5 else example.frame[row, col]
                patch.pixels[_overlap(top_left, size, patch.pixels.shape)[1]] = colour

    def _place(self, sprite: Example, scene: Example) -> np.ndarray:
        """Where to paste: by another object, near where it was, in its range, or anywhere."""
        rng, size = self.rng, np.array(sprite.blob.size)
        choice, spread = rng.random(), rng.uniform(-1, 1, 2)
        if choice < 0.2 and len(scene.others):
            centre, other_size = self._other(scene)
            return np.clip(centre + spread * ((size + other_size) / 2 + 1), *self.range)
        if choice < 0.55:
            return np.clip(
                sprite.blob.centre + spread * size * rng.integers(4, size=2), *self.range
            )
        if choice < 0.93:  # mostly near the ends, where walls hide it
            return self.range[0] + (self.range[1] - self.range[0]) * rng.beta(0.5, 0.5, 2)
        return rng.random(2) * self.frame_size

    def _other(self, example: Example) -> np.ndarray:
        return example.others[self.rng.integers(len(example.others))]

    def _differs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether uint8 (..., C) pixels differ in any channel."""
        return (np.abs(a.astype(np.int16) - b) > MIN_CONTRAST).any(axis=-1)


def _overlap(
    corner: np.ndarray, inner: Sequence[int] | np.ndarray, outer: Sequence[int]
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The shared part of an array of shape `inner`, laid at `corner` on one of shape `outer`."""
    of_inner, of_outer = [], []
    for axis, start in enumerate(corner.tolist()):
        low = max(start, 0)
        high = max(min(start + inner[axis], outer[axis]), low)
        of_inner.append(slice(low - start, high - start))
        of_outer.append(slice(low, high))
    return tuple(of_inner), tuple(of_outer)

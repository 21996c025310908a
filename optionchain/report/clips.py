"""Pictures of stored play, as `data:` addresses: crops, and clips with the objects marked."""

import base64
from dataclasses import dataclass
from itertools import chain, cycle

import cv2
import imageio.v3 as iio
import numpy as np
from PIL.ImageColor import getrgb

from object_recognition.objects import Objects
from optionchain.report.footage import Footage

SIDE = 420
"""Pixels along the longer side of a clip, at most."""
MARGIN = 4
"""Pixels of the frame that a crop shows, dimmed, around its object."""
TRAIL = 6
"""Steps for which an object's path stays drawn."""
LAST_FRAME_MS = 900
MARK_COLOURS = ("#00e5ff", "#ffe600", "#ff5cf4", "#5cff6b", "#ff9d2e", "#9db4ff", "#ffffff")
"""The colours of the objects' marks, in order. Bright colours stand out on a game."""


@dataclass(frozen=True)
class Clip:
    moving: str
    still: str
    """One frame of the clip, for readers who have asked their browser for less motion."""
    first: int
    last: int
    shown: int
    """The step that `still` shows. Like `first` and `last`, it counts from the run's start."""


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def mark_colours(objects: Objects) -> dict[str, str]:
    """Each object's colour. Colours may repeat, except the first, which is the player's."""
    first, *others = MARK_COLOURS
    return dict(zip(objects.names, chain([first], cycle(others)), strict=False))


def columns_of(footage: Footage, objects: Objects, name: str) -> np.ndarray:
    """The columns of the tracks that hold a single object, or a group's instances."""
    tracks = footage.tracks
    return (
        tracks.instances(name) if name in objects.counts else np.array([tracks.names.index(name)])
    )


def still(frame: np.ndarray) -> str:
    """Encode a uint8 (H, W, C) frame as a PNG `data:` address."""
    return data_address("png", iio.imwrite("<bytes>", in_colour(frame), extension=".png"))


def in_colour(frame: np.ndarray) -> np.ndarray:
    return frame.repeat(3 // frame.shape[2], axis=2)


def enlarged(frame: np.ndarray) -> tuple[np.ndarray, float]:
    """Scale a frame, in colour, to at most `SIDE` pixels. Returns it and the factor.

    A frame that is enlarged gets a whole factor, so that its pixels stay square.
    """
    zoom = SIDE // max(frame.shape) or SIDE / max(frame.shape)
    nearest = cv2.INTER_NEAREST
    return cv2.resize(in_colour(frame), None, fx=zoom, fy=zoom, interpolation=nearest), zoom


def crop(footage: Footage, objects: Objects, name: str) -> str | None:
    """A picture of the object, from halfway through its sightings. None if it is never seen."""
    columns = columns_of(footage, objects, name)
    sightings = np.argwhere(footage.tracks.attributes[:, columns])
    if not len(sightings):
        return None
    step, instance = sightings[len(sightings) // 2]
    [frame] = footage[step : step + 1].frames()
    size = np.minimum(objects.sizes[name], frame.shape[:2])
    corner = np.rint(footage.tracks.positions[step, columns[instance]] - (size - 1) / 2).astype(int)
    top, left = np.clip(corner, 0, np.subtract(frame.shape[:2], size))
    padded = np.pad(frame, [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)])
    around = padded[top : top + size[0] + 2 * MARGIN, left : left + size[1] + 2 * MARGIN]
    picture, inside = around // 3, np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    picture[inside] = around[inside]
    return still(picture)


def clip(
    footage: Footage,
    objects: Objects,
    names: list[str],
    milliseconds: int,
    rewarded: np.ndarray | None = None,
) -> Clip:
    """Animate the footage with the named objects marked.

    The bool (N,) `rewarded` steps get a green border.
    """
    pictures = [
        marked(frame, footage[max(step - TRAIL, 0) : step + 1], objects, names)
        for step, frame in enumerate(footage.frames())
    ]
    rewarded_steps = np.flatnonzero(rewarded) if rewarded is not None else np.empty(0, int)
    durations = [milliseconds] * (len(pictures) - 1) + [LAST_FRAME_MS]
    for step in rewarded_steps:
        height, width = pictures[step].shape[:2]
        cv2.rectangle(pictures[step], (0, 0), (width - 1, height - 1), (46, 204, 113), 12)
    if len(rewarded_steps):
        durations[rewarded_steps[-1]] = LAST_FRAME_MS
    moving = iio.imwrite(
        "<bytes>",
        np.array(pictures),
        extension=".webp",
        duration=durations,
        loop=0,
        lossless=True,
        kmax=0,  # no key frames: each picture stores only what changed
    )
    shown = int(rewarded_steps[-1]) if len(rewarded_steps) else len(pictures) // 2
    steps = footage.first, footage.last, footage.first + shown
    return Clip(data_address("webp", moving), still(pictures[shown]), *steps)


def marked(frame: np.ndarray, lately: Footage, objects: Objects, names: list[str]) -> np.ndarray:
    """Enlarge `frame`, the last of the footage `lately`, and mark the named objects on it.

    An object that moves gets a box, and a single object also its trail. A tile gets a dot, or
    a ring if it has just vanished.
    """
    picture, zoom = enlarged(frame)
    tracks, colours = lately.tracks, mark_colours(objects)
    for name in names:
        colour, columns = getrgb(colours[name]), columns_of(lately, objects, name)
        # OpenCV wants (x, y), and pixel i of the frame spans i to i + 1.
        points = ((tracks.positions[:, columns, ::-1] + 0.5) * zoom).astype(int)
        present = tracks.attributes[:, columns] != 0
        half = (np.array(objects.sizes[name][::-1]) * zoom / 2 + 4).astype(int)
        for centre in points[-1, present[-1]]:
            if name in objects.grids:
                cv2.circle(picture, centre.tolist(), 2, colour, cv2.FILLED)
            else:
                cv2.rectangle(
                    picture, (centre - half).tolist(), (centre + half).tolist(), colour, 2
                )
        if name in objects.grids:
            for centre in points[-1, present[max(len(present) - 2, 0)] & ~present[-1]]:
                cv2.circle(picture, centre.tolist(), int(half.max()) + 2, colour, 2)
        elif name in objects.singles:
            for point in points[:-1][present[:-1]]:
                cv2.circle(picture, point.tolist(), 2, colour, cv2.FILLED)
    return picture

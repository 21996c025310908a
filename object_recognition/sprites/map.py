"""The map: what stands still in the room that is on the screen, pixel by pixel."""

from typing import NamedTuple

import numpy as np

from object_recognition.sprites.regions import differ, packed_colour
from rollouts.util.compiled import compiled

GROUND, NOBODY = -1, -2
"""The owners of a pixel of the map that is part of no instance: the ground, or an unknown thing."""
REACH = 4
"""Pixels around a region within which the map is searched for the region's colour."""


class Map(NamedTuple):
    """The ground and the still things, as they were last seen. It scrolls with the view.

    Large regions are painted into it at once, and small things once they have stood for a while.
    """

    colours: np.ndarray
    """Packed (H, W) colours, or 0 where nothing has been seen."""
    owners: np.ndarray
    """int16 (H, W): the slot of the still instance at each pixel, or `GROUND` or `NOBODY`."""

    @classmethod
    def of(cls, background: np.ndarray) -> "Map":
        """A map that begins with a packed (H, W) picture."""
        return cls(background.copy(), np.full(background.shape, NOBODY, np.int16))

    def scrolled(self, rows: int, cols: int) -> "Map":
        """The map after the view has moved by so many rows and columns."""
        height, width = self.colours.shape
        moved = Map.of(np.zeros_like(self.colours))
        old = np.s_[max(rows, 0) : height + min(rows, 0), max(cols, 0) : width + min(cols, 0)]
        new = np.s_[max(-rows, 0) : height - max(rows, 0), max(-cols, 0) : width - max(cols, 0)]
        moved.colours[new], moved.owners[new] = self.colours[old], self.owners[old]
        return moved


@compiled
def paint(known: Map, runs: np.ndarray, owners: np.ndarray) -> None:
    """Write a frame's regions into the map, each with its owner. `NOBODY` leaves one out."""
    colours, owned = known
    for run in runs:
        owner = owners[run["region"]]
        if owner != NOBODY:
            row, colour = np.uintp(run["row"]), packed_colour(run)
            for col in range(np.uintp(run["start"]), np.uintp(run["stop"])):
                colours[row, col], owned[row, col] = colour, owner


@compiled
def compare(
    known: Map, runs: np.ndarray, wanted: np.ndarray, tolerance: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each of the bool (m,) `wanted` regions, the pixels that the map has too.

    Also gives the (m,) owner of those pixels.
    """
    colours, owned = known
    matching, owners = np.zeros(len(wanted), np.intp), np.full(len(wanted), NOBODY)
    for run in runs:
        region = run["region"]
        if not wanted[region]:
            continue
        row, colour = np.uintp(run["row"]), packed_colour(run)
        for col in range(np.uintp(run["start"]), np.uintp(run["stop"])):
            if colours[row, col] and not differ(colours[row, col], colour, tolerance):
                matching[region] += 1
                if owners[region] < 0:
                    owners[region] = owned[row, col]
    return matching, owners


@compiled
def owner_alike(known: Map, region: np.void, tolerance: int) -> int:
    """The owner of a pixel of the map, under a region or close to it, that has the region's colour.

    The ground goes first. It is `NOBODY` if there is no such pixel.
    """
    colours, owned = known
    height, width = colours.shape
    colour, owner = packed_colour(region), NOBODY
    for row in range(max(region["top"] - REACH, 0), min(region["bottom"] + REACH, height), 2):
        for col in range(max(region["left"] - REACH, 0), min(region["right"] + REACH, width), 2):
            if colours[row, col] and not differ(colours[row, col], colour, tolerance):
                if owned[row, col] == GROUND:
                    return GROUND
                owner = max(owner, owned[row, col])
    return owner


@compiled
def without_objects(known: Map, instances: np.ndarray) -> np.ndarray:
    """A copy of the map's colours, in which each of (n,) instances that has a class is painted
    over with what lies to its left."""
    colours, (height, width) = known.colours.copy(), known.colours.shape
    for one in instances:
        if one["label"] < 0:
            continue
        top = round(one["row"] - (one["height"] - 1) / 2)
        left = round(one["col"] - (one["width"] - 1) / 2)
        for row in range(max(top, 0), min(top + one["height"], height)):
            for col in range(max(left, 1), min(left + one["width"], width)):
                if known.owners[row, col] != GROUND:
                    colours[row, col] = colours[row, col - 1]
    return colours

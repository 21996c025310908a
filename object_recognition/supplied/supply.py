"""What a run knows of the objects that its user supplies."""

import colorsys
import math
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from rollouts.scenes import SCENERY
from rollouts.storage.keys import key, restored
from rollouts.supplied import Units


@dataclass(frozen=True)
class SuppliedClass:
    name: str = key("name")
    """The name that the user supplies, even if the run has renamed it. A group's has no number."""
    is_group: bool = key("is_group")
    size: tuple[int, int] = key("size", read=tuple)
    """Height and width, in pixels, of any instance that comes without its own."""
    max_attribute: float = key("max_attribute")
    is_renumbered: bool = key("is_renumbered", False)
    """Whether the group's numbers are serial, or too high. In tracks, `Slots` gives it others."""


@dataclass
class Supply:
    source: str = key("source")
    units: Units = key("units", read=partial(restored, Units))
    in_picture: bool = key("in_picture")
    """Whether the positions are pixels of the game's frames. If not, pictures are drawn."""
    max_move: float = key("max_move")
    """The longest move in a step, in pixels. After a longer one, a name is another object's."""
    classes: list[SuppliedClass] = key(
        "classes", read=lambda rows: [restored(SuppliedClass, row) for row in rows]
    )
    """The classes, in the order of their labels."""

    def identify(self, name: str) -> tuple[int, int | None]:
        """The label of a user's name, or `SCENERY` if it is new; and its number in any group."""
        stem, number = split_name(name)
        for label, known in enumerate(self.classes):
            if known.is_group and known.name == stem and number is not None:
                return label, number
            if not known.is_group and known.name == name:
                return label, None
        return SCENERY, None


class Slots:
    """Low numbers for the names of one group. A name keeps its number for as long as it is present.

    A number that was just given up rests for a step, so that one object is never taken for another.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def assign(
        self, present: Sequence[str], owned: Collection[int] = (), limit: float = math.inf
    ) -> np.ndarray:
        """Give (n,) numbers to the n names that are present at the next step.

        No name gets or keeps a number that is `owned` by another object. A name whose number is not
        under `limit` asks again at each step.
        """
        kept = {name: n for name, n in self._numbers.items() if n < limit and n not in owned}
        taken = {*kept.values(), *owned}
        free = (number for number in count() if number not in taken)
        self._numbers = {name: kept[name] if name in kept else next(free) for name in present}
        return np.array(list(self._numbers.values()), int)


def split_name(name: str) -> tuple[str, int | None]:
    """`("Coin", 3)` for `Coin3`."""
    numbered = re.fullmatch(r"(.*?\D)(\d+)", name)
    return (numbered[1], int(numbered[2])) if numbered else (name, None)


def colour_of(name: str) -> tuple[int, int, int]:
    """A bright colour for a name, the same in every run. The value net tells classes apart by
    it."""
    hue, saturation, value, _ = (byte / 255 for byte in zlib.crc32(name.encode()).to_bytes(4))
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.4 + 0.6 * saturation, 0.6 + 0.4 * value)
    return int(255 * red), int(255 * green), int(255 * blue)

"""What a run knows of the objects that its user supplies."""

import colorsys
import re
import zlib
from dataclasses import dataclass
from functools import partial

from rollouts.scenes import SCENERY
from rollouts.storage.keys import key, restored
from rollouts.supplied import Units


@dataclass(frozen=True)
class SuppliedClass:
    name: str = key("name")
    """The user's own, whatever the run has renamed it to. A group's has no number."""
    is_group: bool = key("is_group")
    size: tuple[int, int] = key("size", read=tuple)
    """Height and width, in pixels, of any instance that comes without its own."""
    max_attribute: float = key("max_attribute")


@dataclass
class Supply:
    source: str = key("source")
    units: Units = key("units", read=partial(restored, Units))
    in_picture: bool = key("in_picture")
    """Whether the positions are pixels of the game's frames. If not, pictures are drawn."""
    max_move: float = key("max_move")
    """Pixels. What moves further in a step has vanished, and another has taken its name."""
    classes: list[SuppliedClass] = key(
        "classes", read=lambda rows: [restored(SuppliedClass, row) for row in rows]
    )
    """By label."""

    def identify(self, name: str) -> tuple[int, int | None]:
        """The label of a user's name, or `SCENERY` if it is new; and its number in any group."""
        stem, number = split_name(name)
        for label, known in enumerate(self.classes):
            if known.is_group and known.name == stem and number is not None:
                return label, number
            if not known.is_group and known.name == name:
                return label, None
        return SCENERY, None


def split_name(name: str) -> tuple[str, int | None]:
    """`("Coin", 3)` for `Coin3`."""
    numbered = re.fullmatch(r"(.*?\D)(\d+)", name)
    return (numbered[1], int(numbered[2])) if numbered else (name, None)


def colour_of(name: str) -> tuple[int, int, int]:
    """A bright one, the same in every run. The value net tells classes apart by it."""
    hue, saturation, value, _ = (byte / 255 for byte in zlib.crc32(name.encode()).to_bytes(4))
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.4 + 0.6 * saturation, 0.6 + 0.4 * value)
    return int(255 * red), int(255 * green), int(255 * blue)

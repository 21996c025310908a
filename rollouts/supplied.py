"""Objects that a user supplies with `--objects`, in place of vision."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rollouts.edges import ACTION, check_names
from rollouts.errors import UsageError
from rollouts.storage.keys import key
from rollouts.util.plugins import is_plugin, look_up

INFO = "info"
"""The source that is the environment's own `info["objects"]`."""
_ABSENT = (0, 0, 0, math.nan, math.nan)


class Supplied(NamedTuple):
    """The objects of one step, in the user's unit."""

    source: str
    """`INFO`, or a detector as `module:Name`."""
    names: tuple[str, ...]
    values: np.ndarray
    """(names, 5): row, column, attribute, height and width. An attribute of 0 means absent, and a
    size that was not given is NaN."""

    @classmethod
    def of(cls, source: str, content: Any) -> "Supplied":
        """Check and convert `{name: (row, col, attribute)}`."""
        where = 'info["objects"]' if source == INFO else f"The result of {source}.detect"
        if not isinstance(content, Mapping):
            raise UsageError(
                f"{where} must be a dict of (row, col, attribute) by name, not {content!r}."
            )
        if ACTION in content:  # as on a line of a dump
            content = {name: entry for name, entry in content.items() if name != ACTION}
        try:
            _check_names(names := tuple(content))
            values = _table(content)
        except UsageError as error:
            raise UsageError(f"{where} cannot be used. {error}") from None
        values[~np.isfinite(values[:, :3]).all(axis=1)] = _ABSENT
        return cls(source, names, values)


class SuppliedSteps(NamedTuple):
    """The S entries that N steps list, one step after another.

    A table of steps by names would grow with the square of N where new names keep coming.
    """

    names: list[str]
    """Each name once, in the order in which they were first listed."""
    counts: np.ndarray
    """(N,): the number of entries of each step."""
    indices: np.ndarray
    """(S,): the place of each entry's name among `names`."""
    values: np.ndarray
    """(S, 5): each entry's numbers, as in `Supplied.values`."""

    @classmethod
    def of(cls, steps: Iterable[Supplied]) -> "SuppliedSteps":
        places: dict[str, int] = {}
        last_names: tuple[str, ...] = ()
        listed = np.empty(0, np.int32)
        counts, indices, values = [], [listed], [np.empty((0, 5))]
        for step in steps:
            if step.names != last_names:
                last_names = step.names
                listed = np.array([places.setdefault(n, len(places)) for n in step.names], np.int32)
            counts.append(len(listed))
            indices.append(listed)
            values.append(step.values)
        names = list(places)
        return cls(names, np.array(counts, int), np.concatenate(indices), np.concatenate(values))

    def steps(self, source: str) -> Iterator[Supplied]:
        """The inverse of `of`."""
        names, ends = np.array(self.names, object), np.cumsum(self.counts)
        for entries in map(slice, ends - self.counts, ends):
            yield Supplied(source, tuple(names[self.indices[entries]]), self.values[entries])


@lru_cache(maxsize=256)
def _check_names(names: tuple[Any, ...]) -> None:
    if odd := [name for name in names if not isinstance(name, str)]:
        raise UsageError(f"A name must be text, not {odd[0]!r}.")
    check_names(names)


def _table(content: Mapping[str, Any]) -> np.ndarray:
    table = np.full((len(content), 5), np.nan)
    try:
        table[:, :3] = np.array(list(content.values()), float).reshape(len(content), 3)
    except (TypeError, ValueError):  # some have sizes, or one is wrong
        for row, (name, entry) in zip(table, content.items(), strict=True):
            numbers = _numbers(name, entry)
            row[: len(numbers)] = numbers
    return table


def _numbers(name: str, entry: Any) -> np.ndarray:
    try:
        numbers = np.array(_ABSENT if entry is None else entry, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape not in ((3,), (5,)) or (numbers[3:] < 0).any() or np.isinf(numbers[3:]).any():
        raise UsageError(
            f"{name} is {entry!r}, and must be (row, col, attribute) or (row, col, attribute, "
            "height, width)."
        )
    return numbers


class Detector:
    """An instance of a user's class, which has `reset()` and `detect(frame)`."""

    def __init__(self, source: str) -> None:
        if not is_plugin(source):
            raise UsageError(f'--objects takes "{INFO}" or "module:Name", not "{source}".')
        detector_class = look_up("detector", source, {})
        if not all(callable(getattr(detector_class, name, None)) for name in ("reset", "detect")):
            raise UsageError(f'The detector "{source}" must be a class with reset and detect.')
        try:
            self._source, self._detector = source, detector_class()
        except TypeError as error:
            raise UsageError(f'The detector "{source}" must need no argument: {error}') from None

    def reset(self) -> None:
        self._detector.reset()

    def __call__(self, frame: np.ndarray) -> Supplied:
        """Detect the objects in a uint8 (H, W, C) frame.

        The user's class gets a copy of the frame, and gets a grey frame as (H, W).
        """
        picture = frame[:, :, 0] if frame.shape[2] == 1 else frame
        return Supplied.of(self._source, self._detector.detect(picture.copy()))


@dataclass(frozen=True)
class Units:
    """How a user's positions become the pixels that all thresholds assume."""

    scale: float = key("scale", 1.0)
    """Pixels per unit."""
    origin: tuple[float, float] = key("origin", (0.0, 0.0), tuple)
    """The user's position of pixel (0, 0)."""

    def to_pixels(self, positions: np.ndarray) -> np.ndarray:
        """Convert (..., 2) positions, rounded to 1/256 pixel so that equal moves stay equal."""
        return np.round((positions - self.origin) * (256 * self.scale)) / 256

    def from_pixels(self, positions: np.ndarray) -> np.ndarray:
        return positions / self.scale + self.origin

    @property
    def decimals(self) -> int:
        """The decimal places, in the user's unit, that resolve a hundredth of a pixel."""
        return 2 + max(math.ceil(math.log10(self.scale)), 0)


PIXELS = Units()

"""What all settings share. Each stage, kind of edge and learner declares a `Section` of them.

A setting is a number that a researcher would sweep. Any other is a constant beside its use.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, asdict, dataclass, field, fields
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from rollouts.errors import UsageError, unknown

Values = Mapping[str, Mapping[str, Any]]
"""By section, and then by name."""
_LARGEST = 2**53


def number(default: Any, about: str, least: float = 0, most: float = math.inf) -> Any:
    """A field of a `Section`. Its default says whether it is whole, and whether it is a list."""
    return field(default=default, metadata={"about": about, "least": least, "most": most})


def count(default: int, about: str) -> Any:
    return number(default, about, least=1)


def share(default: float, about: str) -> Any:
    return number(default, about, most=1)


def positive(default: Any, about: str, most: float = math.inf) -> Any:
    return number(default, about, least=1e-9, most=most)


@dataclass(frozen=True)
class Section:
    """Settings that belong together. A value out of range is refused as the section is made."""

    section: ClassVar[str]
    """The section's name in `--set SECTION.NAME=VALUE`."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            given = getattr(self, setting.name)
            is_list = isinstance(setting.default, tuple)
            values = given if is_list and isinstance(given, list | tuple | np.ndarray) else [given]
            if not len(values) or not all(_fits(value, setting) for value in values):
                raise UsageError(
                    f"The setting {self.section}.{setting.name} must be {allowed(setting)}, "
                    f"not {given!r}."
                )
            typed = tuple(map(_type_of(setting), values))
            object.__setattr__(self, setting.name, typed if is_list else typed[0])


def allowed(setting: Field[Any]) -> str:
    """The values that a setting may have, in words."""
    least, most = setting.metadata["least"], setting.metadata["most"]
    words = "a whole number" if _type_of(setting) is int else "a number"
    if isinstance(setting.default, tuple):
        words = "a list, each " + words
    if least > -math.inf:
        words += " above 0" if 0 < least <= 1e-9 else f" from {least:g}"
    return words if most == math.inf else f"{words} up to {most:g}"


def _type_of(setting: Field[Any]) -> type:
    return type(setting.default[0] if isinstance(setting.default, tuple) else setting.default)


def _fits(value: Any, setting: Field[Any]) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return False
    least, most = setting.metadata["least"], setting.metadata["most"]
    in_range = max(least, -_LARGEST) <= value <= min(most, _LARGEST)
    return bool(in_range and (_type_of(setting) is float or value % 1 == 0))


S = TypeVar("S", bound=Section)
T = TypeVar("T")


@dataclass(frozen=True)
class StoredConstant(Generic[T]):
    """A constant that acts in play, and is therefore saved with every edge and with the objects.

    Read it with `settings.constant(...)`, so that a run plays with the value that it stored.
    """

    name: str
    """The `section.name` under which the constant is stored."""
    value: T

    def __post_init__(self) -> None:
        STORED_CONSTANTS[self.name] = self.value


STORED_CONSTANTS: dict[str, Any] = {}
"""The value of every `StoredConstant`, by its name."""


class Settings:
    """Every section at once: `settings[FocusSettings].batch`. What is not given has its default."""

    def __init__(self, values: Values | None = None) -> None:
        self.values = values or {}
        self._sections: dict[type[Section], Section] = {}

    def __getitem__(self, section: type[S]) -> S:
        """A stored name that this release no longer has is passed over."""
        if section not in self._sections:
            given = self.values.get(section.section, {})
            known = {f.name: given[f.name] for f in fields(section) if f.name in given}
            self._sections[section] = section(**known)
        return cast(S, self._sections[section])

    def constant(self, constant: StoredConstant[T]) -> T:
        """The value that was stored under a constant's name, or else the constant's own."""
        section, _, name = constant.name.partition(".")
        return cast(T, self.values.get(section, {}).get(name, constant.value))

    def with_constants(self) -> Values:
        """The values to save with an edge or the objects: these, and every `StoredConstant`."""
        values = {section: dict(stored) for section, stored in self.values.items()}
        for full_name, value in sorted(STORED_CONSTANTS.items()):
            section, _, name = full_name.partition(".")
            values.setdefault(section, {}).setdefault(name, value)
        return values

    def check_names(self, sections: Iterable[type[Section]]) -> None:
        """Refuse a name that none of the `sections` has, suggesting the closest."""
        known = {s.section: [f"{s.section}.{f.name}" for f in fields(s)] for s in sections}
        everything = [name for names in known.values() for name in names]
        for section, given in self.values.items():
            for name in (f"{section}.{name}" for name in given):
                if name not in everything:
                    raise unknown("setting", name, everything, known.get(section, known))

    def in_full(self, sections: Iterable[type[Section]]) -> "Settings":
        """With every value of the `sections` checked and written out, as a run saves them.

        Stored values that are no settings any more are kept, since play may read them.
        """
        values = {name: dict(stored) for name, stored in self.values.items()}
        for section in sections:
            values[section.section] = values.get(section.section, {}) | asdict(self[section])
        return Settings(values)


DEFAULTS = Settings()

"""The names that an earlier release had as settings, and that are constants now."""

import json
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from optionchain.run.display import say
from rollouts.errors import UsageError
from rollouts.settings import STORED_CONSTANTS, Values
from rollouts.storage.keys import as_json

_RELEASED = json.loads(Path(__file__).with_name("released_settings.json").read_text("utf-8"))
"""Every setting of commit 4e98826 with its default, by section."""
_WHERE = "Each constant stands in the code, beside its use."


def without_retired(given: Values, current: Values, is_file: bool) -> dict[str, dict[str, Any]]:
    """Leave out the `given` values whose names are no longer among the `current` settings.

    A file gets a notice of them, since the release printed every name into it. Anywhere else a
    changed value is refused, since it would have no effect.
    """
    kept: dict[str, dict[str, Any]] = {}
    retired: dict[str, bool] = {}
    for section, values in given.items():
        released: Mapping[str, Any] = _RELEASED.get(section, {})
        for name, value in values.items():
            if name in released and name not in current.get(section, {}):
                retired[f"{section}.{name}"] = as_json(value) != released[name]
            else:
                kept.setdefault(section, {})[name] = value
    changed = ", ".join(name for name, is_changed in retired.items() if is_changed)
    if changed and not is_file:
        raise UsageError(f"These settings are retired, and are constants now: {changed}. {_WHERE}")
    if retired:
        notice = f"{len(retired)} settings of this file are retired, and are passed over"
        say(f"{notice}: {_by_section(retired)}.")
    if changed:
        say(f"Your values for these differ from the constants that hold now: {changed}. {_WHERE}")
    return kept


def split_ineffective(stored: Values, current: Values) -> tuple[Values, list[str]]:
    """Split a run's `stored` values into those that still act, and the names of the others.

    Those others are retired settings of training, for which constants hold now.
    """
    effective: dict[str, dict[str, Any]] = {}
    others = []
    for section, values in stored.items():
        for name, value in values.items():
            if name in current.get(section, {}) or f"{section}.{name}" in STORED_CONSTANTS:
                effective.setdefault(section, {})[name] = value
            else:
                others.append(f"{section}.{name}")
    return effective, others


def _by_section(names: Iterable[str]) -> str:
    """Full names of settings, written as `section: name, name; section: name`."""
    sections = groupby(names, key=lambda name: name.partition(".")[0])
    return "; ".join(
        f"{section}: {', '.join(name.partition('.')[2] for name in group)}"
        for section, group in sections
    )

"""The names that an earlier release had as settings, and that are constants now."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optionchain.run.display import say
from rollouts.errors import UsageError
from rollouts.settings import Values
from rollouts.storage.keys import as_json

_RELEASED = json.loads(Path(__file__).with_name("released_settings.json").read_text("utf-8"))
"""Every setting of commit 4e98826 with its default, by section."""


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
        raise UsageError(f"These settings are retired, and are constants now: {changed}.")
    if retired:
        say(
            textwrap.fill(
                f"These settings are retired, and passed over: {', '.join(retired)}.", 100
            )
        )
    if changed:
        say(f"Of those, your values for these differ from the constants that hold now: {changed}.")
    return kept

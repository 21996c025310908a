"""Rows of the benchmark's table."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]


def table_row(
    what: str,
    values: Iterable[float],
    style: str,
    least: float | None = None,
    most: float | None = None,
) -> Row:
    """A line of the table. Every value must meet the target, if there is one."""
    values = list(values)
    line = {"what": what, "measured": ", ".join(format(value, style) for value in values)}
    if least is not None:
        return line | {"target": f"{least:{style}} or more", "met": bool(min(values) >= least)}
    if most is not None:
        return line | {"target": f"{most:{style}} or less", "met": bool(max(values) <= most)}
    return line | {"target": "", "met": None}

"""Choosing a part by name: one of optionchain's own, or a user's as `module:Name`."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from rollouts.errors import UsageError, unknown
from rollouts.util.trust import allow, imported, remember


def is_plugin(name: str) -> bool:
    return ":" in name


def canonical(name: str) -> str:
    """Put a built-in name in lower case. A `module:Name` keeps its letter case."""
    return name if is_plugin(name) else name.lower()


def look_up(kind: str, name: str, table: Mapping[str, Any], base: type | None = None) -> Any:
    """An entry of `table`, or what `module:Name` imports: a subclass of `base`, or a function.

    A name from a run must be trusted, unless it is such a subclass and is imported already.
    """
    if not is_plugin(name):
        if name.lower() not in table:
            raise UsageError(f'{unknown(kind, name, table)} Or write "module:Name" for your own.')
        return table[name.lower()]
    if base and _is_subclass(found := imported(name), base):
        return found
    allow(kind, name)
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f'Cannot import the {kind} "{name}": {error}. The module must be installed, or lie in '
            "the working folder."
        ) from None
    if base and not _is_subclass(found, base):
        raise UsageError(f'The {kind} "{name}" must be a subclass of {base.__name__}.')
    if not callable(found):
        raise UsageError(f'The {kind} "{name}" must be a function.')
    return found


def _is_subclass(found: Any, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)


def plugin_name(part: Any) -> str:
    """The `module:Name` of a class or a function."""
    return f"{part.__module__}:{part.__qualname__}"


def name_in(table: Mapping[str, Any], part: Any) -> str:
    """The name by which `look_up` finds a class or a function. A user's own becomes trusted."""
    for name, known in table.items():
        if known is part:
            return name
    remember(plugin_name(part))
    return plugin_name(part)


def name_of(part: Any, table: Mapping[str, Any]) -> str:
    """A name as it is stored, for one that was typed or for the class or function itself."""
    if isinstance(part, str):
        return canonical(part)
    if "<" in getattr(part, "__qualname__", "<"):
        raise UsageError(
            f"{part!r} cannot be used: a run stores its parts by name, so each must be a name, or "
            "a class or a function that is defined at the top level of a module."
        )
    return name_in(table, part)

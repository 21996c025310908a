"""Which `module:name` may run: those that this user has named, and none that only a file names.

Every JSON file that is read passes through `note_stored`, and every name through `allow` before
it is imported. A name that no file has given comes from the user or from their code, and is
remembered. A name that a file has given must have been remembered.
"""

import hashlib
import shlex
import site
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rollouts.errors import UsageError
from rollouts.util.user_files import UserList

_TRUSTED = UserList("trusted")
_stored: set[str] = set()
"""Each text with a colon that this process has read from a JSON file."""


def trust(*names: str) -> None:
    """Allow runs to import and call each of these `module:name`, from now on."""
    for name in names:
        if not isinstance(name, str) or not has_module(name):
            raise UsageError(
                f"--trust takes module:name, and {name!r} names no module that is installed or "
                "lies in the working folder."
            )
        remember(name)


def note_stored(content: Any) -> None:
    """Take note of all that could be a `module:name` in the content of a JSON file."""
    waiting = [content]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str) and ":" in value:
            _stored.add(value)


def has_module(name: str) -> bool:
    """Whether a text begins with `module:`, for a module that could be imported."""
    return _module_file(name) is not None


def remember(name: str) -> None:
    """Record that the user has named `name`, and where its module lies. Other texts are ignored."""
    if (file := _module_file(name)) is not None:
        _TRUSTED.add({"name": name, "file": file, "digest": _digest(file)})
        _make_importable(name)


def allow(what: str, name: str) -> None:
    """Call this before `name` is imported. It refuses a stored name that the user never gave."""
    if name not in _stored:
        remember(name)
        return
    file = _module_file(name)
    entries = [entry for entry in _TRUSTED.entries() if entry.get("name") == name]
    if entries and (file is None or any(_is_same_module(entry, file) for entry in entries)):
        _make_importable(name)
        return
    cause = f"whose module is now {file}, and not the one that you named"
    raise UsageError(
        f'The run names the {what} "{name}", {cause if entries else "which you have never named"}. '
        f"Using it would run that code. If you trust it, give --trust {shlex.quote(name)} once, or "
        f"in Python call optionchain.trust({name!r})."
    )


def imported(name: str) -> Any:
    """What `module:name` is, if finding it runs no code as its module is imported; else None."""
    module, _, attributes = name.partition(":")
    found: Any = sys.modules.get(module)
    for attribute in attributes.split("."):
        found = getattr(found, "__dict__", {}).get(attribute)
    return found


def _is_same_module(entry: dict[str, str], file: str) -> bool:
    """Whether `file` is the module that was named: in the same place, installed, or moved.

    A folder that someone has passed on may hold a module with the name of one of the user's own.
    """
    named = entry.get("file", "")
    libraries = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    if named == file or any(Path(file).is_relative_to(Path(each).resolve()) for each in libraries):
        return True
    return not Path(named).exists() and entry.get("digest") == _digest(file)


def _module_file(name: str) -> str | None:
    """The file of a name's module, found without importing anything. None if there is no module,
    and empty for one that has no file or is the running script."""
    module, colon, _ = name.partition(":")
    if not (colon and all(module.split("."))):
        return None
    if module.partition(".")[0] == "__main__":
        return ""
    while not (spec := find_module(module)) and "." in module:  # its package may make it
        module = module.rpartition(".")[0]
    if not spec:
        return None
    if spec.has_location:
        return str(Path(str(spec.origin)).resolve())
    return next(iter(spec.submodule_search_locations or ()), "")


def find_module(name: str) -> ModuleSpec | None:
    """Find a module as `find_spec` does, or in the working folder, without importing anything."""
    top, *inner = name.split(".")
    spec = _on_path(top) or PathFinder.find_spec(top, [str(Path.cwd())])
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec


def _on_path(module: str) -> ModuleSpec | None:
    try:
        return find_spec(module)
    except ValueError:  # it is imported, but was made in memory
        return ModuleSpec(module, None)


def _make_importable(name: str) -> None:
    """Search the working folder for modules, but only if it holds this allowed one. Libraries try
    to import many a module that is not installed, and a passed-on folder could hold one."""
    top, here = name.partition(":")[0].partition(".")[0], str(Path.cwd())
    if not _on_path(top) and PathFinder.find_spec(top, [here]):
        sys.path.append(here)


def _digest(file: str) -> str:
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]
    return ""

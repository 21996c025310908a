"""Finding the data files that an environment reads, so that a sweep can digest them."""

import json
import os
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from optionchain.sweeps.user_code import PACKAGES, digest_of, file_digest, is_installed
from rollouts.storage.keywords import texts_in

_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")
"""The caches that Python and numba write, which are no data."""


class Start(NamedTuple):
    """What an environment touched while it was made and first reset."""

    modules: Sequence[str] = ()
    read: Sequence[str] = ()
    """The paths of the data files that it read."""
    written: Collection[Path] = ()


def named_data(keywords: str, written: Collection[Path] = ()) -> dict[str, str]:
    """Digest each file and folder that an environment's JSON `keywords` name, by that name.

    A name may be a part of a text, as in `--level=a.txt`. Files that the environment has `written`
    are left out, and so are the working folder and those above it, which hold the sweep's runs.
    """
    digests = {}
    for text in texts_in(keywords):
        for name in {text, *re.split(r"[\s=,;]|\w+://", text)}:
            with suppress(OSError, RuntimeError, ValueError):  # the text can be no path
                path = Path(name).expanduser().absolute()
                if path.exists() and not Path.cwd().is_relative_to(path.resolve()):
                    files = [file for file in (path, *path.rglob("*")) if file not in written]
                    digests[name] = _files_digest(path, files)
    return digests


def _files_digest(folder: Path, files: Iterable[Path]) -> str:
    """Hash the `files` that are readable data, with their paths relative to `folder`."""
    data = (file for file in files if os.access(file, os.R_OK) and _is_data(file))
    return digest_of({file.relative_to(folder).as_posix(): file_digest(file) for file in data})


def watch_start(pickled_recipe: bytes, keywords: str) -> Start | None:
    """Make and reset an environment with its detector, and list what they loaded and wrote.

    Call this in a new process, which has loaded nothing yet. It returns None if such a process
    cannot make it from the `EnvRecipe`. `keywords` are the environment's, as JSON.
    """
    before = set(sys.modules)
    read: set[Path] = set()
    written: set[Path] = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path, flags = Path(os.fsdecode(arguments[0])).absolute(), arguments[2]
        if flags & (os.O_WRONLY | os.O_RDWR):
            written.add(path)
        elif json.dumps(path.name)[1:] in keywords or _is_called_by_user():
            read.add(path)

    sys.addaudithook(on_event)
    try:
        env = cloudpickle.loads(pickled_recipe).make()
    except Exception:
        return None
    with suppress(Exception), env:  # training will meet any fault, and report it
        env.reset(seed=0)
    sources = {}
    for name in set(sys.modules) - before:
        # Not `module.__file__`, since a module that loads lazily runs code on any attribute.
        if file := getattr(sys.modules[name], "__dict__", {}).get("__file__"):
            sources[name] = Path(file)
    modules = [name for name, path in sources.items() if not is_installed(path)]
    files = [str(path) for path in read - written - {*sources.values()} if _is_data(path)]
    return Start(modules, files, written)


def _is_called_by_user() -> bool:
    """Tell whether the nearest caller outside the libraries is the user, and not optionchain."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in PACKAGES:
            return False
        path = frame.f_code.co_filename
        if not path.startswith("<frozen") and not is_installed(path):
            return True
    return False


def _is_data(path: Path) -> bool:
    if path.suffix in _CACHE_SUFFIXES or str(path).startswith(("/proc/", "/sys/")):
        return False
    return path.is_file() and not is_installed(path)

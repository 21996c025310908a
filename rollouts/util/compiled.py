"""numba, for the loops that profiles single out, such as CHAMP's search and the tracker.

numba builds the constants and the callees of a function into its machine code, but its own cache
notices only edits to that function's file. The cache here is keyed by all that the code holds.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted

from rollouts.util.digests import ValueReader, digest_of

KEPT_VERSIONS = 4
"""The versions of one function that stay on disk. Older ones are deleted."""
_FASTMATH = {"contract", "reassoc"}
"""Lets sums be fused and reordered. Infinities and NaN keep their meaning."""
_LIBRARIES = ("numpy", "numba", *sys.stdlib_module_names)
"""Libraries whose functions are identified by name and release, so that their code is not read."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, keeping the result on disk where that is possible."""
    dispatcher: Any = numba.njit(fastmath=_FASTMATH)(function)
    with suppress(RuntimeError):  # numba found no folder that it can write to
        dispatcher._cache = _Cache(function)
    return cast(Callable[..., Any], dispatcher)


def plain(array: np.ndarray) -> np.ndarray:
    """The array in C order and writable, so that one compiled form of a function serves all."""
    return array if array.flags.carray else array.copy()


class _Cache(FunctionCache):
    """A function's machine code on disk, in separate files for each version of the function.

    A damaged cache is built again, and one that cannot be written is done without.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.versions_in_use: set[str] = set()
        """The versions that this process has loaded or compiled."""
        name = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
        self._function, self._stem = function, name.replace("<", "").replace(">", "")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba calls this at the first use of each signature, and compiles if it gives None."""
        version = _version(self._function)
        self.versions_in_use.add(version)
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._stem}-{version}", version)
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
            self._delete_old_versions()

    def _delete_old_versions(self) -> None:
        folder = Path(self.cache_path)
        indices = sorted(folder.glob(f"{self._stem}-*.nbi"), key=lambda path: path.stat().st_mtime)
        for index in indices[:-KEPT_VERSIONS]:
            for path in [*folder.glob(f"{index.stem}.*.nbc"), index]:
                path.unlink(missing_ok=True)


def _version(function: Any) -> str:
    """A digest of a Python function's code, and of all that the code refers to at this moment."""
    releases = sys.version, numba.__version__, np.__version__, sorted(_FASTMATH)
    return digest_of([releases, _Reader(function).describe(function)])


class _Reader(ValueReader):
    """Reads one function, and takes each compiled function that it calls by its versions."""

    def __init__(self, function: Any) -> None:
        super().__init__(lambda module: module.partition(".")[0] not in _LIBRARIES)
        self._function = function

    def parts(self, value: Any) -> Iterable[object]:
        if not is_jitted(value) or value.py_func is self._function:
            return super().parts(value)
        # A callee that was compiled before a constant was patched goes on with the old value.
        return sorted(
            {_version(value.py_func), *getattr(vars(value)["_cache"], "versions_in_use", ())}
        )

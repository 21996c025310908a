"""numba, for the loops that profiles single out, such as CHAMP's search and the tracker.

numba builds the constants and the callees of a function into its machine code, but its own cache
notices only edits to that function's file. The cache here is keyed by all that the code holds.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted

KEPT_VERSIONS = 4
"""The versions of one function that stay on disk. Older ones are deleted."""
_FASTMATH = {"contract", "reassoc"}
"""Lets sums be fused and reordered. Infinities and NaN keep their meaning."""
_LIBRARIES = ("numpy", "numba")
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


def _version(function: Any, callers: tuple[Any, ...] = ()) -> str:
    """A digest of a Python function's code, and of all that the code refers to at this moment.

    `callers` are the functions and modules through which it was reached, and end any recursion.
    """
    callers, names = (*callers, function), sorted(set(_names_in(function.__code__)))
    parts = (
        (sys.version, numba.__version__, np.__version__, *sorted(_FASTMATH)),
        function.__code__,
        function.__defaults__,
        tuple(cell.cell_contents for cell in function.__closure__ or ()),
        _entries(function.__globals__, names),
    )
    return hashlib.sha256(_describe(parts, names, callers).encode()).hexdigest()[:16]


def _names_in(code: CodeType) -> Iterator[str]:
    """The names of the globals and attributes that some code, or a function within it, reads."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _entries(namespace: dict[str, Any], names: list[str]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, namespace[name]) for name in names if name in namespace)


def _describe(value: Any, names: list[str], callers: tuple[Any, ...]) -> str:
    """Text that changes whenever a value that compiled code uses does, and is the same in every
    process. Of a module, only the attributes among `names` count."""
    if any(value is caller for caller in callers):
        return str(value.__name__)
    if is_jitted(value):
        function, cache = value.py_func, cast(Any, value)._cache
        if function in callers:
            return function.__name__
        # A callee that was compiled before a constant was patched goes on with the old value.
        in_use: set[str] = getattr(cache, "versions_in_use", set())
        return repr(sorted({_version(function, callers), *in_use}))
    if isinstance(value, FunctionType):
        if value.__module__.partition(".")[0] in _LIBRARIES:
            return f"{value.__module__}.{value.__qualname__}"
        return _version(value, callers)
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _LIBRARIES:
            return value.__name__
        return _describe(_entries(vars(value), names), names, (*callers, value))
    if isinstance(value, CodeType):
        parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
        return _describe((*parts, value.co_exceptiontable), names, callers)
    if isinstance(value, np.ndarray | np.generic):  # whose repr leaves out digits and entries
        return f"{value.dtype!r} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, EnumType):
        return repr(list(value))
    if isinstance(value, frozenset):
        return repr(sorted(map(repr, value)))
    fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})  # a named tuple's
    if isinstance(value, tuple):
        return f"{fields} ({', '.join(_describe(item, names, callers) for item in value)})"
    return f"{fields} {value!r}"

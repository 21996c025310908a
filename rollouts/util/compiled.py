"""numba, for the loops that profiles single out, such as CHAMP's search and the tracker."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

_FASTMATH = {"contract", "reassoc"}
"""Lets sums be fused and reordered. Infinities and NaN keep their meaning."""


class _Cache(FunctionCache):
    """One that is damaged is built again, and one that cannot be written is done without."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, keeping the result on disk where that is possible."""
    dispatcher: Any = numba.njit(fastmath=_FASTMATH)(function)
    with suppress(RuntimeError):  # numba found no folder that it can write to
        dispatcher._cache = _Cache(function)
    return cast(Callable[..., Any], dispatcher)


def plain(array: np.ndarray) -> np.ndarray:
    """The array in C order and writable, so that one compiled form of a function serves all."""
    return array if array.flags.carray else array.copy()

"""numba, for the loops that profiles single out, such as CHAMP's search and the tracker."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_FASTMATH = {"contract", "reassoc"}
"""Lets sums be fused and reordered. Infinities and NaN keep their meaning."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, keeping the result on disk where that is possible."""
    try:
        return numba.njit(cache=True, fastmath=_FASTMATH)(function)
    except RuntimeError:  # numba found no folder that it can write to
        return numba.njit(fastmath=_FASTMATH)(function)


def plain(array: np.ndarray) -> np.ndarray:
    """The array in C order and writable, so that one compiled form of a function serves all."""
    return array if array.flags.carray else array.copy()

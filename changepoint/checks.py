"""Checks of the estimators' input and settings."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from rollouts.errors import UsageError


def as_numbers(given: Any, what: str) -> np.ndarray:
    """Copy an array as floats, with NaN where it is masked. `what` names it in errors."""
    try:
        array = np.ma.asanyarray(given) if np.ma.isMaskedArray(given) else np.asarray(given)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        numbers = np.array(np.ma.filled(array.astype(float), np.nan), order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"{what} must be a dense array of real numbers: {error}.") from None
    if np.isinf(numbers).any():
        raise UsageError(f"{what} holds infinity. Mark what is missing with NaN.")
    return numbers


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number from {least}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise UsageError(f"{name} must be a finite number above 0, not {value!r}.")

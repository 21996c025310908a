"""The thresholds of vision, as compiled code reads them."""

from typing import NamedTuple

import numpy as np

from rollouts.util.compiled import compiled


class Limits(NamedTuple):
    """The thresholds of segmentation, in the pixels and grey levels of one game."""

    tolerance: int
    faint: int
    """Grey levels from the neighbouring ground up to which a region may be JPEG's ringing."""
    is_clean: bool
    overshoot: int
    max_side: float
    max_area: float
    min_area: int
    max_gap: int
    thin: float
    min_thin: float
    min_border: float
    max_blobs: int
    max_move: float
    slack: int
    """Grey levels by which an instance's colour may vary, and still be the same."""
    patience: int
    """Steps for which an instance may be out of sight and keep its identity."""


@compiled
def fits(a: np.void, b: np.void, limits: Limits) -> bool:
    """Whether the box around two regions could be an object's."""
    height = max(a["bottom"], b["bottom"]) - min(a["top"], b["top"])
    width = max(a["right"], b["right"]) - min(a["left"], b["left"])
    return max(height, width) <= limits.max_side

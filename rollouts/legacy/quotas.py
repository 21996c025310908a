"""Which instances a scene keeps, for objects stored before version 5."""

import numpy as np

from rollouts.scenes import DISPLAY, SETTLED, colour_gap, size_gap
from rollouts.util.compiled import compiled

ALIKE_MOVING, ALIKE_STILL = 10, 4
"""The most moving, and still, instances of one appearance that a scene keeps."""


@compiled
def within_quotas(instances: np.ndarray, anchor: np.void, count: int) -> np.ndarray:
    """The indices of up to `count` of (n,) instances: moving ones before still ones, and near ones
    before far ones. Of the display, only gauges are among them."""
    distances = np.full(len(instances), np.inf)
    reach = max(anchor["height"] + anchor["width"], 16)
    for index, one in enumerate(instances):
        is_gauge = one["fill"] > 0.9 and one["still"] < min(one["age"], 10 * SETTLED)
        if one["height"] == 0 or (one["label"] == DISPLAY and not is_gauge):
            continue
        # A scrap of scenery may have a box that is far larger than it is.
        solid = 1.0 if one["label"] >= 0 else min(one["fill"], 0.5)
        distance = max(abs(one["row"] - anchor["row"]) - solid * one["height"] / 2, 0)
        distance += max(abs(one["col"] - anchor["col"]) - solid * one["width"] / 2, 0)
        is_fixed = one["row_velocity"] == 0 and one["col_velocity"] == 0
        flickers = is_fixed and one["label"] < 0 and one["age"] > 4 * SETTLED
        if one["label"] == DISPLAY:
            distance = 6 * reach
        elif one["still"] >= SETTLED or one["age"] == 0 or flickers:
            distance = 3 * distance + reach
        distances[index] = distance
    chosen, found = np.empty(count, np.intp), 0
    while found < count and len(instances):
        best = distances.argmin()
        if distances[best] == np.inf:
            break
        one, alike = instances[best], 0
        chosen[found], distances[best] = best, np.inf
        found += 1
        for other in chosen[:found]:
            alike += _look_alike(one, instances[other])
        if alike < ALIKE_STILL:
            continue
        for index in range(len(instances)):
            is_full = alike >= ALIKE_MOVING or instances[index]["still"] >= SETTLED
            if is_full and _look_alike(one, instances[index]):
                distances[index] = np.inf
    return chosen[:found]


@compiled
def _look_alike(a: np.void, b: np.void) -> bool:
    return colour_gap(a, b) < 16 and size_gap(a, b) < 0.5

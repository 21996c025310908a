"""Which of a step's instances matter most to the anchor. Stored weights assume these numbers."""

import numpy as np

from rollouts.legacy.quotas import within_quotas
from rollouts.scenes import DISPLAY, HIDDEN, MAP, SCENERY, SETTLED
from rollouts.util.compiled import compiled

LANDMARKS = 4
"""The most pieces of the map that are chosen."""
CROWDING = 0.3
"""A class's instances seem further off by this share of their distance for each one that is chosen,
so that no class crowds out the rest."""


@compiled
def most_relevant(
    instances: np.ndarray, anchor: np.void, count: int, has_quotas: bool
) -> np.ndarray:
    """The indices of up to `count` of (n,) instances: near ones before far ones, and moving ones
    before still ones, before pieces of the map. Of the display, only gauges are among them.

    Objects stored before version 5 choose by a rule that `has_quotas`.
    """
    if has_quotas:
        return within_quotas(instances, anchor, count)
    distances, labels = np.empty(len(instances)), np.empty(len(instances), np.intp)
    for index, one in enumerate(instances):
        labels[index] = MAP if one["label"] == SCENERY and one["blends"] else one["label"]
        distances[index] = _seeming_distance(one, anchor, labels[index])
    chosen, found = np.empty(count, np.intp), 0
    while found < count and len(instances):
        best = distances.argmin()
        if distances[best] == np.inf:
            break
        chosen[found], distances[best] = best, np.inf
        found += 1
        alike = 0
        for index in range(found):
            alike += labels[chosen[index]] == labels[best]
        factor = (1 + CROWDING * alike) / (1 + CROWDING * (alike - 1))
        if labels[best] == MAP and alike == LANDMARKS:
            factor = np.inf
        for index in range(len(instances)):
            if labels[index] == labels[best]:
                distances[index] *= factor
    return chosen[:found]


@compiled
def _seeming_distance(one: np.void, anchor: np.void, label: int) -> float:
    """The pixels from the anchor to an instance, stretched for one that matters less."""
    if one["height"] == 0 or one["unseen"] > HIDDEN:
        return np.inf
    reach = max(anchor["height"] + anchor["width"], 16)
    if label == DISPLAY:
        is_gauge = one["fill"] > 0.9 and one["still"] < min(one["age"], 10 * SETTLED)
        return 6.0 * reach if is_gauge else np.inf
    solid = 1.0 if label >= 0 else min(one["fill"], 0.5)  # a scrap's box may be mostly empty
    distance = max(abs(one["row"] - anchor["row"]) - solid * one["height"] / 2, 0)
    distance += max(abs(one["col"] - anchor["col"]) - solid * one["width"] / 2, 0)
    if label == MAP:
        return np.inf if one["unseen"] else 4 * distance + 3 * reach
    is_fixed = one["row_velocity"] == 0 and one["col_velocity"] == 0
    if is_fixed and (one["still"] >= SETTLED or label < 0):
        return 3 * distance + reach
    return distance + 1

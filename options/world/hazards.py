"""Hazards: the classes whose touch costs a life, and the risk that they bring to each cell."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from object_recognition.catalogue import colour_name
from object_recognition.objects import Objects
from options.world.consequences import Consequence
from options.world.effects import Effects
from rollouts.scenes import positions_of, sizes_of
from rollouts.util.compiled import compiled

MIN_WEIGHT = 0.01
"""A path of a forecast that brings a lower risk is left out."""
TAIL = 5
"""Scales beyond which a logistic distribution is taken to be 0."""


@dataclass(frozen=True)
class Hazards:
    """What a touch of each fatal class does, by label."""

    rules: Mapping[int, Consequence]

    @classmethod
    def of(cls, effects: Effects, objects: Objects) -> "Hazards":
        fatal = effects.fatal.items()
        return cls({label: rule for (_, name), rule in fatal for label in objects.labels(name)})

    def are_near(self, scenes: np.ndarray) -> np.ndarray:
        """bool (N,): in which of `INSTANCE` (N, KEPT) scenes the player is at most twice as far
        from a hazard as it is when they touch."""
        others, players = scenes[:, 1:], scenes[:, :1]
        gaps = np.abs(positions_of(others) - positions_of(players))
        is_near = (gaps <= sizes_of(others) + sizes_of(players)).all(axis=2)
        is_near[is_near] = self.rates(others[is_near]) > 0
        return np.asarray(is_near.any(axis=1))

    def rates(self, instances: np.ndarray) -> np.ndarray:
        """The (n,) probability that a touch of each `INSTANCE` costs a life."""
        rates = np.zeros(len(instances))
        fields = instances[["height", "label", "red", "green", "blue"]].tolist()
        for index, (height, label, *colour) in enumerate(fields):
            rule = self.rules.get(label) if height else None
            if rule and not (rule.spared and colour_name(colour) in rule.spared):
                rates[index] = rule.rate
        return rates


@compiled
def risk_map(
    weights: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    reaches: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    """The (H, rows, columns) probability of losing a life in each cell, in each of H steps.

    n hazards take P paths each, and (n, P) `weights` are the chances that they do and that a touch
    is fatal. `means` and `scales`, (n, P, H, 2), are those of logistic distributions. A hazard
    touches the player within its (n, 2) `reaches`. All distances are in cells.
    """
    risks = np.zeros((means.shape[2], shape[0], shape[1]), np.float32)
    down, across = np.empty(shape[0], np.float32), np.empty(shape[1], np.float32)
    for index, path in np.argwhere(weights >= MIN_WEIGHT):
        for step in range(means.shape[2]):
            mean, scale = means[index, path, step], scales[index, path, step]
            top, bottom = _within(down, mean[0], scale[0], reaches[index, 0])
            left, right = _within(across, mean[1], scale[1], reaches[index, 1])
            for row in range(top, bottom):
                line, weight = risks[step, row], np.float32(weights[index, path] * down[row])
                for col in range(np.uintp(left), np.uintp(right)):
                    line[col] = min(line[col] + weight * across[col], np.float32(1))
    return risks


@compiled
def _within(chances: np.ndarray, mean: float, scale: float, reach: float) -> tuple[int, int]:
    """Fill in the chance that a logistic variable is within `reach` of each cell along an axis.
    Returns the range of the cells that were filled; the others have no chance."""
    first = min(max(int(mean - reach - TAIL * scale), 0), len(chances))
    stop = max(min(int(mean + reach + TAIL * scale) + 2, len(chances)), first)
    # Each cell's exponentials are those of the cell before, times one factor.
    near, far = np.exp((first - mean - reach) / scale), np.exp((first - mean + reach) / scale)
    factor = np.exp(1 / scale)
    for cell in range(first, stop):
        chances[cell] = 1 / (1 + near) - 1 / (1 + far)
        near, far = near * factor, far * factor
    return first, stop

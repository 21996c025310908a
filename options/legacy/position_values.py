"""The value net of format 1, which read the positions of a few objects. It is only played."""

from dataclasses import dataclass

import numpy as np

from options.approximators.base import ActionChoice
from options.kinds.bounce.planner import ContactPlanner
from options.legacy.forecasts import NEAR_MARGIN, forecast
from rollouts.storage.keys import array, restored
from rollouts.storage.stages import unnest

# Stored weights assume these numbers, so they are no settings.
MAX_INPUT = 6.0
"""Inputs are clipped at so many standard deviations."""
NORM_EPSILON = 1e-5
MOTION_STEPS = NEAREST = 4
TEMPERATURE = 0.01


@dataclass(frozen=True)
class _Encoder:
    """Turns states into what the net reads: the scene as the controlled object sees it."""

    objects: np.ndarray = array("objects")
    """The state's (steps, K, 3) columns of each object's row, column and presence."""
    groups: np.ndarray = array("groups")
    """Each object's group: 0 for single ones, the controlled first, and higher for alike ones."""
    actions: np.ndarray = array("actions")
    """The columns of the last actions."""
    size: np.ndarray = array("size")
    """The controlled object's height and width, which says what counts as near."""
    planner_columns: np.ndarray = array("planner_columns")
    """The columns that make up the planner's own state."""
    planner: ContactPlanner | None = None
    """The planner of an edge below, if any has one, whose forecasts are inputs."""

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """Encode (N, D) states as float32 (N, F). The planner's chances of success come last."""
        seen = states[:, self.objects[-MOTION_STEPS:]]
        if self.groups.any():
            seen = np.take_along_axis(seen, self._nearest(seen[:, -1])[:, None, :, None], axis=2)
        places, present = seen[..., :2], seen[..., 2:]
        moves = (places[:, 1:] - places[:, :-1]) * present[:, 1:] * present[:, :-1]
        offsets = places[:, -1, 1:] - places[:, -1, :1]
        near = self.size / 2 + NEAR_MARGIN
        parts = [
            seen[:, -1],
            moves,
            offsets,
            np.abs(offsets),
            np.tanh(offsets / near),
            states[:, self.actions],
        ]
        if self.planner:
            parts += forecast(self.planner, states[:, self.planner_columns], places[:, -1, 0], near)
        return np.concatenate(
            [part.reshape(len(states), -1) for part in parts], axis=1, dtype=np.float32
        )

    def _nearest(self, now: np.ndarray) -> np.ndarray:
        """The objects to read at each of N steps: the single ones, and each group's nearest."""
        distances = np.square(now[..., :2] - now[:, :1, :2]).sum(axis=2) + 1e9 * (now[..., 2] == 0)
        kept = [np.flatnonzero(self.groups == 0)[None].repeat(len(now), axis=0)]
        for group in range(1, self.groups.max() + 1):
            members = np.flatnonzero(self.groups == group)
            kept.append(members[distances[:, members].argsort(axis=1)[:, :NEAREST]])
        return np.concatenate(kept, axis=1)


class PositionValues:
    """Two hidden layers with layer norm, and a linear `prior`."""

    def __init__(self, arrays: dict[str, np.ndarray], planner: ContactPlanner | None) -> None:
        self.encoder = restored(_Encoder, unnest(arrays, "encoder"), planner=planner)
        self.weights = unnest(arrays, "net")

    def choose(self, states: np.ndarray) -> ActionChoice:
        return ActionChoice.from_costs(-self._values(states)[None], TEMPERATURE)

    def _values(self, states: np.ndarray) -> np.ndarray:
        """The (N, actions) values of (N, D) states."""
        weights = self.weights
        scaled = (self.encoder(states) - weights["mean"]) / weights["spread"]
        x = inputs = scaled.clip(-MAX_INPUT, MAX_INPUT)
        for layer in (0, 1):
            x = x @ weights[f"w{layer}"] + weights[f"b{layer}"]
            x -= x.sum(axis=1, keepdims=True) / x.shape[1]
            x /= np.sqrt((x * x).sum(axis=1, keepdims=True) / x.shape[1] + NORM_EPSILON)
            x = np.maximum(x * weights[f"gain{layer}"] + weights[f"shift{layer}"], 0)
        return (x @ weights["w2"] + weights["b2"]) @ weights["mix"] + inputs @ weights["prior"]

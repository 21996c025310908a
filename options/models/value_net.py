"""Action values on the factored state, for an edge into `Reward`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from options.models.base import ActionChoice, OptionModel
from options.models.contact_planner import ContactPlanner
from rollouts.storage.stages import nest, unnest

NEAREST = 4
"""Instances of each group of alike objects that the net sees."""
MOTION_STEPS = 4
MAX_INPUT = 6.0
"""Standard deviations. A jump across the screen says no more than this."""
NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Encoder:
    """Turns states into what the net reads: the scene as the controlled object sees it."""

    objects: np.ndarray
    """(steps, K, 3): the state's columns of each object's row, column and presence."""
    groups: np.ndarray
    """(K,): 0 for single objects, the controlled one first; alike ones share a higher number."""
    actions: np.ndarray
    """(A,): the columns of the last actions."""
    size: np.ndarray
    """(2,): the controlled object's height and width, which says what counts as near."""
    planner: ContactPlanner | None
    """Of the edge below, if the controlled object bounces another. Its forecasts are inputs."""
    planner_columns: np.ndarray
    """The columns that make up its own state."""

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """(N, D) -> float32 (N, F). The planner's chances of a bounce come last."""
        seen = states[:, self.objects[-MOTION_STEPS:]]
        if self.groups.any():
            seen = np.take_along_axis(seen, self._nearest(seen[:, -1])[:, None, :, None], axis=2)
        places, present = seen[..., :2], seen[..., 2:]
        moves = (places[:, 1:] - places[:, :-1]) * present[:, 1:] * present[:, :-1]
        offsets = places[:, -1, 1:] - places[:, -1, :1]
        near = self.size / 2 + 4
        parts = [
            seen[:, -1],
            moves,
            offsets,
            np.abs(offsets),
            np.tanh(offsets / near),
            states[:, self.actions],
        ]
        if self.planner:
            own, arrival = states[:, self.planner_columns], self.planner.arrival
            coming, tangent = arrival.extrapolate(own), arrival.axes[1]
            gap = coming.places - places[:, -1, 0] @ tangent
            parts += [coming.times, np.exp(-np.abs(coming.times) / 3), coming.places, gap]
            parts += [np.tanh(gap / (near @ np.abs(tangent))), self.planner.safety(own, coming)]
        return np.concatenate(
            [part.reshape(len(states), -1) for part in parts], axis=1, dtype=np.float32
        )

    def _nearest(self, now: np.ndarray) -> np.ndarray:
        """(N, objects kept), from (N, K, 3): the single objects, and the nearest of each group."""
        distances = np.square(now[..., :2] - now[:, :1, :2]).sum(axis=2) + 1e9 * (now[..., 2] == 0)
        kept = [np.flatnonzero(self.groups == 0)[None].repeat(len(now), axis=0)]
        for group in range(1, self.groups.max() + 1):
            members = np.flatnonzero(self.groups == group)
            kept.append(members[distances[:, members].argsort(axis=1)[:, :NEAREST]])
        return np.concatenate(kept, axis=1)


class ValueNet(OptionModel):
    """Two hidden layers with layer norm, fitted with torch and run with NumPy.

    Its actions are the game's own, so that one which matters without moving anything stays
    available. Those that make the same motion option share a part of their value, through `mix`.
    The net corrects a fixed linear `prior`: that an action which risks a miss is worth less.
    """

    form = "value-net"
    level = 0

    def setup(self, num_inputs: int, encoder: Encoder, weights: dict[str, np.ndarray]) -> None:
        self.num_inputs, self.encoder, self.weights = num_inputs, encoder, weights

    def inputs(self, states: np.ndarray) -> np.ndarray:
        """(N, D) states -> (N, F), standardised."""
        scaled = (self.encoder(states) - self.weights["mean"]) / self.weights["spread"]
        return scaled.clip(-MAX_INPUT, MAX_INPUT)

    def values(self, inputs: np.ndarray) -> np.ndarray:
        """(N, F) -> (N, actions)."""
        x, weights = inputs, self.weights
        for layer in (0, 1):
            x = x @ weights[f"w{layer}"] + weights[f"b{layer}"]
            x -= x.sum(axis=1, keepdims=True) / x.shape[1]
            x /= np.sqrt((x * x).sum(axis=1, keepdims=True) / x.shape[1] + NORM_EPSILON)
            x = np.maximum(x * weights[f"gain{layer}"] + weights[f"shift{layer}"], 0)
        return (x @ weights["w2"] + weights["b2"]) @ weights["mix"] + inputs @ weights["prior"]

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        return ActionChoice.from_costs(-self.values(self.inputs(states))[None], temperature=0.01)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        encoder = dict(vars(self.encoder))
        content, arrays = planner.save() if (planner := encoder.pop("planner")) else (None, {})
        arrays = nest({"encoder": encoder, "planner": arrays, "net": self.weights})
        return {"num_inputs": self.num_inputs, "planner": content}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        stored = content["planner"], unnest(arrays, "planner")
        planner = ContactPlanner.restored(*stored) if content["planner"] else None
        encoder = Encoder(planner=planner, **unnest(arrays, "encoder"))
        self.setup(content["num_inputs"], encoder, unnest(arrays, "net"))

"""Action values on the factored state, for an edge into `Reward`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, Forecaster, OptionModel
from options.kinds import kind_models
from options.learners.settings import ValueSettings
from rollouts.edges import ACTION
from rollouts.settings import DEFAULTS
from rollouts.storage.keys import array, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.plugins import look_up, name_in

# Stored weights assume these numbers, so they are no settings.
MAX_INPUT = 6.0
"""Standard deviations. A jump across the screen says no more than this."""
NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Encoder:
    """Turns states into what the net reads: the scene as the controlled object sees it."""

    objects: np.ndarray = array("objects")
    """(steps, K, 3): the state's columns of each object's row, column and presence."""
    groups: np.ndarray = array("groups")
    """(K,): 0 for single objects, the controlled one first; alike ones share a higher number."""
    actions: np.ndarray = array("actions")
    """(A,): the columns of the last actions."""
    size: np.ndarray = array("size")
    """(2,): the controlled object's height and width, which says what counts as near."""
    planner_columns: np.ndarray = array("planner_columns")
    """The columns that make up the planner's own state."""
    planner: Forecaster | None = None
    """Of an edge below, if any has one. Its forecasts are inputs."""
    own: ValueSettings = DEFAULTS[ValueSettings]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """(N, D) -> float32 (N, F). The planner's chances of success come last."""
        seen = states[:, self.objects[-self.own.motion_steps :]]
        if self.groups.any():
            seen = np.take_along_axis(seen, self._nearest(seen[:, -1])[:, None, :, None], axis=2)
        places, present = seen[..., :2], seen[..., 2:]
        moves = (places[:, 1:] - places[:, :-1]) * present[:, 1:] * present[:, :-1]
        offsets = places[:, -1, 1:] - places[:, -1, :1]
        near = self.size / 2 + self.own.near_margin
        parts = [
            seen[:, -1],
            moves,
            offsets,
            np.abs(offsets),
            np.tanh(offsets / near),
            states[:, self.actions],
        ]
        if self.planner:
            parts += self.planner.forecast(states[:, self.planner_columns], places[:, -1, 0], near)
        return np.concatenate(
            [part.reshape(len(states), -1) for part in parts], axis=1, dtype=np.float32
        )

    def _nearest(self, now: np.ndarray) -> np.ndarray:
        """(N, objects kept), from (N, K, 3): the single objects, and the nearest of each group."""
        distances = np.square(now[..., :2] - now[:, :1, :2]).sum(axis=2) + 1e9 * (now[..., 2] == 0)
        kept = [np.flatnonzero(self.groups == 0)[None].repeat(len(now), axis=0)]
        for group in range(1, self.groups.max() + 1):
            members = np.flatnonzero(self.groups == group)
            kept.append(members[distances[:, members].argsort(axis=1)[:, : self.own.nearest]])
        return np.concatenate(kept, axis=1)


class ValueNet(OptionModel):
    """Two hidden layers with layer norm, fitted with torch and run with NumPy.

    Its actions are the game's own, so that one which matters without moving anything stays
    available. Those that make the same motion option share a part of their value, through `mix`.
    The net corrects a fixed linear `prior`: that an action which risks a miss is worth less.
    """

    form = "value-net"
    through = ACTION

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
        return ActionChoice.from_costs(
            -self.values(self.inputs(states))[None], self.encoder.own.temperature
        )

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner = self.encoder.planner
        content, arrays = planner.save() if planner else (None, {})
        arrays = nest({"encoder": stored(self.encoder), "planner": arrays, "net": self.weights})
        form = name_in(kind_models, type(planner)) if planner else None
        return {"num_inputs": self.num_inputs, "planner": content, "planner_form": form}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        planner, own = None, self.settings[ValueSettings]
        if content["planner"]:
            form = look_up("model form", content["planner_form"], kind_models, Forecaster)
            planner = form.from_saved(
                1, self.settings, content["planner"], unnest(arrays, "planner")
            )
        encoder = restored(Encoder, unnest(arrays, "encoder"), planner=planner, own=own)
        self.setup(content["num_inputs"], encoder, unnest(arrays, "net"))

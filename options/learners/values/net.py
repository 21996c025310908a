"""Action values on a set of instances, for an edge into `Reward`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, Forecaster, OptionModel
from options.kinds import kind_models
from options.learners.settings import ValueSettings
from options.learners.values.features import Encoder, Inputs
from options.learners.values.version_1 import PositionValues
from rollouts.edges import ACTION
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled
from rollouts.util.plugins import look_up, name_in

# Stored weights assume these numbers, so they are no settings.
NORM_EPSILON = 1e-5
SUM_SCALE = 0.25


@dataclass(frozen=True)
class SetValues:
    """A deep set: one small net reads each instance, and its outputs are pooled by max and by sum.

    Two hidden layers with layer norm follow. The sum also reaches the output directly, since what
    instances are worth tends to add up. Actions that move the player alike share parts of their
    value, through `mix`. The net corrects a fixed linear `prior`: that a miss costs a reward.
    It is fitted with torch, and run with NumPy.
    """

    encoder: Encoder
    weights: dict[str, np.ndarray]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """(N, D) -> (N, actions)."""
        return self.of(self.encoder(states))

    def of(self, inputs: Inputs) -> np.ndarray:
        weights = self.weights
        each = np.maximum(np.maximum(inputs.instances @ weights["each0"], 0) @ weights["each1"], 0)
        total = SUM_SCALE * each.sum(axis=1)
        x = np.concatenate([each.max(axis=1), total], axis=1) @ weights["w0"]
        x = _normalised(x + inputs.context @ weights["context"] + weights["b0"])
        x = _normalised(x @ weights["w1"] + weights["b1"])
        parts = x @ weights["w2"] + weights["b2"] + total @ weights["direct"]
        return parts @ weights["mix"] + inputs.context @ weights["prior"]

    def arrays(self) -> dict[str, np.ndarray]:
        return nest({"encoder": stored(self.encoder), "net": self.weights})


@compiled
def _normalised(x: np.ndarray) -> np.ndarray:
    """Layer norm and then ReLU, in place, of (N, units)."""
    for row in x:
        total = squares = 0.0
        for value in row:
            total, squares = total + value, squares + value * value
        mean = total / len(row)
        scale = (squares / len(row) - mean * mean + NORM_EPSILON) ** -0.5
        for unit in range(len(row)):
            row[unit] = max((row[unit] - mean) * scale, 0)
    return x


class ValueNet(OptionModel):
    """Its actions are the game's own, so that one which moves nothing stays available."""

    form = "value-net"
    through = ACTION

    def setup(self, num_inputs: int, values: SetValues | PositionValues) -> None:
        self.num_inputs, self.values = num_inputs, values
        self.draws = isinstance(values, SetValues)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        """A rare random action keeps a game that has no chance in it from going round for ever."""
        self._refuse(parameters)
        own = self.settings[ValueSettings]
        temperature = own.temperature if self.draws else 0.01
        choice = ActionChoice.from_costs(-self.values(states)[None], temperature)
        epsilon = own.play_epsilon * self.draws
        probs = (1 - epsilon) * choice.probs + epsilon / choice.probs.shape[2]
        return ActionChoice(probs, choice.values)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner = self.values.encoder.planner
        content, arrays = planner.save() if planner else (None, {})
        return {
            "num_inputs": self.num_inputs,
            "reads_sets": isinstance(self.values, SetValues),
            "planner": content,
            "planner_form": name_in(kind_models, type(planner)) if planner else None,
        }, self.values.arrays() | nest({"planner": arrays})

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        planner = None
        if content["planner"]:
            form = look_up("model form", content["planner_form"], kind_models, Forecaster)
            planner = form.from_saved(
                1, self.settings, content["planner"], unnest(arrays, "planner")
            )
        if content["reads_sets"]:
            encoder = restored(Encoder, unnest(arrays, "encoder"), planner=planner)
            self.setup(content["num_inputs"], SetValues(encoder, unnest(arrays, "net")))
        else:
            self.setup(content["num_inputs"], PositionValues(arrays, planner))

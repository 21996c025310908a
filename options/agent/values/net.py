"""Action values on a set of instances, for an edge into `Reward`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import Encoder, Inputs
from options.agent.values.version_1 import PositionValues
from options.approximators.base import ActionChoice, Forecaster, OptionModel
from options.kinds import kind_models
from rollouts.edges import ACTION
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled
from rollouts.util.plugins import look_up, name_in

# Stored weights assume these numbers, so they are no settings.
NORM_EPSILON = 1e-5
SUM_SCALE = 0.25
OUTPUTS = ("w2", "b2", "direct")
"""The weights whose last axis holds one output layer after another."""


@dataclass(frozen=True)
class SetValues:
    """A deep set: one small net reads each instance, and its outputs are pooled by max and by sum.

    Two hidden layers with layer norm follow. The sum also reaches the output directly, since what
    instances are worth tends to add up. Actions that move the player alike share parts of their
    value, through `mix`. The net corrects a fixed linear `prior`: that a miss costs a reward.
    The first output layer is for the edge's own reward, and any others are for options of events.
    It is fitted with torch, and run with NumPy.
    """

    encoder: Encoder
    weights: dict[str, np.ndarray]

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """(N, D) -> (N, actions), of the first output layer."""
        return self.layers(self.encoder(states))[:, 0]

    def layers(self, inputs: Inputs) -> np.ndarray:
        """(N, output layers, actions)."""
        weights = self.weights
        each = np.maximum(np.maximum(inputs.instances @ weights["each0"], 0) @ weights["each1"], 0)
        total = SUM_SCALE * each.sum(axis=1)
        x = np.concatenate([each.max(axis=1), total], axis=1) @ weights["w0"]
        x = _normalised(x + inputs.context @ weights["context"] + weights["b0"])
        x = _normalised(x @ weights["w1"] + weights["b1"])
        parts = x @ weights["w2"] + weights["b2"] + total @ weights["direct"]
        values = parts.reshape(len(x), -1, len(weights["mix"])) @ weights["mix"]
        values[:, 0] += inputs.context @ weights["prior"]
        return values

    def select(self, layers: Sequence[int]) -> "SetValues":
        """A copy with only those output layers."""
        weights, parts = {n: a.copy() for n, a in self.weights.items()}, len(self.weights["mix"])
        columns = np.add.outer(parts * np.array(layers), np.arange(parts)).ravel()
        weights |= {name: weights[name].take(columns, axis=-1) for name in OUTPUTS}
        weights["prior"] *= layers[0] == 0
        return replace(self, weights=weights)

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


def choose_among(
    values: np.ndarray, worths: np.ndarray, own: ValueSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, actions) values by which to act, and the option that each action stands for, or -1.

    `values` is (N, 1 + options, actions), and `worths` (options,). An action counts for its own
    value, and for a part of the events that it leads to. An option runs for a step at a time, so
    it has the value of its best action, with a bonus if much is at stake for it.
    """
    acting, calls = np.empty(values[:, 0].shape), np.full(values[:, 0].shape, -1)
    _choose_among(values, worths, own.option_weight, own.option_bonus, own.min_stake, acting, calls)
    return acting, calls


@compiled
def _choose_among(
    values: np.ndarray,
    worths: np.ndarray,
    weight: float,
    bonus: float,
    min_stake: float,
    acting: np.ndarray,
    calls: np.ndarray,
) -> None:
    for n in range(len(values)):
        acting[n], stakes = values[n, 0], np.zeros(values.shape[2])
        for option, worth in enumerate(worths):
            own = values[n, 1 + option]
            acting[n] += weight * worth * own
            action, stake = own.argmax(), worth * (own.max() - own.mean()) - min_stake
            if stake > stakes[action]:
                stakes[action], calls[n, action] = stake, option
        acting[n] += bonus * stakes


class ValueNet(OptionModel):
    """Its actions are the game's own, so that one which moves nothing stays available."""

    form = "value-net"
    through = ACTION

    def setup(
        self,
        num_inputs: int,
        values: SetValues | PositionValues,
        worths: Mapping[str, float] | None = None,
    ) -> None:
        """`worths` are by edge: one for each output layer but the first."""
        self.num_inputs, self.values, self.worths = num_inputs, values, dict(worths or {})
        self.draws, self.calls = isinstance(values, SetValues), tuple(self.worths)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        """A rare random action keeps a game that has no chance in it from going round for ever."""
        self._refuse(parameters)
        own, calls = self.settings[ValueSettings], None
        if isinstance(self.values, SetValues) and self.calls:
            layers = self.values.layers(self.values.encoder(states))
            values, calls = choose_among(layers, np.array(list(self.worths.values())), own)
        else:
            values = self.values(states)
        choice = ActionChoice.from_costs(-values[None], own.temperature if self.draws else 0.01)
        epsilon = own.play_epsilon * self.draws
        probs = (1 - epsilon) * choice.probs + epsilon / choice.probs.shape[2]
        return ActionChoice(probs, choice.values, calls=None if calls is None else calls[None])

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner = self.values.encoder.planner
        content, arrays = planner.save() if planner else (None, {})
        return {
            "num_inputs": self.num_inputs,
            "reads_sets": isinstance(self.values, SetValues),
            "worths": list(self.worths.items()),
            "shares": self.shares,
            "planner": content,
            "planner_form": name_in(kind_models, type(planner)) if planner else None,
        }, self.values.arrays() | nest({"planner": arrays})

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.shares, planner = tuple(map(tuple, content.get("shares", ()))), None
        if content["planner"]:
            form = look_up("model form", content["planner_form"], kind_models, Forecaster)
            planner = form.from_saved(
                1, self.settings, content["planner"], unnest(arrays, "planner")
            )
        if content["reads_sets"]:
            encoder = restored(Encoder, unnest(arrays, "encoder"), planner=planner)
            values = SetValues(encoder, unnest(arrays, "net"))
            self.setup(content["num_inputs"], values, dict(content.get("worths", ())))
        else:
            self.setup(content["num_inputs"], PositionValues(arrays, planner))

"""`ValueNet`: the model that plays by the action values of a `QNet`, and saves and loads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from options.agent.values.features import Encoder
from options.agent.values.q_net import QNet
from options.approximators.base import ActionChoice, Forecaster, OptionModel
from options.approximators.modules import weights_of
from options.kinds import kind_models
from options.legacy.position_values import PositionValues
from rollouts.edges import ACTION
from rollouts.settings import Settings, StoredConstant
from rollouts.storage.keys import restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled
from rollouts.util.plugins import look_up, name_in

TEMPERATURE = StoredConstant("values.temperature", 0.001)
"""Temperature of the softmax that turns a trained net's values into probabilities."""
PLAY_EPSILON = StoredConstant("values.play_epsilon", 0.002)
"""The chance that a trained net takes a random action, so that it cannot loop for ever."""
OPTION_WEIGHT = StoredConstant("values.option_weight", 0.3)
"""The weight of an option's values, times its event value, beside the values of the score."""
OPTION_BONUS = StoredConstant("values.option_bonus", 0.1)
"""The share of an option's advantage that is added to the value of the option's best action."""
MIN_ADVANTAGE = StoredConstant("values.min_stake", 0.02)
"""The least advantage, in usual rewards, at which an option is chosen."""


@dataclass(frozen=True)
class SetValues:
    """A `QNet` with the encoder of its inputs. Its first head is for the edge's own reward."""

    encoder: Encoder
    net: QNet

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The (N, heads, actions) values of (N, D) states."""
        return self.net.predict(self.encoder(states))

    def arrays(self) -> dict[str, np.ndarray]:
        return nest({"encoder": stored(self.encoder), "net": weights_of(self.net)})


class OptionChooser(NamedTuple):
    """Blends the values of the score with those of the options of events, one step at a time.

    With e the event value of an option o, an action has the value
    Q(s, a) + weight * sum over o of e * Q_o(s, a). An option's advantage is
    e * (max Q_o - mean Q_o) - min_advantage. Where that is positive, the option's best action
    stands for the option, and gains `bonus` times the advantage.
    """

    weight: float
    bonus: float
    min_advantage: float

    @classmethod
    def of(cls, settings: Settings) -> "OptionChooser":
        return cls(*map(settings.constant, (OPTION_WEIGHT, OPTION_BONUS, MIN_ADVANTAGE)))

    def __call__(
        self, values: np.ndarray, event_values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (N, actions) values by which to act, and the option that each stands for, or -1.

        `values` is (N, 1 + options, actions), and `event_values` is (options,).
        """
        acting = values[:, 0].astype(float)
        calls = np.full(acting.shape, -1)
        _blend(values, event_values, self.weight, self.bonus, self.min_advantage, acting, calls)
        return acting, calls


@compiled
def _blend(
    values: np.ndarray,
    event_values: np.ndarray,
    weight: float,
    bonus: float,
    min_advantage: float,
    acting: np.ndarray,
    calls: np.ndarray,
) -> None:
    for n in range(len(values)):
        advantages = np.zeros(values.shape[2])
        for option, event_value in enumerate(event_values):
            of_option = values[n, 1 + option]
            acting[n] += weight * event_value * of_option
            action = of_option.argmax()
            advantage = event_value * (of_option.max() - of_option.mean()) - min_advantage
            if advantage > advantages[action]:
                advantages[action] = advantage
                calls[n, action] = option
        acting[n] += bonus * advantages


class ValueNet(OptionModel):
    """Chooses among the game's own actions, so that an action which moves nothing is available."""

    form = "value-net"
    through = ACTION

    def setup(
        self,
        num_inputs: int,
        values: SetValues | PositionValues,
        event_values: Mapping[str, float] | None = None,
    ) -> None:
        """`event_values` are by the name of the edge, one for each head after the first."""
        self.num_inputs, self.values = num_inputs, values
        self.event_values = dict(event_values or {})
        self.calls = tuple(self.event_values)
        self.draws = isinstance(values, SetValues)
        self._chooser = OptionChooser.of(self.settings)
        self._temperature = self.settings.constant(TEMPERATURE)
        self._epsilon = self.settings.constant(PLAY_EPSILON)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        if isinstance(self.values, PositionValues):
            return self.values.choose(states)
        event_values = np.array(list(self.event_values.values()), float)
        values, calls = self._chooser(self.values(states), event_values)
        choice = ActionChoice.from_costs(-values[None], self._temperature)
        probs = (1 - self._epsilon) * choice.probs + self._epsilon / values.shape[1]
        return ActionChoice(probs, choice.values, calls=calls[None] if self.calls else None)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner = self.values.encoder.planner
        content, arrays = planner.save() if planner else (None, {})
        return {
            "num_inputs": self.num_inputs,
            "reads_sets": isinstance(self.values, SetValues),
            "worths": list(self.event_values.items()),
            "shares": self.shares,
            "planner": content,
            "planner_form": name_in(kind_models, type(planner)) if planner else None,
        }, self.values.arrays() | nest({"planner": arrays})

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.shares = tuple(map(tuple, content.get("shares", ())))
        planner = None
        if content["planner"]:
            form = look_up("model form", content["planner_form"], kind_models, Forecaster)
            planner = form.from_saved(
                1, self.settings, content["planner"], unnest(arrays, "planner")
            )
        if content["reads_sets"]:
            encoder = restored(Encoder, unnest(arrays, "encoder"), planner=planner)
            values = SetValues(encoder, QNet.from_arrays(unnest(arrays, "net")))
            self.setup(content["num_inputs"], values, dict(content.get("worths", ())))
        else:
            self.setup(content["num_inputs"], PositionValues(arrays, planner))

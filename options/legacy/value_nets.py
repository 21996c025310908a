"""The value nets from before version 4 of `edge.json`, which are only played.

They could read a bounce planner's forecasts, and choose among the options of events.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from options.agent.values.features import Encoder
from options.agent.values.net import ValueNet
from options.agent.values.q_net import QNet
from options.approximators.base import ActionChoice
from options.kinds.bounce.planner import ContactPlanner
from options.legacy.forecasts import NEAR_MARGIN, forecast
from options.legacy.position_values import PositionValues
from rollouts.sets import SET_COLUMNS, WIDTH
from rollouts.settings import StoredConstant
from rollouts.storage.keys import array, restored
from rollouts.storage.stages import unnest

OPTION_WEIGHT = StoredConstant("values.option_weight", 0.3)
"""The weight of an option's values, times its event value, beside the values of the score."""
OPTION_BONUS = StoredConstant("values.option_bonus", 0.1)
"""The share of an option's advantage that is added to the value of the option's best action."""
MIN_ADVANTAGE = StoredConstant("values.min_stake", 0.02)
"""The least advantage, in usual rewards, at which an option is chosen."""
_ROW, _SIZE = SET_COLUMNS.index("row"), SET_COLUMNS.index("height")


@dataclass(frozen=True, kw_only=True)
class _ForecastingEncoder(Encoder):
    planner: ContactPlanner | None = None
    planner_columns: np.ndarray = array("planner_columns")

    def unscaled(self, states: np.ndarray) -> np.ndarray:
        if not self.planner:
            return super().unscaled(states)
        player = states[:, self.sets[1, :WIDTH]]
        place, near = player[:, _ROW : _ROW + 2], player[:, _SIZE : _SIZE + 2] / 2 + NEAR_MARGIN
        forecasts = forecast(self.planner, states[:, self.planner_columns], place, near)
        return np.column_stack([super().unscaled(states), *forecasts])


class OldValueNet(ValueNet):
    """Blends the values of the score with those of the options of events, one step at a time.

    With e the event value of an option o, an action has the value
    Q(s, a) + weight * sum over o of e * Q_o(s, a). An option's advantage is
    e * (max Q_o - mean Q_o) - min_advantage. Where that is positive, the option's best action
    stands for the option, and gains a bonus.
    """

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self._saved = content, arrays
        self.num_inputs, self.draws = content["num_inputs"], content["reads_sets"]
        self.shares = tuple(map(tuple, content.get("shares", ())))
        self._event_values = dict(content.get("worths", ()))
        self.calls = tuple(self._event_values)
        planner = None
        if content["planner"]:
            of_planner = content["planner"], unnest(arrays, "planner")
            planner = ContactPlanner.from_saved(1, self.settings, *of_planner)
        self._format_1 = None if content["reads_sets"] else PositionValues(arrays, planner)
        if not self._format_1:
            self._prior = arrays["net.prior"]
            weights = {n: a for n, a in unnest(arrays, "net").items() if "prior" not in n}
            self.encoder = restored(_ForecastingEncoder, unnest(arrays, "encoder"), planner=planner)
            self.net = QNet.from_arrays(weights)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self._saved

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        if self._format_1:
            return self._format_1.choose(states)
        weight, bonus, least = map(
            self.settings.constant, (OPTION_WEIGHT, OPTION_BONUS, MIN_ADVANTAGE)
        )
        inputs = self.encoder(states)
        values = self.net.predict(inputs)
        acting = (values[:, 0] + inputs.context @ self._prior).astype(float)
        options = values[:, 1:] * np.array([*self._event_values.values()])[:, None]
        acting += weight * options.sum(axis=1)
        # Row 0 stands for no option, with an advantage of 0.
        advantages = np.zeros(values.shape)
        is_best = values[:, 1:].argmax(axis=2)[..., None] == np.arange(values.shape[2])
        advantages[:, 1:] = (
            is_best * (options.max(axis=2) - options.mean(axis=2) - least)[..., None]
        )
        choice = self._nearly_greedy(acting + bonus * advantages.max(axis=1))
        return replace(choice, calls=advantages.argmax(axis=1)[None] - 1)

"""The planner of a contact edge, such as `Paddle->Ball`."""

from typing import Any

import numpy as np

from options.models.arrival import ArrivalModel
from options.models.base import ActionChoice, OptionModel
from options.models.dynamics import Dynamics, all_plans
from options.models.outcome import OutcomeModel
from rewards.changepoint_reward import to_arrays, to_lists
from rollouts.errors import UsageError
from rollouts.stages import nest, unnest

MISS_COST = 15.0
"""A miss costs as much as this many wrong modes: an option gives up its aim before the head."""
WANDER_COST = 0.02
"""For each reach of mean distance from the meeting place: be there early."""
EFFORT_COST = 0.01
"""For each step at top speed: never lean on a wall."""


class ContactPlanner(OptionModel):
    """Tries every short sequence of the options below, and scores the contact that each makes."""

    form = "contact-planner"
    _num_inputs: int | None = None

    def setup(
        self,
        num_inputs: int,
        dynamics: Dynamics,
        arrival: ArrivalModel,
        outcome: OutcomeModel,
        efforts: np.ndarray,
        station: float,
    ) -> None:
        """`efforts`, (actions,), is each lower option's share of the top speed. `station` is the
        tail's usual place along the normal, which matters if it is free to leave the line."""
        self._num_inputs, self.dynamics = num_inputs, dynamics
        self.arrival, self.outcome = arrival, outcome
        self.efforts, self.station = efforts, station
        self._plans = all_plans(dynamics.num_choices, dynamics.horizon)
        self._effort = EFFORT_COST * efforts[self._plans].sum(axis=1)

    @property
    def num_inputs(self) -> int | None:
        return self._num_inputs

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        if parameters is not None:
            raise UsageError("The options of a contact edge take no parameter.")
        times, places, drifts = self.arrival.predict(states)
        normal, tangent = self.arrival.axes
        ahead = self.dynamics.predict(states, self._plans)
        now = states[:, self.dynamics.position] @ tangent
        tail = np.insert(ahead @ tangent, 0, now[:, None], axis=2)
        offsets = self.outcome.offsets(tail, times, places)

        distance = np.abs(tail[..., 1:] - places[:, None, None]) + np.abs(
            ahead @ normal - self.station
        )
        costs = self._effort + WANDER_COST * distance.mean(axis=2) / self.outcome.reach
        in_sight = (times - self.outcome.lead <= self.dynamics.horizon)[:, None]
        costs -= in_sight * MISS_COST * self.outcome.log_bounce(offsets)
        aim = in_sight[..., None] * self.outcome.mode_chances(offsets, drifts[:, None])
        by_option = costs - aim.transpose(2, 0, 1)
        by_first = by_option.reshape(self.num_options, len(states), self.dynamics.num_choices, -1)
        return ActionChoice.from_costs(by_first.min(axis=3), temperature=0.02)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        content = {
            "num_inputs": self._num_inputs,
            "outcome": to_lists(self.outcome),
            "efforts": self.efforts.tolist(),
            "station": self.station,
        }
        return content, nest(
            {"dynamics": self.dynamics.to_arrays(), "arrival": self.arrival.to_arrays()}
        )

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(
            content["num_inputs"],
            Dynamics.from_arrays(unnest(arrays, "dynamics")),
            ArrivalModel.from_arrays(unnest(arrays, "arrival")),
            OutcomeModel(**to_arrays(content["outcome"])),
            np.array(content["efforts"]),
            content["station"],
        )

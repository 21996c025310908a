"""The planner of a contact edge, such as `Paddle->Ball`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from options.models.arrival import ArrivalModel, Arrivals
from options.models.base import ActionChoice, OptionModel
from options.models.dynamics import Dynamics, all_plans, effort
from options.models.outcome import Meetings, OutcomeModel
from rewards.base import to_arrays, to_lists
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled

MISS_COST = 16.0
"""A miss costs as much as this many wrong modes: an option gives up its aim before the head."""
WANDER_COST = 0.02
"""For each reach of mean distance from the meeting place: be there early."""


@dataclass(frozen=True)
class Aims:
    """What a contact planner is told, and does not have to fit."""

    credit: np.ndarray
    """(modes, options): what a bounce in each mode is worth to each option."""
    drives: np.ndarray
    """(actions, 2): the velocity of the mode of each option below."""
    station: float
    """The tail's usual place along the normal, which matters if it is free to leave the line."""


class ContactPlanner(OptionModel):
    """Tries every short sequence of the options below, and scores the contact that each makes."""

    form = "contact-planner"

    def setup(
        self,
        num_inputs: int,
        dynamics: Dynamics,
        arrival: ArrivalModel,
        outcome: OutcomeModel,
        aims: Aims,
    ) -> None:
        self.num_inputs, self.dynamics = num_inputs, dynamics
        self.arrival, self.outcome, self.aims = arrival, outcome, aims
        self.plans = all_plans(dynamics.num_choices, dynamics.horizon)
        self._drives = aims.drives[self.plans]
        self._effort = effort(self._drives)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        return self._plan(states, MISS_COST)

    def insist(self, states: np.ndarray, failures: int) -> ActionChoice:
        """Each failure halves the cost of a miss."""
        return self._plan(states, MISS_COST * 0.5**failures)

    def safety(self, states: np.ndarray, arrivals: Arrivals) -> np.ndarray:
        """(N, actions): the best chance of a bounce after each action; 1 until the head is near."""
        chances = np.ones((len(states), self.dynamics.num_choices))
        due = arrivals.times - self.outcome.lead
        near = np.flatnonzero((due > 0) & (due <= self.dynamics.horizon))
        for rows in np.array_split(near, len(near) // 256 + 1) if len(near) else []:
            ahead = self.dynamics.predict(states[rows], self.plans)
            logs = self.outcome.log_bounce(self._meet(states[rows], ahead, arrivals.take(rows)))
            chances[rows] = np.exp(logs.reshape(len(rows), chances.shape[1], -1).max(axis=2))
        return chances

    def foresee(self, states: np.ndarray) -> tuple[Meetings, Arrivals]:
        """What it expects of each of its `plans`, in each state."""
        arrivals = self.arrival.predict(states)
        return self._meet(states, self.dynamics.predict(states, self.plans), arrivals), arrivals

    def _meet(self, states: np.ndarray, ahead: np.ndarray, arrivals: Arrivals) -> Meetings:
        """How each plan, with its (N, P, horizon, 2) positions, meets the head."""
        tangent = self.arrival.axes[1]
        now = states[:, None, None, self.dynamics.position].repeat(len(self.plans), 1)
        path = np.concatenate([now, ahead], axis=2)
        pushes = self.dynamics.within_limits(path[:, :, :-1], self._drives) @ tangent
        return self.outcome.meet(path @ tangent, pushes, arrivals)

    def _plan(self, states: np.ndarray, miss_cost: float) -> ActionChoice:
        def worth(meetings: Meetings, arrivals: Arrivals) -> np.ndarray:
            credit = self.outcome.mode_chances(meetings, arrivals) @ self.aims.credit
            return credit.transpose(2, 0, 1) + miss_cost * self.outcome.log_bounce(meetings)

        return self.plan(states, worth, self.num_options)

    def plan(
        self,
        states: np.ndarray,
        worth: Callable[[Meetings, Arrivals], np.ndarray],
        num_options: int,
    ) -> ActionChoice:
        """Choose by what each plan's meeting is `worth`, (options, N, plans), once it is near."""
        arrivals = self.arrival.predict(states)
        ahead = self.dynamics.predict(states, self.plans)
        distances = _distances(ahead, self.arrival.axes, self.aims.station, arrivals.places)
        waiting = WANDER_COST / self.outcome.reach * (distances + self._effort)
        costs = waiting[None].repeat(num_options, axis=0)

        if (soon := arrivals.times - self.outcome.lead <= self.dynamics.horizon).any():
            close = arrivals.take(soon)
            costs[:, soon] -= worth(self._meet(states[soon], ahead[soon], close), close)

        by_first = costs.reshape(num_options, len(states), self.dynamics.num_choices, -1)
        return ActionChoice.from_costs(by_first.min(axis=3), temperature=0.02)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        content = {
            "num_inputs": self.num_inputs,
            "outcome": to_lists(self.outcome),
            "aims": to_lists(self.aims),
        }
        return content, nest(
            {"dynamics": self.dynamics.to_arrays(), "arrival": self.arrival.to_arrays()}
        )

    @classmethod
    def restored(cls, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> "ContactPlanner":
        """From what `save` gave."""
        planner = cls(len(content["aims"]["credit"]))
        planner.load(content, arrays)
        return planner

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(
            content["num_inputs"],
            Dynamics.from_arrays(unnest(arrays, "dynamics")),
            ArrivalModel.from_arrays(unnest(arrays, "arrival")),
            OutcomeModel(**to_arrays(content["outcome"])),
            Aims(**to_arrays(content["aims"])),
        )


@compiled
def _distances(
    paths: np.ndarray, axes: np.ndarray, station: float, places: np.ndarray
) -> np.ndarray:
    """(N, P): how far (N, P, T, 2) paths stay, on average, from (N,) places along the line and
    from the `station` across it."""
    means = np.zeros(paths.shape[:2])
    for n, p, t in np.ndindex(paths.shape[:3]):
        row, col = paths[n, p, t, 0], paths[n, p, t, 1]
        across, along = row * axes[0, 0] + col * axes[0, 1], row * axes[1, 0] + col * axes[1, 1]
        means[n, p] += (abs(along - places[n]) + abs(across - station)) / paths.shape[2]
    return means

"""The planner of a bounce edge, such as `Paddle->Ball`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.approximators.dynamics import Dynamics, all_plans, effort
from options.kinds.bounce.arrival import ArrivalModel, Arrivals
from options.kinds.bounce.delays import Delays
from options.kinds.bounce.outcome import Contacts, OutcomeModel
from options.kinds.bounce.settings import BounceSettings
from rollouts.settings import StoredConstant
from rollouts.storage.keys import array, key, restored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled

MISS_COST_DECAY = StoredConstant("bounce.miss_cost_decay", 0.5)
"""Multiplies the cost of a miss each time that an option fails again in the same bounce."""
WAITING_COST = StoredConstant("bounce.waiting_cost", 0.02)
"""The cost of each half-width between the tail and the predicted place of contact."""
TEMPERATURE = StoredConstant("bounce.temperature", 0.02)
"""Temperature of the softmax that turns the contact planner's costs into probabilities."""


@dataclass(frozen=True)
class Aims:
    """The inputs of a contact planner that are given, and not fitted."""

    credit: np.ndarray = array("credit")
    """(modes, options): the reward of a bounce in each mode, for each option."""
    velocities: np.ndarray = array("drives")
    """(actions, 2): the velocity of the mode of each option below."""
    depth: float = key("station")
    """The tail's usual place along the normal, which matters if it is free to leave the line."""


class ContactPlanner(OptionModel):
    """Tries every short sequence of the options below, and scores the contact that each makes."""

    form = "contact-planner"
    values_are_risks = True

    def setup(
        self,
        num_inputs: int,
        dynamics: Dynamics,
        arrival: ArrivalModel,
        outcome: OutcomeModel,
        aims: Aims,
        delays: Delays | None = None,
    ) -> None:
        self.num_inputs, self.dynamics = num_inputs, dynamics
        self.num_options = len(aims.credit)
        self.arrival, self.outcome, self.aims, self.delays = arrival, outcome, aims, delays
        self.plans = all_plans(dynamics.num_choices, dynamics.horizon)
        self._velocities = aims.velocities[self.plans]
        self._effort = effort(self._velocities, self.settings)
        self._miss_cost_decay = self.settings.constant(MISS_COST_DECAY)
        self._waiting_cost = self.settings.constant(WAITING_COST)
        self._temperature = self.settings.constant(TEMPERATURE)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        return self.decide(states, parameters, 0)

    def decide(
        self, states: np.ndarray, parameters: np.ndarray | None, failures: int
    ) -> ActionChoice:
        """Maximise the expected credit + miss_cost x decay^failures x log P(bounce)."""
        self._refuse(parameters)
        miss_cost = self.settings[BounceSettings].miss_cost * self._miss_cost_decay**failures

        def values(contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
            credit = self.outcome.mode_chances(contacts, arrivals) @ self.aims.credit
            return credit.transpose(2, 0, 1) + miss_cost * self.outcome.log_bounce(contacts)

        return self.plan(states, values, self.num_options)

    def unaimed(self) -> "ContactPlanner":
        """Return a copy with one option, which returns the head without aiming it."""
        assert self.num_inputs
        outcome = replace(self.outcome, weights=np.zeros((len(self.outcome.weights), 1)))
        aims = replace(self.aims, credit=np.zeros((1, 1)))
        planner = ContactPlanner(1, self.settings)
        planner.setup(self.num_inputs, self.dynamics, self.arrival, outcome, aims, self.delays)
        return planner

    def meet_at(self, states: np.ndarray, offset: float) -> ActionChoice:
        """Plan one option, which meets the head `offset` half-widths from the tail's centre."""
        outcome = self.outcome

        def values(contacts: Contacts, arrivals: Arrivals) -> np.ndarray:
            errors = (contacts.offsets - outcome.centre) / outcome.half_width - offset
            return (outcome.log_bounce(contacts) - np.abs(errors))[None]

        return self.plan(states, values, 1)

    def foresee(self, states: np.ndarray) -> tuple[Contacts, Arrivals]:
        """Predict the contact that each of `plans` would make in each state, and the arrivals."""
        arrivals = self.arrival.predict(states)
        return self.meet(states, self.dynamics.predict(states, self.plans), arrivals), arrivals

    def meet(self, states: np.ndarray, ahead: np.ndarray, arrivals: Arrivals) -> Contacts:
        """Work out how each plan meets the head, from its (N, P, horizon, 2) tail positions."""
        tangent = self.arrival.axes[1]
        now = states[:, None, None, self.dynamics.position].repeat(len(self.plans), 1)
        path = np.concatenate([now, ahead], axis=2)
        intended = self.dynamics.within_limits(path[:, :, :-1], self._velocities) @ tangent
        contacts = self.outcome.meet(path @ tangent, intended, arrivals)
        return contacts._replace(risks=self._risks(states, contacts))

    def _risks(self, states: np.ndarray, contacts: Contacts) -> np.ndarray | float:
        """Compute `Contacts.risks`, given that any one of a plan's changes may come late."""
        if not (delays := self.delays):
            return 0.0
        others = delays.postponed(states, self.plans, self.dynamics.num_choices)
        rows, parts = np.arange(len(states))[:, None], delays.parts[:, None, None, None]
        offsets, velocities = (
            usual + parts * (usual[rows, others] - usual)
            for usual in (contacts.offsets, contacts.relative_velocities)
        )
        late = self.outcome.log_bounce(Contacts(offsets, velocities, contacts.speeds))
        losses = -np.expm1(np.minimum(late - self.outcome.log_bounce(contacts), 0))
        return -np.log1p(-np.tensordot(delays.chances, losses, 1)).sum(axis=0)

    def plan(
        self,
        states: np.ndarray,
        values: Callable[[Contacts, Arrivals], np.ndarray],
        num_options: int,
    ) -> ActionChoice:
        """Choose the first action of the best plan. The tail waits where the head will arrive.

        Once the arrival is within the horizon, the (options, N, plans) `values` of the contacts
        count too.
        """
        arrivals = self.arrival.predict(states)
        ahead = self.dynamics.predict(states, self.plans)
        distances = _distances(ahead, self.arrival.axes, self.aims.depth, arrivals.places)
        waiting = self._waiting_cost / self.outcome.half_width * (distances + self._effort)
        costs = waiting[None].repeat(num_options, axis=0)

        if (soon := arrivals.times - self.outcome.lead <= self.dynamics.horizon).any():
            close = arrivals.take(soon)
            costs[:, soon] -= values(self.meet(states[soon], ahead[soon], close), close)

        by_first = costs.reshape(num_options, len(states), self.dynamics.num_choices, -1)
        return ActionChoice.from_costs(by_first.min(axis=3), self._temperature)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        content = {
            "num_inputs": self.num_inputs,
            "outcome": self.outcome,
            "aims": self.aims,
            "delays": self.delays,
        }
        return content, nest(
            {"dynamics": self.dynamics.to_arrays(), "arrival": self.arrival.to_arrays()}
        )

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(
            content["num_inputs"],
            Dynamics.from_arrays(unnest(arrays, "dynamics")),
            ArrivalModel.from_arrays(unnest(arrays, "arrival"), self.settings),
            restored(OutcomeModel, content["outcome"]),
            restored(Aims, content["aims"]),
            restored(Delays, content["delays"]) if content.get("delays") else None,
        )


@compiled
def _distances(paths: np.ndarray, axes: np.ndarray, depth: float, places: np.ndarray) -> np.ndarray:
    """Return the (N, P) mean distances of (N, P, T, 2) `paths` from the (N,) `places` along the
    line of contact, plus their distances from the `depth` across it."""
    means = np.zeros(paths.shape[:2])
    for n, p, t in np.ndindex(paths.shape[:3]):
        row, col = paths[n, p, t, 0], paths[n, p, t, 1]
        across, along = row * axes[0, 0] + col * axes[0, 1], row * axes[1, 0] + col * axes[1, 1]
        means[n, p] += (abs(along - places[n]) + abs(across - depth)) / paths.shape[2]
    return means

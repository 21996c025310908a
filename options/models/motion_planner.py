"""The planner of a motion edge, such as `Action->Paddle`."""

from typing import Any

import numpy as np

from options.models.base import ActionChoice, OptionModel
from options.models.dynamics import Dynamics, all_plans, effort, horizon_for
from rollouts.errors import UsageError
from rollouts.storage.stages import nest, unnest

HOLD = 3
"""Things lag, so a motion option is judged by its last step when held for this many."""


class MotionPlanner(OptionModel):
    """Each mode's option takes the action whose effect, when held, is most like the mode.

    That does not depend on the state: against a wall every action looks alike, and the edge above
    needs options that always mean the same. Given a position as parameter, it plans to reach that.
    """

    form = "motion-planner"
    plans_reach = True
    dynamics: Dynamics
    goals: np.ndarray
    """(options, 2): each mode's velocity, in pixels a step."""
    effects: np.ndarray
    """(actions, 2): the velocity that holding each action usually brings about."""

    def setup(
        self, num_inputs: int, dynamics: Dynamics, goals: np.ndarray, effects: np.ndarray
    ) -> None:
        self.num_inputs, self.dynamics = num_inputs, dynamics
        self.goals, self.effects = goals, effects
        self._speed = float(np.linalg.norm(goals, axis=1).max(initial=1))
        self._habits = np.linalg.norm(effects - goals[:, None], axis=2)
        holds = np.repeat(np.arange(len(effects))[:, None], dynamics.horizon, axis=1)
        self.fixed_actions = self._habits.argmin(axis=1)
        typical = np.unique(self.fixed_actions)
        plans = typical[all_plans(len(typical), min(horizon_for(len(typical)), dynamics.horizon))]
        padding = [(0, 0), (0, dynamics.horizon - plans.shape[1])]
        self._plans = np.vstack([np.pad(plans, padding, mode="edge"), holds])

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        if parameters is None:
            costs = self._habits[:, None].repeat(len(states), axis=1)
        else:
            costs = self._reach(states, parameters)
        return ActionChoice.from_costs(costs / self._speed, temperature=0.1)

    def _reach(self, states: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(1, N, actions): the cost, in pixels, of the best plan that begins with each action."""
        if targets.shape[1] != 2:
            raise UsageError(
                f"The position to reach is (row, col), not {targets.shape[1]} numbers."
            )
        paths = self.dynamics.predict(states, self._plans)
        distances = np.linalg.norm(paths - targets[:, None, None], axis=3).mean(axis=2)
        distances += effort(self.effects[self._plans])
        begins = self._plans[:, 0] == np.arange(len(self.effects))[:, None]
        return np.where(begins, distances[:, None], np.inf).min(axis=2)[None]

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"goals": self.goals, "effects": self.effects}
        arrays |= nest({"dynamics": self.dynamics.to_arrays()})
        return {"num_inputs": self.num_inputs}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        dynamics = Dynamics.from_arrays(unnest(arrays, "dynamics"))
        self.setup(content["num_inputs"], dynamics, arrays["goals"], arrays["effects"])

"""The planner of a motion edge, such as `Action->Paddle`."""

from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.approximators.dynamics import Dynamics, all_plans, effort, horizon_for
from options.training.dynamics_fit import fit_dynamics
from options.training.task import EdgeTask
from rollouts.errors import UsageError
from rollouts.settings import StoredConstant
from rollouts.storage.stages import nest, unnest

HOLD_STEPS = 3
"""Steps for which an action or option is held. Its effect is judged by the last, as it may lag."""
TEMPERATURE = StoredConstant("motion.temperature", 0.1)
"""Temperature of the softmax that turns the planner's costs, in steps, into probabilities."""


class MotionPlanner(OptionModel):
    """Each mode's option takes the action whose effect, when held, is most like the mode.

    The choice ignores the state, because against a wall all actions have the same effect, and the
    edge above needs options whose meaning is fixed. Given a position as its parameter, the planner
    searches for the actions that reach that position.
    """

    form = "motion-planner"
    plans_reach = True
    dynamics: Dynamics
    velocities: np.ndarray
    """(options, 2): the velocity of each mode, in pixels a step."""
    effects: np.ndarray
    """(actions, 2): the velocity that holding each action usually brings about."""

    def setup(
        self, num_inputs: int, dynamics: Dynamics, velocities: np.ndarray, effects: np.ndarray
    ) -> None:
        self.num_inputs, self.dynamics = num_inputs, dynamics
        self.velocities, self.effects = velocities, effects
        self._speed = float(np.linalg.norm(velocities, axis=1).max(initial=1))
        self._costs = np.linalg.norm(effects - velocities[:, None], axis=2)
        holds = _holds(len(effects), dynamics.horizon)
        self.actions = self._costs.argmin(axis=1)
        """(options,): the action that each option always takes."""
        typical = np.unique(self.actions)
        horizon = min(horizon_for(len(typical), self.settings), dynamics.horizon)
        plans = typical[all_plans(len(typical), horizon)]
        padding = [(0, 0), (0, dynamics.horizon - plans.shape[1])]
        self._plans = np.vstack([np.pad(plans, padding, mode="edge"), holds])

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        if parameters is None:
            costs = self._costs[:, None].repeat(len(states), axis=1)
        else:
            costs = self._reach(states, parameters)
        return ActionChoice.from_costs(costs / self._speed, self.settings.constant(TEMPERATURE))

    def _reach(self, states: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Return the (1, N, actions) cost, in pixels, of the best plan for each first action."""
        if goals.shape[1] != 2:
            raise UsageError(f"The position to reach is (row, col), not {goals.shape[1]} numbers.")
        paths = self.dynamics.predict(states, self._plans)
        distances = np.linalg.norm(paths - goals[:, None, None], axis=3).mean(axis=2)
        distances += effort(self.effects[self._plans], self.settings)
        begins = self._plans[:, 0] == np.arange(len(self.effects))[:, None]
        return np.where(begins, distances[:, None], np.inf).min(axis=2)[None]

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"goals": self.velocities, "effects": self.effects}
        arrays |= nest({"dynamics": self.dynamics.to_arrays()})
        return {"num_inputs": self.num_inputs}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        dynamics = Dynamics.from_arrays(unnest(arrays, "dynamics"))
        self.setup(content["num_inputs"], dynamics, arrays["goals"], arrays["effects"])


def _holds(num_actions: int, steps: int) -> np.ndarray:
    """Return the (actions, steps) plans that repeat one action."""
    return np.repeat(np.arange(num_actions)[:, None], steps, axis=1)


def fit_motion(task: EdgeTask) -> MotionPlanner:
    edge, experience = task.edge, task.experience()
    dynamics = fit_dynamics(task, experience, edge.head, list(edge.state.forms), HOLD_STEPS)
    holds = _holds(edge.num_actions, HOLD_STEPS)
    seen = experience.states[experience.tracks.attribute(edge.head) != 0]
    count = min(500, 20_000 // len(holds) + 1)  # of states, in each of which every action is tried
    paths = dynamics.predict(seen[:: len(seen) // count + 1], holds)
    effects = (paths[:, :, -1] - paths[:, :, -2]).mean(axis=0)
    model = MotionPlanner(len(edge.rewards), task.settings)
    model.setup(seen.shape[1], dynamics, edge.modes.velocities, effects)
    return model

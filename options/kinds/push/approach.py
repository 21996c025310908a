"""The strategy that a push edge offers for scoring: push the head towards something."""

from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.edge import Edge
from options.training.task import EdgeTask
from rewards.scale import gains
from rollouts.settings import StoredConstant

TEMPERATURE = StoredConstant("push.approach_temperature", 0.1)
"""Temperature of the softmax that turns the strategy's costs, in steps, into probabilities."""
MIN_REWARDS = 3
"""Rewards that must be seen before their median place is offered as a goal for the head."""


class Approach(OptionModel):
    """Asks for the mode that takes an object nearest to another, or to a fixed place."""

    form = "approach"

    def setup(
        self, num_inputs: int, velocities: np.ndarray, gap: np.ndarray, move: np.ndarray
    ) -> None:
        """`velocities` is (modes, 2). `gap` and `move` are (D + 1, 2) affine maps from a state: to
        the vector from the object to its goal, and to the object's last move."""
        self.num_inputs, self.velocities, self.gap, self.move = num_inputs, velocities, gap, move

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        gap, move = (states @ table[:-1] + table[-1] for table in (self.gap, self.move))
        nearer = np.linalg.norm(gap, axis=1)[:, None] - np.linalg.norm(
            gap[:, None] - self.velocities, axis=2
        )
        # Turning takes time, so keep the direction for as long as it leads nearer to the goal.
        speeds = np.linalg.norm(self.velocities, axis=1)
        goes_on = (
            move @ self.velocities.T
            > 0.9 * speeds * np.linalg.norm(move, axis=1)[:, None] + speeds / 2
        )
        values = nearer + speeds * (goes_on & (nearer > 0))
        return ActionChoice.from_costs(
            -values[None] / max(speeds.max(), 1), self.settings.constant(TEMPERATURE)
        )

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"velocities": self.velocities, "gap": self.gap, "move": self.move}
        return {"num_inputs": self.num_inputs}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(content["num_inputs"], arrays["velocities"], arrays["gap"], arrays["move"])


def approaches(task: EdgeTask, edge: Edge) -> dict[str, OptionModel]:
    """Offer to push the head towards each single object outside the chain, and towards the head's
    median position when rewards came."""
    state, width, tracks = task.edge.state, int(task.resp.sum()), task.data.tracks()

    def position(name: str, step: int = -1) -> np.ndarray:
        """Return the (D + 1, 2) affine map from a state to an object's position."""
        table = np.zeros((width + 1, 2))
        table[state.columns(task.resp, (name, "multifull"))[step, :2], [0, 1]] = 1
        return table

    chain = {lower.head for lower in task.edge.stack()}
    goals = {name: position(name) for name in task.data.objects.singles if name not in chain}
    rollouts = task.data.rollouts()
    rewarded = np.flatnonzero(gains(rollouts.rewards, rollouts.actions))
    if len(rewarded) >= MIN_REWARDS:
        goals["where rewards came"] = place = np.zeros((width + 1, 2))
        place[-1] = np.median(tracks.position(edge.head)[rewarded], axis=0)
    now, before = position(edge.head), position(edge.head, -min(2, state.num_stack))
    found: dict[str, OptionModel] = {}
    for name, goal in goals.items():
        found[f"push {edge.head} towards {name}"] = model = Approach(1, task.settings)
        model.setup(width, edge.modes.velocities, goal - now, now - before)
        model.through = edge.name
    return found

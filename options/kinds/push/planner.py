"""The planner of an edge whose head rests until it is pushed, such as `Gripper->Block`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from rollouts.settings import StoredConstant
from rollouts.storage.keys import array, restored, stored
from rollouts.util.compiled import compiled

MAX_OFFSET = StoredConstant("push.max_offset", 0.7)
"""The most by which a planned push may be off centre, as a share of the touching distance."""
DOUBT_COST = StoredConstant("push.doubt_cost", 200.0)
"""The cost of a plan is its steps + this x (1 - the chance that its push has the wanted mode)."""
TEMPERATURE = StoredConstant("push.temperature", 0.3)
"""Temperature of the softmax that turns the planner's costs, in steps, into probabilities."""
NEVER = 1000.0
"""The cost, in steps, of a contact that cannot be made."""


@dataclass(frozen=True)
class PushModel:
    """What a push planner has learned. The planner acts through the U options of the edge below."""

    columns: np.ndarray = array("columns")
    """(2, 2): the state's columns of the tail's position, and of the head's."""
    velocities: np.ndarray = array("drives")
    """(U, 2): the tail's velocity under each action, in pixels a step."""
    limits: np.ndarray = array("limits")
    """(2, 2): the least and the greatest row and column of the tail."""
    touch: np.ndarray = array("touch")
    """(2,): rows and columns between the centres when the two touch."""
    chances: np.ndarray = array("chances")
    """(U, options): how often running into the head with each action gives each mode."""


class PushPlanner(OptionModel):
    """Finds the shortest way round the head to a place from which it can be pushed as wanted."""

    form = "push-planner"

    def setup(self, num_inputs: int, model: PushModel) -> None:
        self.num_inputs, self.model = num_inputs, model

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        model, max_offset = self.model, self.settings.constant(MAX_OFFSET)
        places = states[:, model.columns].astype(float)
        steps = np.array(
            [
                _steps_to_push(*at, model.velocities, model.limits, model.touch, max_offset)
                for at in places
            ]
        )
        doubts = self.settings.constant(DOUBT_COST) * (1 - model.chances)
        costs = (steps[..., None] + doubts).min(axis=2)
        return ActionChoice.from_costs(
            costs.transpose(2, 0, 1), self.settings.constant(TEMPERATURE)
        )

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"num_inputs": self.num_inputs}, stored(self.model)

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(content["num_inputs"], restored(PushModel, arrays))


@compiled
def _steps_to_push(
    tail: np.ndarray,
    head: np.ndarray,
    velocities: np.ndarray,
    limits: np.ndarray,
    touch: np.ndarray,
    max_offset: float,
) -> np.ndarray:
    """Return the (first, last) steps to a head-on push by action `last`, starting with `first`.

    This is a breadth-first search over the tail's positions around the two objects, along paths
    that do not touch the head early.
    """
    count, speeds = len(velocities), np.hypot(velocities[:, 0], velocities[:, 1])
    apart = np.abs(tail - head) / touch
    if apart.max() < 1:  # solid things only seem to overlap
        head, axis = head.copy(), apart.argmax()
        head[axis] = tail[axis] + touch[axis] * np.sign(head[axis] - tail[axis])
    margin = 2 * (touch + speeds.max())
    low = np.maximum(np.minimum(tail, head) - margin, np.minimum(limits[0], tail))
    high = np.minimum(np.maximum(tail, head) + margin, np.maximum(limits[1], tail))
    cell = max(speeds.max() / 2, 0.5)
    shape = (int(max(high[0] - low[0], 0) / cell) + 2, int(max(high[1] - low[1], 0) / cell) + 2)
    steps, queue = np.full((count, count), NEVER), np.empty((shape[0] * shape[1] + 1, 3))
    for first in range(count):
        visited = np.zeros(shape, np.bool_)
        queue[0], done, found = (tail[0], tail[1], 0.0), 0, 1
        while done < found:
            row, col, depth = queue[done]
            for action in range(count):
                if done == 0 and action != first:
                    continue
                down, right = velocities[action]
                r, c = min(max(row + down, low[0]), high[0]), min(max(col + right, low[1]), high[1])
                if (
                    speeds[action]
                    and abs(r - head[0]) < touch[0] - 0.5
                    and abs(c - head[1]) < touch[1] - 0.5
                ):
                    ahead = (head[0] - row) * down + (head[1] - col) * right
                    aside = abs((head[0] - row) * right - (head[1] - col) * down)
                    if ahead > 0:
                        if aside <= max_offset * (touch[0] * abs(right) + touch[1] * abs(down)):
                            steps[first, action] = min(steps[first, action], depth)
                        continue
                i, j = round((r - low[0]) / cell), round((c - low[1]) / cell)
                if not visited[i, j]:
                    visited[i, j] = True
                    queue[found], found = (r, c, depth + 1), found + 1
            done += 1
    return steps

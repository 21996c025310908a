"""Plain strategies for an edge into `Reward`. Each leaves the work to the planners below."""

from typing import Any

import numpy as np

from options.models.base import ActionChoice, OptionModel


class Preferences(OptionModel):
    """Draws one of the options, or one of the targets, that are worth the most."""

    form = "preferences"
    draws = True

    def setup(self, num_inputs: int, level: int, worth: np.ndarray, columns: np.ndarray) -> None:
        """`worth` is (choices,). `columns` show which targets stand, and are empty for options."""
        self.num_inputs, self.level, self.worth, self.columns = num_inputs, level, worth, columns

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        values = np.tile(self.worth, (len(states), 1))
        if len(self.columns):
            values[states[:, self.columns] == 0] = self.worth.min() - 1
        best = values == values.max(axis=1, keepdims=True)
        return ActionChoice((best / best.sum(axis=1, keepdims=True))[None], values[None])

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        content = {"num_inputs": self.num_inputs, "level": self.level}
        return content, {"worth": self.worth, "columns": self.columns}

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(content["num_inputs"], content["level"], arrays["worth"], arrays["columns"])


class Approach(OptionModel):
    """Asks for the mode that takes an object nearest to another, or to a fixed place."""

    form = "approach"

    def setup(
        self, num_inputs: int, level: int, velocities: np.ndarray, gap: np.ndarray, move: np.ndarray
    ) -> None:
        """`velocities` is (modes, 2). `gap` and `move`, both (D + 1, 2), turn a state with a 1
        appended into the way to the goal and the object's last move."""
        self.num_inputs, self.level = num_inputs, level
        self.velocities, self.gap, self.move = velocities, gap, move

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        gap, move = (states @ table[:-1] + table[-1] for table in (self.gap, self.move))
        nearer = np.linalg.norm(gap, axis=1)[:, None] - np.linalg.norm(
            gap[:, None] - self.velocities, axis=2
        )
        # Turning takes time, so it keeps its direction for as long as that helps.
        speeds = np.linalg.norm(self.velocities, axis=1)
        goes_on = (
            move @ self.velocities.T
            > 0.9 * speeds * np.linalg.norm(move, axis=1)[:, None] + speeds / 2
        )
        values = nearer + speeds * (goes_on & (nearer > 0))
        return ActionChoice.from_costs(-values[None] / max(speeds.max(), 1), temperature=0.1)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"velocities": self.velocities, "gap": self.gap, "move": self.move}
        return {"num_inputs": self.num_inputs, "level": self.level}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(content["num_inputs"], content["level"], **arrays)

"""The plainest strategy for an edge into `Reward`, which leaves the work to the edges below."""

from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel


class Preferences(OptionModel):
    """Draws one of the options, or one of the goals, with the highest value."""

    form = "preferences"
    draws = True

    @classmethod
    def of(
        cls, resp: np.ndarray, through: str, values: np.ndarray, columns: np.ndarray | None = None
    ) -> "Preferences":
        """Prefer among the edge `through`'s choices, in states with parts of the lengths `resp`."""
        model = cls(1)
        model.setup(int(resp.sum()), values, np.empty(0, int) if columns is None else columns)
        model.through = through
        return model

    def setup(self, num_inputs: int, values: np.ndarray, columns: np.ndarray) -> None:
        """`values` is (choices,). `columns` show which goals stand, and are empty for options."""
        self.num_inputs, self.values, self.columns = num_inputs, values, columns

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        values = np.tile(self.values, (len(states), 1))
        if len(self.columns):
            values[states[:, self.columns] == 0] = self.values.min() - 1
        best = values == values.max(axis=1, keepdims=True)
        return ActionChoice((best / best.sum(axis=1, keepdims=True))[None], values[None])

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"num_inputs": self.num_inputs}, {"worth": self.values, "columns": self.columns}

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.setup(content["num_inputs"], arrays["worth"], arrays["columns"])

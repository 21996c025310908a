"""A user's function in the place of an edge's model: `evaluate --policy`."""

from typing import Any

import numpy as np
import torch

from options.approximators.base import ActionChoice, OptionModel
from rollouts.errors import UsageError
from rollouts.util.plugins import look_up


class FunctionModel(OptionModel):
    """Calls a function with the states of the model that it replaces, each followed by any goal.

    The function gives the probabilities of that model's actions.
    """

    form = "function"

    def setup(self, name: str, replaced: OptionModel, num_actions: int) -> None:
        self._name, self._function = name, look_up("policy", name, {})
        self._num_actions, self.num_inputs = num_actions, replaced.num_inputs
        self.through, self.draws = replaced.through, replaced.draws

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        inputs = np.hstack([states] if parameters is None else [states, parameters], dtype="f4")
        with torch.no_grad():
            probs = np.asarray(self._function(inputs))
        shape = self.num_options, len(states), self._num_actions
        if probs.shape != shape or probs.dtype.kind not in "biuf":
            raise UsageError(
                f'The policy "{self._name}" gave {probs.dtype} of the shape {probs.shape} for '
                f"states of {inputs.shape}. It must give numbers (options, N, actions): {shape}."
            )
        totals = probs.sum(axis=2, keepdims=True, dtype=float)
        if not ((probs >= 0).all() and np.allclose(totals, 1, atol=0.01)):
            raise UsageError(
                f'The policy "{self._name}" must give probabilities that add up to 1 over the '
                f"actions, and gave {probs[:, 0].tolist()}."
            )
        return ActionChoice(probs / totals)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        raise NotImplementedError("A function can play, but it is neither saved nor loaded.")

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError("A function can play, but it is neither saved nor loaded.")

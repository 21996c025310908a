"""A small network for the planners: fitted with torch, run with NumPy."""

from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam

HIDDEN, MEMBER_HIDDEN = 64, 48
BATCH = 256
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.02
_PARAMETERS = ("w0", "w1", "w2", "b0", "b1", "b2", "skip")

Array = TypeVar("Array", np.ndarray, torch.Tensor)


class Regressor:
    """A linear map plus two hidden layers that learn what it misses; or an ensemble of such.

    An ensemble's weights have a first axis of members. Each is fitted to batches of its own, and
    the prediction is their mean.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays

    @classmethod
    def start(
        cls,
        inputs: np.ndarray,
        output_scale: np.ndarray,
        rng: np.random.Generator,
        members: int = 1,
    ) -> "Regressor":
        """A net that predicts zero, for inputs like these (N, I), and outputs of about (O,)."""
        hidden, stack = (MEMBER_HIDDEN, (members,)) if members > 1 else (HIDDEN, ())
        sizes = [inputs.shape[1], hidden, hidden, len(output_scale)]
        arrays = {
            "mean": inputs.mean(axis=0),
            "spread": np.maximum(inputs.std(axis=0), 1),
            "output_scale": output_scale,
            "skip": np.zeros((*stack, sizes[0], sizes[-1])),
        }
        for layer, shape in enumerate(pairwise(sizes)):
            arrays[f"w{layer}"] = rng.normal(0, shape[0] ** -0.5, (*stack, *shape)) * (layer < 2)
            arrays[f"b{layer}"] = np.zeros((*stack, 1, shape[1]))
        return cls({name: array.astype(np.float32) for name, array in arrays.items()})

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(N, I) -> (N, O)."""
        outputs = _forward(self.arrays, self._standardised(inputs))
        return outputs.sum(axis=0) / len(outputs) if outputs.ndim == 3 else outputs

    def fit(
        self, inputs: np.ndarray, targets: np.ndarray, updates: int, rng: np.random.Generator
    ) -> None:
        """Go on from the present weights, towards the targets' median. NaN ones are skipped."""
        # These tensors share memory with the arrays, so training updates both.
        tensors = {name: torch.from_numpy(array) for name, array in self.arrays.items()}
        optimizer = Adam([tensors[name].requires_grad_() for name in _PARAMETERS], WEIGHT_DECAY)
        tables = (
            self._standardised(inputs),
            np.nan_to_num(targets).astype(np.float32),
            ~np.isnan(targets) / self.arrays["output_scale"],
        )
        members = self.arrays["skip"].shape[:-2]
        size = (*members, BATCH // 2 if members else BATCH)
        for update in range(updates):
            batch = rng.integers(len(inputs), size=size)
            x, y, weights = (torch.from_numpy(table[batch]) for table in tables)
            errors = functional.l1_loss(_forward(tensors, x), y, reduction="none")
            pace = min(update / 30, 1 - update / updates)
            optimizer.step((errors * weights).mean(), LEARNING_RATE * pace)

    def _standardised(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs.astype(np.float32, copy=False) - self.arrays["mean"]) / self.arrays["spread"]


def _forward(net: dict[str, Array], x: Array) -> Array:
    """`x` is standardised."""
    hidden = (x @ net["w0"] + net["b0"]).clip(min=0)
    hidden = (hidden @ net["w1"] + net["b1"]).clip(min=0)
    return (hidden @ net["w2"] + net["b2"] + x @ net["skip"]) * net["output_scale"]

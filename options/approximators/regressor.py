"""A small network for the planners: fitted with torch, run as a compiled function."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from options.settings import RegressorSettings
from rollouts.settings import DEFAULTS, Settings
from rollouts.util.compiled import compiled

_PARAMETERS = ("w0", "w1", "w2", "b0", "b1", "b2", "skip")


class Regressor:
    """A linear map plus two hidden layers that learn what it misses; or an ensemble of such.

    An ensemble's weights have a first axis of members. Each is fitted to batches of its own, and
    the prediction is their mean.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = {name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()}
        # Compiled code checks no index, so weights from a file must fit, or be refused here.
        *stack, inputs, hidden = self.arrays["w0"].shape
        for name, shape in _shapes(stack, inputs, hidden, len(arrays["output_scale"])).items():
            self.arrays[name] = self.arrays[name].reshape(shape)

    @classmethod
    def start(
        cls,
        inputs: np.ndarray,
        output_scale: np.ndarray,
        rng: np.random.Generator,
        members: int = 1,
        settings: Settings = DEFAULTS,
    ) -> "Regressor":
        """A net that predicts zero, for inputs like these (N, I), and outputs of about (O,)."""
        own = settings[RegressorSettings]
        hidden, stack = (own.member_hidden, (members,)) if members > 1 else (own.hidden, ())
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
        return cls(arrays)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(N, I) -> (N, O)."""
        net, x = self.arrays, np.ascontiguousarray(inputs, np.float32)
        if x.shape[1:] != net["mean"].shape:
            raise ValueError(f"Expected (N, {len(net['mean'])}) inputs, not {x.shape}.")
        members = [net[name] if net[name].ndim == 3 else net[name][None] for name in _PARAMETERS]
        return _predict(x, net["mean"], net["spread"], net["output_scale"], *members)

    def fit(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        updates: int,
        rng: np.random.Generator,
        settings: Settings = DEFAULTS,
    ) -> None:
        """Go on from the present weights, towards the targets' median. NaN ones are skipped."""
        own = settings[RegressorSettings]
        # These tensors share memory with the arrays, so training updates both.
        tensors = {name: torch.from_numpy(array) for name, array in self.arrays.items()}
        optimizer = Adam([tensors[name].requires_grad_() for name in _PARAMETERS], own.weight_decay)
        tables = (
            (inputs.astype(np.float32) - self.arrays["mean"]) / self.arrays["spread"],
            np.nan_to_num(targets).astype(np.float32),
            ~np.isnan(targets) / self.arrays["output_scale"],
        )
        members = self.arrays["skip"].shape[:-2]
        size = (*members, own.batch // 2 if members else own.batch)
        for update in range(updates):
            batch = rng.integers(len(inputs), size=size)
            x, y, weights = (torch.from_numpy(table[batch]) for table in tables)
            errors = functional.l1_loss(_forward(tensors, x), y, reduction="none")
            pace = min(update / own.warm_up, 1 - update / updates)
            optimizer.step((errors * weights).mean(), own.learning_rate * pace)


def _shapes(stack: list[int], inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"mean": (inputs,), "spread": (inputs,)}
    shapes["skip"] = (*stack, inputs, outputs)
    for layer, (rows, cols) in enumerate(pairwise([inputs, hidden, hidden, outputs])):
        shapes |= {f"w{layer}": (*stack, rows, cols), f"b{layer}": (*stack, 1, cols)}
    return shapes


def _forward(net: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """`x` is standardised."""
    hidden = (x @ net["w0"] + net["b0"]).clip(min=0)
    hidden = (hidden @ net["w1"] + net["b1"]).clip(min=0)
    return (hidden @ net["w2"] + net["b2"] + x @ net["skip"]) * net["output_scale"]


@compiled
def _predict(
    inputs: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    scale: np.ndarray,
    w0: np.ndarray,
    w1: np.ndarray,
    w2: np.ndarray,
    b0: np.ndarray,
    b1: np.ndarray,
    b2: np.ndarray,
    skip: np.ndarray,
) -> np.ndarray:
    """The mean of `_forward` over the members, for (N, I) inputs that are not yet standardised."""
    x, outputs = np.empty_like(inputs), np.zeros((len(inputs), len(scale)), np.float32)
    for n in range(len(x)):
        for i in range(len(mean)):
            x[n, i] = (inputs[n, i] - mean[i]) / spread[i]
    for m in range(len(skip)):
        hidden = _layer(_layer(x, w0[m], b0[m, 0]), w1[m], b1[m, 0])
        bends, lines = np.dot(hidden, w2[m]), np.dot(x, skip[m])
        for n in range(len(x)):
            for o in range(len(scale)):
                outputs[n, o] += (bends[n, o] + b2[m, 0, o] + lines[n, o]) * scale[o] / len(skip)
    return outputs


@compiled
def _layer(x: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    hidden = np.dot(x, weights)
    for n in range(len(hidden)):
        for h in range(len(bias)):
            hidden[n, h] = max(hidden[n, h] + bias[h], np.float32(0))
    return hidden

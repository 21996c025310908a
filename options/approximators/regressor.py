"""The small network that planners fit, such as to predict where an object goes."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from options.approximators.modules import load_weights
from options.approximators.numpy_forward import NumpyForward

HIDDEN = 64
"""Units in each hidden layer of a single net."""
MEMBER_HIDDEN = 48
"""Units in each hidden layer of a member of an ensemble."""
BATCH = 256
"""Samples in an update of a single net. Each member of an ensemble gets half as many."""
LEARNING_RATE = 6e-3
"""AdamW's peak learning rate, from which it falls linearly to 0."""
WEIGHT_DECAY = 0.02
"""AdamW's weight decay."""
WARM_UP = 30
"""Updates over which the learning rate rises to its peak."""


class EnsembleLinear(nn.Module):
    """A linear layer for each member: (members, N, inputs) -> (members, N, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(members, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Regressor(nn.Module):
    """An ensemble of nets, each a linear map plus hidden layers that learn what the map misses.

    Each member is fitted to batches of its own, and the prediction is the members' mean.
    """

    mean: torch.Tensor
    spread: torch.Tensor
    output_scale: torch.Tensor

    def __init__(self, members: int, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.members, self.outputs = members, outputs
        self.layers = nn.Sequential(
            EnsembleLinear(members, inputs, hidden),
            nn.ReLU(inplace=True),
            EnsembleLinear(members, hidden, hidden),
            nn.ReLU(inplace=True),
            EnsembleLinear(members, hidden, outputs),
        )
        self.skip = nn.Parameter(torch.zeros(members, inputs, outputs))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.register_buffer("output_scale", torch.ones(outputs))
        self._numpy_forward = NumpyForward()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """(N, inputs), or (members, N, inputs) with rows for each -> (members, N, outputs)."""
        scaled = ((inputs - self.mean) / self.spread).expand(self.members, -1, -1)
        return torch.baddbmm(self.layers(scaled), scaled, self.skip) * self.output_scale

    @classmethod
    def start(
        cls,
        inputs: np.ndarray,
        output_scale: np.ndarray,
        rng: np.random.Generator,
        members: int = 1,
    ) -> "Regressor":
        """A net that predicts zero, scaled for (N, I) `inputs` and for outputs of the (O,) size."""
        hidden = MEMBER_HIDDEN if members > 1 else HIDDEN
        net = cls(members, inputs.shape[1], hidden, len(output_scale))
        net.mean[:] = torch.tensor(inputs.mean(axis=0))
        net.spread[:] = torch.tensor(np.maximum(inputs.std(axis=0), 1))
        net.output_scale[:] = torch.tensor(output_scale)
        weights = [one.weight.detach() for one in net.layers if isinstance(one, EnsembleLinear)]
        for weight in weights:
            weight[:] = torch.tensor(rng.normal(0, weight.shape[1] ** -0.5, weight.shape))
        weights[-1].zero_()
        return net

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Regressor":
        """Rebuild a net from what `weights_of` gave."""
        members, inputs, hidden = arrays["layers.0.weight"].shape
        net = cls(members, inputs, hidden, len(arrays["output_scale"]))
        load_weights(net, arrays)
        return net

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The members' mean: (N, I) -> (N, O)."""
        return np.asarray(self._numpy_forward(self, inputs).sum(axis=0) / self.members)

    def fit(
        self, inputs: np.ndarray, targets: np.ndarray, updates: int, rng: np.random.Generator
    ) -> None:
        """Minimise the absolute error, from the present weights on. NaN targets are skipped."""
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        tables = (
            inputs.astype(np.float32),
            np.nan_to_num(targets).astype(np.float32),
            ~np.isnan(targets) / self.output_scale.numpy(),
        )
        size = BATCH // 2 if self.members > 1 else BATCH
        for update in range(updates):
            batch = rng.integers(len(inputs), size=(self.members, size))
            x, y, weights = (torch.from_numpy(table[batch]) for table in tables)
            pace = min(update / WARM_UP, 1 - update / updates)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace
            optimizer.zero_grad()
            ((self(x) - y).abs() * weights).mean().backward()
            optimizer.step()

"""The form "basic" on one state, compiled: in torch, the calls cost ten times the arithmetic."""

import numpy as np
from torch import nn

from options.approximators.bodies import SHARPNESS, Perceptron
from options.approximators.layout import MAX_INPUT, Scaler
from rollouts.util.compiled import compiled


class QuickNet:
    """Shares the weights' memory, and so follows any training that works in place."""

    def __init__(self, scaler: Scaler, body: Perceptron, head: nn.Linear, options: int) -> None:
        layers = [module for module in (*body.layers, head) if isinstance(module, nn.Linear)]
        self.address = head.weight.data_ptr()
        """It is out of date if the head's weights no longer lie here."""
        self._arguments = (
            *(scaler.slots.numpy(), scaler.shift.numpy(), scaler.spread.numpy()),
            tuple(layer.weight.detach().numpy() for layer in layers),
            tuple(layer.bias.detach().numpy() for layer in layers),
            options,
        )

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """float32 (inputs,) -> (options, 1, outputs)."""
        return _forward(inputs.copy(), *self._arguments)


@compiled
def _forward(
    inputs: np.ndarray,
    slots: np.ndarray,
    shift: np.ndarray,
    spread: np.ndarray,
    weights: tuple[np.ndarray, ...],
    biases: tuple[np.ndarray, ...],
    options: int,
) -> np.ndarray:
    hidden = np.empty(2 * len(slots), np.float32)
    for i, slot in enumerate(slots):
        hidden[i] = min(max((inputs[i] - shift[slot]) / spread[slot], -MAX_INPUT), MAX_INPUT)
        hidden[len(slots) + i] = np.tanh(SHARPNESS * hidden[i])
    for layer in range(len(weights) - 1):
        hidden = np.dot(weights[layer], hidden)
        for i in range(len(hidden)):
            total = hidden[i] + biases[layer][i]
            hidden[i] = total / (1 + np.exp(-total))
    head, block = weights[-1], len(hidden) + 1
    outputs = np.empty((options, 1, len(head)))
    for option, output in np.ndindex(options, len(head)):
        own = (1 + option) * block
        total = biases[-1][output] + head[output, block - 1] + head[output, own + block - 1]
        for i in range(len(hidden)):
            total += (head[output, i] + head[output, own + i]) * hidden[i]
        outputs[option, 0, output] = total
    return outputs

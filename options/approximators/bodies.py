"""The bodies of the network models. Each turns (N, inputs), once scaled, into (N, features)."""

import math
from itertools import combinations

import torch
from torch import nn
from torch.nn import functional

from options.approximators.layout import Layout

# Stored weights assume these numbers, so they are no settings.
SHARPNESS = 5.0
"""A body also reads tanh(SHARPNESS * input), so that small offsets count."""
FOURIER_ORDER = 4
"""The number of frequencies along each input, in the Fourier basis."""
MAX_PAIRED = 16
"""With more inputs than this, the Fourier basis leaves out their pairs."""
TABLE_ROWS = 2003
"""Rows of the tabular form's table. It is a prime, since cells are hashed into the rows."""
MAX_BINS = 12
"""The most bins along one input, in the tabular form."""


class Squashed(nn.Module):
    """A steep tanh of each input, nearly its sign. Evolution is less reliable with a mild one."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.tanh(2.5 * SHARPNESS * inputs)


class Perceptron(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        sizes = [2 * inputs, *[width] * (depth - 1)]
        self.layers = nn.ModuleList(nn.Linear(size, width) for size in sizes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = torch.cat([inputs, torch.tanh(SHARPNESS * inputs)], dim=1)
        for layer in self.layers:
            hidden = functional.silu(layer(hidden))
        return hidden


class FourierBasis(nn.Module):
    """Sines and cosines along each input, and along the sum and the difference of each pair."""

    frequencies: torch.Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        axes = torch.eye(inputs)
        rows = [order * axis for axis in axes for order in range(1, FOURIER_ORDER + 1)]
        if inputs <= MAX_PAIRED:
            rows += [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
        self.register_buffer("frequencies", torch.stack(rows, dim=1) * math.pi / 2, False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        phases = torch.tanh(inputs) @ self.frequencies
        return torch.cat([phases.sin(), phases.cos()], dim=1) / math.sqrt(phases.shape[1] / 4)


class Cells(nn.Module):
    """The one-hot cell of a grid over the inputs, with as many bins as the table allows."""

    strides: torch.Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.bins = min(max(int(TABLE_ROWS ** (1 / inputs)), 2), MAX_BINS)
        strides = [pow(self.bins, axis, TABLE_ROWS) for axis in range(inputs)]
        self.register_buffer("strides", torch.tensor(strides), persistent=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        places = (torch.tanh(inputs) + 1) / 2 * self.bins
        cells = (places.long().clamp(max=self.bins - 1) * self.strides).sum(dim=1)
        return functional.one_hot(cells % TABLE_ROWS, TABLE_ROWS).float()


class ObjectAttention(nn.Module):
    """Each part of the state is a token, and so is each instance in a part that lists a group.

    The single parts make a query, which attends over all tokens. A group's instances share their
    weights, so their number and order do not matter.
    """

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.parts = layout.parts
        self.embeddings = nn.ModuleList(nn.Linear(2 * each, width) for _, _, each in self.parts)
        self.attention = nn.MultiheadAttention(width, num_heads=2, batch_first=True)
        self.mix = nn.Linear(2 * width, width)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        tokens = []
        split = inputs.split([length for _, length, _ in self.parts], dim=1)
        for part, (_, _, each), embed in zip(split, self.parts, self.embeddings, strict=True):
            instances = part.reshape(len(inputs), -1, each)
            tokens.append(embed(torch.cat([instances, torch.tanh(SHARPNESS * instances)], dim=2)))
        query = torch.stack([group.mean(dim=1) for group in tokens]).sum(dim=0)[:, None].relu()
        keys = torch.cat(tokens, dim=1).relu()
        seen, _ = self.attention(query, keys, keys, need_weights=False)
        return self.mix(torch.cat([query, seen], dim=2)[:, 0]).relu()


class Convolutions(nn.Module):
    """A CNN on the stacked frames. Any other inputs join it before the last layer."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.shape, self.pixels = layout.picture_shape, layout.pixels
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(self.shape[0], 16, 4, stride=2, padding=2), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, stride=2, padding=1), nn.ReLU()),
            nn.Flatten(),
        )
        features = self.convolutions(torch.zeros(1, *self.shape)).shape[1]
        self.mix = nn.Linear(features + layout.columns, width)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        pictures = inputs[:, : self.pixels].reshape(-1, *self.shape)
        seen = torch.cat([self.convolutions(pictures), inputs[:, self.pixels :]], dim=1)
        return self.mix(seen).relu()

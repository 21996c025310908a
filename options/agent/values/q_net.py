"""The value net's layers. Training, acting, averaging and saving all use this one module."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from options.agent.values.features import INSTANCE_FEATURES, Inputs
from options.approximators.modules import load_weights, seeded
from options.approximators.numpy_forward import NumpyForward
from rollouts.moves import clear_directions

SUM_SCALE = 0.25
"""The factor of the sum over instances. Stored weights assume it."""
GROUP_WEIGHT = 0.6
"""The weight of an advantage that is shared by the actions which move the player alike."""
ACTION_WEIGHT = 0.7
"""The weight of the advantage that each action has by itself."""


class QNet(nn.Module):
    """A deep set from a scene to action values, with one duelling head for each value function.

    One small net reads each instance, and its outputs are pooled by max and by sum. The trunk reads
    those and the context. The heads read the trunk, and also the sum, since the values of instances
    tend to add up. The first heads predict the score. The others are general value functions: each
    predicts the discounted sum of another signal, such as the events of an option.
    """

    def __init__(
        self, context: int, instance_hidden: int, hidden: int, mix: np.ndarray, heads: int = 1
    ) -> None:
        """`context` is the number of its features, and `mix` is what `duelling_mix` gives."""
        super().__init__()
        # These layers must have no bias, so that an empty row of the set adds nothing to the sum.
        self.instance_layers = nn.Sequential(
            _linear(INSTANCE_FEATURES, instance_hidden, gain=2, bias=False),
            nn.ReLU(inplace=True),
            _linear(instance_hidden, instance_hidden, gain=2, bias=False),
            nn.ReLU(inplace=True),
        )
        self.from_set = _linear(2 * instance_hidden, hidden, gain=0.5)
        self.from_context = _linear(context, hidden, bias=False)
        # To make the net deeper, add layers here. Nothing else needs to change, but a stored run
        # opens only with the layers that it was trained with.
        self.trunk = nn.Sequential(
            nn.LayerNorm(hidden, elementwise_affine=False),
            nn.ReLU(inplace=True),
            _linear(hidden, hidden),
            nn.LayerNorm(hidden, elementwise_affine=False),
            nn.ReLU(inplace=True),
        )
        self.heads = DuellingHeads(hidden + instance_hidden, heads, mix)
        self._numpy_forward = NumpyForward()

    def forward(
        self,
        instances: torch.Tensor,
        context: torch.Tensor,
        context_mask: torch.Tensor | None = None,
        view_bias: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """(N, set size, INSTANCE_FEATURES) and (N, context) -> float32 (N, heads, actions).

        The hidden layers compute in bfloat16 if `instances` has that type. Training also gives a
        bool (N, 1) `context_mask`, where False hides the context, and an
        (N, hidden) `view_bias`, which tells the trunk in which mirror a sample is seen.
        """
        with torch.autocast("cpu", enabled=instances.dtype == torch.bfloat16):
            each = self.instance_layers(instances)
            total = SUM_SCALE * each.sum(dim=1)
            x = self.from_set(torch.cat([_max_over_set(each), total], dim=1))
            x = x + self.from_context(context if context_mask is None else context * context_mask)
            if view_bias is not None:
                x = x + view_bias.to(x.dtype)
            features = torch.cat([self.trunk(x), total], dim=1)
        return self.heads(features.float())

    def predict(self, inputs: Inputs) -> np.ndarray:
        """The (N, heads, actions) values for what the encoder gave."""
        return self._numpy_forward(self, *inputs)

    def recombine_heads(self, shares: np.ndarray) -> None:
        """Replace the heads by weighted sums of them, given as (new heads, present heads).

        This selects, copies or blends heads. A row of zeros gives a head that predicts 0.
        """
        matrix = torch.tensor(shares, dtype=torch.float32)
        self.heads.weight = nn.Parameter(torch.tensordot(matrix, self.heads.weight.detach(), 1))
        self.heads.bias = nn.Parameter(matrix @ self.heads.bias.detach())
        self._numpy_forward = NumpyForward()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "QNet":
        """Rebuild a net from what `weights_of` gave."""
        hidden, pooled = arrays["from_set.weight"].shape
        context, heads = arrays["from_context.weight"].shape[1], len(arrays["heads.bias"])
        with seeded(0):
            net = cls(context, pooled // 2, hidden, arrays["heads.mix"], heads)
        load_weights(net, arrays)
        return net.eval()


class DuellingHeads(nn.Module):
    """Linear heads that each give a state value and advantages, which `mix` sums by action."""

    mix: torch.Tensor

    def __init__(self, features: int, heads: int, mix: np.ndarray) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(heads, mix.shape[1], features))
        self.bias = nn.Parameter(torch.zeros(heads, mix.shape[1]))
        self.register_buffer("mix", torch.tensor(mix, dtype=torch.float32))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(N, features) -> (N, heads, actions)."""
        weight, bias, mix = self.weight, self.bias, self.mix
        # Mixing is linear, so it is applied to the outputs or to the weights, whichever are fewer.
        if len(features) < features.shape[1]:
            terms = functional.linear(features, weight.flatten(0, 1), bias.flatten())
            return functional.linear(terms.view(-1, *bias.shape), mix)
        values = functional.linear(features, (mix @ weight).flatten(0, 1), (bias @ mix.T).flatten())
        return values.view(len(features), len(bias), -1)


def duelling_mix(effects: np.ndarray) -> np.ndarray:
    """The (actions, terms) matrix that sums a head's terms: Q(s, a) = V(s) + advantages of a.

    `effects`, (actions, 2), is how each action moves the player. Actions share an advantage if they
    move it alike along the rows, along the columns, or along both, and each has one by itself too.
    Every advantage has a mean of 0 over the actions.
    """
    signs = clear_directions(effects)
    groups = [moves[:, None] == np.unique(moves) for moves in (*signs.T, signs @ (3, 1))]
    advantages = np.hstack([GROUP_WEIGHT * np.hstack(groups), ACTION_WEIGHT * np.eye(len(effects))])
    return np.column_stack([np.ones(len(effects)), advantages - advantages.mean(axis=0)])


def _linear(inputs: int, outputs: int, gain: float = 1, bias: bool = True) -> nn.Linear:
    """A layer whose weights begin uniform within gain / sqrt(inputs), with a bias of 0."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.uniform_(layer.weight, -gain / inputs**0.5, gain / inputs**0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def _max_over_set(each: torch.Tensor) -> torch.Tensor:
    """(N, set size, units) -> (N, units). On a batch, pooling is much quicker than `amax`."""
    if len(each) == 1:
        return each.amax(dim=1)
    return functional.max_pool2d(each[:, None].permute(0, 3, 1, 2), (1, each.shape[1])).flatten(1)

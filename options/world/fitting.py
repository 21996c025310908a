"""The training loop of the world model's nets."""

from collections.abc import Callable

import torch
from torch import nn

BATCH = 192
"""Samples in an update."""
WEIGHT_DECAY = 0.1
"""AdamW's weight decay."""
MAX_GRADIENT = 2.0
"""The norm to which a gradient is clipped."""


def minimise(
    net: nn.Module,
    loss: Callable[[torch.Tensor], torch.Tensor],
    samples: int,
    updates: int,
    learning_rate: float,
) -> None:
    """Fit a net by AdamW, with a one-cycle schedule that peaks at `learning_rate`.

    `loss` takes the (BATCH,) indices of a batch, which are drawn from torch's generator.
    """
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=updates)
    for _ in range(updates):
        optimizer.zero_grad()
        loss(torch.randint(samples, (BATCH,))).backward()
        nn.utils.clip_grad_norm_(net.parameters(), MAX_GRADIENT)
        optimizer.step()
        schedule.step()
    net.requires_grad_(False)

"""Fitting a student network to probabilities."""

from dataclasses import dataclass

import numpy as np
import torch

from options.approximators.network import NetworkModel
from options.distillation.settings import DistillSettings
from rollouts.errors import UsageError

BATCH_SIZE = 256
"""Examples in one gradient update of a student."""
WEIGHT_DECAY = 0.05
"""The weight decay of a student's AdamW."""
WARM_UP = 50
"""Updates over which the learning rate rises. It then falls linearly to 0."""
CHUNK = 4096
"""Examples that go through the network at once while agreement is measured."""


@dataclass(frozen=True)
class Examples:
    """N inputs of a network, with the target probabilities of each of its options."""

    inputs: np.ndarray
    """float32 (N, inputs): the network's inputs."""
    targets: np.ndarray
    """float32 (N, options, actions): probabilities, or zeros where an option has no label."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __add__(self, other: "Examples") -> "Examples":
        inputs = np.concatenate([self.inputs, other.inputs])
        return Examples(inputs, np.concatenate([self.targets, other.targets]))


def fit(model: NetworkModel, examples: Examples, updates: int, rng: np.random.Generator) -> None:
    """Minimise the cross-entropy to the targets, starting from the current weights."""
    if not len(examples):
        raise UsageError("No step of the data shows one of the edge's options at work.")
    inputs, targets = torch.from_numpy(examples.inputs), torch.from_numpy(examples.targets)
    peak_rate = model.settings[DistillSettings].learning_rate * model.step_size
    optimizer = torch.optim.AdamW(model.net.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for update in range(updates):
        pace = min((update + 1) / WARM_UP, 1 - update / updates)
        optimizer.param_groups[0]["lr"] = peak_rate * pace
        batch = torch.from_numpy(rng.integers(len(inputs), size=BATCH_SIZE))
        log_probs, wanted = model.net(inputs[batch]).log_softmax(dim=2), targets[batch]
        loss = -(wanted * log_probs.transpose(0, 1)).sum() / wanted.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def agreement(model: NetworkModel, examples: Examples) -> float | None:
    """Return how often the student's best action is a target's best; None with no labels."""
    agreed = told = 0
    for first in range(0, len(examples), CHUNK):
        targets = examples.targets[first : first + CHUNK]
        actions = model.choose_for(examples.inputs[first : first + CHUNK]).actions.T
        chosen = np.take_along_axis(targets, actions[..., None], axis=2)[..., 0]
        agreed += int(((chosen > 0) & (chosen >= targets.max(axis=2) - 1e-6)).sum())
        told += int(targets.any(axis=2).sum())
    return agreed / told if told else None

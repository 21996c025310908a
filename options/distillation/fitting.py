"""Fitting a student network to probabilities."""

from dataclasses import dataclass

import numpy as np
import torch

from object_recognition.adam import Adam
from options.approximators.network import NetworkModel
from options.distillation.dataset import SoftDataset
from options.distillation.settings import DistillSettings
from rollouts.errors import UsageError

CHUNK = 4096


@dataclass(frozen=True)
class Examples:
    """N inputs of a network, and what each of its options should make of them."""

    inputs: np.ndarray
    """float32 (N, inputs)."""
    targets: np.ndarray
    """float32 (N, options, actions): probabilities, or zeros where an option is told nothing."""

    @classmethod
    def soft(cls, dataset: SoftDataset, model: NetworkModel, rows: np.ndarray) -> "Examples":
        """The teacher's probabilities, on the bool (N,) `rows`."""
        parameters = None if dataset.parameters is None else dataset.parameters[rows]
        targets = dataset.soft_actions[:, rows].transpose(1, 0, 2).astype(np.float32)
        return cls(model.inputs(dataset.states[rows], parameters), targets)

    @classmethod
    def recorded(
        cls, dataset: SoftDataset, model: NetworkModel, rows: np.ndarray, places: np.ndarray | None
    ) -> "Examples":
        """The recorded actions. Rollouts do not say which option played, so each step teaches the
        option whose reward came next, or aims at the one of the (K, 2) `places` that was hit."""
        assert dataset.taken is not None and dataset.achieved is not None
        rows = rows & (dataset.taken >= 0) & (dataset.achieved >= 0)
        achieved, taken = dataset.achieved[rows], dataset.taken[rows]
        targets = np.zeros((len(taken), *dataset.soft_actions.shape[::2]), np.float32)
        targets[np.arange(len(taken)), achieved if places is None else 0, taken] = 1
        return cls(
            model.inputs(dataset.states[rows], None if places is None else places[achieved]),
            targets,
        )

    def __len__(self) -> int:
        return len(self.inputs)

    def __add__(self, other: "Examples") -> "Examples":
        inputs = np.concatenate([self.inputs, other.inputs])
        return Examples(inputs, np.concatenate([self.targets, other.targets]))


def fit(model: NetworkModel, examples: Examples, updates: int, rng: np.random.Generator) -> None:
    """Go on from the present weights, by cross-entropy."""
    if not len(examples):
        raise UsageError("No step of the data shows one of the edge's options at work.")
    inputs, targets = torch.from_numpy(examples.inputs), torch.from_numpy(examples.targets)
    own = model.settings[DistillSettings]
    optimizer = Adam(model.net.parameters(), own.weight_decay)
    for update in range(updates):
        pace = min((update + 1) / own.warm_up, 1 - update / updates)
        batch = torch.from_numpy(rng.integers(len(inputs), size=own.batch))
        log_probs, wanted = model.net(inputs[batch]).log_softmax(dim=2), targets[batch]
        loss = -(wanted * log_probs.transpose(0, 1)).sum() / wanted.sum()
        optimizer.step(loss, own.learning_rate * model.step_size * pace)


def agreement(model: NetworkModel, examples: Examples) -> float | None:
    """How often the student's best action is the best of the examples; None if there are none."""
    agreed = told = 0
    for first in range(0, len(examples), CHUNK):
        targets = examples.targets[first : first + CHUNK]
        actions = model.choose_for(examples.inputs[first : first + CHUNK]).actions.T
        chosen = np.take_along_axis(targets, actions[..., None], axis=2)[..., 0]
        agreed += int(((chosen > 0) & (chosen >= targets.max(axis=2) - 1e-6)).sum())
        told += int(targets.any(axis=2).sum())
    return agreed / told if told else None

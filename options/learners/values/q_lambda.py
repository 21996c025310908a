"""Q(lambda) from a replay of all steps. Arrays in, weights out."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from options.learners.settings import ValueSettings
from options.learners.values.net import NORM_EPSILON

_FIXED = ("mean", "spread", "mix", "prior")


class Replay:
    """Up to `capacity` steps, in order."""

    def __init__(self, capacity: int, width: int) -> None:
        self.inputs = np.zeros((capacity + 1, width), np.float32)
        self.actions = np.zeros(capacity + 1, int)
        self.rewards = np.zeros(capacity + 1, np.float32)
        self.ends = np.zeros(capacity + 1, bool)
        """Nothing after this step counts toward its return."""
        self.follows = np.zeros(capacity + 1, bool)
        """This step came straight after the one before it."""
        self.size = 0

    def add(
        self,
        inputs: np.ndarray,
        actions: np.ndarray | int,
        rewards: np.ndarray | float,
        ends: np.ndarray | bool,
        follows: np.ndarray | bool,
    ) -> None:
        """Append (N, F) inputs. Rewards are squashed, so that one setting suits any game."""
        rows = slice(self.size, self.size + len(inputs))
        self.inputs[rows], self.actions[rows] = inputs, actions
        self.rewards[rows] = np.sign(rewards) * np.log2(1 + np.abs(rewards))
        self.ends[rows], self.follows[rows] = ends, follows
        self.size = rows.stop


def lambda_returns(
    values: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
    known: np.ndarray,
    own: ValueSettings,
) -> np.ndarray:
    """(sequences, T) targets for the actions taken, from (sequences, T + 1, actions) values.

    The other arrays are (sequences, T + 1). `known` is False at a step whose sequel was never
    seen, as at a time-out: earlier steps bootstrap from it, and its own target means nothing.
    """
    best = values.max(axis=2)
    taken = np.take_along_axis(values, actions[..., None], axis=2)[..., 0]
    gaps = best - taken
    trust = own.trace_decay * np.exp(-gaps / (own.trace_tolerance * gaps.mean() + 1e-9))
    returns = taken.copy()
    for t in reversed(range(returns.shape[1] - 1)):
        later = best[:, t + 1] + trust[:, t + 1] * (returns[:, t + 1] - taken[:, t + 1])
        target = (
            rewards[:, t] + own.discount * ~ends[:, t] * later - own.advantage_gain * gaps[:, t]
        )
        returns[:, t] = np.where(known[:, t], target, taken[:, t])
    return returns[:, :-1]


def start_weights(
    inputs: np.ndarray, moves: np.ndarray, rng: np.random.Generator, hidden: int
) -> dict[str, np.ndarray]:
    """For a `ValueNet` with inputs like these (N, F). `moves`, (actions,), is each one's option."""
    shared = np.vstack([np.unique(moves)[:, None] == moves, np.eye(len(moves)) / 2])
    mix = np.vstack([np.ones(len(moves)), shared - shared.mean(axis=1, keepdims=True)])
    weights = {
        "mean": inputs.mean(axis=0),
        "spread": np.maximum(inputs.std(axis=0), 0.5),
        "mix": mix,
        "prior": np.zeros((inputs.shape[1], len(moves))),
    }
    for layer, shape in enumerate(pairwise([inputs.shape[1], hidden, hidden, len(mix)])):
        weights[f"w{layer}"] = rng.uniform(-1, 1, shape) * shape[0] ** -0.5 * (layer < 2)
        weights[f"b{layer}"] = np.zeros(shape[1])
        if layer < 2:
            weights |= {f"gain{layer}": np.ones(hidden), f"shift{layer}": np.zeros(hidden)}
    return {name: array.astype(np.float32) for name, array in weights.items()}


class QTrainer:
    """Trains `weights` in place, and keeps their running `average`."""

    def __init__(
        self, weights: dict[str, np.ndarray], rng: np.random.Generator, own: ValueSettings
    ) -> None:
        self._own = own
        self.average, self._rng = {name: array.copy() for name, array in weights.items()}, rng
        self._net = {name: torch.from_numpy(array) for name, array in weights.items()}
        self._target = {name: torch.from_numpy(array) for name, array in self.average.items()}
        learned = [name for name in weights if name not in _FIXED]
        self._learned = [self._net[name].requires_grad_() for name in learned]
        self._averaged = [self._target[name] for name in learned]
        self._optimizer = Adam(self._learned, own.weight_decay)

    def train(self, replay: Replay, samples: int, pace: float = 1.0) -> None:
        """Fit about so many steps, once each, at `pace` times the full learning rate."""
        own = self._own
        firsts = self._rng.integers(1 - own.sequence, replay.size, samples // own.sequence)
        steps = firsts[:, None] + np.arange(own.sequence + 1)
        inside = (steps >= 0) & (steps < replay.size)
        steps = steps.clip(0, replay.size - 1)
        known = inside & (replay.ends[steps] | replay.follows[steps + 1])
        with torch.no_grad():
            values = _forward(self._target, torch.from_numpy(replay.inputs[steps.ravel()])).numpy()
        targets = lambda_returns(
            values.reshape(*steps.shape, -1),
            replay.actions[steps],
            replay.rewards[steps],
            replay.ends[steps],
            known,
            own,
        )[known[:, :-1]]
        order = self._rng.permutation(len(targets))
        steps = steps[:, :-1][known[:, :-1]][order]
        columns = (
            replay.inputs[steps],
            replay.actions[steps, None],
            targets[order, None].astype(np.float32),
        )
        x, actions, y = map(torch.from_numpy, columns)
        for first in range(0, len(steps) - own.batch + 1, own.batch):
            batch = slice(first, first + own.batch)
            loss = functional.mse_loss(
                _forward(self._net, x[batch]).gather(1, actions[batch]), y[batch]
            )
            self._optimizer.step(loss, own.learning_rate * pace)
            with torch.no_grad():
                for average, weight in zip(self._averaged, self._learned, strict=True):
                    average.lerp_(weight, own.averaging)


def _forward(net: dict[str, torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    """`ValueNet.values`, in torch."""
    x = inputs
    for layer in (0, 1):
        x = torch.addmm(net[f"b{layer}"], x, net[f"w{layer}"])
        x = functional.layer_norm(
            x, x.shape[1:], net[f"gain{layer}"], net[f"shift{layer}"], NORM_EPSILON
        ).relu()
    return torch.addmm(net["b2"], x, net["w2"]) @ net["mix"] + inputs @ net["prior"]

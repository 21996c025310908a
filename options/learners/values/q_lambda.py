"""Q(lambda) from a replay of all steps. Arrays in, weights out."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from options.learners.settings import ValueSettings
from options.learners.values.features import INSTANCE_FEATURES
from options.learners.values.net import NORM_EPSILON, SUM_SCALE
from options.learners.values.replay import Replay
from rollouts.sets import SET_SIZE

_FIXED = ("mix", "prior")
_CHUNK = 512
"""Samples valued at a time, so that their hidden units stay in the processor's cache."""


def lambda_returns(
    values: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
    known: np.ndarray,
    discount: float,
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
        target = rewards[:, t] + discount * ~ends[:, t] * later - own.advantage_gain * gaps[:, t]
        returns[:, t] = np.where(known[:, t], target, taken[:, t])
    return returns[:, :-1]


def start_weights(
    context: int, effects: np.ndarray, rng: np.random.Generator, own: ValueSettings
) -> dict[str, np.ndarray]:
    """For `SetValues` with so many features of context. `effects` is (actions, 2)."""
    signs = np.sign(effects) * (np.abs(effects) > np.maximum(np.abs(effects).max(axis=0) / 3, 0.05))
    groups = [np.unique(moves)[:, None] == moves for moves in (*signs.T, signs @ (3, 1))]
    shared = own.sharing * np.vstack(groups)
    shared = np.vstack([shared, np.eye(len(effects)) * own.own_share])
    mix = np.vstack([np.ones(len(effects)), shared - shared.mean(axis=1, keepdims=True)])
    each, hidden = own.instance_hidden, own.hidden

    def random(rows: int, columns: int, gain: float) -> np.ndarray:
        return rng.uniform(-1, 1, (rows, columns)) * gain / rows**0.5

    weights = {
        "each0": random(INSTANCE_FEATURES, each, 2),
        "each1": random(each, each, 2),
        "context": random(context, hidden, 1),
        "direct": np.zeros((each, len(mix))),
        "mix": mix,
        "prior": np.zeros((context, len(effects))),
    }
    for layer, shape in enumerate(pairwise([2 * each, hidden, hidden, len(mix)])):
        weights[f"w{layer}"], weights[f"b{layer}"] = (
            random(*shape, (0.5, 1, 0)[layer]),
            np.zeros(shape[1]),
        )
    return {name: array.astype(np.float32) for name, array in weights.items()}


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """The weights of unused units decay into denormal numbers, which are many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class QTrainer:
    """Trains a copy of `weights`, and keeps their running average in place, as the target."""

    def __init__(
        self, weights: dict[str, np.ndarray], rng: np.random.Generator, own: ValueSettings
    ) -> None:
        self._own, self._rng = own, rng
        self._target = {name: torch.from_numpy(array) for name, array in weights.items()}
        self._net = {name: tensor.clone() for name, tensor in self._target.items()}
        learned = [name for name in weights if name not in _FIXED]
        self._learned = [self._net[name].requires_grad_() for name in learned]
        self._averaged = [self._target[name] for name in learned]
        self._optimizer = Adam(self._learned, own.weight_decay)

    @_flushing_denormals()
    def train(
        self,
        replay: Replay,
        signals: tuple[np.ndarray, np.ndarray],
        samples: int,
        discount: float,
        learning_rate: float,
    ) -> None:
        """Fit about so many steps, once each, to the replay's `signals`."""
        own, (rewards, ends) = self._own, signals
        count = samples // own.sequence
        firsts = self._rng.integers(1 - own.sequence, replay.size, count)
        recent = int(own.recent_share * count)
        firsts[:recent] = (
            replay.size - 1 - self._rng.integers(own.recent_steps, size=recent) % replay.size
        )
        steps = firsts[:, None] + np.arange(own.sequence + 1)
        inside = (steps >= 0) & (steps < replay.size)
        steps = steps.clip(0, replay.size - 1)
        known = inside & (ends[steps] | replay.steps["follows"][steps + 1])
        actions = replay.steps["action"][steps]
        with torch.no_grad():
            chunks = np.array_split(steps.ravel(), -(-steps.size // _CHUNK))
            values = torch.cat([_forward(self._target, *_inputs(replay, rows)) for rows in chunks])
        given = (
            values.numpy().reshape(*steps.shape, -1),
            actions,
            rewards[steps],
            ends[steps],
            known,
        )
        kept = known[:, :-1]
        targets = torch.from_numpy(lambda_returns(*given, discount, own)[kept].astype(np.float32))
        steps, taken = steps[:, :-1][kept], torch.from_numpy(actions[:, :-1][kept])
        order = self._rng.permutation(len(steps))
        for batch in (
            np.array_split(order, max(round(len(order) / own.batch), 1)) if len(order) else ()
        ):
            shown = self._rng.random((len(batch), 1), np.float32) >= own.context_dropout
            values = _forward(self._net, *_inputs(replay, steps[batch]), torch.from_numpy(shown))
            loss = functional.mse_loss(values.gather(1, taken[batch, None])[:, 0], targets[batch])
            self._optimizer.step(loss, learning_rate)
            with torch.no_grad():
                torch._foreach_lerp_(self._averaged, self._learned, own.averaging)


def _inputs(replay: Replay, steps: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Without the rows of the sets that are empty in all of the steps, but for one."""
    most = min(replay.counts[steps].max() + 1, SET_SIZE)
    return torch.from_numpy(replay.instances[steps, :most]), torch.from_numpy(replay.context[steps])


def _forward(
    net: dict[str, torch.Tensor],
    instances: torch.Tensor,
    context: torch.Tensor,
    shown: torch.Tensor | None = None,
) -> torch.Tensor:
    """`SetValues.of`, in torch. Only the prior reads a context that is not bool (N, 1) `shown`."""
    each = ((instances @ net["each0"]).relu_() @ net["each1"]).relu_()
    total = SUM_SCALE * each.sum(dim=1)
    # Pooling is much quicker than `max` along a dimension, forward and back.
    most = functional.max_pool2d(each[:, None].permute(0, 3, 1, 2), (1, each.shape[1])).flatten(1)
    x = torch.addmm(
        torch.addmm(net["b0"], context if shown is None else context * shown, net["context"]),
        torch.cat([most, total], 1),
        net["w0"],
    )
    x = functional.layer_norm(x, x.shape[1:], eps=NORM_EPSILON).relu_()
    x = torch.addmm(net["b1"], x, net["w1"])
    x = functional.layer_norm(x, x.shape[1:], eps=NORM_EPSILON).relu_()
    parts = torch.addmm(net["b2"], x, net["w2"]) + total @ net["direct"]
    return parts @ net["mix"] + context @ net["prior"]

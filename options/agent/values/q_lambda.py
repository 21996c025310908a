"""Q(lambda) from a replay of all steps. Arrays in, weights out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from options.agent.settings import ValueSettings
from options.agent.values.features import INSTANCE_FEATURES
from options.agent.values.mirrors import MAX_VIEWS, View, plain_view
from options.agent.values.net import NORM_EPSILON, OUTPUTS, SUM_SCALE
from options.agent.values.replay import AUXILIARY, Replay, Signals
from rollouts.moves import clear_directions
from rollouts.sets import SET_SIZE

_FIXED = ("mix", "prior")
_FIRST_OPTION = 2 + AUXILIARY
"""Of the output layers in training. Those of the two discounts come first."""
_VIEW_CODES = torch.eye(MAX_VIEWS)[:, 1:]
"""The plain view has no bias of its own, so the saved net needs none."""
_QUICK_SPELLS = 30
"""After so many spells of training, the weights that act follow the target half as fast."""
_WARM_UP = 20
"""Updates over which the learning rate rises, since a new optimiser takes large steps."""
_MAX_LOSS_WEIGHT = 3.0
"""For an option whose event hardly ever comes, and whose errors are therefore tiny."""
_CHUNK = 512
"""Samples valued at a time, so that their hidden units stay in the processor's cache."""


def lambda_returns(
    values: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    continuation: np.ndarray,
    known: np.ndarray,
    discounts: np.ndarray,
    own: ValueSettings,
) -> np.ndarray:
    """(sequences, T, discounts) targets for the actions taken.

    `values` is (sequences, T + 1, discounts, actions), `rewards` (sequences, T + 1) or one for each
    discount, and the other three (sequences, T + 1).
    `known` is False at a step whose sequel was never seen, as at a time-out: earlier steps
    bootstrap from it, and its own target means nothing.
    """
    best = values.max(axis=3)
    taken = np.take_along_axis(values, actions[..., None, None], axis=3)[..., 0]
    gaps = best - taken
    trust = own.trace_decay * np.exp(-gaps / (own.trace_tolerance * gaps.mean((0, 1)) + 1e-9))
    returns, rewards, known = taken.copy(), np.atleast_3d(rewards), known[..., None]
    expected = taken + own.pessimism * gaps * known
    expected[:, -1] = taken[:, -1]
    carried = discounts * continuation[..., None]
    for t in reversed(range(returns.shape[1] - 1)):
        later = best[:, t + 1] + trust[:, t + 1] * (returns[:, t + 1] - expected[:, t + 1])
        target = rewards[:, t] + carried[:, t] * later - own.advantage_gain * gaps[:, t]
        returns[:, t] = np.where(known[:, t], target, taken[:, t])
    return returns[:, :-1]


def loss_weights(
    errors: np.ndarray, option_weights: Sequence[float], own: ValueSettings
) -> torch.Tensor:
    """(layers,), from (N, layers) errors. An option's part of the loss does not depend on the size
    of its errors, so that a frequent event does not drown a rare one. Auxiliary tasks count as
    options here."""
    squares = np.square(errors).sum(axis=0) + 1e-9
    part = min(own.option_loss, own.max_option_loss / max(sum(option_weights), 1))
    options = np.minimum(part * squares[:2].mean() / squares[2:], _MAX_LOSS_WEIGHT)
    return torch.tensor([0.5, 0.5, *options * option_weights], dtype=torch.float32)


def start_weights(
    context: int, effects: np.ndarray, rng: np.random.Generator, own: ValueSettings
) -> dict[str, np.ndarray]:
    """For `SetValues` with so many features of context. `effects` is (actions, 2)."""
    signs = clear_directions(effects)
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
    """Trains a copy of `weights`, with a running average as the target.

    The copy has an output layer for each of two discounts. The long one plans ahead, but hardly
    tells a reward now from the same one later, and alone it dithers. The short one does not. After
    each spell, `weights` move toward the target, with a weighted mean of those two layers. Next
    come those of the auxiliary tasks, and then those of options. All learn from the same samples.
    """

    def __init__(
        self, weights: dict[str, np.ndarray], rng: np.random.Generator, own: ValueSettings
    ) -> None:
        self._own, self._rng = own, rng
        self._hidden_type = torch.bfloat16 if own.precision == 16 else torch.float32
        self._view_biases = torch.zeros(MAX_VIEWS - 1, own.hidden, requires_grad=True)
        self._weights, self._spells = weights, 0
        self._target = {name: torch.tensor(array) for name, array in weights.items()}
        for name in OUTPUTS:
            self._target[name] = torch.cat([self._target[name]] * _FIRST_OPTION, dim=-1)
        self._net = {name: tensor.clone() for name, tensor in self._target.items()}
        self._parts, self._layers = len(weights["mix"]), _FIRST_OPTION
        self._begin()
        self.show([plain_view(*weights["prior"].shape)])

    def reset_options(self, slots: list[int]) -> None:
        """Give these options, numbered from 0, output layers that have learned nothing."""
        more = max(_FIRST_OPTION + 1 + max(slots) - self._layers, 0)
        self._layers += more
        for name in OUTPUTS:
            acting = {name: torch.from_numpy(self._weights[name])}
            for net, first in (
                (self._net, _FIRST_OPTION),
                (self._target, _FIRST_OPTION),
                (acting, 1),
            ):
                net[name] = functional.pad(net[name].detach(), (0, more * self._parts))
                for layer in np.add(slots, first):
                    net[name][..., layer * self._parts : (layer + 1) * self._parts] = 0
            self._weights[name] = acting[name].numpy()
        self._begin()

    def _begin(self) -> None:
        learned = [name for name in self._weights if name not in _FIXED]
        self._learned = [self._net[name].requires_grad_() for name in learned]
        self._averaged = [self._target[name] for name in learned]
        self._optimizer, self._updates = (
            Adam([*self._learned, self._view_biases], self._own.weight_decay),
            0,
        )

    def show(self, views: list[View]) -> None:
        """Draw each sample's view from these, of which the first is the plain one."""
        instance_signs, columns, signs, self._actions = map(np.stack, zip(*views, strict=True))
        self._instance_signs = torch.from_numpy(instance_signs[:, None]).to(self._hidden_type)
        self._context_columns = torch.from_numpy(columns)
        self._context_signs = torch.from_numpy(signs).float()

    @_flushing_denormals()
    def train(
        self,
        replay: Replay,
        signals: Signals,
        samples: int,
        discount: float,
        learning_rate: float,
        option_weights: Sequence[float] = (),
    ) -> None:
        """Fit about so many steps to the replay's `signals`.

        Each option needs a weight from 0 to 1. Adam moves its own output layer as fast at any
        weight above 0, so that only says how much it shapes the shared layers.
        """
        own, rewards, continuation = self._own, signals.rewards, signals.continuation
        count = samples // own.sequence
        firsts = self._rng.integers(1 - own.sequence, replay.size, count)
        recent = int(own.recent_share * count)
        firsts[:recent] = (
            replay.size - 1 - self._rng.integers(own.recent_steps, size=recent) % replay.size
        )
        steps = firsts[:, None] + np.arange(own.sequence + 1)
        inside = (steps >= 0) & (steps < replay.size)
        steps = steps.clip(0, replay.size - 1)
        known = inside & ((continuation[steps] == 0) | replay.steps["follows"][steps + 1])
        actions = replay.steps["action"][steps]
        with torch.no_grad():
            chunks = np.array_split(steps.ravel(), -(-steps.size // _CHUNK))
            values = torch.cat(
                [_forward(self._target, *self._inputs(replay, rows)) for rows in chunks]
            )
        options = replay.option_rewards[:, : self._layers - _FIRST_OPTION]
        given = (
            values.numpy().reshape(*steps.shape, self._layers, -1),
            actions,
            np.dstack([rewards[steps], rewards[steps], signals.auxiliary[steps], options[steps]]),
            continuation[steps],
            known,
        )
        discounts = [own.short_discount, discount, *[own.option_discount] * (self._layers - 2)]
        returns = lambda_returns(*given, np.array(discounts), own)
        kept = (known & signals.is_fitted[steps])[:, :-1]
        targets = torch.from_numpy(returns[kept].astype(np.float32))
        steps, taken = steps[:, :-1][kept], actions[:, :-1][kept]
        predicted = np.take_along_axis(given[0], actions[..., None, None], axis=3)[:, :-1, :, 0]
        shaping = [own.life_loss, own.contact_loss, *option_weights]
        weights = loss_weights((returns - predicted)[kept], shaping, own)
        order = self._rng.permutation(len(steps))
        # Batches have one size, since torch compiles its products anew for each shape.
        for batch in np.resize(order, (-(-len(order) // own.batch), own.batch)):
            values = self._augmented_values(*self._inputs(replay, steps[batch]), taken[batch])
            loss = (values - targets[batch]).square().mean(dim=0) @ weights
            self._updates += 1
            self._optimizer.step(loss, learning_rate * min(self._updates / _WARM_UP, 1))
            with torch.no_grad():
                torch._foreach_lerp_(self._averaged, self._learned, own.averaging)
        self._publish()

    def _publish(self) -> None:
        """The weights that act are averaged over more updates than the target is."""
        rate = max(self._own.acting_averaging, 1 / (1 + self._spells / _QUICK_SPELLS))
        self._spells += 1
        for name, tensor in self._target.items():
            if name in OUTPUTS:
                layers = tensor.split(self._parts, dim=-1)
                score = layers[0].lerp(layers[1], self._own.long_share)
                tensor = torch.cat([score, *layers[_FIRST_OPTION:]], dim=-1)
            torch.from_numpy(self._weights[name]).lerp_(tensor, rate)

    def _augmented_values(
        self, instances: torch.Tensor, context: torch.Tensor, actions: np.ndarray
    ) -> torch.Tensor:
        """(N, layers), of (N,) actions. Some steps are mirrored, and some have no context."""
        own, rng, count = self._own, self._rng, len(actions)
        views = rng.integers(len(self._actions), size=count)
        views[rng.random(count) < own.plain_share] = 0
        rows = torch.from_numpy(views)
        values = _forward(
            self._net,
            instances * self._instance_signs.index_select(0, rows),
            context.gather(1, self._context_columns.index_select(0, rows))
            * self._context_signs.index_select(0, rows),
            torch.from_numpy(rng.random((count, 1)) >= own.context_dropout),
            _VIEW_CODES.index_select(0, rows) @ self._view_biases,
        )
        seen = torch.from_numpy(self._actions[views, actions])
        return values.gather(2, seen[:, None, None].expand(-1, self._layers, 1))[..., 0]

    def _inputs(self, replay: Replay, steps: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The steps' sets and contexts. Of the rows that are empty in every set, one is kept."""
        most = min(replay.counts[steps].max() + 1, SET_SIZE)
        instances = torch.from_numpy(replay.instances[steps, :most]).float().to(self._hidden_type)
        return instances, torch.from_numpy(replay.context[steps])


def _forward(
    net: dict[str, torch.Tensor],
    instances: torch.Tensor,
    context: torch.Tensor,
    shown: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """`SetValues.layers`, in torch: (N, layers, actions).

    Only the prior reads a context that is not bool (N, 1) `shown`. A (N, hidden) `bias` is added
    to the first layer after pooling. The hidden layers compute in the precision of `instances`.
    """
    hidden_type = instances.dtype
    each0, each1, w0, w_context, w1, b1 = (
        net[name].to(hidden_type) for name in ("each0", "each1", "w0", "context", "w1", "b1")
    )
    each = ((instances @ each0).relu_() @ each1).relu_()
    total = SUM_SCALE * each.sum(dim=1)
    # Pooling is much quicker than `max` along a dimension, forward and back.
    most = functional.max_pool2d(each[:, None].permute(0, 3, 1, 2), (1, each.shape[1])).flatten(1)
    read = (context if shown is None else context * shown).to(hidden_type)
    x = (net["b0"] if bias is None else net["b0"] + bias).to(hidden_type)
    x = torch.addmm(torch.addmm(x, read, w_context), torch.cat([most, total], 1), w0)
    x = functional.layer_norm(x.float(), x.shape[1:], eps=NORM_EPSILON).relu_()
    x = torch.addmm(b1, x.to(hidden_type), w1)
    x = functional.layer_norm(x.float(), x.shape[1:], eps=NORM_EPSILON).relu_()
    # There are fewer actions than parts, so mixing the weights first saves work.
    w2, b2, direct = (
        (net[name].unflatten(-1, (-1, len(net["mix"]))) @ net["mix"]).flatten(-2)
        for name in OUTPUTS
    )
    values = torch.addmm(torch.addmm(b2, x, w2), total.float(), direct)
    values = values.view(len(x), -1, net["mix"].shape[1])
    values[:, :2] += (context @ net["prior"])[:, None]
    return values

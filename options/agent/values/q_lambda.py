"""Q(lambda) with advantage learning: fitting a `QNet` to a replay of all steps."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from options.agent.settings import ValueSettings
from options.agent.values.mirrors import MAX_VIEWS, View, plain_view
from options.agent.values.q_net import QNet
from options.agent.values.replay import AUXILIARY, SHORT_DISCOUNT, Replay, Signals
from rollouts.sets import SET_SIZE

SCORE_HEADS = 2
"""The heads that predict the score in training: with the short discount, and with the long one."""
FIRST_OPTION = SCORE_HEADS + AUXILIARY
"""The head of the first option in training, after those of the score and the auxiliary tasks."""
LONG_SHARE = 0.7
"""The weight of the long discount's head in the values that act. The short one has the rest."""
OPTION_DISCOUNT = 0.93
"""The discount of the general value functions: the auxiliary tasks and the options."""

SEQUENCE = 32
"""Consecutive steps over which returns are computed."""
TRACE_TOLERANCE = 2.0
"""A trace is divided by e at an action that lies so many mean action gaps below the best."""
PESSIMISM = 0.4
"""The share of an action's gap by which a return that goes on through it is lowered."""
ADVANTAGE_GAIN = 0.5
"""Advantage learning: the share of an action's gap by which its own target is lowered."""

MAX_GVF_LOSS = 0.8
"""The most loss of all general value functions together, as a share of the loss of the score."""
MAX_LOSS_WEIGHT = 3.0
"""The cap on a head's weight in the loss, for one whose event is rare and whose errors are tiny."""

RECENT_SHARE = 0.1
"""The share of the samples that are drawn from the last `RECENT_STEPS`."""
RECENT_STEPS = 2000
"""The steps at the end of the replay that count as recent."""
PLAIN_SHARE = 0.2
"""The share of the samples that are never mirrored. The others draw a view at random."""
CONTEXT_DROPOUT = 0.3
"""The share of the samples that are fitted from their instances alone, without the context."""

WARM_UP = 20
"""Updates over which the learning rate rises, since a new optimiser takes large steps."""
TARGET_RATE = 0.03
"""The share of the way that the target net moves toward the trained net after each update."""
ACTING_RATE = 0.15
"""The least share of the way that the acting net moves toward the target after a training phase."""
QUICK_PHASES = 30
"""After n training phases that share is 1 / (1 + n / QUICK_PHASES), until it is `ACTING_RATE`."""
CHUNK = 512
"""Samples valued at a time, so that their hidden units stay in the processor's cache."""


def lambda_returns(
    values: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    continuation: np.ndarray,
    known: np.ndarray,
    discounts: np.ndarray,
    trace_decay: float,
) -> np.ndarray:
    """The (sequences, T, heads) targets for the actions taken.

    With the action gap g = max Q - Q(a), and primes for the next step, the target is
    G = r + discount * (max Q' + c' * (G' - Q'(a') - PESSIMISM * g')) - ADVANTAGE_GAIN * g,
    where the trace is c = trace_decay * exp(-g / (TRACE_TOLERANCE * mean g)).

    `values` is (sequences, T + 1, heads, actions), and `discounts` (heads,). The other arrays are
    (sequences, T + 1), and `rewards` may have a last axis of heads. `known` is False at a step
    whose sequel was never seen, as at a time-out: earlier steps bootstrap from it, and its own
    target means nothing.
    """
    best = values.max(axis=3)
    taken = np.take_along_axis(values, actions[..., None, None], axis=3)[..., 0]
    gaps = best - taken
    traces = trace_decay * np.exp(-gaps / (TRACE_TOLERANCE * gaps.mean((0, 1)) + 1e-9))
    rewards = np.atleast_3d(rewards)
    known = known[..., None]
    expected = np.where(known, taken + PESSIMISM * gaps, taken)
    expected[:, -1] = taken[:, -1]
    carried = discounts * continuation[..., None]
    returns = taken.copy()
    for t in reversed(range(returns.shape[1] - 1)):
        later = best[:, t + 1] + traces[:, t + 1] * (returns[:, t + 1] - expected[:, t + 1])
        target = rewards[:, t] + carried[:, t] * later - ADVANTAGE_GAIN * gaps[:, t]
        returns[:, t] = np.where(known[:, t], target, taken[:, t])
    return returns[:, :-1]


def loss_weights(
    errors: np.ndarray, gvf_weights: Sequence[float], option_loss: float
) -> torch.Tensor:
    """Each head's weight in the loss, from the (N, heads) errors.

    A general value function with the weight 1 gets `option_loss` times the loss of the score,
    whatever the size of its errors, so that a frequent event does not drown a rare one.
    """
    squares = np.square(errors).sum(axis=0) + 1e-9
    part = min(option_loss, MAX_GVF_LOSS / max(sum(gvf_weights), 1))
    scales = part * squares[:SCORE_HEADS].mean() / squares[SCORE_HEADS:]
    weights = np.minimum(scales, MAX_LOSS_WEIGHT) * gvf_weights
    return torch.tensor([0.5, 0.5, *weights], dtype=torch.float32)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """The weights of unused units decay into denormal numbers, which are many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _acting_average(
    average: torch.Tensor, target: torch.Tensor, phases: torch.Tensor | int
) -> torch.Tensor:
    return average.lerp(target, max(ACTING_RATE, 1 / (1 + int(phases) / QUICK_PHASES)))


class QTrainer:
    """Trains a net. A moving average of it is the target net, and an average of that one acts.

    The score has two heads. The long discount plans ahead, but hardly tells a reward now from the
    same one later, and alone it dithers. The short one does not, so `acting_net` blends the two.
    The auxiliary tasks and the options have a head each. All learn from the same samples.
    """

    def __init__(self, net: QNet, rng: np.random.Generator, config: ValueSettings) -> None:
        """Take over a new `net`, which has one head."""
        self._net, self._rng, self._config = net, rng, config
        self._hidden_type = torch.bfloat16 if config.precision == 16 else torch.float32
        self._heads = FIRST_OPTION
        net.recombine_heads(np.vstack([np.ones((SCORE_HEADS, 1)), np.zeros((AUXILIARY, 1))]))
        self._target = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(1 - TARGET_RATE)).eval()
        self._target.update_parameters(net)  # The first update of an average only copies.
        self._acting = AveragedModel(net, avg_fn=_acting_average).eval()
        # The plain view, number 0, keeps a bias of 0, so the saved net needs none.
        self._view_biases = torch.zeros(MAX_VIEWS - 1, config.hidden, requires_grad=True)
        self._view_codes = torch.eye(MAX_VIEWS)[:, 1:]
        self._restart_optimizer()
        self.show([plain_view(net.from_context.in_features, len(net.heads.mix))])

    def acting_net(self, heads: Sequence[int] | None = None) -> QNet:
        """A copy of the averaged net, whose head 0 is the score's, and 1 + k that of option k.

        It has only the given `heads`, or else all.
        """
        score = np.zeros(self._heads)
        score[:SCORE_HEADS] = 1 - LONG_SHARE, LONG_SHARE
        shares = np.vstack([score, np.eye(self._heads)[FIRST_OPTION:]])
        net = copy.deepcopy(cast(QNet, self._acting.module))
        net.recombine_heads(shares if heads is None else shares[list(heads)])
        return net

    def reset_options(self, slots: list[int]) -> None:
        """Give these options, numbered from 0, heads that have learned nothing."""
        shares = np.eye(max(FIRST_OPTION + 1 + max(slots), self._heads), self._heads)
        shares[np.add(slots, FIRST_OPTION)] = 0
        self._heads = len(shares)
        for net in (self._net, self._target.module, self._acting.module):
            cast(QNet, net).recombine_heads(shares)
        self._restart_optimizer()

    def _restart_optimizer(self) -> None:
        parameters = [*self._net.parameters(), self._view_biases]
        decay = self._config.weight_decay
        self._optimizer = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
        self._updates = 0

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
        """One training phase: compute the targets of about so many steps, and fit each once.

        Each option needs a weight from 0 to 1. AdamW moves the option's head equally fast at any
        weight above 0, so the weight only says how much the option shapes the shared layers.
        """
        config = self._config
        steps, targets, errors = self._sample_targets(replay, signals, samples, discount)
        weights = loss_weights(errors, [1.0] * AUXILIARY + [*option_weights], config.option_loss)
        order = self._rng.permutation(len(steps))
        # Batches have one size, since torch compiles its products anew for each shape.
        for batch in np.resize(order, (-(-len(order) // config.batch), config.batch)):
            values = self._augmented_values(replay, steps[batch])
            loss = (values - targets[batch]).square().mean(dim=0) @ weights
            self._updates += 1
            self._optimizer.param_groups[0]["lr"] = learning_rate * min(self._updates / WARM_UP, 1)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            self._target.update_parameters(self._net)
        self._acting.update_parameters(self._target.module)

    def _sample_targets(
        self, replay: Replay, signals: Signals, samples: int, discount: float
    ) -> tuple[np.ndarray, torch.Tensor, np.ndarray]:
        """Draw sequences from the replay. Returns the (N,) steps to fit, their (N, heads) targets,
        and the target net's (N, heads) errors."""
        count = samples // SEQUENCE
        firsts = self._rng.integers(1 - SEQUENCE, replay.size, count)
        ages = self._rng.integers(RECENT_STEPS, size=int(RECENT_SHARE * count)) % replay.size
        firsts[: len(ages)] = replay.size - 1 - ages
        steps = firsts[:, None] + np.arange(SEQUENCE + 1)
        inside = (steps >= 0) & (steps < replay.size)
        steps = steps.clip(0, replay.size - 1)

        with torch.no_grad():
            chunks = np.array_split(steps.ravel(), -(-steps.size // CHUNK))
            outputs = torch.cat([self._target(*self._inputs(replay, rows)) for rows in chunks])
        values = outputs.numpy().reshape(*steps.shape, self._heads, -1)
        actions, continuation = replay.steps["action"][steps], signals.continuation[steps]
        known = inside & ((continuation == 0) | replay.steps["follows"][steps + 1])
        score = signals.rewards[steps]
        options = replay.option_rewards[steps, : self._heads - FIRST_OPTION]
        rewards = np.dstack([score, score, signals.auxiliary[steps], options])
        discounts = np.full(self._heads, OPTION_DISCOUNT)
        discounts[:SCORE_HEADS] = SHORT_DISCOUNT, discount
        returns = lambda_returns(
            values, actions, rewards, continuation, known, discounts, self._config.trace_decay
        )

        kept = (known & signals.is_fitted[steps])[:, :-1]
        predicted = np.take_along_axis(values, actions[..., None, None], axis=3)[:, :-1, :, 0]
        targets = torch.from_numpy(returns[kept].astype(np.float32))
        return steps[:, :-1][kept], targets, (returns - predicted)[kept]

    def _augmented_values(self, replay: Replay, steps: np.ndarray) -> torch.Tensor:
        """The (N, heads) values of the actions taken. Some steps are mirrored, and some are seen
        without their context."""
        rng, count = self._rng, len(steps)
        views = rng.integers(len(self._actions), size=count)
        views[rng.random(count) < PLAIN_SHARE] = 0
        rows = torch.from_numpy(views)
        instances, context = self._inputs(replay, steps)
        context = context.gather(1, self._context_columns.index_select(0, rows))
        values = self._net(
            instances * self._instance_signs.index_select(0, rows),
            context * self._context_signs.index_select(0, rows),
            context_mask=torch.from_numpy(rng.random((count, 1)) >= CONTEXT_DROPOUT),
            view_bias=self._view_codes.index_select(0, rows) @ self._view_biases,
        )
        actions = torch.from_numpy(self._actions[views, replay.steps["action"][steps]])
        return values.gather(2, actions[:, None, None].expand(-1, self._heads, 1))[..., 0]

    def _inputs(self, replay: Replay, steps: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The steps' sets and contexts. Of the rows that are empty in every set, one is kept."""
        most = min(replay.counts[steps].max() + 1, SET_SIZE)
        instances = torch.from_numpy(replay.instances[steps, :most]).float().to(self._hidden_type)
        return instances, torch.from_numpy(replay.context[steps])

"""MADDPG (Lowe et al., arXiv 1706.02275), with Gumbel-softmax for discrete actions."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from options.approximators.bodies import Perceptron
from options.approximators.modules import seeded, weights_of
from options.approximators.network import NetworkModel
from options.learners.joint.base import JointLearner
from options.learners.settings import MaddpgSettings
from options.play.joint import States, TrackedAgents
from options.play.monitor import Command
from options.settings import NetworkSettings
from options.training.task import EdgeTask
from rollouts.edges import ACTION
from rollouts.envs.collector import Transition, collect
from rollouts.settings import Settings
from rollouts.storage.stages import nest, unnest

LEARNING_STARTS = 400
"""Steps that are collected before the first update."""
TRAIN_EVERY = 4
"""Steps between two updates."""
BATCH_SIZE = 128
"""Transitions in one update."""
BUFFER_SIZE = 100_000
"""The most steps that the replay buffer holds."""
CRITIC_WIDTH = 128
"""Units in each of a critic's two hidden layers."""
TAU = 0.03
"""Polyak averaging rate of the target networks, per update."""
LOGIT_PENALTY = 1e-3
"""The weight of an actor's mean squared logit in its loss."""
HOLD_STEPS = 20
"""Steps for which an agent follows either one random option or its actor."""
EXPLORING_RANGE = (0.9, 0.05)
"""The first and the last chance that an agent follows a random option instead of its actor."""
EXPLORING_SHARE = 0.4
"""The share of the steps over which the chance of a random option falls, linearly."""


class MaddpgLearner(JointLearner):
    """Explores with the options below, since random actions seldom produce cooperation."""

    def min_steps(self, settings: Settings) -> int:
        return LEARNING_STARTS

    def learn_jointly(self, tasks: Mapping[str, EdgeTask], steps: int) -> None:
        first = next(iter(tasks.values()))
        config, rng = first.settings[MaddpgSettings], first.rng
        for task in tasks.values():
            task.new_options(through=ACTION, draws=False)
        trainer = Maddpg([task.network for task in tasks.values()], config, rng)
        replay = Replay(tasks, min(max(steps, 1), BUFFER_SIZE))
        held: dict[str, Command] = {}

        def act(states: States) -> dict[str, Command]:
            if replay.added % HOLD_STEPS == 0:
                span = 0, EXPLORING_SHARE * steps
                chance = np.interp(replay.added, span, EXPLORING_RANGE)
                held.clear()
                held.update({n: _option(t) for n, t in tasks.items() if rng.random() < chance})
            return {n: held.get(n) or _drawn(tasks[n], state) for n, state in states.items()}

        game = TrackedAgents({name: task.tracked for name, task in tasks.items()})
        for step in collect(game, act, steps):
            replay.add(step)
            if replay.added >= LEARNING_STARTS and replay.added % TRAIN_EVERY == 0:
                trainer.update(replay.sample(BATCH_SIZE, rng))
            if replay.added % first.settings[NetworkSettings].checkpoint_steps == 0:
                trainer.store()
                for task in tasks.values():
                    task.checkpoint(task.edge.trained_options)
        trainer.store()


def _option(task: EdgeTask) -> Command:
    """Draw a random option of an edge that the agent uses, or an action if it uses none."""
    if not (edges := task.edge.uses):
        return Command(None, int(task.rng.integers(task.edge.num_actions)))
    edge = edges[task.rng.integers(len(edges))]
    return Command(edge.name, int(task.rng.integers(edge.num_choices)))


def _drawn(task: EdgeTask, state: np.ndarray) -> Command:
    probs = task.network.choose(state[None], None).probs[0, 0]
    return Command(None, int(task.rng.choice(len(probs), p=probs)))


class Batch(NamedTuple):
    """One agent's part of N steps."""

    inputs: Any
    """(N, D): the states before the steps."""
    next_inputs: Any
    actions: Any
    """(N, actions): the actions taken, one-hot."""
    rewards: Any
    """(N,): the shaped rewards."""
    playing: Any
    """(N,): 1 where the agent was in the game, and 0 where it had left."""
    goes_on: Any
    """(N,): 0 where the agent's game terminated, and else 1. A truncated game is bootstrapped."""


class Replay:
    """The latest `size` steps of all agents."""

    def __init__(self, tasks: Mapping[str, EdgeTask], size: int) -> None:
        self._tasks, self._size = tasks, size
        self.added = 0
        self._parts: dict[str, Batch] = {}
        for name, task in tasks.items():
            inputs, actions = task.network.blueprint.layout.columns, task.edge.num_actions
            shapes = (inputs,), (inputs,), (actions,), (), (), ()
            self._parts[name] = Batch(*(np.zeros((size, *each), np.float32) for each in shapes))

    def add(self, step: Transition) -> None:
        for name, task in self._tasks.items():
            values = Batch(0, 0, 0, 0, 0, 0)
            if name in step.reward:
                monitor, command = task.executor.monitor, Command(task.edge.name)
                values = Batch(
                    step.observation[name],
                    step.next_observation[name],
                    np.arange(task.edge.num_actions) == step.info["actions"][name],
                    monitor.shaped(monitor.reward(command, step.reward[name]), command),
                    1,
                    not task.game.terminated,
                )
            for column, value in zip(self._parts[name], values, strict=True):
                column[self.added % self._size] = value
        self.added += 1

    def sample(self, count: int, rng: np.random.Generator) -> list[Batch]:
        rows = rng.integers(min(self.added, self._size), size=count)
        return [Batch(*(torch.tensor(c[rows]) for c in part)) for part in self._parts.values()]


class Maddpg:
    """The actors, critics and updates of MADDPG.

    An agent's critic sees all states and the other agents' actions, and gives a value for each of
    that agent's actions. Critics are restored from the actors' `progress`, if they are there.
    """

    def __init__(
        self, actors: Sequence[NetworkModel], config: MaddpgSettings, rng: np.random.Generator
    ) -> None:
        self._actors, self._config, self._rng = actors, config, rng
        sizes = [actor.blueprint.num_actions for actor in actors]
        seen = sum(actor.blueprint.layout.columns for actor in actors) + sum(sizes)
        with seeded(int(rng.integers(1 << 31))):
            self.critics = [
                nn.Sequential(
                    Perceptron(seen - size, CRITIC_WIDTH, 2), nn.Linear(CRITIC_WIDTH, size)
                )
                for size in sizes
            ]
        for actor, critic in zip(actors, self.critics, strict=True):
            saved = {k: torch.tensor(a) for k, a in unnest(actor.progress, "critic").items()}
            if all(
                k in saved and saved[k].shape == a.shape for k, a in critic.state_dict().items()
            ):
                critic.load_state_dict(saved)
        self._nets = nn.ModuleList([*(actor.net for actor in actors), *self.critics])
        self._targets = copy.deepcopy(self._nets).requires_grad_(False)
        groups = [
            {"params": actor.net.parameters(), "lr": config.actor_rate * actor.step_size}
            for actor in actors
        ]
        groups += [{"params": critic.parameters()} for critic in self.critics]
        self._optimizer = torch.optim.Adam(groups, config.learning_rate, fused=True)

    def update(self, batches: Sequence[Batch]) -> None:
        losses = []
        states = self._states([b.inputs for b in batches], [b.playing for b in batches])
        for index, (batch, target) in enumerate(zip(batches, self.targets(batches), strict=True)):
            values = self.critics[index](_seen_by(index, states, [b.actions for b in batches]))
            errors = (values * batch.actions).sum(dim=1) - target
            logits = self._actors[index].net(batch.inputs)[0]
            choices = torch.softmax(self._with_gumbel_noise(logits), dim=1)
            gains = (choices * values.detach()).sum(dim=1)
            penalties = LOGIT_PENALTY * logits.square().mean(dim=1)
            losses.append((batch.playing * (errors.square() - gains + penalties)).mean())
        self._optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        self._optimizer.step()
        for slow, fast in zip(self._targets.parameters(), self._nets.parameters(), strict=True):
            slow.lerp_(fast.detach(), TAU)

    def targets(self, batches: Sequence[Batch]) -> list[torch.Tensor]:
        """Return each agent's (N,) TD targets: reward + discount x the target critic's value of the
        target actors' next actions."""
        actors, critics = self._targets[: len(batches)], self._targets[len(batches) :]
        states = self._states([b.next_inputs for b in batches], [b.goes_on for b in batches])
        actions = []
        for actor, batch in zip(actors, batches, strict=True):
            logits = self._with_gumbel_noise(actor(batch.next_inputs)[0])
            drawn = functional.one_hot(logits.argmax(dim=1), logits.shape[1])
            actions.append(drawn * batch.goes_on[:, None])
        return [
            batch.rewards
            + self._config.discount * (critic(_seen_by(index, states, actions)) * action).sum(dim=1)
            for index, (batch, critic, action) in enumerate(
                zip(batches, critics, actions, strict=True)
            )
        ]

    def store(self) -> None:
        for actor, critic in zip(self._actors, self.critics, strict=True):
            actor.progress = copy.deepcopy(nest({"critic": weights_of(critic)}))

    def _states(
        self, inputs: Sequence[torch.Tensor], playing: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Scale each agent's states, and zero them where the agent has left the game."""
        parts = zip(self._actors, inputs, playing, strict=True)
        return [actor.net.scaler(state) * mask[:, None] for actor, state, mask in parts]

    def _with_gumbel_noise(self, logits: torch.Tensor) -> torch.Tensor:
        return logits + torch.tensor(self._rng.gumbel(size=logits.shape), dtype=logits.dtype)


def _seen_by(
    index: int, states: Sequence[torch.Tensor], actions: Sequence[torch.Tensor]
) -> torch.Tensor:
    return torch.cat([*states, *actions[:index], *actions[index + 1 :]], dim=1)

"""MADDPG (Lowe et al., arXiv 1706.02275), with Gumbel-softmax for discrete actions."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from options.approximators.bodies import Perceptron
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


class MaddpgLearner(JointLearner):
    """Random actions would seldom show what takes two, so it explores with the options below."""

    def min_steps(self, settings: Settings) -> int:
        return settings[MaddpgSettings].learning_starts

    def learn_jointly(self, tasks: Mapping[str, EdgeTask], steps: int) -> None:
        first = next(iter(tasks.values()))
        own, rng = first.settings[MaddpgSettings], first.rng
        for task in tasks.values():
            task.new_options(through=ACTION, draws=False)
        trainer = Maddpg([task.network for task in tasks.values()], own, rng)
        replay, held = Replay(tasks, min(max(steps, 1), own.buffer_size)), dict[str, Command]()

        def act(states: States) -> dict[str, Command]:
            if replay.added % own.hold == 0:
                span = 0, own.exploring_share * steps
                chance = np.interp(replay.added, span, (own.first_exploring, own.last_exploring))
                held.clear()
                held.update({n: _option(t) for n, t in tasks.items() if rng.random() < chance})
            return {n: held.get(n) or _drawn(tasks[n], state) for n, state in states.items()}

        game = TrackedAgents({name: task.tracked for name, task in tasks.items()})
        for step in collect(game, act, steps):
            replay.add(step)
            if replay.added >= own.learning_starts and replay.added % own.train_freq == 0:
                trainer.update(replay.sample(own.batch_size, rng))
            if replay.added % first.settings[NetworkSettings].checkpoint_steps == 0:
                trainer.store()
                for task in tasks.values():
                    task.checkpoint(task.edge.trained_options)
        trainer.store()


def _option(task: EdgeTask) -> Command:
    """One of the topmost edges' at random; with no edge, an action."""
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
    """(N, D)."""
    next_inputs: Any
    actions: Any
    """(N, actions), one-hot."""
    rewards: Any
    """(N,), as are the rest."""
    playing: Any
    """0 where it had left the game, and else 1."""
    goes_on: Any
    """0 where its game terminated. One that is cut short is bootstrapped."""


class Replay:
    """The latest `size` steps of all agents."""

    def __init__(self, tasks: Mapping[str, EdgeTask], size: int) -> None:
        self._tasks, self._size, self.added, self._parts = tasks, size, 0, {}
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
    """An agent's critic sees all states and the others' actions, and values each of its own.

    It goes on from any critics in the actors' `progress`.
    """

    def __init__(
        self, actors: Sequence[NetworkModel], own: MaddpgSettings, rng: np.random.Generator
    ) -> None:
        self._actors, self._own, self._rng = actors, own, rng
        sizes = [actor.blueprint.num_actions for actor in actors]
        seen = sum(actor.blueprint.layout.columns for actor in actors) + sum(sizes)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(1 << 31)))
            self.critics = [
                nn.Sequential(Perceptron(seen - size, own.width, 2), nn.Linear(own.width, size))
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
            {"params": actor.net.parameters(), "lr": own.actor_rate * actor.step_size}
            for actor in actors
        ]
        groups += [{"params": critic.parameters()} for critic in self.critics]
        self._optimizer = torch.optim.Adam(groups, own.learning_rate, fused=True)

    def update(self, batches: Sequence[Batch]) -> None:
        own, losses = self._own, []
        states = self._states([b.inputs for b in batches], [b.playing for b in batches])
        for index, (batch, target) in enumerate(zip(batches, self.targets(batches), strict=True)):
            values = self.critics[index](_seen_by(index, states, [b.actions for b in batches]))
            errors = (values * batch.actions).sum(dim=1) - target
            logits = self._actors[index].net(batch.inputs)[0]
            choices = torch.softmax(self._with_gumbel_noise(logits) / own.temperature, dim=1)
            gains = (choices * values.detach()).sum(dim=1)
            penalties = own.logit_penalty * logits.square().mean(dim=1)
            losses.append((batch.playing * (errors.square() - gains + penalties)).mean())
        self._optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        self._optimizer.step()
        for slow, fast in zip(self._targets.parameters(), self._nets.parameters(), strict=True):
            slow.lerp_(fast.detach(), own.tau)

    def targets(self, batches: Sequence[Batch]) -> list[torch.Tensor]:
        """For each agent, (N,): its reward, and the value of the target actors' next actions."""
        actors, critics = self._targets[: len(batches)], self._targets[len(batches) :]
        states = self._states([b.next_inputs for b in batches], [b.goes_on for b in batches])
        actions = []
        for actor, batch in zip(actors, batches, strict=True):
            logits = self._with_gumbel_noise(actor(batch.next_inputs)[0])
            drawn = functional.one_hot(logits.argmax(dim=1), logits.shape[1])
            actions.append(drawn * batch.goes_on[:, None])
        return [
            batch.rewards
            + self._own.discount * (critic(_seen_by(index, states, actions)) * own).sum(dim=1)
            for index, (batch, critic, own) in enumerate(
                zip(batches, critics, actions, strict=True)
            )
        ]

    def store(self) -> None:
        for actor, critic in zip(self._actors, self.critics, strict=True):
            weights = {name: array.numpy().copy() for name, array in critic.state_dict().items()}
            actor.progress = nest({"critic": weights})

    def _states(
        self, inputs: Sequence[torch.Tensor], playing: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Scaled; and zero for an agent that has left."""
        parts = zip(self._actors, inputs, playing, strict=True)
        return [actor.net.scaler(own) * mask[:, None] for actor, own, mask in parts]

    def _with_gumbel_noise(self, logits: torch.Tensor) -> torch.Tensor:
        return logits + torch.tensor(self._rng.gumbel(size=logits.shape), dtype=logits.dtype)


def _seen_by(
    index: int, states: Sequence[torch.Tensor], actions: Sequence[torch.Tensor]
) -> torch.Tensor:
    return torch.cat([*states, *actions[:index], *actions[index + 1 :]], dim=1)

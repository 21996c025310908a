"""The ways of training a student. docs/distillation.md compares them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from options.distillation.dataset import SoftDataset
from options.distillation.fitting import Examples, fit
from options.distillation.recovery import with_recoveries
from options.distillation.relabelling import relabel
from options.distillation.settings import DistillSettings
from options.distillation.teacher import Teacher
from options.play.executor import Runner
from options.training.task import EdgeTask
from options.training.wrappers import MultiOptionEnv
from rewards.imitation import DrilReward, GailReward, ImitationReward
from rollouts.edges import ACTION
from rollouts.envs.collector import collect

OWN_MOTION = ("vel", "acc", "last_action")


@dataclass(frozen=True)
class Distillation:
    """The student is `task.network`. It may take `steps` steps, and learn from `dataset[rows]`."""

    task: EdgeTask
    teacher: Teacher
    dataset: SoftDataset
    rows: np.ndarray
    weighting_lambda: float
    steps: int

    @property
    def own(self) -> DistillSettings:
        return self.task.settings[DistillSettings]

    def soft(self, rows: np.ndarray) -> Examples:
        return Examples.soft(self.dataset, self.task.network, rows)

    def recorded(self, rows: np.ndarray) -> Examples:
        goals = self.task.edge.goals
        return Examples.recorded(
            self.dataset, self.task.network, rows, goals.places if goals else None
        )

    def demonstrations(self) -> Examples:
        """What imitation learns from."""
        recorded = self.recorded(self.rows)
        return with_recoveries(recorded, self.teacher, self.task.resp, self.own, self.task.rng)

    def hide_own_motion(self) -> None:
        """Against causal confusion: with no teacher to correct it, a student learns to go on doing
        what it just did. Hide the last action, and all of the controlled object but its place."""
        state, model = self.task.edge.state, self.task.network
        own = ACTION, self.task.edge.stack()[0].head
        parts = [(n, f, age) for age in reversed(range(state.num_stack)) for n, f in state.forms]
        hidden = [n in own and (age > 0 or f in OWN_MOTION) for n, f, age in parts if f != "raw"]
        lengths = [length for _, length, _ in model.blueprint.layout.parts][: len(hidden)]
        model.net.scaler.hide(
            np.flatnonzero(np.repeat(hidden, lengths)) if hidden else np.arange(0)
        )

    def fit(self, examples: Examples, epochs: int, share: float = 1) -> None:
        updates = np.clip(
            epochs * len(examples) / self.own.batch, self.own.min_updates, self.own.max_updates
        )
        fit(self.task.network, examples, int(share * updates), self.task.rng)


def soft(job: Distillation) -> None:
    job.hide_own_motion()
    job.fit(job.soft(job.rows), job.own.epochs)


def bc(job: Distillation) -> None:
    job.hide_own_motion()
    job.fit(job.demonstrations(), job.own.epochs)


def dagger(job: Distillation) -> None:
    """After each round the student learns from all that it has met, as the teacher labels it."""
    task, examples, labelled, rounds = job.task, job.soft(job.rows), 0, job.own.dagger_rounds
    for number in range(rounds + 1):
        if len(task.data.tracks()) > labelled:
            examples += relabel(task, job.teacher, labelled, job.weighting_lambda)
            labelled = len(task.data.tracks())
        job.fit(
            examples, job.own.dagger_epochs, job.own.dagger_round_share if number < rounds else 1
        )
        steps = job.steps * min(number + 1, rounds) // rounds - job.steps * number // rounds
        for _ in collect(task.tracked, Runner(task.executor), steps):
            pass


def gail(job: Distillation) -> None:
    """It begins as a clone: from nothing, PPO needs far more steps than a student has."""
    job.hide_own_motion()
    if not job.task.resumed:
        job.fit(job.demonstrations(), job.own.epochs, job.own.gail_cloning_share)
    _imitate(job, GailReward, 0, learning_rate=job.own.gail_learning_rate)


def dril(job: Distillation) -> None:
    """Cloning leads, and the reward steers the student back to where the clones agree."""
    if not job.task.resumed:
        bc(job)
    rate = job.own.dril_learning_rate
    _imitate(job, DrilReward, job.own.cloning_updates, learning_rate=rate, ent_coef=0.0)


METHODS: dict[str, Callable[[Distillation], None]] = {
    method.__name__: method for method in (dagger, soft, bc, gail, dril)
}
FROM_ACTIONS = ("bc", "gail", "dril")
"""Those that learn from the recorded actions, and never see the teacher's probabilities."""


class _Unrewarded(gym.Wrapper):
    """It has no true ends either: imitation would learn to seek or to shun them."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, 0.0, False, terminated or truncated, info


def _imitate(
    job: Distillation, reward_class: type[ImitationReward], cloning_updates: int, **ppo: float
) -> None:
    """PPO on a reward that is computed a rollout at a time, just before each update."""
    from options.learners.sb3.agent import Agent  # which takes seconds

    task, model, expert = job.task, job.task.network, job.demonstrations()
    options, actions = expert.targets.any(axis=2), expert.targets.sum(axis=1).argmax(axis=1)
    observations = np.hstack([options, expert.inputs], dtype=np.float32)

    def scaled(rows: np.ndarray) -> np.ndarray:
        inputs = model.net.scaler(torch.from_numpy(rows[:, model.num_options :])).numpy()
        return np.hstack([rows[:, : model.num_options], inputs])

    seed, count = int(task.rng.integers(1 << 31)), model.blueprint.num_actions
    reward = reward_class(scaled(observations), actions, count, seed)
    env = _Unrewarded(MultiOptionEnv.of(task, shaped=False))
    agent = Agent("ppo", task, env, job.steps, gamma=job.own.imitation_discount, **ppo)
    policy, buffer = agent.algorithm.policy, agent.algorithm.rollout_buffer

    def add_rewards(callback: Any) -> None:
        steps = scaled(buffer.observations[:, 0]), buffer.actions[:, 0, 0].astype(int)
        reward.update(*steps)
        buffer.rewards[:, 0] += reward.compute_reward(*steps)
        buffer.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])
        for _ in range(cloning_updates):
            rows = task.rng.integers(len(actions), size=job.own.batch)
            choices = policy.get_distribution(torch.from_numpy(observations[rows]))
            policy.optimizer.zero_grad()
            (-choices.log_prob(torch.from_numpy(actions[rows])).mean()).backward()
            policy.optimizer.step()

    agent.learn(job.steps, agent.store, add_rewards)
    model.progress = {}

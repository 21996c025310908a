"""The methods that train a student. docs/distillation.md compares them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from options.distillation.dataset import SoftDataset
from options.distillation.fitting import BATCH_SIZE, Examples, fit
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

MOTION_FORMS = ("vel", "acc", "last_action")
"""The state forms that show a student what it has just done."""
EPOCHS, DAGGER_EPOCHS = 200, 25
"""Passes over the data in one fit. DAgger needs fewer, since it has many copies of each step."""
MIN_UPDATES = 300
"""The fewest gradient updates in one fit, unless `distill.max_updates` is lower."""
DAGGER_ROUNDS = 5
"""Rounds in which a DAgger student plays, and the teacher labels its steps."""
DAGGER_ROUND_SHARE = 0.2
"""The share of a full fit's updates that each DAgger fit but the last gets."""
IMITATION_DISCOUNT = 0.7
"""The discount factor of PPO within GAIL and DRIL."""
DRIL_LEARNING_RATE = 1e-4
"""The learning rate of PPO within DRIL."""
DRIL_CLONING_UPDATES = 10
"""Behaviour cloning updates that DRIL makes after each of PPO's rollouts."""


@dataclass(frozen=True)
class Distillation:
    """One job: train `task.network` on the `rows` of `dataset`, in at most `steps` steps."""

    task: EdgeTask
    teacher: Teacher
    dataset: SoftDataset
    rows: np.ndarray
    weighting_lambda: float
    steps: int

    @property
    def config(self) -> DistillSettings:
        return self.task.settings[DistillSettings]

    def soft(self, rows: np.ndarray) -> Examples:
        """Make examples of the teacher's probabilities, from the dataset's bool (N,) `rows`."""
        dataset = self.dataset
        parameters = None if dataset.parameters is None else dataset.parameters[rows]
        targets = dataset.soft_actions[:, rows].transpose(1, 0, 2).astype(np.float32)
        return Examples(self.task.network.inputs(dataset.states[rows], parameters), targets)

    def recorded(self, rows: np.ndarray) -> Examples:
        """Make examples of the recorded actions, labelled in hindsight.

        Whichever option was running, a step teaches the option whose reward came next. On an edge
        with goals, its goal is the one that was hit next.
        """
        dataset, goals = self.dataset, self.task.edge.goals
        assert dataset.taken is not None and dataset.achieved is not None
        rows = rows & (dataset.taken >= 0) & (dataset.achieved >= 0)
        achieved, taken = dataset.achieved[rows], dataset.taken[rows]
        targets = np.zeros((len(taken), *dataset.soft_actions.shape[::2]), np.float32)
        targets[np.arange(len(taken)), 0 if goals else achieved, taken] = 1
        parameters = goals.places[achieved] if goals else None
        return Examples(self.task.network.inputs(dataset.states[rows], parameters), targets)

    @cached_property
    def demonstrations(self) -> Examples:
        """The recorded examples and their recovery examples, for bc, GAIL and DRIL."""
        recorded = self.recorded(self.rows)
        return with_recoveries(
            recorded, self.teacher, self.task.resp, self.config.recoveries, self.task.rng
        )

    def hide_controlled_motion(self) -> None:
        """Hide the last action, and everything about the controlled object but its position.

        This prevents causal confusion: with no teacher to correct it, a student learns to go on
        doing what it just did.
        """
        state, model = self.task.edge.state, self.task.network
        controlled = ACTION, self.task.edge.stack()[0].head
        parts = [(n, f, age) for age in reversed(range(state.num_stack)) for n, f in state.forms]
        hidden = [
            n in controlled and (age > 0 or f in MOTION_FORMS) for n, f, age in parts if f != "raw"
        ]
        lengths = [length for _, length, _ in model.blueprint.layout.parts][: len(hidden)]
        model.net.scaler.hide(
            np.flatnonzero(np.repeat(hidden, lengths)) if hidden else np.arange(0)
        )

    def fit(self, examples: Examples, epochs: int, share: float = 1) -> None:
        updates = np.clip(epochs * len(examples) / BATCH_SIZE, MIN_UPDATES, self.config.max_updates)
        fit(self.task.network, examples, int(share * updates), self.task.rng)


def soft(job: Distillation) -> None:
    job.hide_controlled_motion()
    job.fit(job.soft(job.rows), EPOCHS)


def bc(job: Distillation) -> None:
    job.hide_controlled_motion()
    job.fit(job.demonstrations, EPOCHS)


def dagger(job: Distillation) -> None:
    """DAgger: after each round of play, refit to all the steps so far, labelled by the teacher."""
    task, rounds = job.task, DAGGER_ROUNDS
    examples = job.soft(job.rows)
    labelled = 0
    for number in range(rounds + 1):
        if len(task.data.tracks()) > labelled:
            examples += relabel(task, job.teacher, labelled, job.weighting_lambda)
            labelled = len(task.data.tracks())
        job.fit(examples, DAGGER_EPOCHS, DAGGER_ROUND_SHARE if number < rounds else 1)
        steps = job.steps * min(number + 1, rounds) // rounds - job.steps * number // rounds
        for _ in collect(task.tracked, Runner(task.executor), steps):
            pass


def gail(job: Distillation) -> None:
    """GAIL, starting from a clone, since PPO alone needs far more steps than a student has."""
    job.hide_controlled_motion()
    if not job.task.resumed:
        job.fit(job.demonstrations, EPOCHS, job.config.gail_cloning_share)
    _imitate(job, GailReward, 0, learning_rate=job.config.gail_learning_rate)


def dril(job: Distillation) -> None:
    """DRIL: behaviour cloning, plus a reward for staying where an ensemble of clones agrees."""
    if not job.task.resumed:
        bc(job)
    _imitate(job, DrilReward, DRIL_CLONING_UPDATES, learning_rate=DRIL_LEARNING_RATE, ent_coef=0.0)


METHODS: dict[str, Callable[[Distillation], None]] = {
    method.__name__: method for method in (dagger, soft, bc, gail, dril)
}
FROM_ACTIONS = ("bc", "gail", "dril")
"""The methods that learn from recorded actions, and never see the teacher's probabilities."""


class _Unrewarded(gym.Wrapper):
    """Zeroes the reward and makes every ending a truncation, so that the imitation reward gives no
    reason to seek or to avoid endings."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, 0.0, False, terminated or truncated, info


def _imitate(
    job: Distillation, reward_class: type[ImitationReward], cloning_updates: int, **ppo: float
) -> None:
    """PPO on a reward that is computed a rollout at a time, just before each update."""
    from options.learners.sb3.agent import Agent  # slow to import

    task, model, expert = job.task, job.task.network, job.demonstrations
    options, actions = expert.targets.any(axis=2), expert.targets.sum(axis=1).argmax(axis=1)
    observations = np.hstack([options, expert.inputs], dtype=np.float32)

    def scaled(rows: np.ndarray) -> np.ndarray:
        inputs = model.net.scaler(torch.from_numpy(rows[:, model.num_options :])).numpy()
        return np.hstack([rows[:, : model.num_options], inputs])

    seed, count = int(task.rng.integers(1 << 31)), model.blueprint.num_actions
    reward = reward_class(scaled(observations), actions, count, seed)
    env = _Unrewarded(MultiOptionEnv.of(task, shaped=False))
    agent = Agent("ppo", task, env, job.steps, gamma=IMITATION_DISCOUNT, **ppo)
    policy, buffer = agent.algorithm.policy, agent.algorithm.rollout_buffer

    def add_rewards(callback: Any) -> None:
        steps = scaled(buffer.observations[:, 0]), buffer.actions[:, 0, 0].astype(int)
        reward.update(*steps)
        buffer.rewards[:, 0] += reward.compute_reward(*steps)
        buffer.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])
        for _ in range(cloning_updates):
            rows = task.rng.integers(len(actions), size=BATCH_SIZE)
            choices = policy.get_distribution(torch.from_numpy(observations[rows]))
            policy.optimizer.zero_grad()
            (-choices.log_prob(torch.from_numpy(actions[rows])).mean()).backward()
            policy.optimizer.step()

    agent.learn(job.steps, agent.store, add_rewards)
    model.progress = {}

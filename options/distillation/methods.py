"""The ways of training a student. docs/distillation.md compares them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from options.distillation.dataset import SoftDataset
from options.distillation.fitting import BATCH, Lessons, fit
from options.distillation.relabelling import relabel
from options.distillation.teacher import Teacher
from options.learners.gradient import make_agent
from options.learners.practice import Practice
from options.policy import Runner
from options.task import CHECKPOINT_STEPS, EdgeTask
from rewards.imitation import DrilReward, GailReward, ImitationReward
from rollouts.edges import ACTION

EPOCHS, DAGGER_EPOCHS = 200, 25
"""DAgger needs fewer, as it has each step many times over."""
MAX_UPDATES = 12_000
ROUNDS = 5
OWN_MOTION = ("vel", "acc", "last_action")
IMITATION_DISCOUNT = 0.7
CLONING_UPDATES = 10
"""Of DRIL, after each of PPO's rollouts."""


@dataclass(frozen=True)
class Course:
    """The student is `task.network`. It may take `steps` steps, and learn from `dataset[rows]`."""

    task: EdgeTask
    teacher: Teacher
    dataset: SoftDataset
    rows: np.ndarray
    weighting_lambda: float
    steps: int

    def soft(self, rows: np.ndarray) -> Lessons:
        return Lessons.soft(self.dataset, self.task.network, rows)

    def recorded(self, rows: np.ndarray) -> Lessons:
        return Lessons.recorded(self.dataset, self.task.network, rows, self.task.edge.targets)

    def hide_own_motion(self) -> None:
        """Without a teacher to correct it, a student learns to go on doing what it just did. So
        hide the last action, and all of the controlled object but where it is now."""
        state, model = self.task.edge.state, self.task.network
        own = ACTION, self.task.edge.stack()[0].head
        parts = [(n, f, age) for age in reversed(range(state.num_stack)) for n, f in state.forms]
        hidden = [n in own and (age > 0 or f in OWN_MOTION) for n, f, age in parts if f != "raw"]
        lengths = [length for _, length, _ in model.blueprint.layout.parts][: len(hidden)]
        model.net.scaler.hide(
            np.flatnonzero(np.repeat(hidden, lengths)) if hidden else np.arange(0)
        )

    def study(self, lessons: Lessons, share: float = 1, epochs: int = EPOCHS) -> None:
        updates = int(share * np.clip(epochs * len(lessons) / BATCH, 300, MAX_UPDATES))
        fit(self.task.network, lessons, updates, self.task.rng)


def soft(course: Course) -> None:
    course.hide_own_motion()
    course.study(course.soft(course.rows))


def bc(course: Course) -> None:
    course.hide_own_motion()
    course.study(course.recorded(course.rows))


def dagger(course: Course) -> None:
    """After each round the student learns from all that it has met, as the teacher labels it."""
    task, lessons, labelled = course.task, course.soft(course.rows), 0
    for round_ in range(ROUNDS + 1):
        if len(task.watcher.tracks()) > labelled:
            lessons, labelled = (
                lessons + relabel(task, course.teacher, labelled, course.weighting_lambda),
                len(task.watcher.tracks()),
            )
        course.study(lessons, 1 if round_ == ROUNDS else 0.2, DAGGER_EPOCHS)
        if round_ < ROUNDS:
            _play(task, course.steps * (round_ + 1) // ROUNDS - course.steps * round_ // ROUNDS)


def gail(course: Course) -> None:
    course.hide_own_motion()
    _imitate(course, GailReward, clones=False)


def dril(course: Course) -> None:
    """Cloning leads, and the reward steers the student back to where the clones agree."""
    if not course.task.resumed:
        bc(course)
    _imitate(course, DrilReward, clones=True)


METHODS: dict[str, Callable[[Course], None]] = {
    method.__name__: method for method in (dagger, soft, bc, gail, dril)
}
FROM_ACTIONS = ("bc", "gail", "dril")
"""Those that learn from the recorded actions, and never see the teacher's probabilities."""


def _play(task: EdgeTask, steps: int) -> None:
    game, runner = task.game, Runner.for_edge(task.executor)
    for _ in range(steps):
        if game.over:
            task.new_game()
            runner = Runner.for_edge(task.executor)
        game.step(runner.act())
        task.executor.observe(game.frame)


class _Unpaid(gym.Wrapper):
    """Pays nothing, and has no true ends: imitation would learn to seek or to shun them."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, 0.0, False, terminated or truncated, info


def _imitate(course: Course, reward_class: type[ImitationReward], clones: bool) -> None:
    """PPO on a reward that is paid a rollout at a time, just before each update."""
    task, model, expert = course.task, course.task.network, course.recorded(course.rows)
    options, actions = expert.targets.any(axis=2), expert.targets.sum(axis=1).argmax(axis=1)
    observations = np.hstack([options, expert.inputs], dtype=np.float32)

    def scaled(rows: np.ndarray) -> np.ndarray:
        inputs = model.net.scaler(torch.from_numpy(rows[:, model.num_options :])).numpy()
        return np.hstack([rows[:, : model.num_options], inputs])

    seed = int(task.rng.integers(1 << 31))
    reward = reward_class(scaled(observations), actions, model.blueprint.num_actions, seed)
    env = _Unpaid(Practice(task.game, task.executor, model, task.curve.add_episode, shaped=False))
    gentle = {"learning_rate": 1e-4, "ent_coef": 0.0} if clones else {"learning_rate": 1e-3}
    agent = make_agent("ppo", task, env, model, course.steps, gamma=IMITATION_DISCOUNT, **gentle)
    policy, buffer = agent.algorithm.policy, agent.algorithm.rollout_buffer

    def pay(callback: Any) -> None:
        steps = scaled(buffer.observations[:, 0]), buffer.actions[:, 0, 0].astype(int)
        reward.update(*steps)
        buffer.rewards[:, 0] += reward.compute_reward(*steps)
        buffer.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])
        for _ in range(CLONING_UPDATES * clones):
            rows = task.rng.integers(len(actions), size=BATCH)
            choices = policy.get_distribution(torch.from_numpy(observations[rows]))
            policy.optimizer.zero_grad()
            (-choices.log_prob(torch.from_numpy(actions[rows])).mean()).backward()
            policy.optimizer.step()

    def each_step() -> None:
        if agent.algorithm.num_timesteps % CHECKPOINT_STEPS == 0:
            agent.store()
            task.checkpoint(task.edge.trained_options)

    agent.learn(course.steps, each_step, pay)
    agent.store()
    model.progress = {}

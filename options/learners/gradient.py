"""The learners that Stable-Baselines3 and sb3-contrib provide, with settings for short budgets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from options.behavior import EPSILON
from options.edge import Edge
from options.executor import TIMEOUTS
from options.learner import NETWORK_FORMS, Learner
from options.learners.practice import Practice, WithGoals
from options.models.network import NetworkModel, Output
from options.multi_option import MultiOption
from options.task import CHECKPOINT_STEPS, EdgeTask
from rewards import BlockReward, ChangepointReward
from rewards.score_reward import ScoreReward

if TYPE_CHECKING:
    from options.learners.agent import Agent

DISCOUNTS = {ChangepointReward.form: 0.5, BlockReward.form: 0.99, ScoreReward.form: 0.99}
CONTACT_DISCOUNT = 0.9
EXPLORING_STEPS = 1000
"""ε falls from 1 to `EPSILON` over the first so many steps that a network is trained for."""
BUFFER_BYTES = 400e6

_REPLAY = {"batch_size": 64, "train_freq": 4}
_ACTOR_CRITIC = {**_REPLAY, "learning_rate": 3e-3, "learning_starts": 400, "tau": 0.02}
_ROLLOUT = {"n_steps": 250, "gae_lambda": 0.8}
SETTINGS: dict[str, dict[str, Any]] = {
    "dqn": {
        **_REPLAY,
        "learning_rate": 1e-3,
        "learning_starts": 100,
        "n_steps": 3,
        "target_update_interval": 200,
    },
    "ppo": {**_ROLLOUT, "learning_rate": 2e-3, "batch_size": 125, "n_epochs": 5, "ent_coef": 0.01},
    "a2c": {
        **_ROLLOUT,
        "learning_rate": 1e-3,
        "n_steps": 25,
        "ent_coef": 0.02,
        "normalize_advantage": True,
    },
    "trpo": {**_ROLLOUT, "learning_rate": 3e-3, "batch_size": 250, "target_kl": 0.02},
    "ddpg": _ACTOR_CRITIC,
    "td3": _ACTOR_CRITIC,
    "sac": {**_ACTOR_CRITIC, "ent_coef": "auto_0.02"},
}


def make_agent(
    name: str, task: EdgeTask, env: gym.Env, model: NetworkModel, steps: int, **changes: Any
) -> "Agent":
    from options.learners.agent import Agent

    settings = SETTINGS[name] | {"gamma": DISCOUNTS.get(task.edge.form, CONTACT_DISCOUNT)}
    settings |= changes
    settings["learning_rate"] *= model.step_size
    if "learning_starts" in settings:
        size = BUFFER_BYTES / 8 / gym.spaces.flatdim(env.observation_space)
        settings["buffer_size"] = max(min(int(size), steps), 1000)
    if task.settings.hindsight:  # which samples only from episodes that have ended
        settings["learning_starts"] = TIMEOUTS[BlockReward.form] + 1
    return Agent(name, env, model, int(task.rng.integers(1 << 31)), settings)


class _Gradient(Learner):
    name: ClassVar[str]
    output: ClassVar[Output]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        options = task.new_options(self.output)
        model = task.network
        seen: list[np.ndarray] = []

        def note(observation: np.ndarray) -> np.ndarray:
            seen.append(observation)
            return observation

        practice = Practice(task.game, task.executor, model, task.curve.add_episode)
        watched = gym.wrappers.TransformObservation(practice, note, None)
        env = WithGoals(watched) if task.settings.hindsight else watched
        agent = make_agent(self.name, task, env, model, steps)
        earlier = int(model.progress.get("steps", 0))

        def trained_for() -> int:
            return int(earlier + agent.algorithm.num_timesteps)

        def store() -> None:
            agent.store()
            model.progress["steps"] = np.array(trained_for())

        def each_step() -> None:
            if agent.algorithm.num_timesteps % CHECKPOINT_STEPS == 0:
                store()
                task.checkpoint(options)

        def after_rollout(callback: Any) -> None:
            if len(seen) >= 100:
                task.scaling.update(np.array(seen)[:, model.num_options :])
                seen.clear()

        agent.algorithm.behave = lambda choice: task.behave(
            choice, max(1 - trained_for() / EXPLORING_STEPS, EPSILON)
        )
        agent.learn(steps, each_step, after_rollout)
        store()
        return options


class DqnLearner(_Gradient):
    name, output, off_policy = "dqn", "values", True
    behavior_policies = ("egq", "egp", "esq", "esp")


class _OnPolicy(_Gradient):
    """These learn only from actions that were drawn from their own probabilities."""

    output = "logits"
    behavior_policies = ("esp",)


class PpoLearner(_OnPolicy):
    name = "ppo"


class A2cLearner(_OnPolicy):
    name = "a2c"


class TrpoLearner(_OnPolicy):
    name = "trpo"


class _Steering(_Gradient):
    """The action is a position for the lowest edge to reach, and exploring is noise on that."""

    output, off_policy = "position", True

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return () if reward_form == ChangepointReward.form else NETWORK_FORMS

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> list[tuple[str, str]]:
        assert below
        return [(below.stack()[0].head, "bounds")]


class DdpgLearner(_Steering):
    name = "ddpg"


class Td3Learner(_Steering):
    name = "td3"


class SacLearner(_Steering):
    name = "sac"

"""The learners that Stable-Baselines3 and sb3-contrib provide."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from options.approximators.network import Output
from options.edge import Hypothesis
from options.kind import EdgeKind
from options.multi_option import MultiOption
from options.objective import Objective
from options.settings import NetworkSettings
from options.state import Parts
from options.training.behavior import ALL_POLICIES
from options.training.learner import NETWORK_FORMS, Learner
from options.training.task import EdgeTask
from options.training.wrappers import MultiOptionEnv, WithEveryReward, WithGoals
from rollouts.errors import UsageError

EPSILON_STEPS = 1000
"""Steps over which dqn's epsilon would fall linearly from 1 to 0. It stops at its final value."""


class _Gradient(Learner):
    name: ClassVar[str]
    output: ClassVar[Output]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        from options.learners.sb3.agent import Agent  # slow to import

        options = task.new_options(self.output)
        model = task.network
        shared = task.settings[NetworkSettings]
        seen: list[np.ndarray] = []

        def note(observation: np.ndarray) -> np.ndarray:
            seen.append(observation)
            return observation

        env: gym.Env = gym.wrappers.TransformObservation(MultiOptionEnv.of(task), note, None)
        if task.config.hindsight and task.edge.goals:
            env = WithGoals(env, task.edge.goals)
        elif self.output == "values" and WithEveryReward.fits(task):
            env = WithEveryReward(env, task)
            _scale_gap(task)
        agent = Agent(self.name, task, env, steps)
        earlier = int(model.progress.get("steps", 0))

        def trained_for() -> int:
            return int(earlier + agent.algorithm.num_timesteps)

        def store() -> None:
            agent.store()
            model.progress["steps"] = np.array(trained_for())

        def after_rollout(callback: Any) -> None:
            if len(seen) >= 100:
                model.net.scaler.update(np.array(seen)[:, model.num_options :])
                seen.clear()

        agent.algorithm.behave = lambda choice: task.behave(
            choice, max(1 - trained_for() / EPSILON_STEPS, shared.epsilon)
        )
        agent.learn(steps, store, after_rollout)
        return options


def _scale_gap(task: EdgeTask) -> None:
    """Make a new `basic` network read the gap from tail to head in touching distances.

    A pixel or two decide a contact's mode, and the usual unit, the gap's standard deviation, is
    much of the screen.
    """
    edge, objects, gap = task.edge, task.data.objects, (task.edge.tail, "prox")
    if task.resumed or task.config.normalize not in (None, "standard"):
        return
    if task.network.form != "basic" or gap not in edge.state.forms:
        return
    if edge.head in objects.singles and edge.tail in objects.singles:
        for columns in edge.state.columns(task.resp, gap):
            task.network.net.scaler.set_spread(columns, objects.touch(edge.head, edge.tail))


class DqnLearner(_Gradient):
    name = "dqn"
    output = "values"
    off_policy = True
    behavior_policies = ALL_POLICIES


class _OnPolicy(_Gradient):
    """Learners that can learn only from actions drawn from their current policy."""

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

    output = "position"
    off_policy = True

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        is_lowest = isinstance(objective, EdgeKind) and not objective.stands_on
        return () if is_lowest else NETWORK_FORMS

    def state_forms(
        self, objective: Objective, hypothesis: Hypothesis, objects: Sequence[str]
    ) -> Parts:
        if not (below := hypothesis.below):
            raise UsageError("This learner steers the options of a motion edge, and there is none.")
        return [(below.stack()[0].head, "bounds")]


class DdpgLearner(_Steering):
    name = "ddpg"


class Td3Learner(_Steering):
    name = "td3"


class SacLearner(_Steering):
    name = "sac"

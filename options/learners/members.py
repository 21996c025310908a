"""Trying the members of a population, each in a game of its own, on any worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from object_recognition.objects import Objects
from object_recognition.tracker import Tracker
from options.behavior import behavior_policies
from options.curve import Episode
from options.edge import Edge
from options.executor import Executor
from options.learners.practice import Practice
from options.models.network import NetworkModel
from options.multi_option import MultiOption
from options.task import EdgeTask
from options.threads import use_one_thread
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.game import Game
from rollouts.storage.recorder import Step

MEMBERS, MEMBER_STEPS = 8, 120
GENERATION = MEMBERS * MEMBER_STEPS
"""Under the 1,000 steps that an interruption may lose."""


class Transition(NamedTuple):
    observation: np.ndarray
    action: int
    reward: float
    following: np.ndarray
    terminated: bool
    truncated: bool


@dataclass(frozen=True)
class Tryout:
    """A job: `edge.options` is the member."""

    env: EnvSettings
    objects: Objects
    edge: Edge
    seed: int
    behavior_policy: str
    epsilon: float


@dataclass
class Outcome:
    steps: list[Step] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)

    @property
    def fitness(self) -> float:
        return sum(transition.reward for transition in self.transitions)


def try_members(task: EdgeTask, vectors: Sequence[np.ndarray], epsilon: float) -> list[Outcome]:
    """Play a generation's weights. All start from the same seed, so that luck cancels out."""
    seed, ledger = int(task.rng.integers(1 << 31)), task.game.ledger
    assert ledger and task.settings.behavior_policy
    members = (MultiOption.of(task.network.with_parameters(vector)) for vector in vectors)
    objects, behavior = task.watcher.objects, task.settings.behavior_policy
    jobs = [
        Tryout(task.env, objects, replace(task.edge, options=member), seed, behavior, epsilon)
        for member in members
    ]
    task.new_game()
    ledger.charge(len(jobs) * MEMBER_STEPS)
    outcomes = list(task.workers.map(play_member, jobs, lambda: ledger.overrun(MEMBER_STEPS)))
    for outcome in outcomes:
        for episode in outcome.episodes:
            task.curve.add_episode(episode)
        for step in outcome.steps:  # recorded as the run's own
            for listener in task.game.listeners:
                listener(step)
    seen = np.array([t.observation for outcome in outcomes for t in outcome.transitions])
    task.scaling.update(seen[:, task.network.num_options :])
    return outcomes


def play_member(job: Tryout) -> Outcome:
    use_one_thread()
    model, outcome, rng = job.edge.trained_options.model, Outcome(), np.random.default_rng(job.seed)
    assert isinstance(model, NetworkModel)
    behave, whims = behavior_policies[job.behavior_policy], rng.spawn(1)[0]
    with make_env(job.env) as env:
        game = Game(env, job.seed)
        game.listeners.append(outcome.steps.append)
        executor = Executor(Tracker(job.objects, job.edge.objects), job.edge, rng)
        executor.observe(game.frame)
        practice = Practice(game, executor, model, outcome.episodes.append)
        observation, _ = practice.reset()
        for left in reversed(range(MEMBER_STEPS)):
            choice = model.choose_for(observation[None, model.num_options :])
            action = int(behave(choice, whims, job.epsilon)[practice.current.option, 0])
            following, reward, terminated, truncated, _ = practice.step(action)
            truncated = not terminated and (truncated or not left)
            outcome.transitions.append(
                Transition(observation, action, reward, following, terminated, truncated)
            )
            observation = practice.reset()[0] if left and (terminated or truncated) else following
    return outcome

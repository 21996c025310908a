"""Trying the members of a population, each in a game of its own, on any worker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from object_recognition.objects import Objects
from options.approximators.network import NetworkModel
from options.edge import Edge
from options.learners.settings import PopulationSettings
from options.multi_option import MultiOption
from options.play.executor import Executor, TrackedGame
from options.play.monitor import Episode
from options.play.proxy import ProxyEnvironment
from options.play.threads import one_thread
from options.training.behavior import behavior_policies
from options.training.task import EdgeTask
from options.training.wrappers import MultiOptionEnv
from rollouts.envs.collector import Transition, collect
from rollouts.envs.game import Game
from rollouts.envs.recipe import EnvRecipe
from rollouts.storage.steps import Step


@dataclass(frozen=True)
class MemberJob:
    """All that a worker needs to play one agent of a member. Its weights are in `edge.options`."""

    env: EnvRecipe
    objects: Objects
    edge: Edge
    seed: int
    behavior_policy: str
    epsilon: float


@dataclass
class MemberResult:
    steps: list[Step] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)

    @property
    def fitness(self) -> float:
        return sum(transition.reward for transition in self.transitions)


Play = Callable[[Sequence[MemberJob]], list[MemberResult]]
"""Plays one member, given a job for each of its agents, and returns a result for each."""


def generations(task: EdgeTask, steps: int) -> Iterator[None]:
    """Yield once for each whole generation that fits into `steps` more steps of the ledger."""
    last = task.ledger.spent + steps
    while task.ledger.spent + task.settings[PopulationSettings].generation_steps <= last:
        yield


def try_members(
    tasks: Sequence[EdgeTask],
    members: Sequence[Sequence[np.ndarray]],
    epsilon: float,
    play: Play,
) -> list[list[MemberResult]]:
    """Play, charge and record a generation, and return each member's result for each agent.

    There is a task for each agent, and a member holds weights for each. All members start from the
    same seed, so that luck cancels out.
    """
    first = tasks[0]
    seed, steps = int(first.rng.integers(1 << 31)), first.settings[PopulationSettings].member_steps
    by_agent = zip(tasks, zip(*members, strict=True), strict=True)
    jobs = list(zip(*(_jobs(*agent, seed, epsilon) for agent in by_agent), strict=True))
    first.tracked.restart()
    first.ledger.charge(len(jobs) * steps)
    played = list(first.workers.map(play, jobs, lambda: first.ledger.overrun(steps)))
    for task, results in zip(tasks, zip(*played, strict=True), strict=True):
        for result in results:
            last = result.transitions[-1]
            result.transitions[-1] = last._replace(truncated=not last.terminated)
            for episode in result.episodes:
                task.curve.add_episode(episode)
            for step in result.steps:  # recorded as the run's own
                task.game.publish(step)
        seen = np.array([t.observation for result in results for t in result.transitions])
        task.network.net.scaler.update(seen[:, task.network.num_options :])
    return played


def _jobs(
    task: EdgeTask, vectors: Sequence[np.ndarray], seed: int, epsilon: float
) -> list[MemberJob]:
    """Make one agent's job for each member's weights."""
    behavior = task.config.behavior_policy
    assert behavior
    members = (MultiOption.of(task.network.with_parameters(vector)) for vector in vectors)
    edges = (replace(task.edge, options=member) for member in members)
    env, objects = EnvRecipe.of(task.env), task.data.objects.on_cpu()
    return [MemberJob(env, objects, edge, seed, behavior, epsilon) for edge in edges]


def play_alone(jobs: Sequence[MemberJob]) -> list[MemberResult]:
    """Play a member that is a single agent, in episodes of its options."""
    (job,) = jobs
    model, result, rng = job.edge.model, MemberResult(), np.random.default_rng(job.seed)
    assert isinstance(model, NetworkModel)
    behave, action_rng = behavior_policies[job.behavior_policy], rng.spawn(1)[0]

    def act(observation: np.ndarray) -> int:
        choice = model.choose_for(observation[None, model.num_options :])
        return int(behave(choice, action_rng, job.epsilon)[proxy.option, 0])

    with one_thread(), job.env.make() as env:
        executor = Executor(job.edge.tracker(job.objects), job.edge, rng)
        tracked = TrackedGame(Game(env, job.seed), executor)
        tracked.game.listeners.append(result.steps.append)
        proxy = ProxyEnvironment(
            tracked, range(model.num_options), on_episode=result.episodes.append
        )
        steps = job.edge.settings[PopulationSettings].member_steps
        result.transitions += collect(MultiOptionEnv(proxy, model), act, steps)
    return [result]

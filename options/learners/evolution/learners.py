"""The learners that keep a population: CMA-ES, and evolutionary reinforcement learning."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from options.approximators.network import NetworkModel
from options.learners.evolution.members import (
    MemberResult,
    Play,
    generations,
    play_alone,
    try_members,
)
from options.learners.settings import PopulationSettings
from options.multi_option import MultiOption
from options.objective import Objective
from options.settings import NetworkSettings
from options.training.behavior import ALL_POLICIES
from options.training.learner import NETWORK_FORMS, Learner
from options.training.task import EdgeTask
from options.training.wrappers import MultiOptionEnv
from rollouts.settings import Settings

if TYPE_CHECKING:
    from options.learners.sb3.agent import Agent

OPTION_SCALE = 0.05
"""cmaes: the spread of one option's weights, relative to the weights that all options share."""
BIAS_SCALE = 0.35
"""cmaes: the spread of the biases, relative to the weights that all options share."""
MAX_COVARIED = 300
"""cmaes: with more weights than this, only the diagonal of the covariance is adapted."""
FIRST_SPREAD = 0.02
"""erl: the standard deviation of the first members' weights around the DQN's."""
FIRST_EPSILON = 0.5
"""erl: the chance of a random action in the first generation."""
ELITES = 2
"""erl: the number of best members that survive a generation without mutation."""
JOIN_EVERY = 2
"""erl: generations between two copies of the DQN's weights into the population."""


class _PopulationLearner(Learner):
    def min_steps(self, settings: Settings) -> int:
        return settings[PopulationSettings].generation_steps


class CmaesLearner(_PopulationLearner):
    """The `cmaes` package searches the weights. The model that comes out is the mean member."""

    behavior_policies = ("esp", "egp")

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        return "population", "linear", "fourier", "basic"

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        from cmaes import CMA, SepCMA

        options = task.new_options()
        model, config = task.network, task.settings[PopulationSettings]
        # Above the lowest edge the options differ little, so each one's own weights vary less.
        scales = _scales(model, OPTION_SCALE if task.edge.below else 1)
        stored = model.progress
        mean = model.get_parameters() / scales
        sigma = float(stored.get("sigma", config.first_sigma))
        seed = int(task.rng.integers(1 << 31))
        search = (CMA if len(mean) <= MAX_COVARIED else SepCMA)(
            mean, sigma, seed=seed, population_size=config.members
        )
        search._C = stored.get("covariance", search._C)  # the package keeps its state by pickle
        for _ in generations(task, steps):
            points = [search.ask() for _ in range(config.pairs)]
            points += [2 * search._mean - point for point in points]  # mirrored pairs cancel noise
            results = try_members([task], [[point * scales] for point in points], 0, play_alone)
            search.tell([(p, -o.fitness) for p, (o,) in zip(points, results, strict=True)])
            if not np.isfinite([*search._mean, search._sigma, search._C.sum()]).all():
                task.say("CMA-ES reached NaN, and stops early with its last good mean.")
                break
            model.set_parameters(search._mean * scales)
            model.progress = {"sigma": np.array(search._sigma), "covariance": search._C.copy()}
            task.checkpoint(options)
        return options


def _scales(model: NetworkModel, option_scale: float) -> np.ndarray:
    """Return the (weights,) search scale of each weight. A body's weights stay near their initial
    size."""
    net = model.net
    head = np.full((net.head.out_features, 1 + net.options, net.features), option_scale, float)
    head[:, 0], head[:, 0, -1] = 1, BIAS_SCALE
    body = [np.full(p.numel(), 0.1 / p.shape[-1] ** 0.5) for p in net.body.parameters()]
    return np.concatenate([*body, head.ravel(), np.full(net.head.out_features, BIAS_SCALE)])


class ErlLearner(_PopulationLearner):
    """A population of Q-networks and a DQN learner play side by side, into one replay buffer.

    The best members survive and have mutated children. The result is the member whose lineage has
    the best average fitness, or the DQN if that is better.
    """

    behavior_policies = ALL_POLICIES

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        return *NETWORK_FORMS, "population"

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        from options.learners.sb3.agent import Agent  # slow to import

        options = task.new_options("values")
        evolve([task], [Agent("dqn", task, MultiOptionEnv.of(task), steps)], steps, play_alone)
        return options


def evolve(tasks: Sequence[EdgeTask], learners: Sequence["Agent"], steps: int, play: Play) -> None:
    """Run the loop of `erl`, with one task and one DQN learner for each agent. A member holds
    weights for every agent."""

    def learned() -> np.ndarray:
        return np.concatenate([learner.vector() for learner in learners])

    task, model, rng = tasks[0], tasks[0].network, tasks[0].rng
    config = task.settings[PopulationSettings]
    ends = np.cumsum([len(a.vector()) for a in learners])
    first = learned() + rng.normal(0, FIRST_SPREAD, (config.members - 1, ends[-1]))
    members = model.progress.get("members", first.astype(np.float32))
    merits = model.progress.get("merits", np.zeros(config.members))  # the DQN's merit is last
    generation = int(model.progress.get("generation", 0))
    for _ in generations(task, steps):
        players = np.vstack([members, learned()])
        epsilon = task.settings[NetworkSettings].epsilon if generation else FIRST_EPSILON
        results = try_members(tasks, [np.split(one, ends[:-1]) for one in players], epsilon, play)
        fitness = np.array([sum(result.fitness for result in team) for team in results])
        # A merit is a moving average of fitness above the mean, which children inherit.
        merits = (merits + fitness - fitness.mean()) / 2
        for index, learner in enumerate(learners):
            _replay(learner, [team[index] for team in results], task.settings)
        players[-1] = learned()
        generation += 1
        champion = players[merits.argmax() if generation > JOIN_EVERY else -1]
        members, merits = _breed(
            players, merits, generation % JOIN_EVERY == 0, config.mutation, rng
        )
        model.progress |= {"members": members, "merits": merits}
        model.progress["generation"] = np.array(generation)
        for each, learner, weights in zip(
            tasks, learners, np.split(champion, ends[:-1]), strict=True
        ):
            learner.store()
            each.network.set_parameters(weights)
            each.checkpoint(each.edge.trained_options)


def _replay(agent: "Agent", results: list[MemberResult], settings: Settings) -> None:
    """Put everyone's steps into the learner's buffer, and train as if it had taken them."""
    dqn = agent.algorithm
    for step in (transition for result in results for transition in result.transitions):
        info = {"TimeLimit.truncated": step.truncated}
        arrays = step.observation, step.next_observation, step.action, step.reward, step.done
        dqn.replay_buffer.add(*(np.array([value]) for value in arrays), [info])
    interval = dqn.target_update_interval
    for _ in range(max(settings[PopulationSettings].generation_steps // interval, 1)):
        dqn.train(max(interval // dqn.train_freq.frequency, 1), dqn.batch_size)
        dqn.q_net_target.load_state_dict(dqn.q_net.state_dict())


def _breed(
    players: np.ndarray,
    merits: np.ndarray,
    join: bool,
    mutation: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Select by tournament and mutate. Returns the next members and their merits.

    `players` is (members, weights), with the DQN last. If `join` is set, the DQN replaces a child.
    """
    ranked = np.argsort(-merits[:-1])
    elites = min(ELITES, len(players) - 2)
    tournaments = rng.integers(len(ranked), size=(len(ranked) - elites, 2)).min(axis=1)
    parents = ranked[[*range(elites), *tournaments]]
    if join:
        parents[-1] = len(players) - 1
    members = players[parents]
    children = members[elites:-1] if join else members[elites:]
    children *= 1 + mutation * rng.standard_normal(children.shape, np.float32)
    return members, np.append(merits[parents], merits[-1])

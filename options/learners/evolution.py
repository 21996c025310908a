"""The learners that keep a population: CMA-ES, and evolutionary reinforcement learning."""

from typing import TYPE_CHECKING

import numpy as np

from options.behavior import EPSILON
from options.learner import NETWORK_FORMS, Learner
from options.learners.gradient import SETTINGS, make_agent
from options.learners.members import GENERATION, MEMBERS, Outcome, try_members
from options.learners.practice import Practice
from options.models.network import NetworkModel
from options.multi_option import MultiOption
from options.task import EdgeTask

if TYPE_CHECKING:
    from options.learners.agent import Agent

FIRST_SIGMA = 3.0
"""Of the weights, whose outputs are log probabilities."""
OWN_SHARE = 0.05
"""On a contact edge the options differ little, so each one's own weights are searched this much
more finely than those that they share."""
BIAS_SHARE = 0.35
"""Likewise for the biases, of which each action has two."""
MAX_COVARIED = 300
"""With more weights than this, only their variances are adapted."""

ELITES = 2
MUTATION = 0.1
"""A child's weights differ from its parent's by this share."""
JOIN_EVERY = 2
"""Generations after which the gradient learner takes the place of the worst member."""


class CmaesLearner(Learner):
    """The `cmaes` package searches the weights. The model that comes out is the mean member."""

    behavior_policies = ("esp", "egp")

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return "population", "linear", "fourier", "basic"

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        from cmaes import CMA, SepCMA

        options, model = task.new_options(), task.network
        scales, stored = _scales(model, OWN_SHARE if task.edge.below else 1), model.progress
        mean, sigma = model.get_parameters() / scales, float(stored.get("sigma", FIRST_SIGMA))
        seed = int(task.rng.integers(1 << 31))
        search = (CMA if len(mean) <= MAX_COVARIED else SepCMA)(
            mean, sigma, seed=seed, population_size=MEMBERS
        )
        search._C = stored.get("covariance", search._C)  # the package keeps its state by pickle
        for _ in task.rounds(steps, GENERATION):
            points = [search.ask() for _ in range(MEMBERS // 2)]
            points += [2 * search._mean - point for point in points]  # mirrored pairs cancel noise
            outcomes = try_members(task, [point * scales for point in points], epsilon=0)
            search.tell([(p, -o.fitness) for p, o in zip(points, outcomes, strict=True)])
            if not np.isfinite([*search._mean, search._sigma, search._C.sum()]).all():
                break  # keep the last good mean
            model.set_parameters(search._mean * scales)
            model.progress = {"sigma": np.array(search._sigma), "covariance": search._C.copy()}
            task.checkpoint(options)
        return options


def _scales(model: NetworkModel, own_share: float) -> np.ndarray:
    """(weights,): how widely each is searched. Those of a body keep to their first size."""
    net = model.net
    head = np.full((net.head.out_features, 1 + net.options, net.features), own_share, float)
    head[:, 0], head[:, 0, -1] = 1, BIAS_SHARE
    body = [np.full(p.numel(), 0.1 / p.shape[-1] ** 0.5) for p in net.body.parameters()]
    return np.concatenate([*body, head.ravel(), np.full(net.head.out_features, BIAS_SHARE)])


class ErlLearner(Learner):
    """A population of Q-networks and a DQN learner play side by side, into one replay buffer.

    The best members stay and have mutated children. What comes out is the member whose line has
    done best, or the learner if that has done better.
    """

    behavior_policies = ("egq", "egp", "esq", "esp")

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return *NETWORK_FORMS, "population"

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        options, model, rng = task.new_options("values"), task.network, task.rng
        practice = Practice(task.game, task.executor, model, task.curve.add_episode)
        agent = make_agent("dqn", task, practice, model, steps)
        first = agent.vector() + rng.normal(0, 0.02, (MEMBERS - 1, len(agent.vector())))
        members = model.progress.get("members", first.astype(np.float32))
        merits = model.progress.get("merits", np.zeros(MEMBERS))  # the learner's is the last
        generation = int(model.progress.get("generation", 0))
        for _ in task.rounds(steps, GENERATION):
            players = np.vstack([members, agent.vector()])
            outcomes = try_members(task, list(players), EPSILON if generation else 0.5)
            fitness = np.array([outcome.fitness for outcome in outcomes])
            merits = (merits + fitness - fitness.mean()) / 2
            _replay(agent, outcomes)
            players[-1], generation = agent.vector(), generation + 1
            champion = players[merits.argmax() if generation > JOIN_EVERY else -1]
            members, merits = _breed(players, merits, generation % JOIN_EVERY == 0, rng)
            agent.store()
            model.set_parameters(champion)
            model.progress |= {"members": members, "merits": merits}
            model.progress["generation"] = np.array(generation)
            task.checkpoint(options)
        return options


def _replay(agent: "Agent", outcomes: list[Outcome]) -> None:
    """Put everyone's steps into the learner's buffer, and train as if it had taken them."""
    dqn, settings = agent.algorithm, SETTINGS["dqn"]
    for step in (transition for outcome in outcomes for transition in outcome.transitions):
        ends, info = step.terminated or step.truncated, {"TimeLimit.truncated": step.truncated}
        arrays = step.observation, step.following, step.action, step.reward, ends
        dqn.replay_buffer.add(*(np.array([value]) for value in arrays), [info])
    for _ in range(GENERATION // (interval := settings["target_update_interval"])):
        dqn.train(interval // settings["train_freq"], settings["batch_size"])
        dqn.q_net_target.load_state_dict(dqn.q_net.state_dict())


def _breed(
    players: np.ndarray, merits: np.ndarray, join: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The next members and merits, from (MEMBERS, weights) players of which the learner is last."""
    ranked = np.argsort(-merits[:-1])
    tournaments = rng.integers(len(ranked), size=(len(ranked) - ELITES, 2)).min(axis=1)
    parents = ranked[[*range(ELITES), *tournaments]]
    if join:
        parents[-1] = len(players) - 1
    members = players[parents]
    children = members[ELITES : len(members) - join]
    children *= 1 + MUTATION * rng.standard_normal(children.shape, np.float32)
    return members, np.append(merits[parents], merits[-1])

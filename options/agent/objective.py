"""`ScoreObjective`: the game's score, which the agent on top of the chain maximises."""

from collections.abc import Sequence

import numpy as np

from options.agent.settings import ScoreSettings
from options.budget import AgentAllowance
from options.edge import Agent, Edge, Hypothesis, topmost
from options.kind import kind_of
from options.objective import Objective
from options.play.monitor import Command, Ending, Episode, Monitor
from options.state import LAST_ACTION, Parts
from rewards.base import last_reward
from rewards.scale import squash
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION, REWARD


class ScoreMonitor(Monitor):
    """Follows an agent, whose episode is a whole game and whose reward is the game's own."""

    mode = -1

    def ending(self, elapsed: int) -> Ending | None:
        return None

    def next_command(self, fixed: Command | None) -> Command:
        """The agent's model chooses an option of an edge below, which then runs to its end."""
        return self.executor.decide(Command(self.edge.name))

    def reward(self, command: Command, game_reward: float) -> float:
        reward = self.edge.rewards[0]
        return last_reward(reward, reward.compute_reward(np.array([[game_reward]])))

    def shaped(self, reward: float, command: Command) -> float:
        return float(squash(np.array(reward / self.edge.reward_unit)))

    def episode(self, command: Command, total_reward: float) -> Episode:
        return Episode(total_reward, None, None)


class ScoreObjective(Objective):
    """The objective of an `Agent`. It needs no evidence, and is judged by its games alone."""

    form = ScoreReward.form
    edge_type = Agent
    single_head = False
    default_learner = "race"
    planner_stack = 4
    network_stack = 2  # positions show no motion by themselves
    monitor = ScoreMonitor
    allowance = AgentAllowance
    section = ScoreSettings

    def network_state(self, hypothesis: Hypothesis, objects: Sequence[str], model: str) -> Parts:
        """A network sees the position and presence of every object."""
        return [(name, "multifull") for name in objects]

    def small_state(self, parts: Parts) -> Parts:
        return parts

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        """The state for the strategies that the edges below offer, with their planners' own states.

        A motion edge offers none, and the value net brings a state of its own.
        """
        lower = hypothesis.lower_edges()
        if hypothesis.depth < 3:
            objects = [edge.head for edge in lower]
        planned = [edge for edge in lower if kind_of(edge).lends_planner(edge)]
        borrowed = [part for edge in planned for part in edge.state.forms]
        return [*self.network_state(hypothesis, objects, ""), *borrowed, LAST_ACTION]


def agent_on(edges: Sequence[Edge]) -> Hypothesis:
    """An agent that may use all the `edges`. Its tail is the head of the deepest, or `Action`."""
    tail = max(edges, key=lambda edge: edge.depth).head if edges else ACTION
    return Hypothesis(REWARD, (tail,), topmost(edges))

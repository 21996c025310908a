"""`ScoreKind`: the edge into `Reward`, which uses the rest of the chain to play for the score."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from object_recognition.objects import Objects
from options.edge import Edge, Hypothesis, topmost
from options.kind import EdgeKind
from options.kinds.score.settings import ScoreSettings
from options.play.monitor import Command, Ending, Episode, Monitor
from options.record import OptionStats
from options.state import LAST_ACTION, Parts
from options.training.budget import FinalAllowance
from options.training.task import EdgeTask
from rewards import Reward
from rewards.base import last_reward
from rewards.scale import squash
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION, REWARD
from rollouts.tracks import Tracks


class ScoreMonitor(Monitor):
    """An episode is a game."""

    mode = -1

    def ending(self, elapsed: int) -> Ending | None:
        return None

    def next_command(self, fixed: Command | None) -> Command:
        """Its model chooses an option below, which then runs to its end."""
        return self.executor.decide(Command(self.edge.name))

    def reward(self, command: Command, game_reward: float) -> float:
        reward = self.edge.rewards[0]
        return last_reward(reward, reward.compute_reward(np.array([[game_reward]])))

    def shaped(self, reward: float, command: Command) -> float:
        return float(squash(np.array(reward / self.edge.reward_unit)))

    def episode(self, command: Command, total_reward: float) -> Episode:
        return Episode(total_reward, None, None)


class ScoreKind(EdgeKind):
    form = ScoreReward.form
    single_head = False
    final = True
    default_learner = "race"
    planner_stack = 4
    network_stack = 2  # positions show no motion by themselves
    monitor = ScoreMonitor
    allowance = FinalAllowance
    section = ScoreSettings

    def heads(self, objects: Objects) -> list[str]:
        return [REWARD]

    def fits(self, head: str, lower_forms: Collection[str]) -> bool:
        return head == REWARD

    def candidates(self, objects: Objects, kept: Sequence[Edge]) -> Iterator[Hypothesis]:
        """It uses every kept edge, and is named after the deepest; with none, after `Action`."""
        tail = max(kept, key=lambda edge: edge.depth).head if kept else ACTION
        yield Hypothesis(REWARD, (tail,), topmost(kept))

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> None:
        return None

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        return [ScoreReward()]

    def network_state(self, hypothesis: Hypothesis, objects: Sequence[str], model: str) -> Parts:
        return [(name, "multifull") for name in objects]

    def small_state(self, parts: Parts) -> Parts:
        return parts

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        """For the strategies that the edges below offer, with their planners' own states. A motion
        edge offers none, and the value net brings a state of its own."""
        if hypothesis.depth < 3:
            objects = [edge.head for edge in hypothesis.lower_edges()]
        lower = [edge for edge in hypothesis.lower_edges() if edge.kind.forecaster(edge)]
        borrowed = [part for edge in lower for part in edge.state.forms]
        return [*self.network_state(hypothesis, objects, ""), *borrowed, LAST_ACTION]

    def measure(self, task: EdgeTask, steps: int) -> None:
        """Its learners measure as they go."""

    def option_stats(self, task: EdgeTask, since: int) -> list[OptionStats]:
        return []

    def outcomes(self, edge: Edge, tracks: Tracks) -> np.ndarray:
        """Every step shows its one option at work."""
        return np.zeros(len(tracks), int)

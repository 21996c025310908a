"""`HopKind`: `Action->Paddle`, for a player whose moves no single step shows."""

import numpy as np

from changepoint.hops import hop_evidence
from changepoint.interaction import Evidence
from object_recognition.objects import Objects
from options.edge import Edge, Hypothesis
from options.kinds.hop.monitor import HopMonitor
from options.kinds.hop.planner import HopPlanner, fit_hops, hop_reward
from options.kinds.hop.trials import try_actions, try_hops
from options.kinds.motion.kind import MotionKind
from options.multi_option import MultiOption
from options.training.task import EdgeTask
from rewards import HopReward, Reward
from rewards.hop_reward import REST, hop_rewards
from rollouts.tracks import Tracks

MIN_LENGTH = 2.0
"""A move of up to this many pixels is never a hop."""
MAX_PROBE_STEPS = 1200
"""The most steps in which the planner tries the actions, before it picks one for each option."""


class HopKind(MotionKind):
    form = HopReward.form
    backs_up = MotionKind.form
    statistic = "standard errors"
    planner = HopPlanner
    monitor = HopMonitor

    def heads(self, objects: Objects) -> list[str]:
        """Only the player: over several steps, whatever chases it seems to obey the actions too."""
        return [objects.player] if objects.player else []

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        path, least = tracks.path(hypothesis.head), _min_length(objects, hypothesis.head)
        return hop_evidence(tracks.actions, path, tracks.starts, least, self.settings)

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        return hop_rewards(tracks, hypothesis.head, _min_length(objects, hypothesis.head))

    def probe(self, task: EdgeTask, steps: int) -> int:
        before = task.ledger.spent
        try_actions(task, min(steps, MAX_PROBE_STEPS))
        return task.ledger.spent - before

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> HopPlanner:
        return fit_hops(task)

    def measure(self, task: EdgeTask, steps: int) -> None:
        try_hops(task, steps)

    def compare(
        self, task: EdgeTask, control: list[float], steps: int
    ) -> tuple[list[float], list[float]]:
        """Compare how often each hop comes when it is asked for, and when rest is asked for."""
        num_hops = len(task.edge.rewards) - 1
        treated = [float(t.mode == t.option) for t in task.trials if t.option != REST]
        unasked = [t.mode > REST for t in task.trials if t.option == REST]
        return treated, [hopped / num_hops for hopped in unasked]

    def outcomes(self, edge: Edge, tracks: Tracks) -> np.ndarray:
        """Credit each hop to the step that began it, and not to the later one that shows it."""
        return np.roll(super().outcomes(edge, tracks), 1 - hop_reward(edge).span)


def _min_length(objects: Objects, head: str) -> float:
    """The pixels by which an object's centre may shift when it only changes its pose."""
    return max(min(objects.sizes[head]) / 2, MIN_LENGTH)

"""`BlockKind`: an edge such as `Ball->Block`, whose one option hits a chosen block."""

from collections.abc import Sequence

import numpy as np

from changepoint.interaction import CLEAR_Z, Evidence, removal_evidence, trial_evidence
from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.approximators.preferences import Preferences
from options.budget import AimAllowance, growing_rounds
from options.edge import Edge, Hypothesis
from options.kind import EdgeKind
from options.kinds.block.monitor import BlockMonitor
from options.kinds.block.planner import AimPlanner, fit_aim
from options.kinds.block.settings import BlockSettings
from options.kinds.bounce.arrival import bounce_reward_of
from options.multi_option import MultiOption
from options.record import OptionStats
from options.state import Parts, motion_parts
from options.training.task import EdgeTask
from rewards import BlockReward, BounceReward, Reward
from rewards.block_reward import span_of
from rollouts.tracks import Tracks, differences

FIRST_ROUND = 3600
"""Steps that the planner plays before it is first fitted again. Hits are few."""


class BlockKind(EdgeKind):
    form = BlockReward.form
    stands_on = (BounceReward.form,)
    statistic = "vanishings beside the tail"
    single_head = False
    default_learner = "mpc"
    planner = AimPlanner
    strategy_models = (Preferences,)
    monitor = BlockMonitor
    allowance = AimAllowance
    section = BlockSettings

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        head, path = hypothesis.head, tracks.path(hypothesis.tail)
        standing = tracks.attributes[:, tracks.instances(head)]
        steps, blocks = np.nonzero(differences(standing, tracks.starts) < 0)
        speed = np.quantile(np.nan_to_num(np.abs(differences(path, tracks.starts))), 0.9, axis=0)
        near = objects.touch(head, hypothesis.tail) + speed + 1
        return removal_evidence(
            steps, objects.grids[head].places[blocks], path, near, self.settings
        )

    def objection(
        self,
        tracks: Tracks,
        objects: Objects,
        hypothesis: Hypothesis,
        evidence: Evidence,
        siblings: Sequence[tuple[Edge, Evidence]],
    ) -> str | None:
        assert hypothesis.below
        if hypothesis.below.num_choices == 1:
            return f"{hypothesis.below.name} has one option, and so cannot aim"
        return None

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        assert hypothesis.below
        places = objects.grids[hypothesis.head].places
        contact = bounce_reward_of(hypothesis.below).contact
        return [BlockReward(hypothesis.head, hypothesis.tail, places, contact)]

    def network_state(self, hypothesis: Hypothesis, objects: Sequence[str], model: str) -> Parts:
        assert hypothesis.below
        ball, paddle = hypothesis.tail, hypothesis.below.tail
        blocks = hypothesis.head, "multifull" if model == "attention" else "bin"
        return [(ball, "bounds"), (ball, "vel"), (paddle, "bounds"), blocks]

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        return [*motion_parts(hypothesis.tail), (hypothesis.head, "bin")]

    def rounds(self, steps: int) -> list[int]:
        return growing_rounds(steps, FIRST_ROUND)

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> AimPlanner:
        return fit_aim(task)

    def option_stats(self, task: EdgeTask, since: int) -> list[OptionStats]:
        """Count the trials of training too, since hits are rare. Only a hit on the very block that
        was asked for is a success."""
        if not task.trials:
            return [OptionStats(0, 0)]
        span = span_of(task.edge.rewards[0].get_possible_parameters())
        distances = span * (1 - np.array([(trial.payoff, trial.chance) for trial in task.trials]))
        successes = int((distances[:, 0] < 1e-6).sum())
        off, by_chance = distances.mean(axis=0).tolist()
        gain = trial_evidence(-distances[:, 0], -distances[:, 1], self.settings)
        return [OptionStats(len(distances), successes, None, off, by_chance, gain.z > CLEAR_Z)]

    def compare(
        self, task: EdgeTask, control: list[float], steps: int
    ) -> tuple[list[float], list[float]]:
        """Compare the reward of each hit with its mean reward over all the standing blocks that
        could have been the goal."""
        return [t.payoff for t in task.trials], [t.chance or 0 for t in task.trials]

    def strategies(self, task: EdgeTask, edge: Edge) -> dict[str, OptionModel]:
        """Offer to aim at the standing block whose hits have earned the highest median reward.

        A block that was never hit gets the highest value of any. Ties go to the first block.
        """
        shown = edge.rewards[0].changes_in(task.data.tracks())
        steps, hits = np.flatnonzero(shown >= 0), shown[shown >= 0]
        earned = task.data.rollouts().rewards[np.maximum(steps[:, None] - [1, 2], 0)].max(axis=1)
        values = np.array(
            [np.median(earned[hits == k]) if k in hits else np.nan for k in range(edge.num_choices)]
        )
        values = np.nan_to_num(values, nan=np.nanmax([0, *values]))
        unit = np.abs(values[values != 0]).min() if values.any() else 1
        values = values / unit - 1e-6 * np.arange(len(values))
        presence = task.edge.state.columns(task.resp, (edge.head, "multifull"))[-1, 2::3]
        model = Preferences.of(task.resp, edge.name, values, presence)
        return {f"aim at the {edge.head} with the highest reward": model}

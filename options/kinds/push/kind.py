"""`PushKind`: an edge such as `Gripper->Block`, with one option for each direction of a push."""

from collections.abc import Sequence

import numpy as np

from changepoint.interaction import Evidence, push_evidence
from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.edge import Edge, Hypothesis
from options.kind import EdgeKind
from options.kinds.push.approach import Approach, approaches
from options.kinds.push.planner import PushModel, PushPlanner
from options.kinds.push.settings import PushSettings
from options.multi_option import MultiOption
from options.state import Parts
from options.training.task import EdgeTask
from rewards import BounceReward, ChangepointReward, PushReward, Reward
from rewards.push_reward import push_rewards
from rollouts.tracks import Tracks


class PushKind(EdgeKind):
    form = PushReward.form
    stands_on = (ChangepointReward.form,)
    supersedes = (BounceReward.form,)  # a pushed object also turns beside its tail
    statistic = "moves away from the tail"
    sets_pace = False  # one push after another would be quick, in whatever direction
    default_learner = "mpc"
    planner = PushPlanner
    strategy_models = (Approach,)
    section = PushSettings

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        head, tail = hypothesis.head, hypothesis.tail
        paths = tracks.path(head), tracks.position(tail)
        return push_evidence(*paths, tracks.starts, objects.touch(head, tail), self.settings)

    def useful_random_steps(self) -> int:
        return self.budget.max_random_steps

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        head, tail = hypothesis.head, hypothesis.tail
        return push_rewards(tracks, head, tail, objects.touch(head, tail), self.settings)

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        return [(hypothesis.tail, "bounds"), (hypothesis.head, "bounds")]

    def probe(self, task: EdgeTask, steps: int) -> int:
        """Run into the head from every side, since random play seldom shows every mode."""
        assert task.edge.below
        moving = task.edge.below.modes.headings.any(axis=1)
        steps = min(steps // 2, self.budget.first_round)
        task.probe(MultiOption.of(_planner(task, np.eye(task.edge.num_actions)[:, moving])), steps)
        return steps

    def rounds(self, steps: int) -> list[int]:
        """Play one round at most, which is all that the push planner needs."""
        return super().rounds(min(steps, self.budget.first_round))

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> PushPlanner:
        """Count, in hindsight, the mode of every push by the option below that made it."""
        edge, experience = task.edge, task.experience()
        assert edge.below
        shown = edge.rewards[0].changes_in(experience.tracks)[1:]
        known = (shown >= 0) & (experience.choices[:-1] >= 0)
        # As a prior, one push of each option moves the head in the tail's direction.
        counts = np.maximum(edge.below.modes.headings @ edge.modes.headings.T, 0) ** 4
        np.add.at(counts, (experience.choices[:-1][known], shown[known]), 1)
        counts[~edge.below.modes.headings.any(axis=1)] = 0
        return _planner(task, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def strategies(self, task: EdgeTask, edge: Edge) -> dict[str, OptionModel]:
        return approaches(task, edge)


def _planner(task: EdgeTask, chances: np.ndarray) -> PushPlanner:
    edge, path = task.edge, task.data.tracks().path(task.edge.tail)
    assert edge.below
    model = PushModel(
        edge.state.columns(task.resp, (edge.tail, "bounds"), (edge.head, "bounds"))[-1].reshape(
            2, 2
        ),
        np.round(edge.below.modes.velocities, 1),
        np.round(2 * np.nanquantile(path, [0.002, 0.998], axis=0)) / 2,
        task.data.objects.touch(edge.head, edge.tail),
        chances,
    )
    planner = PushPlanner(chances.shape[1], task.settings)
    planner.setup(int(task.resp.sum()), model)
    return planner

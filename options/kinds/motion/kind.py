"""`MotionKind`: an edge such as `Action->Paddle`, with one option for each direction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from changepoint.interaction import Evidence, beside, control_evidence
from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.budget import MotionAllowance
from options.edge import Edge, Hypothesis
from options.kind import FAILED, EdgeKind
from options.kinds.motion.monitor import MotionMonitor
from options.kinds.motion.planner import MotionPlanner, fit_motion
from options.kinds.motion.settings import MotionSettings
from options.kinds.motion.trials import try_motions
from options.multi_option import MultiOption
from options.record import OptionStats
from options.state import LAST_ACTION, Parts, motion_parts
from options.training.task import EdgeTask
from rewards import ChangepointReward, Reward
from rewards.changepoint_reward import motion_rewards
from rollouts.tracks import Tracks

MIN_DIRECT_SHARE = 0.5
"""An object is taken to follow another if its mutual information with the actions is below this
share of the highest among the kept motion edges."""


class MotionKind(EdgeKind):
    form = ChangepointReward.form
    statistic = "nats of information"
    default_learner = "mpc"
    planner: ClassVar[type[OptionModel]] = MotionPlanner
    monitor = MotionMonitor
    allowance = MotionAllowance
    section = MotionSettings

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        path = tracks.path(hypothesis.head)
        return control_evidence(tracks.actions, path, tracks.starts, self.settings)

    def objection(
        self,
        tracks: Tracks,
        objects: Objects,
        hypothesis: Hypothesis,
        evidence: Evidence,
        siblings: Sequence[tuple[Edge, Evidence]],
    ) -> str | None:
        """Reject an object that responds to the actions only by chasing or riding the player."""
        if not siblings:
            return None
        head, first = hypothesis.head, siblings[0][0].head
        touching = beside(tracks.position(head), tracks.position(first), objects.touch(head, first))
        rides = touching[tracks.attribute(head) != 0].mean() > 0.5
        strongest = max(found.observed for _, found in siblings)
        is_weak = evidence.observed < MIN_DIRECT_SHARE * strongest
        return "it only follows what the action moves" if rides or is_weak else None

    def shortfall(self, hypothesis: Hypothesis, evidence: Evidence) -> str:
        return f"{hypothesis.head}, as tracked, does not respond to the actions."

    def useful_random_steps(self) -> int:
        return self.budget.max_control_steps

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        return motion_rewards(tracks, hypothesis.head, self.settings)

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        return [*motion_parts(hypothesis.head), LAST_ACTION]

    def rounds(self, steps: int) -> list[int]:
        """Play no rounds, since random play has already shown what each action does."""
        return []

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> OptionModel:
        return fit_motion(task)

    def measure(self, task: EdgeTask, steps: int) -> None:
        try_motions(task, steps)

    def option_stats(self, task: EdgeTask, since: int) -> list[OptionStats]:
        return [replace(s, contacts=None) for s in super().option_stats(task, since)]

    def compare(
        self, task: EdgeTask, control: list[float], steps: int
    ) -> tuple[list[float], list[float]]:
        """Compare the successes of the moving options with a chance of 1 / (number of modes).

        The option that stays still is left out, since its success shows no control.
        """
        headings = task.edge.modes.headings
        treated = [float(t.mode == t.option) for t in task.trials if headings[t.option].any()]
        return treated, [1 / len(task.edge.rewards)] * len(treated)

    def outcomes(self, edge: Edge, tracks: Tracks) -> np.ndarray:
        """Count a step that shows no mode as a failure, since an option lasts one step."""
        shown = super().outcomes(edge, tracks)
        return np.where(shown < 0, FAILED, shown)

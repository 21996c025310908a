"""The default learner of an edge: its kind fits models in hindsight, and plans with them."""

from collections.abc import Sequence

from options.agent.objective import ScoreObjective
from options.edge import Hypothesis
from options.kind import EdgeKind, kind_of
from options.multi_option import MultiOption
from options.objective import Objective
from options.state import Parts
from options.training.behavior import ALL_POLICIES
from options.training.learner import Learner
from options.training.task import EdgeTask


class PlanningLearner(Learner):
    """A learner with models of its own, which read the state that the objective gives a planner."""

    trains_networks = False

    def state_forms(
        self, objective: Objective, hypothesis: Hypothesis, objects: Sequence[str]
    ) -> Parts:
        assert isinstance(objective, EdgeKind | ScoreObjective)
        return objective.planner_state(hypothesis, objects)


class MpcLearner(PlanningLearner):
    """Model-predictive control. Its models are fitted to all steps, so it needs no checkpoint."""

    behavior_policies = ALL_POLICIES

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        if isinstance(objective, EdgeKind) and objective.planner:
            return (objective.planner.form,)
        return ()

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Train straight through, for a user's own learner that builds on this one.

        The discovery loop plays these rounds itself, and reviews the objects between them.
        """
        training = PlannerTraining(task, steps)
        while training.play_round():
            pass
        return training.options


class PlannerTraining:
    """Fits a planner to all the steps so far, plays it for a round, and fits it again.

    Between two rounds the caller may refit the focus models and find the edge's modes again.
    """

    options: MultiOption
    """The latest planner, which is final once `play_round` has returned False."""

    def __init__(self, task: EdgeTask, steps: int) -> None:
        self._task, self._kind, self._steps = task, kind_of(task.edge), steps
        self._previous = task.resumed
        self._rounds: list[int] | None = None

    def play_round(self) -> bool:
        """Play the next round, the first of which may be a probe. Returns False if none is left."""
        task, kind = self._task, self._kind
        if self._rounds is None:
            probed = kind.probe(task, self._steps)
            self._rounds = kind.rounds(self._steps - probed)
            if probed:
                return True
        self.options = self._previous = MultiOption.of(kind.fit_planner(task, self._previous))
        if not self._rounds:
            return False
        task.play(self.options, self._rounds.pop(0), exploring=True)
        return True

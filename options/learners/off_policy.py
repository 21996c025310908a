"""The default learner of an edge whose option can share the value net."""

from collections.abc import Sequence

from options.agent.values.learner import ValueLearner
from options.agent.values.net import ValueNet
from options.agent.values.setup import SET
from options.edge import Hypothesis
from options.kinds import EventKind
from options.multi_option import MultiOption
from options.objective import Objective
from options.state import Parts
from options.training.learner import Learner
from options.training.shared import SharedEdge
from options.training.task import EdgeTask


class OffPolicyLearner(Learner):
    """Fits the option's values to all the run's steps, and so needs no checkpoint."""

    trains_networks = False

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        return (ValueNet.form,) if isinstance(objective, EventKind) else ()

    def state_forms(
        self, objective: Objective, hypothesis: Hypothesis, objects: Sequence[str]
    ) -> Parts:
        return [SET]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        event = SharedEdge(task.edge, kept=True)
        ValueLearner(task, [event], max(steps, 1)).play(steps)
        assert event.options
        return event.options

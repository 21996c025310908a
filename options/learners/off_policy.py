"""The default learner of an edge whose option can share the value net."""

from collections.abc import Sequence

from options.edge import Edge
from options.kinds import kind_class
from options.learners.values.learner import ValueLearner
from options.learners.values.net import ValueNet
from options.learners.values.setup import SET
from options.multi_option import MultiOption
from options.state import Parts
from options.training.learner import Learner
from options.training.shared import SharedEdge
from options.training.task import EdgeTask


class OffPolicyLearner(Learner):
    """It fits the option's values to all the run's steps, and so needs no checkpoint."""

    trains_networks = False

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return (ValueNet.form,) if kind_class(reward_form).shares_net else ()

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> Parts:
        return [SET]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        task.shared = [own := SharedEdge(task.edge, kept=True)]
        ValueLearner(task, max(steps, 1)).play(steps)
        assert own.options
        return own.options

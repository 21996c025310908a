"""`JointLearner`: what `maddpg` and `merl` have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from options.edge import Edge
from options.kinds import kind_class
from options.multi_option import MultiOption
from options.state import Parts
from options.training.learner import Learner
from options.training.task import EdgeTask


class JointLearner(Learner):
    """Each agent gets a network of its own, from its own state to the game's actions."""

    @abstractmethod
    def learn_jointly(self, tasks: Mapping[str, EdgeTask], steps: int) -> None:
        """Give each agent's `task.edge` its options, in at most `steps` steps of their game."""

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        self.learn_jointly({task.env.agent or "": task}, steps)
        return task.edge.trained_options

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return ("basic", "linear", "fourier", "attention") if kind_class(reward_form).final else ()

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> Parts:
        heads = [edge.head for edge in below.stack() if edge.kind.single_head] if below else []
        return [*((name, "vel") for name in heads), *((name, "prox") for name in heads[1:])]

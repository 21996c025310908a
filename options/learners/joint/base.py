"""`JointLearner`: what `maddpg` and `merl` have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from options.agent.objective import ScoreObjective
from options.edge import Hypothesis
from options.multi_option import MultiOption
from options.objective import Objective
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

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        is_agent = isinstance(objective, ScoreObjective)
        return ("basic", "linear", "fourier", "attention") if is_agent else ()

    def state_forms(
        self, objective: Objective, hypothesis: Hypothesis, objects: Sequence[str]
    ) -> Parts:
        below = hypothesis.below
        heads = [edge.head for edge in below.stack() if edge.kind.single_head] if below else []
        return [*((name, "vel") for name in heads), *((name, "prox") for name in heads[1:])]

"""`Learner`: the seam where a way of training an edge plugs in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

from options.approximators.base import OptionModel
from options.edge import Hypothesis
from options.multi_option import MultiOption
from options.objective import Objective
from options.state import Parts
from options.training.task import EdgeTask
from rollouts.settings import Settings

NETWORK_FORMS = ("basic", "linear", "fourier", "tabular", "attention", "image")


class Learner(ABC):
    """Takes an edge's task and a budget, and gives a `MultiOption`. Only `learn` is required.

    The rest says what it can work with, so that any other choice is refused before a step is spent.
    """

    behavior_policies: ClassVar[tuple[str, ...]] = ()
    """The behaviour policies that the learner can explore with. The first is its default, unless it
    is a planner."""
    trains_networks: ClassVar[bool] = True
    """Whether the learner takes any `NetworkModel`, reward class, `--normalize` and
    `--state-forms`."""
    off_policy: ClassVar[bool] = False
    """Whether it has a replay buffer that `--hindsight` can relabel."""

    @abstractmethod
    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Train one option for each of `task.edge.rewards`, taking at most `steps` steps."""

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        """The entries of `models` that the learner may give, its default first; none if it cannot
        train this objective."""
        return NETWORK_FORMS

    def min_steps(self, settings: Settings) -> int:
        """The least steps from which the learner learns anything. With fewer, its edge is left as
        it is."""
        return 0

    def state_forms(
        self, objective: Objective, hypothesis: Hypothesis, objects: Sequence[str]
    ) -> Parts:
        """The parts of the state that it cannot do without. `objects` are all that the run has."""
        return []


class StrategyLearner(Protocol):
    """Makes strategies for the race that take steps to learn."""

    model_form: str

    def learn(self, steps: int) -> dict[str, OptionModel]:
        """Models by description, the most promising first."""

"""`Learner`: the seam where a way of training an edge plugs in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import ClassVar, Protocol

from options.approximators.base import OptionModel
from options.edge import Edge
from options.multi_option import MultiOption
from options.state import Parts
from options.training.task import EdgeTask
from rollouts.settings import Settings

NETWORK_FORMS = ("basic", "linear", "fourier", "tabular", "attention", "image")

Rounds = Generator[None, None, MultiOption]
"""A training that pauses after each round of play, and at last returns its options.

In a pause its caller may refit the focus models and find the modes again. `task.edge.rewards` may
then differ in number and order, so this suits only what can start again from `task.experience`.
"""


class Learner(ABC):
    """Takes an edge's task and a budget, and gives a `MultiOption`. Only `learn` is required.

    The rest says what it can work with, so that any other choice is refused before a step is spent.
    `reward_form` is the name of the edge's kind: one of `edge_kinds`, or `module:Class`.
    """

    behavior_policies: ClassVar[tuple[str, ...]] = ()
    """Those that it can explore with. The first is its own, unless it is a planner."""
    trains_networks: ClassVar[bool] = True
    """If so, it takes any `NetworkModel`, reward class, `--normalize` and `--state-forms`."""
    off_policy: ClassVar[bool] = False
    """Whether it has a replay buffer that `--hindsight` can relabel."""

    @abstractmethod
    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Train one option for each of `task.edge.rewards`, taking at most `steps` steps."""

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        """The entries of `models` that it may give, its own first; none if it cannot train this."""
        return NETWORK_FORMS

    def min_steps(self, settings: Settings) -> int:
        """With fewer it would learn nothing, so an edge that it has trained is left as it is."""
        return 0

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> Parts:
        """The parts of the state that it cannot do without. `objects` are all that the run has."""
        return []


class IterativeLearner(Learner):
    """A learner that trains in `Rounds`."""

    @abstractmethod
    def learn_in_rounds(self, task: EdgeTask, steps: int) -> Rounds: ...

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        return _finish(self.learn_in_rounds(task, steps), lambda: None)


def run_learner(
    learner: Learner, task: EdgeTask, steps: int, between_rounds: Callable[[], None]
) -> MultiOption:
    """A user's subclass with a `learn` of its own is trained by that."""
    if isinstance(learner, IterativeLearner) and type(learner).learn is IterativeLearner.learn:
        return _finish(learner.learn_in_rounds(task, steps), between_rounds)
    return learner.learn(task, steps)


def _finish(rounds: Rounds, between_rounds: Callable[[], None]) -> MultiOption:
    with closing(rounds):
        while True:
            try:
                next(rounds)
            except StopIteration as finished:
                return finished.value
            between_rounds()


def play_and_refit(
    task: EdgeTask,
    steps: int,
    fit: Callable[[EdgeTask, MultiOption | None], OptionModel],
    first_round: int,
) -> Rounds:
    """Train a planner. `fit` makes one from all the steps so far, and from the one before."""
    options = MultiOption.of(fit(task, task.resumed))
    for length in task.budget.rounds(steps, first_round):
        task.play(options, length, exploring=True)
        yield
        options = MultiOption.of(fit(task, options))
    return options


class StrategyLearner(Protocol):
    """Makes strategies for the race that take steps to learn."""

    model_form: str

    def learn(self, steps: int) -> dict[str, OptionModel]:
        """Models by description, the most promising first."""

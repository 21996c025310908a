"""`Learner`: the seam where a way of training an edge plugs in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from options.edge import Edge
from options.multi_option import MultiOption
from options.task import EdgeTask
from rewards import BlockReward, BounceReward, ChangepointReward, PushReward
from rollouts.edges import ACTION

NETWORK_FORMS = ("basic", "linear", "fourier", "tabular", "attention", "image")


class Learner(ABC):
    """Takes an edge's task and a budget, and gives a `MultiOption`. Only `learn` is required.

    The rest says what it can work with, so that any other choice is refused before a step is spent.
    The form of an edge's rewards says what kind of edge it is.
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

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> list[tuple[str, str]]:
        """The parts of the state that it cannot do without. `objects` are all that the run has."""
        return []


def usual_state(
    reward_form: str, model_form: str, head: str, below: Edge | None, objects: Sequence[str]
) -> list[tuple[str, str]]:
    """What a network sees if no `--state-forms` are given."""
    tail = below.head if below else ACTION
    match reward_form:
        case _ if model_form == "image":
            return []
        case ChangepointReward.form:
            parts = [(head, "bounds"), (head, "vel"), (ACTION, "last_action")]
        case BounceReward.form | PushReward.form:
            parts = [(tail, "prox"), (head, "vel"), (tail, "vel"), (head, "bounds")]
        case BlockReward.form:
            assert below
            blocks = "multifull" if model_form == "attention" else "bin"
            parts = [(tail, "bounds"), (tail, "vel"), (below.tail, "bounds"), (head, blocks)]
        case _:
            return [(name, "multifull") for name in objects]
    return parts[:2] if model_form in ("tabular", "population") else parts

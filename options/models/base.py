"""What every model of an edge's options provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rollouts.errors import UsageError
from rollouts.util.compiled import compiled


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis. NumPy takes many times as long on the tiny arrays of one step."""
    rows = np.array(logits, float, order="C")
    _normalise(rows.reshape(-1, rows.shape[-1]))
    return rows


@compiled
def _normalise(rows: np.ndarray) -> None:
    for row in rows:
        top, total = row.max(), 0.0
        for i in range(len(row)):
            row[i] = np.exp(row[i] - top)
            total += row[i]
        for i in range(len(row)):
            row[i] /= total


@dataclass(frozen=True)
class ActionChoice:
    """What each option would do in each of N states. Actions are the edge's own."""

    probs: np.ndarray
    """(options, N, actions)."""
    values: np.ndarray | None = None
    """(options, N, actions), higher being better, where the model has them."""
    positions: np.ndarray | None = None
    """(options, N, 2), from a model whose action is a (row, col) for the option "reach"."""

    @classmethod
    def from_costs(cls, costs: np.ndarray, temperature: float) -> "ActionChoice":
        """Probabilities that fall by a factor of e with each `temperature` of extra cost."""
        return cls(softmax(costs / -temperature), -costs)

    @property
    def actions(self) -> np.ndarray:
        """(options, N): the most probable actions."""
        return self.probs.argmax(axis=-1)

    @property
    def required_values(self) -> np.ndarray:
        if self.values is None:
            raise UsageError("This model gives probabilities, and no values.")
        return self.values


class OptionModel(ABC):
    """Chooses actions for all the options of one edge. A learner fills it in, or `load` does."""

    form: ClassVar[str]
    """Its name in the table `models`."""
    num_inputs: int | None = None
    """The length of the states that it reads; None until it has been trained."""
    fixed_actions: np.ndarray | None = None
    """(options,): set if each option always takes the same action, so that no state is needed."""
    level: int | None = None
    """Set if its actions are not the options just below: 0 for the game's actions, 1 for the
    options of the lowest edge, and so on."""
    draws: bool = False
    """Whether its action is drawn from its probabilities, rather than being the most probable."""
    steers: bool = False
    """Whether its action is a position for the lowest edge to reach."""
    plans_reach: ClassVar[bool] = False
    """Whether, on a motion edge, it takes a position to reach as its parameter."""
    wavers: ClassVar[bool] = False
    """Whether it leaves it to the executor to get it out of a loop: see `LoopWatch.waver`."""

    def __init__(self, num_options: int) -> None:
        self.num_options = num_options

    @abstractmethod
    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        """Decide for (N, D) states and, for a parameterised option, (N, P) parameters."""

    def for_parts(self, resp: np.ndarray) -> "OptionModel":
        """The model for states with parts of these lengths. Most models take only one kind."""
        return self

    def insist(self, states: np.ndarray, failures: int) -> ActionChoice:
        """Decide in states where the usual choice has failed so many times before.

        A model that cannot trade safety for aim just chooses as usual.
        """
        return self.choose(states, None)

    def _refuse(self, parameters: np.ndarray | None) -> None:
        if parameters is not None:
            raise UsageError(f'The options of a "{self.form}" take no parameter.')

    @abstractmethod
    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All that it has learned: what goes into JSON, and the arrays."""

    @abstractmethod
    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `save`."""

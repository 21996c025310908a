"""What every model of an edge's options provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from rollouts.errors import UsageError
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import as_json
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


def required_goals(parameters: np.ndarray | None) -> np.ndarray:
    """(N, 2): the parameters of an option that cannot do without a goal."""
    if parameters is None or parameters.shape[1] != 2:
        raise UsageError("This option needs parameters: the (row, col) of the block to hit.")
    return parameters


@dataclass(frozen=True)
class ActionChoice:
    """What each option would do in each of N states. Actions are the edge's own."""

    probs: np.ndarray
    """(options, N, actions)."""
    values: np.ndarray | None = None
    """(options, N, actions), higher being better, where the model has them."""
    positions: np.ndarray | None = None
    """(options, N, 2), from a model whose action is a (row, col) for the option "reach"."""
    calls: np.ndarray | None = None
    """(options, N, actions): the one of `OptionModel.calls` that an action stands for, or -1."""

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
    through: str | None = None
    """Set if its actions are not the options of the edge into its tail: the name of another edge
    that it uses, or `Action` for the game's own."""
    calls: tuple[str, ...] = ()
    """The edges whose one option it may choose, besides its actions. It holds a copy of each."""
    shares: tuple[tuple[str, float, float], ...] = ()
    """Each of those, with its share of the steps and of the rewards at the end of training."""
    draws: bool = False
    """Whether its action is drawn from its probabilities, rather than being the most probable."""
    steers: bool = False
    """Whether its action is a position for the lowest edge to reach."""
    plans_reach: ClassVar[bool] = False
    """Whether it takes any position as a goal."""
    values_are_risks: ClassVar[bool] = False
    """Whether its values tell a fatal action from one that is merely worse."""
    settings: Settings = DEFAULTS

    def __init__(self, num_options: int, settings: Settings = DEFAULTS) -> None:
        self.num_options, self.settings = num_options, settings

    @classmethod
    def from_saved(
        cls,
        num_options: int,
        settings: Settings,
        content: dict[str, Any],
        arrays: dict[str, np.ndarray],
    ) -> Self:
        """From what `save` gave."""
        model = cls(num_options)
        model.settings = settings
        model.load(content, arrays)
        return model

    def with_settings(self, settings: Settings) -> Self:
        """A copy, for another edge to hold and to save as a part of its own model."""
        content, arrays = self.save()
        return self.from_saved(self.num_options, settings, as_json(content), arrays)

    @abstractmethod
    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        """Decide for (N, D) states and, for a parameterised option, (N, P) parameters."""

    def for_parts(self, resp: np.ndarray) -> "OptionModel":
        """The model for states with parts of these lengths. Most models take only one kind."""
        return self

    def decide(
        self, states: np.ndarray, parameters: np.ndarray | None, failures: int
    ) -> ActionChoice:
        """`choose`, in play, where the usual choice has failed so many times before.

        A model that can trade safety for aim then weighs the risk otherwise.
        """
        return self.choose(states, parameters)

    def _refuse(self, parameters: np.ndarray | None) -> None:
        if parameters is not None:
            raise UsageError(f'The options of a "{self.form}" take no parameter.')

    @abstractmethod
    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All that it has learned: what goes into JSON, and the arrays."""

    @abstractmethod
    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `save`."""


class Forecaster(OptionModel):
    """A planner whose view of what is coming can be an input of a value net."""

    @abstractmethod
    def forecast(self, states: np.ndarray, own: np.ndarray, near: np.ndarray) -> list[np.ndarray]:
        """Features of (N, D) states, each (N,) or (N, F). The last is (N, actions): the best
        chance of success after each of its actions.

        `own`, (N, 2), is the controlled object's position, and `near`, (2,) or (N, 2), what
        counts as near.
        """

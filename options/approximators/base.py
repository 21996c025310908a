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
    """Softmax over the last axis. It is compiled, since NumPy is slow on one step's tiny arrays."""
    rows = np.array(logits, float, order="C")
    _normalise(rows.reshape(-1, rows.shape[-1]))
    return rows


@compiled
def _normalise(rows: np.ndarray) -> None:
    for row in rows:
        top = row.max()
        total = 0.0
        for i in range(len(row)):
            row[i] = np.exp(row[i] - top)
            total += row[i]
        for i in range(len(row)):
            row[i] /= total


def required_goals(parameters: np.ndarray | None) -> np.ndarray:
    """Check and return the (N, 2) parameters of an option that cannot do without a goal."""
    if parameters is None or parameters.shape[1] != 2:
        raise UsageError("This option needs parameters: the (row, col) of the block to hit.")
    return parameters


@dataclass(frozen=True)
class ActionChoice:
    """What each option would do in each of N states. Actions are the edge's own."""

    probs: np.ndarray
    """The (options, N, actions) probabilities."""
    values: np.ndarray | None = None
    """The (options, N, actions) values, higher being better, if the model has any."""
    positions: np.ndarray | None = None
    """The (options, N, 2) positions, if the model acts by giving the option "reach" a goal."""
    calls: np.ndarray | None = None
    """For (options, N, actions), the index in `OptionModel.calls` that each stands for, or -1."""

    @classmethod
    def from_costs(cls, costs: np.ndarray, temperature: float) -> "ActionChoice":
        """Probabilities that fall by a factor of e with each `temperature` of extra cost."""
        return cls(softmax(costs / -temperature), -costs)

    @property
    def actions(self) -> np.ndarray:
        """The (options, N) most probable actions."""
        return self.probs.argmax(axis=-1)

    @property
    def required_values(self) -> np.ndarray:
        if self.values is None:
            raise UsageError("This model gives probabilities, and no values.")
        return self.values


class OptionModel(ABC):
    """Chooses actions for all the options of one edge. A learner fills it in, or `load` does."""

    form: ClassVar[str]
    """The model's name in the table `models`."""
    num_inputs: int | None = None
    """The length of the states that the model reads; None until it has been trained."""
    through: str | None = None
    """The edge whose options are the model's actions, or `Action` for the game's own actions.
    None stands for the edge into the tail."""
    calls: tuple[str, ...] = ()
    """The edges of events among whose options a value net of an earlier release chooses."""
    shares: tuple[tuple[str, float, float], ...] = ()
    """Each edge in `calls`, with its share of the steps and of the rewards late in training."""
    draws: bool = False
    """Whether the action is drawn from the probabilities, rather than being the most probable."""
    steers: bool = False
    """Whether the model's action is a position for the lowest edge to reach."""
    plans_reach: ClassVar[bool] = False
    """Whether the model takes any position as a goal."""
    values_are_risks: ClassVar[bool] = False
    """Whether the model's values tell a fatal action from one that is merely worse."""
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
        """Rebuild a model from what `save` gave."""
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
        """All that the model has learned: what goes into JSON, and the arrays."""

    @abstractmethod
    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `save`."""

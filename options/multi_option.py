"""`MultiOption`: all the options of one edge."""

from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.state import EdgeState
from rollouts.errors import UsageError

BATCH = 256
"""States decided at a time, which bounds memory."""


class MultiOption:
    """`num_options` options, served by one instance of `model_class` from the table `models`."""

    def __init__(self, num_options: int, model_class: type[OptionModel]) -> None:
        if num_options < 1:
            raise UsageError(f"num_options must be 1 or more, not {num_options}.")
        self.num_options = num_options
        self.model = model_class(num_options)
        self.state: EdgeState | None = None
        """The state that the options read, if that may differ from the one that their edge began
        with."""

    @classmethod
    def of(cls, model: OptionModel, state: EdgeState | None = None) -> "MultiOption":
        """The options that a ready model serves."""
        options = cls(model.num_options, type(model))
        options.model, options.state = model, state
        return options

    def determine_action(
        self, states: np.ndarray, resps: np.ndarray, parameters: np.ndarray | None = None
    ) -> ActionChoice:
        """What every option would do in each state.

        Args:
            states: (N, D), or one state (D,).
            resps: the lengths of a state's parts, (parts,) or (N, parts).
            parameters: (N, P), or (P,) for all states. The result is then that of the edge's one
                parameterised option: on a motion edge "reach this (row, col)", and on an edge
                into blocks "hit the one at this (row, col)".
        """
        if self.model.num_inputs is None:
            raise UsageError("This MultiOption is untrained. Train it, or use OptionChain.load.")
        resps = np.array(resps, ndmin=2, copy=None)
        model = self.model.for_parts(resps[0])
        expected = model.num_inputs
        states = np.array(states, np.float32, ndmin=2, copy=None)
        if states.shape[1:] != (expected,) or not len(states):
            raise UsageError(f"Expected states of shape (N, {expected}), not {states.shape}.")
        if set(map(sum, resps.tolist())) != {expected}:
            raise UsageError(f"resps must add up to the length of a state, {expected}.")
        if parameters is not None:
            parameters = np.atleast_2d(np.asarray(parameters, float))
            if len(parameters) not in (1, len(states)) or not np.isfinite(parameters).all():
                raise UsageError("Expected finite parameters: one row, or one for each state.")
            parameters = np.broadcast_to(parameters, (len(states), parameters.shape[1]))
        if len(states) <= BATCH:
            return model.choose(states, parameters)
        batches = [slice(first, first + BATCH) for first in range(0, len(states), BATCH)]
        choices = [
            model.choose(states[rows], None if parameters is None else parameters[rows])
            for rows in batches
        ]
        fields = zip(*(vars(choice).values() for choice in choices), strict=True)
        joined: list[Any] = [None if f[0] is None else np.concatenate(f, axis=1) for f in fields]
        return ActionChoice(*joined)

"""`--normalize`: fitting a network's scaler to the states that a run has seen."""

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from options.models.layout import Scaler

NORMALIZATIONS = ("standard", "minmax", "running")


class Scaling:
    """Starts from the (N, columns) states so far. Only "running" goes on changing.

    A scaler that is `fitted` already, as one of loaded weights is, otherwise stays as it is.
    """

    def __init__(self, kind: str, scaler: Scaler, seen: np.ndarray, fitted: bool) -> None:
        self._scaler, self._moments = scaler, None
        if kind == "running":
            self._moments = RunningMeanStd(shape=seen.shape[1:])
            self._moments.update(seen)
        if not fitted:
            scaler.fit(seen, minmax=kind == "minmax")

    def update(self, inputs: np.ndarray) -> None:
        """Take in a network's (N, inputs)."""
        if self._moments and len(inputs):
            self._moments.update(inputs[:, self._scaler.pixels :])
            # Two rows are enough to carry a mean and a variance.
            self._scaler.fit(self._moments.mean + np.outer([-1, 1], np.sqrt(self._moments.var)))

"""A learned model of where a controlled object goes under a sequence of choices."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from options.models.regressor import Regressor
from rollouts.stages import nest, unnest

MAX_PLANS = 250
MAX_HORIZON = 4


def horizon_for(num_choices: int) -> int:
    """The most steps, from 2, for which every sequence of choices can be tried."""
    return max(h for h in range(2, MAX_HORIZON + 1) if h == 2 or num_choices**h <= MAX_PLANS)


def all_plans(num_choices: int, horizon: int) -> np.ndarray:
    """(num_choices ** horizon, horizon): every sequence, grouped by first choice."""
    return np.array(list(product(range(num_choices), repeat=horizon)))


@dataclass
class Dynamics:
    """Predicts the object's next few positions at once, from its state and the choices to come."""

    net: Regressor
    inputs: np.ndarray
    """(I,): the columns of a state that the net reads."""
    position: np.ndarray
    """(2,): the columns that hold the object's position."""
    limits: np.ndarray
    """(2, 2): the least and greatest row and column at which it was seen."""
    num_choices: int

    @property
    def horizon(self) -> int:
        return len(self.net.arrays["output_scale"]) // 2

    def predict(self, states: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """(N, D) states and (P, horizon) plans -> (N, P, horizon, 2) positions, in pixels."""
        rows = encode(
            np.repeat(states[:, self.inputs], len(plans), axis=0),
            np.tile(plans, (len(states), 1)),
            self.num_choices,
        )
        moves = self.net.predict(rows).reshape(len(states), len(plans), self.horizon, 2)
        return np.clip(states[:, None, None, self.position] + moves, *self.limits)

    def within_limits(self, positions: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """As much of (..., 2) moves from (..., 2) positions as the object's range allows."""
        return np.clip(positions + moves, *self.limits) - positions

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {name: np.asarray(value) for name, value in vars(self).items() if name != "net"}
        return own | nest({"net": self.net.arrays})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Dynamics":
        net, choices = Regressor(unnest(arrays, "net")), int(arrays["num_choices"])
        return cls(net, arrays["inputs"], arrays["position"], arrays["limits"], choices)


def encode(features: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
    """The net's input: (N, I) features, then (N, horizon) choices one-hot; -1 gives all zeros."""
    one_hot = (plans[:, :, None] == np.arange(num_choices)).reshape(len(plans), -1)
    return np.hstack([features, one_hot], dtype=np.float32)

"""A learned model of where a controlled object goes under a sequence of choices."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from options.models.regressor import Regressor
from rollouts.stages import nest, unnest

MAX_PLANS = 250
MAX_HORIZON = 4
EFFORT = 0.2
"""What a pixel travelled costs, in pixels of distance from a goal."""


def horizon_for(num_choices: int) -> int:
    """The most steps, from 2, for which every sequence of choices can be tried."""
    return max(h for h in range(2, MAX_HORIZON + 1) if h == 2 or num_choices**h <= MAX_PLANS)


def all_plans(num_choices: int, horizon: int) -> np.ndarray:
    """(num_choices ** horizon, horizon): every sequence, grouped by first choice."""
    return np.array(list(product(range(num_choices), repeat=horizon)))


def effort(velocities: np.ndarray) -> np.ndarray:
    """(P,) costs of plans' (P, horizon, 2) velocities, so that none jitters or leans on a wall."""
    return EFFORT * np.linalg.norm(velocities, axis=2).sum(axis=1)


@dataclass
class Dynamics:
    """An ensemble predicts the object's next few positions, from its state and the next choices."""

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
        rows = encode(states[:, None, self.inputs], plans[None], self.num_choices)
        moves = self.net.predict(rows.reshape(-1, rows.shape[2])).reshape(
            len(states), len(plans), self.horizon, 2
        )
        return (states[:, None, None, self.position] + moves).clip(*self.limits)

    def within_limits(self, positions: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """As much of (..., 2) moves from (..., 2) positions as the object's range allows."""
        return (positions + moves).clip(*self.limits) - positions

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {name: np.asarray(value) for name, value in vars(self).items() if name != "net"}
        return own | nest({"net": self.net.arrays})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Dynamics":
        net, choices = Regressor(unnest(arrays, "net")), int(arrays["num_choices"])
        return cls(net, arrays["inputs"], arrays["position"], arrays["limits"], choices)


def encode(features: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
    """The net's input: (..., I) features, then (..., horizon) choices one-hot; -1 gives zeros."""
    one_hot = (plans[..., None] == np.arange(num_choices)).reshape(*plans.shape[:-1], -1)
    shape, width = np.broadcast_shapes(features.shape[:-1], plans.shape[:-1]), features.shape[-1]
    rows = np.empty((*shape, width + one_hot.shape[-1]), np.float32)
    rows[..., :width], rows[..., width:] = features, one_hot
    return rows

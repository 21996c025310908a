"""A learned model of where a controlled object goes under a sequence of choices."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from options.approximators.modules import weights_of
from options.approximators.regressor import Regressor
from rollouts.settings import Settings, StoredConstant
from rollouts.storage.keys import array, key, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled

MAX_INPUTS = 1_000_000
"""The most numbers that go into the net at a time, which bounds the memory that it takes."""
MAX_PLANS = StoredConstant("dynamics.max_plans", 250)
"""The most sequences of actions that a planner tries in one step."""
MAX_HORIZON = StoredConstant("dynamics.max_horizon", 4)
"""The most steps in a sequence of actions that a planner tries."""
EFFORT = StoredConstant("dynamics.effort", 0.2)
"""What a pixel travelled costs a plan, in pixels of distance from its goal."""


def horizon_for(num_choices: int, settings: Settings) -> int:
    """The most steps, from 2, for which every sequence of choices can be tried."""
    horizons = range(2, settings.constant(MAX_HORIZON) + 1)
    return max((h for h in horizons if num_choices**h <= settings.constant(MAX_PLANS)), default=2)


def all_plans(num_choices: int, horizon: int) -> np.ndarray:
    """Every sequence of choices, (num_choices ** horizon, horizon), grouped by first choice."""
    return np.array(list(product(range(num_choices), repeat=horizon)))


def effort(velocities: np.ndarray, settings: Settings) -> np.ndarray:
    """The (P,) costs of plans' (P, horizon, 2) velocities, against jitter and pushing at a wall."""
    return settings.constant(EFFORT) * np.linalg.norm(velocities, axis=2).sum(axis=1)


@dataclass
class Dynamics:
    """An ensemble predicts the object's next few positions, from its state and the next choices."""

    net: Regressor
    inputs: np.ndarray = array("inputs")
    """The (I,) columns of a state that the net reads."""
    position: np.ndarray = array("position")
    """The (2,) columns that hold the object's position."""
    limits: np.ndarray = array("limits")
    """The least and the greatest (row, col) at which the object was seen, as (2, 2)."""
    num_choices: int = key("num_choices", read=int)

    @property
    def horizon(self) -> int:
        return self.net.outputs // 2

    def predict(self, states: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Predict (N, P, horizon, 2) positions, in pixels, for (N, D) states and P plans."""
        features = states.take(self.inputs, axis=1)
        size = len(plans) * (len(self.inputs) + self.horizon * self.num_choices)
        if len(states) > (most := max(MAX_INPUTS // size, 1)):
            parts = np.array_split(states, -(-len(states) // most))
            return np.concatenate([self.predict(part, plans) for part in parts])
        moves = self.net.predict(_with_every_plan(features, plans, self.num_choices))
        moves = moves.reshape(len(states), len(plans), self.horizon, 2)
        return _move(states.take(self.position, axis=1), moves, self.limits)

    def within_limits(self, positions: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """As much of (..., 2) moves from (..., 2) positions as the object's range allows."""
        return (positions + moves).clip(*self.limits) - positions

    def to_arrays(self) -> dict[str, np.ndarray]:
        return stored(self) | nest({"net": weights_of(self.net)})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Dynamics":
        return restored(cls, arrays, net=Regressor.from_arrays(unnest(arrays, "net")))


def encode(features: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
    """The net's input: (N, I) features, then (N, horizon) choices one-hot; -1 gives zeros."""
    one_hot = (plans[..., None] == np.arange(num_choices)).reshape(len(plans), -1)
    return np.concatenate([features, one_hot], axis=1, dtype=np.float32)


@compiled
def _with_every_plan(features: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
    """`encode`, for each of N rows of features with each of P plans: N * P rows."""
    (count, horizon), width = plans.shape, features.shape[1]
    rows = np.zeros((len(features) * count, width + horizon * num_choices), np.float32)
    for n in range(len(features)):
        for p in range(count):
            for i in range(width):
                rows[n * count + p, i] = features[n, i]
            for t in range(horizon):
                if 0 <= plans[p, t] < num_choices:
                    rows[n * count + p, width + t * num_choices + plans[p, t]] = 1
    return rows


@compiled
def _move(places: np.ndarray, moves: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Add (N, P, horizon, 2) moves to (N, 2) places, and keep the sums within the limits."""
    ends = np.empty(moves.shape)
    for n, p, t in np.ndindex(moves.shape[:3]):
        for axis in range(2):
            end = places[n, axis] + moves[n, p, t, axis]
            ends[n, p, t, axis] = min(max(end, limits[0, axis]), limits[1, axis])
    return ends

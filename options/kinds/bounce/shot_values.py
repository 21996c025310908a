"""Learned values of shots. A shot is one contact of the tail with the head."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.kinds.bounce.arrival import Arrivals
from options.kinds.bounce.outcome import Contacts
from options.kinds.bounce.planner import ContactPlanner
from rollouts.settings import Settings, StoredConstant
from rollouts.storage.keys import array, restored, stored
from rollouts.storage.stages import nest, unnest

MISS_VALUE = StoredConstant("shots.miss_value", -2.0)
"""The value of a miss, in units of the game's usual reward."""
MIN_CHANCE = StoredConstant("shots.min_chance", 0.1)
"""A shot whose chance of a bounce is below this is neither valued nor learned from."""
SCALES = StoredConstant("shots.scales", (7.0, 2.0, 15.0, 4.0, 4.0))
"""The kernel's inverse length scales for offset, relative velocity, place, slope and speed."""
BROAD_SCALES = StoredConstant("shots.broad_scales", (1.5, 3.0, 4.0, 3.0, 3.0))
"""How many times longer each length scale is in the broad one of the kernel's two terms."""
VARIANCE = StoredConstant("shots.variance", 0.2)
"""The prior variance of a shot's value."""
NOISE = 0.15
"""The variance of one try's reward around the shot's value."""


def describe(
    planner: ContactPlanner, contacts: Contacts, arrivals: Arrivals, settings: Settings
) -> np.ndarray:
    """Describe each contact by (N, P, 5) features, scaled for the kernel: offset, relative
    velocity, place, slope and speed."""
    context = (
        arrivals.places / np.ptp(planner.arrival.walls),
        arrivals.drifts / arrivals.speeds,
        np.log(arrivals.speeds),
    )
    meeting = contacts.offsets, contacts.relative_velocities
    parts = [part / planner.outcome.half_width for part in meeting] + [c[:, None] for c in context]
    return np.stack(np.broadcast_arrays(*parts), axis=-1) * settings.constant(SCALES)


def kernel(a: np.ndarray, b: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the covariances of two sets of shots: the mean of a narrow and a broad RBF kernel."""
    from scipy.spatial.distance import cdist  # slow, and most runs have no shot values

    broad = np.array(settings.constant(BROAD_SCALES))
    near = cdist(a, b, "sqeuclidean")
    far = cdist(a / broad, b / broad, "sqeuclidean")
    return settings.constant(VARIANCE) * (np.exp(-near / 2) + np.exp(-far / 2)) / 2


@dataclass(frozen=True)
class GaussianProcess:
    """A Gaussian process over S shots, of their reward beyond the expected cost of a miss."""

    shots: np.ndarray = array("shots")
    """(S, 5): the features of each shot, from `describe`."""
    weights: np.ndarray = array("weights")
    """(S,): the inverse covariance times the shots' rewards."""
    root: np.ndarray = array("root")
    """(S, S): the inverse of the Cholesky factor of the shots' covariance."""

    @classmethod
    def fit(
        cls, shots: np.ndarray, surplus: np.ndarray, tries: np.ndarray, settings: Settings
    ) -> "GaussianProcess":
        covariance = kernel(shots, shots, settings) + np.diag(NOISE / tries)
        root = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(shots, root.T @ (root @ surplus), root.astype(np.float32))

    def upper_bound(self, shots: np.ndarray, ucb: float, settings: Settings) -> np.ndarray:
        """Return the (Q,) posterior means of (Q, 5) shots, plus `ucb` standard deviations."""
        alike = kernel(shots, self.shots, settings)
        known = np.square(alike.astype(np.float32) @ self.root.T).sum(axis=1)
        return alike @ self.weights + ucb * np.sqrt(
            np.maximum(settings.constant(VARIANCE) - known, 0)
        )


class ShotValues(OptionModel):
    """Plans a contact as the bounce edge does, but for the shot with the highest value."""

    form = "shot-values"
    _heeds_misses = True

    def setup(
        self,
        num_inputs: int,
        planner: ContactPlanner,
        columns: np.ndarray,
        values: GaussianProcess,
        ucb: float,
    ) -> None:
        """`columns` are the columns of this model's state that form the state of the `planner`."""
        self.num_inputs, self.planner, self.columns = num_inputs, planner, columns
        self.values, self.ucb = values, ucb

    def for_learning(self) -> "ShotValues":
        """Return a copy that stays bold after a miss, since its learner has to see misses."""
        model = copy.copy(self)
        model._heeds_misses = False
        return model

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        return self.decide(states, parameters, 0)

    def decide(
        self, states: np.ndarray, parameters: np.ndarray | None, failures: int
    ) -> ActionChoice:
        """Plan a shot. The cost of a miss grows with each miss in a game, so none repeats."""
        self._refuse(parameters)
        values = partial(self.plan_values, misses=failures if self._heeds_misses else 0)
        return self.planner.plan(states[:, self.columns], values, num_options=1)

    def plan_values(self, contacts: Contacts, arrivals: Arrivals, misses: int = 0) -> np.ndarray:
        """Return the (1, N, plans) values: P(miss) x the value of a miss + the upper bound."""
        settings = self.settings
        log_chances = self.planner.outcome.log_bounce(contacts)
        shots = describe(self.planner, contacts, arrivals, settings)
        miss = settings.constant(MISS_VALUE) * (1 + misses)
        values = 2 * miss + log_chances
        for row, chances in enumerate(np.exp(log_chances)):
            plans = chances > settings.constant(MIN_CHANCE)
            earned = self.values.upper_bound(shots[row, plans], self.ucb, settings)
            values[row, plans] = miss * (1 - chances[plans]) + earned
        return values[None]

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner, arrays = self.planner.save()
        arrays = nest({"planner": arrays, "memory": stored(self.values)}) | {
            "columns": self.columns
        }
        return {"num_inputs": self.num_inputs, "planner": planner, "daring": self.ucb}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        saved = content["planner"], unnest(arrays, "planner")
        planner = ContactPlanner.from_saved(1, self.settings, *saved)
        values = restored(GaussianProcess, unnest(arrays, "memory"))
        self.setup(content["num_inputs"], planner, arrays["columns"], values, content["daring"])

"""Learned values of shots: what each way of meeting the head has earned."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.kinds.bounce.arrival import Arrivals
from options.kinds.bounce.outcome import Contacts
from options.kinds.bounce.planner import ContactPlanner
from options.kinds.bounce.settings import ShotSettings
from rollouts.storage.keys import array, restored, stored
from rollouts.storage.stages import nest, unnest


def describe(
    planner: ContactPlanner, contacts: Contacts, arrivals: Arrivals, own: ShotSettings
) -> np.ndarray:
    """(N, P, 5): offset, relative velocity, place, slope and speed, in the kernel's units."""
    context = (
        arrivals.places / np.ptp(planner.arrival.walls),
        arrivals.drifts / arrivals.speeds,
        np.log(arrivals.speeds),
    )
    meeting = contacts.offsets, contacts.relative_velocities
    parts = [part / planner.outcome.half_width for part in meeting] + [c[:, None] for c in context]
    return np.stack(np.broadcast_arrays(*parts), axis=-1) * own.scales


def kernel(a: np.ndarray, b: np.ndarray, own: ShotSettings) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow, and most runs have no shot values

    near, far = (
        cdist(a / scale, b / scale, "sqeuclidean") for scale in (1, np.array(own.broad_scales))
    )
    return own.variance * (np.exp(-near / 2) + np.exp(-far / 2)) / 2


@dataclass(frozen=True)
class GaussianProcess:
    """Over S shots, on what they earned beyond the expected cost of a miss."""

    shots: np.ndarray = array("shots")
    """(S, 5)."""
    weights: np.ndarray = array("weights")
    """(S,)."""
    root: np.ndarray = array("root")
    """(S, S): the inverse of the Cholesky factor of the shots' covariance."""

    @classmethod
    def fit(
        cls, shots: np.ndarray, surplus: np.ndarray, tries: np.ndarray, own: ShotSettings
    ) -> "GaussianProcess":
        covariance = kernel(shots, shots, own) + np.diag(own.noise / tries)
        root = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(shots, root.T @ (root @ surplus), root.astype(np.float32))

    def upper_bound(self, shots: np.ndarray, ucb: float, own: ShotSettings) -> np.ndarray:
        """(Q,), for (Q, 5) shots: the mean, plus `ucb` standard deviations."""
        alike = kernel(shots, self.shots, own)
        known = np.square(alike.astype(np.float32) @ self.root.T).sum(axis=1)
        return alike @ self.weights + ucb * np.sqrt(np.maximum(own.variance - known, 0))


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
        """`columns` make up the planner's own state."""
        self.num_inputs, self.planner, self.columns = num_inputs, planner, columns
        self.values, self.ucb = values, ucb

    def for_learning(self) -> "ShotValues":
        """A copy that does not grow careful, since its learner has to see its misses."""
        model = copy.copy(self)
        model._heeds_misses = False
        return model

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        return self.decide(states, parameters, 0)

    def decide(
        self, states: np.ndarray, parameters: np.ndarray | None, failures: int
    ) -> ActionChoice:
        """Each miss in a game makes it more careful, so that none is repeated for ever."""
        self._refuse(parameters)
        values = partial(self.plan_values, misses=failures if self._heeds_misses else 0)
        return self.planner.plan(states[:, self.columns], values, num_options=1)

    def plan_values(self, contacts: Contacts, arrivals: Arrivals, misses: int = 0) -> np.ndarray:
        """(1, N, plans)."""
        own, log_chances = self.settings[ShotSettings], self.planner.outcome.log_bounce(contacts)
        shots, miss = describe(self.planner, contacts, arrivals, own), own.miss_value * (1 + misses)
        values = 2 * miss + log_chances
        for row, chances in enumerate(np.exp(log_chances)):
            plans = chances > own.min_chance
            earned = self.values.upper_bound(shots[row, plans], self.ucb, own)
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

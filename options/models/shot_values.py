"""Learned values of shots: what each way of meeting the head has earned."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from options.models.arrival import Arrivals
from options.models.base import ActionChoice, OptionModel
from options.models.contact_planner import ContactPlanner
from options.models.outcome import Meetings
from rollouts.storage.stages import nest, unnest

MISS = -2.0
"""What a miss is worth, where a usual reward is worth 1."""
MIN_CHANCE = 0.1
"""Of a bounce. No memory redeems a shot with less."""
BROAD = np.array([1.5, 3, 4, 3, 3])
"""For each part of a shot: how much further the lessons of other shots carry than its own."""
VARIANCE, NOISE = 0.2, 0.15
"""Of a shot's worth around the prior; and of one try around that."""


def describe(planner: ContactPlanner, meetings: Meetings, arrivals: Arrivals) -> np.ndarray:
    """(N, P, 5): offset, slip, place, slope and speed, each in units that make a difference."""
    reach, width = planner.outcome.reach, np.ptp(planner.arrival.walls)
    context = (
        arrivals.places / width * 15,
        arrivals.drifts / arrivals.speeds * 4,
        np.log(arrivals.speeds) * 4,
    )
    parts = meetings.offsets / reach * 7, meetings.slips / reach * 2, *(c[:, None] for c in context)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow, and most runs have no shot values

    near, far = (cdist(a / scale, b / scale, "sqeuclidean") for scale in (1, BROAD))
    return VARIANCE * (np.exp(-near / 2) + np.exp(-far / 2)) / 2


@dataclass(frozen=True)
class Memory:
    """A Gaussian process over S shots, on what they earned beyond the planner's fear of a miss."""

    shots: np.ndarray
    """(S, 5)."""
    weights: np.ndarray
    """(S,)."""
    root: np.ndarray
    """(S, S): the inverse of the Cholesky factor of the shots' covariance."""

    @classmethod
    def fit(cls, shots: np.ndarray, surplus: np.ndarray, tries: np.ndarray) -> "Memory":
        root = np.linalg.inv(np.linalg.cholesky(kernel(shots, shots) + np.diag(NOISE / tries)))
        return cls(shots, root.T @ (root @ surplus), root.astype(np.float32))

    def worth(self, shots: np.ndarray, daring: float) -> np.ndarray:
        """(Q,), for (Q, 5) shots: the mean, plus `daring` standard deviations."""
        alike = kernel(shots, self.shots)
        known = np.square(alike.astype(np.float32) @ self.root.T).sum(axis=1)
        return alike @ self.weights + daring * np.sqrt(np.maximum(VARIANCE - known, 0))


class ShotValues(OptionModel):
    """Plans a contact as the bounce edge does, but for the shot that is worth most."""

    form = "shot-values"
    level = 1

    def setup(
        self,
        num_inputs: int,
        planner: ContactPlanner,
        columns: np.ndarray,
        memory: Memory,
        daring: float,
    ) -> None:
        """`columns` make up the planner's own state."""
        self.num_inputs, self.planner, self.columns = num_inputs, planner, columns
        self.memory, self.daring = memory, daring

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        return self.planner.plan(states[:, self.columns], self.worth, num_options=1)

    def insist(self, states: np.ndarray, failures: int) -> ActionChoice:
        """Each miss in a game makes it more careful, so that none is repeated for ever."""
        return self.planner.plan(states[:, self.columns], partial(self.worth, misses=failures), 1)

    def worth(self, meetings: Meetings, arrivals: Arrivals, misses: int = 0) -> np.ndarray:
        """(1, N, plans)."""
        log_chances = self.planner.outcome.log_bounce(meetings)
        shots, worth = (
            describe(self.planner, meetings, arrivals),
            2 * MISS * (1 + misses) + log_chances,
        )
        for row, chances in enumerate(np.exp(log_chances)):
            plans = chances > MIN_CHANCE
            worth[row, plans] = MISS * (1 + misses) * (1 - chances[plans]) + self.memory.worth(
                shots[row, plans], self.daring
            )
        return worth[None]

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        planner, arrays = self.planner.save()
        arrays = nest({"planner": arrays, "memory": vars(self.memory)}) | {"columns": self.columns}
        return {"num_inputs": self.num_inputs, "planner": planner, "daring": self.daring}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        planner = ContactPlanner.restored(content["planner"], unnest(arrays, "planner"))
        memory = Memory(**unnest(arrays, "memory"))
        self.setup(content["num_inputs"], planner, arrays["columns"], memory, content["daring"])

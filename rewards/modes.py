"""Modes: the directions in which an object was seen to move. Each defines one reward."""

from dataclasses import dataclass

import numpy as np

from changepoint.modes import ModeClustering, nearest_mode
from changepoint.transforms import headings
from rollouts.storage.keys import array, key


@dataclass(frozen=True)
class Modes:
    """M directions of motion."""

    headings: np.ndarray = array("headings")
    """(M, 2): each mode's direction, as a unit vector of rows and columns; zero for rest."""
    speeds: np.ndarray = array("speeds")
    """(M,): each mode's usual speed, in pixels a step."""
    rest_speed: float = key("rest_speed")
    """Pixels a step. An object no faster than this is at rest."""

    @classmethod
    def find(
        cls, velocities: np.ndarray, rest_speed: float, min_share: float, resolution: float
    ) -> "Modes":
        """Cluster (N, 2) velocities by direction: games speed up, and no option can help that."""
        directions = headings(velocities, rest_speed)
        clustering = ModeClustering(resolution, min_share).fit(directions)
        centres, labels = headings(clustering.centres_, 0.5), clustering.predict(directions)
        speeds = np.linalg.norm(velocities, axis=1)
        usual = [np.median(speeds[labels == mode]) for mode in range(len(centres))]
        return cls(centres, np.array(usual), rest_speed)

    def __len__(self) -> int:
        return len(self.headings)

    @property
    def velocities(self) -> np.ndarray:
        return self.headings * self.speeds[:, None]

    def classify(self, velocities: np.ndarray) -> np.ndarray:
        """(N,): the mode of each of (N, 2) velocities, or -1 where it is NaN."""
        return nearest_mode(headings(velocities, self.rest_speed), self.headings)

    def nearest_to(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """(N,): the mode that leads from each (N, 2) position nearest to its goal."""
        ends = positions[:, None] + self.velocities
        return np.linalg.norm(ends - goals[:, None], axis=2).argmin(axis=1)

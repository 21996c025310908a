"""A learned model of when and where the head will reach the line of contact."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from changepoint.interaction import MIN_MOVE
from options.models.regressor import Regressor
from rollouts.stages import nest, unnest

ROUNDING = 1.5
"""Pixels a step by which rounding alone can make two velocities differ."""
FAR = 12.0
"""Steps. An arrival further off than this, or not in sight, counts as this far."""


class Arrivals(NamedTuple):
    """For N states."""

    times: np.ndarray
    """(N,): steps from now, with their fraction."""
    places: np.ndarray
    """(N,): pixels along the line."""
    drifts: np.ndarray
    """(N,): the head's velocity along the line when it gets there, in pixels a step."""
    speeds: np.ndarray
    """(N,): its speed towards the line."""
    corners: np.ndarray
    """(N,): near 1 or -1 within a step of the low or the high wall, and 0 away from both."""

    def take(self, rows: np.ndarray) -> "Arrivals":
        return Arrivals(*(values[rows] for values in self))


@dataclass
class ArrivalModel:
    """Extends the head's motion in a straight line, mirrored at the ends of its range.

    A net learns in hindsight what that gets wrong, for each step of the time left: curves, things
    in the way, and where a head that is moving away tends to come back.
    """

    motion: np.ndarray
    """(steps, 6): the state's columns of the head's position, velocity and acceleration."""
    inputs: np.ndarray
    """(I,): the columns that the net reads."""
    axes: np.ndarray
    """(2, 2): the normal of the line of contact, and its tangent."""
    depth: float
    """Where the line lies along its normal."""
    walls: np.ndarray
    """(2,): where along the tangent the head turns back."""
    net: Regressor | None = None

    def extrapolate(self, states: np.ndarray) -> Arrivals:
        """The arrival in a straight line. A time is negative once the head is past the line."""
        # Use the newest step that shows a velocity: the head may have been hidden for a moment.
        motions = states[:, self.motion[::-1]]
        age = motions[:, :, 2:4].any(axis=2).argmax(axis=1)
        motion = motions[np.arange(len(states)), age].reshape(-1, 3, 2) @ self.axes.T
        (depth, place), velocity, change = motion.transpose(1, 2, 0)
        # Positions are rounded, so two steps that agree say more than one.
        rate, drift = velocity - change / 2 * (np.abs(change) < ROUNDING)
        # A step that met a wall shows neither the old velocity nor the new: mirror the old one.
        earlier, unhindered = velocity[1] - change[1], place - change[1]
        met_wall = np.abs(self._mirror(unhindered) - place) + MIN_MOVE < np.abs(change[1])
        drift = np.where(met_wall & (np.abs(change[1]) >= ROUNDING), -earlier, drift)

        coming, speeds = rate < -MIN_MOVE, np.maximum(-rate, MIN_MOVE)
        times = (depth - self.depth) / speeds
        low, high = self.walls
        ends = place + drift * times
        places = np.where(coming, self._mirror(ends), (low + high) / 2)
        stride = np.abs(drift) + 1
        return Arrivals(
            np.where(coming, np.minimum(times - age, FAR), FAR),
            places,
            coming * np.where((ends - low) // (high - low) % 2, -drift, drift),
            speeds,
            np.exp((low - places) / stride) - np.exp((places - high) / stride),
        )

    def features(self, states: np.ndarray, straight: Arrivals) -> np.ndarray:
        return np.column_stack([states[:, self.inputs], *straight])

    def predict(self, states: np.ndarray) -> Arrivals:
        straight = self.extrapolate(states)
        if self.net is None:
            return straight
        left = np.maximum(straight.times, 0)
        delay, shift = self.net.predict(self.features(states, straight)).T * left
        return straight._replace(times=straight.times + delay, places=straight.places + shift)

    def _mirror(self, places: np.ndarray) -> np.ndarray:
        low, high = self.walls
        return high - np.abs((places - low) % (2 * (high - low)) - (high - low))

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {name: np.asarray(value) for name, value in vars(self).items() if name != "net"}
        return own | nest({"net": self.net.arrays if self.net else {}})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "ArrivalModel":
        net = unnest(arrays, "net")
        return cls(
            arrays["motion"],
            arrays["inputs"],
            arrays["axes"],
            float(arrays["depth"]),
            arrays["walls"],
            Regressor(net) if net else None,
        )

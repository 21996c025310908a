"""A learned model of when and where the head will reach the line of contact."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from changepoint.interaction import MIN_MOVE
from options.models.regressor import Regressor
from rollouts.stages import nest, unnest

FAR = 12.0
"""Steps. An arrival further off than this, or not in sight, counts as this far."""


class Arrivals(NamedTuple):
    """For N states."""

    times: np.ndarray
    """(N,): steps from now, with their fraction."""
    places: np.ndarray
    """(N,): pixels along the line."""
    drifts: np.ndarray
    """(N,): the head's velocity along the line, over its speed towards it."""


@dataclass
class ArrivalModel:
    """Extends the head's motion in a straight line, mirrored at the ends of its range.

    A net learns in hindsight what that gets wrong, for each step of the time left: curves, things
    in the way, and where a head that is moving away tends to come back.
    """

    motion: np.ndarray
    """(7,): the columns of a state with the head's position, velocity, acceleration and presence."""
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
        motion = states[:, self.motion].astype(float)
        (depth, place), (rate, drift), (_, bend) = (
            motion[:, :6].reshape(-1, 3, 2) @ self.axes.T
        ).transpose(1, 2, 0)
        # A step that met a wall shows neither the old velocity nor the new: mirror the old one.
        earlier = drift - bend
        unhindered = place - drift + earlier
        mirrored = self._mirror(unhindered)
        met_wall = np.abs(mirrored - place) + MIN_MOVE < np.abs(unhindered - place)
        drift = np.where(met_wall, -earlier, drift)
        coming = (rate < -MIN_MOVE) & (motion[:, 6] != 0)
        speed = np.maximum(-rate, MIN_MOVE)
        times = np.where(coming, (depth - self.depth) / speed, FAR)
        places = np.where(coming, self._mirror(place + drift * times), self.walls.mean())
        turned = np.floor((place + drift * times - self.walls[0]) / np.ptp(self.walls)) % 2
        return Arrivals(np.minimum(times, FAR), places, coming * (1 - 2 * turned) * drift / speed)

    def features(self, states: np.ndarray, straight: Arrivals) -> np.ndarray:
        return np.column_stack([states[:, self.inputs], *straight])

    def predict(self, states: np.ndarray) -> Arrivals:
        straight = self.extrapolate(states)
        if self.net is None:
            return straight
        left = np.maximum(straight.times, 0)
        delay, shift = self.net.predict(self.features(states, straight)).T * left
        return Arrivals(straight.times + delay, straight.places + shift, straight.drifts)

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

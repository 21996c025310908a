"""The planner of an edge into blocks, such as `Ball->Block`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel
from options.kinds.block.settings import BlockSettings
from options.kinds.bounce.arrival import ArrivalModel, Arrivals
from rewards.block_reward import span_of
from rollouts.errors import UsageError
from rollouts.storage.keys import array, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled


@dataclass(frozen=True)
class Targets:
    """K blocks, and the M ways of bouncing at them. Angles are in radians from the normal."""

    columns: np.ndarray = array("columns")
    """(K,): the state's columns of the blocks' presence."""
    places: np.ndarray = array("places")
    """(K, 2): their centres, as rows and columns."""
    touch: np.ndarray = array("touch")
    """(2,): rows and columns between the centres of the ball and a block that touch."""
    ceiling: np.ndarray = array("ceiling")
    """(): where, along the normal, a ball that has hit nothing turns back."""
    speed_bins: np.ndarray = array("paces")
    """(C, 2): the usual speeds of a coming ball, across the line and along it."""
    angles: np.ndarray = array("angles")
    """(C, M): the angle at which it leaves in each mode, for each of those."""
    outcomes: np.ndarray = array("outcomes")
    """(M, M): how often each option below ends in each mode. The rest of a row is a lost ball."""

    def speed_bin_of(self, arrivals: Arrivals) -> np.ndarray:
        """(N,): the nearest of `speed_bins`."""
        speeds = np.stack([arrivals.speeds, np.abs(arrivals.drifts)], axis=1)
        return np.square(speeds[:, None] - self.speed_bins).sum(axis=2).argmin(axis=1)

    def landings(
        self, arrival: ArrivalModel, starts: np.ndarray, angles: np.ndarray, standing: np.ndarray
    ) -> np.ndarray:
        """(N, A): the first block met, or -1, from (N,) places on the line at (N, A) angles."""
        room = np.array([arrival.depth, float(self.ceiling), *arrival.walls])
        places, touch = self.places @ arrival.axes.T, np.abs(arrival.axes) @ self.touch
        return _fly(starts.astype(float), angles, standing != 0, places, touch, room)


class AimPlanner(OptionModel):
    """Follows each kind of bounce to the block that it would hit, and asks for the nearest."""

    form = "aim-planner"

    def setup(self, num_inputs: int, arrival: ArrivalModel, targets: Targets) -> None:
        self.num_inputs, self.arrival, self.targets = num_inputs, arrival, targets
        self._span = span_of(targets.places)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        if parameters is None or parameters.shape[1] != 2:
            raise UsageError("This option needs parameters: the (row, col) of the block to hit.")
        targets, arrivals = self.targets, self.arrival.extrapolate(states)
        angles = targets.angles[targets.speed_bin_of(arrivals)]
        hits = targets.landings(self.arrival, arrivals.places, angles, states[:, targets.columns])
        misses = np.linalg.norm(targets.places[hits] - parameters[:, None], axis=2) / self._span
        values = (1 - misses) * (hits >= 0) @ targets.outcomes.T + targets.outcomes.sum(axis=1) - 1
        return ActionChoice.from_costs(-values[None], self.settings[BlockSettings].temperature)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = nest({"arrival": self.arrival.to_arrays(), "gallery": stored(self.targets)})
        return {"num_inputs": self.num_inputs}, arrays

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        arrival = ArrivalModel.from_arrays(unnest(arrays, "arrival"), self.settings)
        self.setup(content["num_inputs"], arrival, restored(Targets, unnest(arrays, "gallery")))


@compiled
def _fly(
    starts: np.ndarray,
    angles: np.ndarray,
    standing: np.ndarray,
    places: np.ndarray,
    touch: np.ndarray,
    room: np.ndarray,
) -> np.ndarray:
    """Straight flights, a pixel of depth at a time, mirrored at the walls and at the ceiling.

    Everything is in depth and place along the line. `room` is floor, ceiling, low and high wall.
    """
    floor, ceiling, low, high = room
    nearest, hits = places[:, 0].min() - touch[0], np.full(angles.shape, -1)
    for n, a in np.ndindex(angles.shape):
        slope = np.tan(angles[n, a])
        for flown in range(max(int(nearest - floor), 0), int(2 * ceiling - floor - nearest) + 1):
            depth = ceiling - abs(floor + flown - ceiling)
            place = high - abs(
                (starts[n] + slope * flown - low) % (2 * (high - low)) - (high - low)
            )
            least = touch[1]
            for k in range(len(places)):
                if standing[n, k] and abs(places[k, 0] - depth) < touch[0]:
                    gap = abs(places[k, 1] - place)
                    if gap < least:
                        hits[n, a], least = k, gap
            if hits[n, a] >= 0:
                break
    return hits

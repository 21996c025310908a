"""The planner of an edge into blocks, such as `Ball->Block`.

The planner is fitted in hindsight: every hit is a success for the block that it hit.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from options.approximators.base import ActionChoice, OptionModel, required_goals
from options.edge import Edge
from options.kinds.bounce.arrival import (
    ArrivalModel,
    Arrivals,
    bounce_reward_of,
    find_approaches,
    mirror,
    straight_arrival,
)
from options.training.task import EdgeTask
from rewards import BlockReward
from rewards.block_reward import span_of
from rollouts.settings import StoredConstant
from rollouts.storage.keys import array, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.util.compiled import compiled

TEMPERATURE = StoredConstant("block.temperature", 0.02)
"""Temperature of the softmax that turns the aim planner's costs into probabilities."""
MAX_TURN = 36
"""Degrees by which a fitted bounce angle may differ from its mode's mean heading."""
TURN_COST = 0.8
"""Penalty for each radian between a fitted angle and its mode's heading. A perfect hit earns 1."""
MAX_ANGLE = 80.0
"""The shallowest bounce angle that is tried, in degrees from the normal."""
HITS_PER_SPEED = 15
"""Hits that must be seen at one speed of the ball before that speed gets its own angles."""


@dataclass(frozen=True)
class Targets:
    """K blocks, and the M bounce modes that can be aimed at them.

    Angles are in radians from the normal of the line of contact.
    """

    columns: np.ndarray = array("columns")
    """(K,): the state's columns of the blocks' presence."""
    places: np.ndarray = array("places")
    """(K, 2): the blocks' centres, as rows and columns."""
    touch: np.ndarray = array("touch")
    """(2,): rows and columns between the centres of the ball and a block that touch."""
    ceiling: np.ndarray = array("ceiling")
    """(): the depth along the normal at which a ball that has hit nothing turns back."""
    speed_bins: np.ndarray = array("paces")
    """(C, 2): the usual speeds of a coming ball, across the line and along it."""
    angles: np.ndarray = array("angles")
    """(C, M): the ball's outgoing angle, for each speed bin and each mode."""
    outcomes: np.ndarray = array("outcomes")
    """(M, M): how often each option below ends in each mode. The rest of a row is a lost ball."""

    def speed_bin_of(self, arrivals: Arrivals) -> np.ndarray:
        """Return the (N,) indices of the nearest of `speed_bins` to each arrival."""
        return np.square(_speeds(arrivals)[:, None] - self.speed_bins).sum(axis=2).argmin(axis=1)

    def landings(
        self, arrival: ArrivalModel, starts: np.ndarray, angles: np.ndarray, standing: np.ndarray
    ) -> np.ndarray:
        """Return the (N, A) first blocks that a ball hits, or -1, when it leaves the (N,) `starts`
        on the line of contact at the (N, A) `angles`."""
        room = np.array([arrival.depth, float(self.ceiling), *arrival.walls])
        places, touch = self.places @ arrival.axes.T, np.abs(arrival.axes) @ self.touch
        return _fly(starts.astype(float), angles, standing != 0, places, touch, room)


def _speeds(arrivals: Arrivals) -> np.ndarray:
    """Return the ball's (N, 2) speeds across the line of contact and along it."""
    return np.stack([arrivals.speeds, np.abs(arrivals.drifts)], axis=1)


class AimPlanner(OptionModel):
    """Predicts the block that each bounce mode would hit, and picks the nearest to the goal."""

    form = "aim-planner"

    def setup(self, num_inputs: int, arrival: ArrivalModel, targets: Targets) -> None:
        self.num_inputs, self.arrival, self.targets = num_inputs, arrival, targets
        self._span = span_of(targets.places)

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        goals = required_goals(parameters)
        targets, arrivals = self.targets, self.arrival.extrapolate(states)
        angles = targets.angles[targets.speed_bin_of(arrivals)]
        hits = targets.landings(self.arrival, arrivals.places, angles, states[:, targets.columns])
        misses = np.linalg.norm(targets.places[hits] - goals[:, None], axis=2) / self._span
        values = (1 - misses) * (hits >= 0) @ targets.outcomes.T + targets.outcomes.sum(axis=1) - 1
        return ActionChoice.from_costs(-values[None], self.settings.constant(TEMPERATURE))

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
    """Trace straight flights, a pixel of depth at a time, reflected at the walls and ceiling.

    Coordinates are depth and place along the line of contact. `room` holds the floor, the ceiling,
    the low wall and the high wall. Returns what `Targets.landings` does.
    """
    floor, ceiling, low, high = room
    nearest, hits = places[:, 0].min() - touch[0], np.full(angles.shape, -1)
    for n, a in np.ndindex(angles.shape):
        slope = np.tan(angles[n, a])
        for flown in range(max(int(nearest - floor), 0), int(2 * ceiling - floor - nearest) + 1):
            depth = ceiling - abs(floor + flown - ceiling)
            place = mirror(starts[n] + slope * flown, low, high)
            least = touch[1]
            for k in range(len(places)):
                if standing[n, k] and abs(places[k, 0] - depth) < touch[0]:
                    gap = abs(places[k, 1] - place)
                    if gap < least:
                        hits[n, a], least = k, gap
            if hits[n, a] >= 0:
                break
    return hits


def fit_aim(task: EdgeTask) -> AimPlanner:
    """Find the angles at which each bounce would have been aimed at the block that it did hit."""
    edge = task.edge
    experience = task.experience(with_choices=False)
    reward, bounce, tracks = edge.rewards[0], edge.below, experience.tracks
    assert isinstance(reward, BlockReward) and bounce
    arrival = straight_arrival(bounce, edge.state, experience, task.settings)
    normal, tangent = arrival.axes

    approaches = find_approaches(experience, arrival, bounce_reward_of(bounce))
    shown = reward.changes_in(tracks)
    hit_steps = np.append(np.flatnonzero(shown >= 0), len(tracks))
    next_hit = hit_steps[np.searchsorted(hit_steps, approaches.steps)]
    kept = (approaches.modes >= 0) & (next_hit < np.append(approaches.steps[1:], len(tracks)))
    arrivals = approaches.arrivals.take(kept)
    modes = approaches.modes[kept]
    hits = shown[next_hit[kept]]

    speed_bins, counts = np.unique(np.round(_speeds(arrivals)), axis=0, return_counts=True)
    speed_bins = (
        speed_bins[counts >= HITS_PER_SPEED]
        if counts.max(initial=0) >= HITS_PER_SPEED
        else np.ones((1, 2))
    )
    usual = np.arctan2(bounce.modes.headings @ tangent, bounce.modes.headings @ normal)
    touch = task.data.objects.touch(edge.head, edge.tail)
    highest = np.nanquantile(tracks.path(edge.tail) @ normal, 0.998)
    targets = Targets(
        edge.state.columns(experience.resp, (edge.head, "bin"))[-1],
        reward.places,
        touch,
        np.array(max(highest, (reward.places @ normal).max() + touch.max())),
        speed_bins.astype(float),
        np.empty(0),
        _outcomes(bounce),
    )

    turns = np.radians(np.arange(-MAX_TURN, MAX_TURN + 1.0))
    tried = np.clip(usual[:, None] + turns, *np.radians([-MAX_ANGLE, MAX_ANGLE]))
    standing = experience.states[approaches.steps[kept]][:, targets.columns]
    landings = targets.landings(arrival, arrivals.places, tried[modes], standing)
    earned = reward.closeness(reward.places[hits, None], landings) * (landings >= 0)
    totals = np.tile(-TURN_COST * np.abs(turns), (len(speed_bins), len(usual), 1))
    np.add.at(totals, (targets.speed_bin_of(arrivals), modes), earned)
    angles = tried[np.arange(len(usual)), totals.argmax(axis=2)]

    model = AimPlanner(1, task.settings)
    model.setup(experience.states.shape[1], arrival, replace(targets, angles=angles))
    return model


def _outcomes(bounce: Edge) -> np.ndarray:
    """Estimate the (options, modes) chances that a bounce option ends in each mode.

    The rates come from the options' trials. Errors are shared among the wrong modes in proportion
    to exp(2 cos(angle between the two modes' headings)).
    """
    trials, successes, contacts = np.array(
        [(t.trials, t.successes, t.contacts) for t in bounce.stats]
    ).T
    right = (successes + 3) / (contacts + 4)
    headings = bounce.modes.headings
    wrong = np.exp(2 * headings @ headings.T) * (1 - np.eye(len(headings)))
    wrong *= ((1 - right) / np.maximum(wrong.sum(axis=1), 1e-9))[:, None]
    outcomes = wrong + np.diag(1 - wrong.sum(axis=1))
    return outcomes * ((contacts + 50) / (trials + 50))[:, None]

"""When and where the head will reach the line of contact: a model, fitted in hindsight."""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from changepoint.interaction import MIN_MOVE_IN_PLAY
from options.approximators.modules import weights_of
from options.approximators.regressor import Regressor
from options.edge import Edge
from options.state import EdgeState, motion_parts
from options.training.task import Experience
from rewards import BounceReward
from rollouts.edges import ACTION
from rollouts.settings import DEFAULTS, Settings, StoredConstant
from rollouts.storage.keys import array, key, restored, stored
from rollouts.storage.stages import nest, unnest
from rollouts.tracks import differences, look_ahead
from rollouts.util.compiled import compiled

MAX_ARRIVAL_TIME = StoredConstant("bounce.max_arrival_time", 12.0)
"""Predicted times of arrival are capped at this many steps."""
ROUNDING = StoredConstant("bounce.rounding", 1.5)
"""Two velocities within this many pixels a step differ only by rounding, and are averaged."""
MAX_RESIDUAL = 0.15
"""The `ArrivalModel.max_residual` of a newly fitted model."""
NET_UPDATES = 300
"""Gradient updates of the arrival net in each fit."""
SAME_APPROACH_STEPS = 3
"""Two arrivals within this many steps count as one approach."""
MISSED, UNRECOGNISED = -1, -2
"""In `Approaches.modes`: the head was lost; or it came back, but no bounce was recognised."""


class Arrivals(NamedTuple):
    """The predicted arrivals of the head at the line of contact, for N states."""

    times: np.ndarray
    """(N,): the time until the arrival, in fractional steps."""
    places: np.ndarray
    """(N,): the place of the arrival along the line, in pixels."""
    drifts: np.ndarray
    """(N,): the head's velocity along the line when it gets there, in pixels a step."""
    speeds: np.ndarray
    """(N,): the head's speed towards the line."""
    corners: np.ndarray
    """(N,): near 1 or -1 within a step of the low or the high wall, and 0 away from both."""

    def take(self, rows: np.ndarray) -> "Arrivals":
        return Arrivals(*(values[rows] for values in self))


@dataclass
class ArrivalModel:
    """Extends the head's motion in a straight line, reflected at the ends of its range.

    A net learns the error of that line for each step of the time left. The error comes from curves,
    obstacles, and heads that are moving away and will come back.
    """

    motion: np.ndarray = array("motion")
    """(steps, 6): the state's columns of the head's position, velocity and acceleration."""
    inputs: np.ndarray = array("inputs")
    """(I,): the columns that the net reads."""
    axes: np.ndarray = array("axes")
    """(2, 2): the normal of the line of contact, and its tangent."""
    depth: float = key("depth", read=float)
    """Where the line lies along its normal."""
    walls: np.ndarray = array("walls")
    """(2,): where along the tangent the head turns back."""
    settings: Settings = DEFAULTS
    net: Regressor | None = None
    max_residual: float = key("max_residual", 0.0, float)
    """The head's latest positions are smoothed by a straight line, fitted as far back as no
    residual exceeds this share of the head's step. 0 turns smoothing off."""

    def extrapolate(self, states: np.ndarray) -> Arrivals:
        """Predict arrivals in a straight line. A time is negative once the head is past."""
        motions = states.take(self.motion, axis=1).astype(float)
        return Arrivals(
            *_extrapolate(
                motions,
                self.axes,
                self.depth,
                *self.walls.tolist(),
                self.settings.constant(MAX_ARRIVAL_TIME),
                self.settings.constant(ROUNDING),
                self.settings.constant(MIN_MOVE_IN_PLAY),
                self.max_residual,
            )
        )

    def features(self, states: np.ndarray, straight: Arrivals) -> np.ndarray:
        return np.concatenate([states.take(self.inputs, axis=1), np.array(straight).T], axis=1)

    def predict(self, states: np.ndarray) -> Arrivals:
        straight = self.extrapolate(states)
        if self.net is None:
            return straight
        left = np.maximum(straight.times, 0)
        delay, shift = self.net.predict(self.features(states, straight)).T * left
        return Arrivals(straight.times + delay, straight.places + shift, *straight[2:])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return stored(self) | nest({"net": weights_of(self.net) if self.net else {}})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], settings: Settings) -> "ArrivalModel":
        net = unnest(arrays, "net")
        return restored(
            cls, arrays, settings=settings, net=Regressor.from_arrays(net) if net else None
        )


@compiled
def _extrapolate(
    motions: np.ndarray,
    axes: np.ndarray,
    line: float,
    low: float,
    high: float,
    far: float,
    rounding: float,
    min_move: float,
    max_residual: float,
) -> np.ndarray:
    """Compute the (5, N) fields of `Arrivals` from (N, steps, 6) `ArrivalModel.motion`."""
    count, steps, _ = motions.shape
    arrivals, turned = np.empty((5, count)), np.empty((3, 2))
    for n in range(count):
        # Use the newest step that shows a velocity: the head may have been hidden for a moment.
        age = 0
        for t in range(steps):
            if motions[n, t, 2] or motions[n, t, 3]:
                age = steps - 1 - t
        for order in range(3):
            row, col = motions[n, -1 - age, 2 * order], motions[n, -1 - age, 2 * order + 1]
            for axis in range(2):
                turned[order, axis] = row * axes[axis, 0] + col * axes[axis, 1]
        depth, rate, rate_change = turned[0, 0], turned[1, 0], turned[2, 0]
        place, drift, change = turned[0, 1], turned[1, 1], turned[2, 1]

        # Positions are rounded, so two steps that agree say more than one.
        if abs(rate_change) < rounding:
            rate -= rate_change / 2
        if abs(change) < rounding:
            drift -= change / 2
        # A step that met a wall shows neither the old velocity nor the new: mirror the old one.
        elif abs(mirror(place - change, low, high) - place) + min_move < abs(change):
            drift = change - drift

        if max_residual and not age:
            path = _latest_path(motions[n], axes, min_move)
            fitted = _fit_path(path, low, high, max_residual)
            if not math.isnan(fitted[0]):
                depth, rate, place, drift = fitted

        speed, stride = max(-rate, min_move), abs(drift) + 1
        if rate < -min_move:
            time = (depth - line) / speed
            end = place + drift * time
            time, place = min(time - age, far), mirror(end, low, high)
            drift = -drift if (end - low) // (high - low) % 2 else drift
        else:
            time, place, drift = far, (low + high) / 2, 0.0
        corner = math.exp((low - place) / stride) - math.exp((place - high) / stride)
        for field, value in enumerate((time, place, drift, speed, corner)):
            arrivals[field, n] = value
    return arrivals


@compiled
def _latest_path(motion: np.ndarray, axes: np.ndarray, min_move: float) -> np.ndarray:
    """Return the head's (2, n) depths and places, newest first, since it began to approach."""
    steps = len(motion)
    path, count = np.empty((2, steps + 2)), 1
    for axis in range(2):
        path[axis, 0] = motion[-1, 0] * axes[axis, 0] + motion[-1, 1] * axes[axis, 1]
    for age in range(steps + 1):
        if age < steps:
            rows, cols = motion[-1 - age, 2], motion[-1 - age, 3]
        else:
            rows, cols = motion[0, 2] - motion[0, 4], motion[0, 3] - motion[0, 5]
        if rows * axes[0, 0] + cols * axes[0, 1] >= -min_move:
            break
        for axis in range(2):
            path[axis, count] = path[axis, age] - rows * axes[axis, 0] - cols * axes[axis, 1]
        count += 1
    return path[:, :count]


@compiled
def _fit_path(
    path: np.ndarray, low: float, high: float, max_residual: float
) -> tuple[float, float, float, float]:
    """Fit a line to a path, and return the current depth, its rate, the place and its drift.

    The oldest points may be from before a bounce off a wall, and are then reflected in that wall.
    Returns NaN if no four points lie on a line.
    """
    for count in range(path.shape[1], 3, -1):
        depth, rate, residual = _fit_line(path[0, :count])
        places = path[1, :count].copy()
        wall = low if places.mean() < (low + high) / 2 else high
        best = _fit_line(places)
        for age in range(count - 1, 0, -1):
            places[age] = 2 * wall - places[age]
            mirrored = _fit_line(places)
            if mirrored[2] < best[2]:
                best = mirrored
        if max(residual, best[2]) <= max_residual * math.hypot(rate, best[1]):
            return depth, rate, best[0], best[1]
    return math.nan, math.nan, math.nan, math.nan


@compiled
def _fit_line(values: np.ndarray) -> tuple[float, float, float]:
    """Fit a least-squares line to (n,) values, newest first. Returns the fitted newest value, the
    slope per step, and the largest residual."""
    times = (len(values) - 1) / 2 - np.arange(len(values))
    mean, slope = values.mean(), (times * values).sum() / (times * times).sum()
    return mean + slope * times[0], slope, np.abs(values - mean - slope * times).max()


@compiled
def mirror(place: float, low: float, high: float) -> float:
    """Reflect a place at the walls `low` and `high`, until it lies between them."""
    return high - abs((place - low) % (2 * (high - low)) - (high - low))


def bounce_reward_of(edge: Edge) -> BounceReward:
    """Return a bounce edge's first reward. All of them share the line of contact and the modes."""
    return cast(BounceReward, edge.rewards[0])


def find_walls(places: np.ndarray, starts: np.ndarray, min_move: float) -> np.ndarray:
    """Find the (2,) places where the head turns back along an axis, from its (N,) `places`.

    The head turns between two frames, so a wall is where the incoming and outgoing lines meet.
    """
    low, high = np.nanquantile(places, [0.001, 0.999]) + np.array([-0.5, 0.5])
    inward = differences(places, starts)
    outward = look_ahead(inward, starts, 2)
    turns = (places + look_ahead(places, starts, 1) + inward) / 2
    mirrored = (np.abs(inward + outward) < 1) & (np.abs(inward) > min_move)
    walls = []
    for end, side in ((low, -1), (high, 1)):
        seen = turns[mirrored & (inward * side > 0) & (np.abs(turns - end) < 2 * np.abs(inward))]
        walls.append(np.median(seen) if len(seen) >= 3 else end)
    return np.array(walls if walls[0] < walls[1] else [low, high])


def straight_arrival(
    bounce: Edge, state: EdgeState, experience: Experience, settings: Settings
) -> ArrivalModel:
    """Make an `ArrivalModel` with no net, for a `state` that holds the motion of the head."""
    contact, tracks, resp = bounce_reward_of(bounce).contact, experience.tracks, experience.resp
    others = [part for part in state.forms if part[0] not in (bounce.tail, ACTION)]
    return ArrivalModel(
        state.columns(resp, *motion_parts(bounce.head)),
        state.columns(resp, *others).ravel(),
        np.stack([contact.normal, contact.tangent]),
        contact.depth,
        find_walls(tracks.path(bounce.head) @ contact.tangent, tracks.starts, contact.min_move),
        settings,
        max_residual=MAX_RESIDUAL,
    )


@dataclass(frozen=True)
class Approaches:
    """The A times that the head came to the line of contact, whether it was hit or missed."""

    steps: np.ndarray
    """(A,): the last step before each approach reached the line."""
    arrivals: Arrivals
    """The arrival that was predicted at each of `steps`."""
    modes: np.ndarray
    """(A,): the mode of the bounce, or `MISSED`, or `UNRECOGNISED`."""


def find_approaches(
    experience: Experience, arrival: ArrivalModel, reward: BounceReward
) -> Approaches:
    tracks = experience.tracks
    straight = arrival.extrapolate(experience.states)
    # A little more than a step, since the head may turn just short of the line.
    due = (straight.times >= 0) & (straight.times < 1.3)
    steps = np.flatnonzero(due)
    steps = steps[np.diff(steps, prepend=-np.inf) > SAME_APPROACH_STEPS]
    steps = steps[steps < len(tracks) - reward.window]
    after = steps[:, None] + np.arange(1, reward.window + 1)
    modes = reward.changes_in(tracks)[after].max(axis=1, initial=MISSED)
    path, contact = tracks.path(reward.head), reward.contact
    depths = path @ contact.normal
    leaves = differences(depths, tracks.starts) > contact.min_move
    has_passed = depths < contact.depth - np.abs(contact.normal) @ contact.touch
    is_over = has_passed | contact.losses(path, tracks.starts) | tracks.starts
    came_back = (leaves[after] & ~np.maximum.accumulate(is_over[after], axis=1)).any(axis=1)
    modes[(modes < 0) & came_back] = UNRECOGNISED
    return Approaches(steps, straight.take(steps), modes)


def fit_arrival_net(
    experience: Experience,
    arrival: ArrivalModel,
    approaches: Approaches,
    previous: Regressor | None,
    rng: np.random.Generator,
) -> Regressor | None:
    """Fit a net to each state's next arrival, as a correction to the straight line."""
    steps, games = np.arange(len(experience.states)), np.cumsum(experience.tracks.starts)
    straight = arrival.extrapolate(experience.states)
    steps = steps[(steps <= approaches.steps.max(initial=-1)) & (straight.times >= 1)]
    coming = np.searchsorted(approaches.steps, steps)
    same_game = games[steps] == games[approaches.steps[coming]]
    steps, coming = steps[same_game], coming[same_game]
    if not len(steps):
        return None
    times = approaches.steps[coming] - steps
    times = np.minimum(
        times + approaches.arrivals.times[coming], arrival.settings.constant(MAX_ARRIVAL_TIME)
    )
    truth = np.stack([times, approaches.arrivals.places[coming]], axis=1)
    errors = (truth - np.stack(straight[:2], axis=1)[steps]) / straight.times[steps, None]
    x = arrival.features(experience.states, straight)[steps]
    net = previous or Regressor.start(x, np.array([0.1, 1]), rng)
    net.fit(x, errors, NET_UPDATES, rng)
    return net

"""Finding every approach of the head in hindsight, and fitting when and where they end."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from options.approximators.regressor import Regressor
from options.edge import Edge
from options.kinds.bounce.arrival import ArrivalModel, Arrivals
from options.kinds.bounce.settings import BounceSettings
from options.state import EdgeState, motion_parts
from options.training.task import Experience
from rewards import BounceReward
from rollouts.edges import ACTION
from rollouts.settings import Settings
from rollouts.tracks import differences, look_ahead


def bounce_reward_of(edge: Edge) -> BounceReward:
    """Any of a bounce edge's rewards: all have the same line of contact and the same modes."""
    return cast(BounceReward, edge.rewards[0])


def find_walls(places: np.ndarray, starts: np.ndarray, min_move: float) -> np.ndarray:
    """(2,): where the head turns back along an axis, from its (N,) places on it.

    It turns between two frames, so each wall is where a line going in meets the line coming out.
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
    """A model with no net yet, of a bounce edge's head, for a `state` that holds its motion."""
    contact, tracks, resp = bounce_reward_of(bounce).contact, experience.tracks, experience.resp
    others = [part for part in state.forms if part[0] not in (bounce.tail, ACTION)]
    return ArrivalModel(
        state.columns(resp, *motion_parts(bounce.head)),
        state.columns(resp, *others).ravel(),
        np.stack([contact.normal, contact.tangent]),
        contact.depth,
        find_walls(tracks.path(bounce.head) @ contact.tangent, tracks.starts, contact.min_move),
        settings,
    )


@dataclass(frozen=True)
class Approaches:
    """The A times that the head came to the line of contact, whether it was hit or missed."""

    steps: np.ndarray
    """(A,): the last step before each."""
    arrivals: Arrivals
    """As seen from that step."""
    modes: np.ndarray
    """(A,): the mode of the bounce, or -1 for a miss."""


def find_approaches(
    experience: Experience, arrival: ArrivalModel, reward: BounceReward
) -> Approaches:
    tracks = experience.tracks
    straight = arrival.extrapolate(experience.states)
    # A little more than a step, since the head may turn just short of the line.
    due = (straight.times >= 0) & (straight.times < 1.3)
    steps = np.flatnonzero(due)
    steps = steps[np.diff(steps, prepend=-np.inf) > arrival.settings[BounceSettings].same_approach]
    steps = steps[steps < len(tracks) - reward.window]
    shown = reward.changes_in(tracks)
    modes = shown[steps[:, None] + np.arange(1, reward.window + 1)].max(axis=1, initial=-1)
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
    own, times = arrival.settings[BounceSettings], approaches.steps[coming] - steps
    times = np.minimum(times + approaches.arrivals.times[coming], own.max_arrival_time)
    truth = np.stack([times, approaches.arrivals.places[coming]], axis=1)
    errors = (truth - np.stack(straight[:2], axis=1)[steps]) / straight.times[steps, None]
    x = arrival.features(experience.states, straight)[steps]
    net = previous or Regressor.start(x, np.array([0.1, 1]), rng, settings=arrival.settings)
    net.fit(x, errors, own.arrival_updates, rng, arrival.settings)
    return net

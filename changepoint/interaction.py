"""Tests of interaction: does the action move an object? Does one turn, push or remove another?

A test on data compares a statistic with what it becomes when the supposed cause is shifted in
time. That keeps the habits of both series and breaks only the link between them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from changepoint.champ import CHAMP
from changepoint.transforms import first_velocities, last_velocities
from rollouts.tracks import differences, look_ahead

SHIFTS = 100
MIN_Z = 3.5
MIN_INFORMATION = 0.05
"""Nats. Less than this is too little to steer by, however certain."""
MIN_CONTACTS = 6
MIN_MOVE = 0.4
"""Pixels a step. Less is taken for measurement noise."""
MIN_SHOVE = 0.75
"""The same for an object that mostly rests, where noise has many more chances."""
MIN_TRIAL_Z = 2.5
"""For an intervention, which comes after a test on the data and so need not be as strict."""
MAX_HIDDEN = 2
"""Steps for which an object may be out of sight as it turns."""


@dataclass(frozen=True)
class Evidence:
    """A statistic against its value by chance."""

    observed: float
    chance: float
    z: float
    """Standard deviations above chance."""
    significant: bool


@dataclass(frozen=True)
class Turns:
    """T changepoints at which an object's direction changed."""

    before: np.ndarray
    """(T,): the last step of the old segment."""
    after: np.ndarray
    """(T,): the first step of the new one."""
    incoming: np.ndarray
    """(T, 2) pixels a step."""
    outgoing: np.ndarray
    """(T, 2) pixels a step."""


def control_evidence(actions: np.ndarray, path: np.ndarray, starts: np.ndarray) -> Evidence:
    """Mutual information, in nats, between actions and the direction in which an object then goes.

    `path` is (N, 2), NaN where absent. The move is taken over two steps, since things lag.
    """
    moves = look_ahead(path, starts, 2) - path
    seen = ~np.isnan(moves[:, 0])
    signs = np.sign(moves[seen]) * (np.abs(moves[seen]) > MIN_MOVE)
    directions = ((signs + 1) @ (3, 1)).astype(int)

    def information(shifted: np.ndarray) -> float:
        pairs = np.bincount(shifted[seen] * 9 + directions, minlength=9 * (actions.max() + 1))
        joint = pairs.reshape(-1, 9) / max(seen.sum(), 1)
        apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
        return float(joint[joint > 0] @ np.log(joint[joint > 0] / apart[joint > 0]))

    return _against_shifts(information, actions, MIN_INFORMATION)


def find_turns(path: np.ndarray, starts: np.ndarray) -> Turns:
    """Where CHAMP cuts a (N, 2) path and the velocity changes by half its size or more."""
    segments = CHAMP().fit(path, starts).segments_
    incoming, outgoing = last_velocities(path, segments), first_velocities(path, segments)
    moving = np.flatnonzero(~np.isnan(incoming[:, 0]))
    old, new = moving[:-1], moving[1:]
    before, after = segments.stops[old] - 1, segments.starts[new]
    games = np.cumsum(starts)
    change = np.linalg.norm(outgoing[new] - incoming[old], axis=1)
    kept = (
        (after - before <= MAX_HIDDEN + 1)
        & (games[before] == games[after])
        & (change > np.maximum(np.linalg.norm(incoming[old], axis=1) / 2, MIN_MOVE))
    )
    return Turns(before[kept], after[kept], incoming[old][kept], outgoing[new][kept])


def near_tail(turns: Turns, head: np.ndarray, tail: np.ndarray, touch: np.ndarray) -> np.ndarray:
    """(T,): whether the head was within a step of touching the tail, on both sides of each turn.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """
    steps = np.stack([turns.before, turns.after])
    speed = np.maximum(np.abs(turns.incoming), np.abs(turns.outgoing))
    close = (np.abs(head[steps][:, None] - tail[steps]) <= touch + speed + 1).all(axis=-1)
    return close.any(axis=1).all(axis=0)


def contact_evidence(
    turns: Turns, head: np.ndarray, tail: np.ndarray, touch: np.ndarray
) -> Evidence:
    """How many of the head's turns in full flight happen beside the tail. Both paths are (N, 2)."""
    speeds = np.linalg.norm([turns.incoming, turns.outgoing], axis=2)
    flying = speeds.min(axis=0) > MIN_SHOVE

    def bounces(shifted: np.ndarray) -> float:
        return float((flying & near_tail(turns, head, shifted, touch)).sum())

    return _against_shifts(bounces, tail, MIN_CONTACTS)


def beside(head: np.ndarray, tail: np.ndarray, touch: np.ndarray) -> np.ndarray:
    """bool (N,): whether two (N, 2) paths touch, give or take a quarter."""
    return np.asarray((np.abs(head - tail) <= 1.25 * touch + 1).all(axis=1))


def push_evidence(
    head: np.ndarray, tail: np.ndarray, starts: np.ndarray, touch: np.ndarray
) -> Evidence:
    """How many of the head's moves are away from a tail beside it, if most of them are."""
    moves = differences(head, starts)
    # An object seems to shift a little as it is covered. One that is pushed keeps up.
    pace = np.linalg.norm(differences(tail, starts), axis=1)
    moved = np.linalg.norm(moves, axis=1) > np.maximum(MIN_SHOVE, pace / 2)

    def shoves(shifted: np.ndarray) -> float:
        away = (moves[moved] * (head[moved] - shifted[moved])).sum(axis=1) > 0
        return float((away & beside(head[moved], shifted[moved], touch)).sum())

    if 2 * shoves(tail) <= moved.sum():  # it has a life of its own
        return Evidence(0.0, 0.0, 0.0, False)
    return _against_shifts(shoves, tail, MIN_CONTACTS)


def removal_evidence(
    steps: np.ndarray, places: np.ndarray, tail: np.ndarray, reach: np.ndarray
) -> Evidence:
    """How many things, vanishing at (V,) steps and (V, 2) places, had the tail in (2,) reach."""
    around = np.clip(steps[:, None] + np.arange(-MAX_HIDDEN, 2), 0, len(tail) - 1)

    def touched(shifted: np.ndarray) -> float:
        return float(
            (np.abs(shifted[around] - places[:, None]) <= reach).all(axis=2).any(axis=1).sum()
        )

    return _against_shifts(touched, tail, MIN_CONTACTS)


def trial_evidence(treated: np.ndarray, control: np.ndarray) -> Evidence:
    """Welch's test of whether trials with the options paid more than trials by chance.

    Each group gets the variance of one more trial, as far off as the payoffs of both spread, so
    that a few equal results prove nothing.
    """
    if not len(treated) or not len(control):
        return Evidence(0.0, 0.0, 0.0, False)
    spread = max(float(np.ptp(np.append(treated, control))), 1e-9)
    variance = sum((g.var() + spread**2 / (len(g) + 1) / 2) / len(g) for g in (treated, control))
    z = float((treated.mean() - control.mean()) / variance**0.5)
    return Evidence(float(treated.mean()), float(control.mean()), z, z >= MIN_TRIAL_Z)


def onset_cause(actions: np.ndarray, active: np.ndarray, starts: np.ndarray) -> int | None:
    """The action after which bool (N,) `active` turns true more often than by chance, if any."""
    onsets = 1.0 * (differences(1.0 * active, starts) == 1)
    best, highest = None, MIN_Z + 1  # many actions and delays are tried
    for delay in range(1, 9):
        outcomes = look_ahead(onsets, starts, delay)
        waiting = ~active & ~np.isnan(outcomes)
        taken, outcomes = actions[waiting], outcomes[waiting]
        for action in np.unique(taken):
            chosen = taken == action
            if chosen.all() or not outcomes.std():
                continue
            z = np.corrcoef(chosen, outcomes)[0, 1] * len(taken) ** 0.5
            if z > highest and outcomes[chosen].sum() >= 3:
                best, highest = int(action), z
    return best


def _against_shifts(
    statistic: Callable[[np.ndarray], float], cause: np.ndarray, least: float
) -> Evidence:
    shifts = np.linspace(0.1 * len(cause), 0.9 * len(cause), SHIFTS).astype(int)
    null = np.array([statistic(np.roll(cause, shift, axis=0)) for shift in shifts])
    observed, chance = statistic(cause), float(null.mean())
    z = float((observed - chance) / max(null.std(), least / 10))
    return Evidence(observed, chance, z, bool(z >= MIN_Z and observed >= max(least, null.max())))

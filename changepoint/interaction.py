"""Tests of interaction: does the action move an object? Does one turn, push or remove another?

A test on data is a permutation test: it compares a statistic with what it becomes when the supposed
cause is shifted in time. That keeps the habits of both series and breaks only their link.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from changepoint.champ import CHAMP, PIXEL_NOISE, Segments
from changepoint.settings import ChampSettings, EvidenceSettings
from changepoint.transforms import end_velocities
from rollouts.settings import DEFAULTS, Settings, StoredConstant
from rollouts.storage.keys import key
from rollouts.tracks import differences, look_ahead

MAX_HIDDEN = 2
"""Steps for which an object may be out of sight as it turns. Stored bounce rewards assume it."""
CLEAR_Z = 1.65
"""Standard deviations by which one option clearly beats chance: 5%, one-sided."""
_STILL = 4
"""The outcome of an action after which an object does not move. Directions are 0 to 8."""
_TURNS = 9
"""The outcome of an action after which an object changes its pose on the spot."""
NULL_SHIFTS = 100
"""How many shifts in time make up the null distribution of a permutation test."""
MIN_INFORMATION = 0.05
"""The least mutual information, in nats, between the actions and a motion that they control."""
MIN_SIGHTINGS = 500
"""Steps in which an object must be seen before a test may reject that actions control it."""
MIN_MOVE = 0.4
"""The speed, in pixels a step, below which a move counts as noise."""
MIN_MOVE_IN_PLAY = StoredConstant("evidence.min_move", MIN_MOVE)
"""`MIN_MOVE` for code that acts in play, where an old run keeps the value that it stored."""
MIN_PUSH = 0.75
"""The speed, in pixels a step, above which an object counts as pushed or in flight."""
MIN_POSE_CHANGE = 0.03
"""The change of pose below which it counts as noise. Each part of a pose is from -1 to 1."""
MIN_EFFECT = 0.2
"""The least gain of options over their control that matters, in standard deviations."""
MIN_ONSET_Z = 4.5
"""Standard errors by which an action must be correlated with an onset to be its cause."""
MAX_ONSET_DELAY = 8
"""The most steps from an action to the onset that it causes."""
VELOCITY_SAMPLES = 4
"""Samples at either end of a segment from which its velocity there is measured."""


@dataclass(frozen=True)
class Evidence:
    """A statistic against its value by chance."""

    observed: float = key("observed")
    chance: float = key("chance")
    z: float = key("z")
    """Standard deviations above chance."""
    significant: bool = key("significant")
    decided: bool = key("decided", True)
    """False if there were too few data to tell either way."""


NO_DATA = Evidence(0.0, 0.0, 0.0, False, decided=False)
"""The evidence of a test that had nothing to count."""


@dataclass(frozen=True)
class Turns:
    """T changepoints at which an object's direction changed."""

    before: np.ndarray
    """(T,): the last step of the old segment."""
    after: np.ndarray
    """(T,): the first step of the new one."""
    incoming: np.ndarray
    """(T, 2) velocities before the turns, in pixels a step."""
    outgoing: np.ndarray
    """(T, 2) velocities after the turns, in pixels a step."""


def control_evidence(
    actions: np.ndarray, path: np.ndarray, starts: np.ndarray, settings: Settings = DEFAULTS
) -> Evidence:
    """Mutual information, in nats, between actions and the direction in which an object then goes.

    `path` is (N, 2), NaN where absent. The move is taken over two steps, since things lag.
    """
    outcomes = _directions(look_ahead(path, starts, 2) - path)
    return _information_evidence(actions, outcomes, np.zeros(len(actions), int), settings)


def response_evidence(
    actions: np.ndarray,
    path: np.ndarray,
    poses: np.ndarray,
    starts: np.ndarray,
    settings: Settings = DEFAULTS,
) -> Evidence:
    """`control_evidence` for any kind of player, with its (N, P) poses.

    A change of pose on the spot is an outcome too, for one that turns. And the information is
    conditional on its last move, for one that hops or drifts and so heeds few of its actions.
    """
    outcomes = _directions(look_ahead(path, starts, 2) - path)
    turns = np.abs(look_ahead(poses, starts, 2) - poses).max(axis=1)
    outcomes[(outcomes == _STILL) & (turns > MIN_POSE_CHANGE)] = _TURNS
    last = _directions(differences(path, starts))
    outcomes[last < 0] = -1
    return _information_evidence(actions, outcomes, (last == _STILL).astype(int), settings)


def _directions(moves: np.ndarray) -> np.ndarray:
    """The (N,) direction of each of (N, 2) moves: 3 (row sign + 1) + column sign + 1; -1 for
    NaN."""
    signs = np.where(np.abs(moves) <= MIN_MOVE, 0, np.sign(moves))
    return np.nan_to_num((signs + 1) @ (3, 1), nan=-1).astype(int)


def _information_evidence(
    actions: np.ndarray, outcomes: np.ndarray, given: np.ndarray, settings: Settings
) -> Evidence:
    """Test the conditional mutual information I(action; outcome | given) of N steps.

    An outcome of -1 is unknown, and is left out. `given` is 0 or 1.
    """
    seen, shape = outcomes >= 0, (actions.max() + 1, 2, _TURNS + 1)
    cells = given[seen] * shape[2] + outcomes[seen]

    def information(shifted: np.ndarray) -> float:
        counts = np.bincount(shifted[seen] * 2 * shape[2] + cells, minlength=np.prod(shape))
        joint = counts.reshape(shape) / max(seen.sum(), 1)
        apart = joint.sum(axis=2, keepdims=True) * joint.sum(axis=0)
        conditional = joint * joint.sum(axis=(0, 2), keepdims=True)
        return float(joint[joint > 0] @ np.log(conditional[joint > 0] / apart[joint > 0]))

    rejects_below = np.inf if seen.sum() >= MIN_SIGHTINGS else -np.inf
    return permutation_test(information, actions, MIN_INFORMATION, settings, rejects_below)


def champ_with(settings: Settings) -> CHAMP:
    """Make the CHAMP that segments positions in pixels."""
    return CHAMP(typical_length=settings[ChampSettings].typical_length, min_noise=PIXEL_NOISE)


def find_segments(path: np.ndarray, starts: np.ndarray, settings: Settings) -> Segments:
    """CHAMP's segments of a (N, 2) path."""
    return champ_with(settings).fit(path, starts).segments_


def find_turns(path: np.ndarray, starts: np.ndarray, settings: Settings = DEFAULTS) -> Turns:
    """Where CHAMP cuts a (N, 2) path and the velocity changes by half its size or more."""
    segments = find_segments(path, starts, settings)
    incoming, outgoing = end_velocities(path, segments, VELOCITY_SAMPLES)
    moving = np.flatnonzero(~np.isnan(incoming[:, 0]))
    old, new = moving[:-1], moving[1:]
    before, after = segments.stops[old] - 1, segments.starts[new]
    games = np.cumsum(starts)
    change = np.linalg.norm(outgoing[new] - incoming[old], axis=1)
    least = np.maximum(np.linalg.norm(incoming[old], axis=1) / 2, MIN_MOVE)
    kept = (after - before <= MAX_HIDDEN + 1) & (games[before] == games[after]) & (change > least)
    return Turns(before[kept], after[kept], incoming[old][kept], outgoing[new][kept])


def near_tail(turns: Turns, head: np.ndarray, tail: np.ndarray, touch: np.ndarray) -> np.ndarray:
    """Whether the head was within a step of touching the tail on both sides of each of T turns.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """
    steps = np.stack([turns.before, turns.after])
    speed = np.maximum(np.abs(turns.incoming), np.abs(turns.outgoing))
    close = (np.abs(head[steps][:, None] - tail[steps]) <= touch + speed + 1).all(axis=-1)
    return close.any(axis=1).all(axis=0)


def bounce_evidence(
    head: np.ndarray,
    tail: np.ndarray,
    starts: np.ndarray,
    touch: np.ndarray,
    settings: Settings = DEFAULTS,
) -> Evidence:
    """How many of the head's turns in full flight happen beside the tail. Both paths are (N, 2).

    A pursuer also turns beside its prey somewhat more often than by chance. So the count must reach
    twice chance, or, for a tail so wide that it cannot, lie halfway from chance to all the turns
    that the tail could have met.
    """
    turns, config = find_turns(head, starts, settings), settings[EvidenceSettings]
    flying = np.linalg.norm([turns.incoming, turns.outgoing], axis=2).min(axis=0) > MIN_PUSH
    shifts = [0, *null_shifts(len(tail), NULL_SHIFTS)]
    met = flying & [near_tail(turns, head, np.roll(tail, by, axis=0), touch) for by in shifts]
    observed, null = met[0].sum(), met[1:].sum(axis=1)
    found = _against_null(observed, null, config.min_contacts, settings)
    needed = min(2 * found.chance, (found.chance + met.any(axis=0).sum()) / 2)
    if not found.significant or observed >= needed:
        return found
    is_ruled_out = observed + config.min_z * _deviation(null, config.min_contacts) < needed
    return replace(found, significant=False, decided=bool(is_ruled_out))


def beside(head: np.ndarray, tail: np.ndarray, touch: np.ndarray) -> np.ndarray:
    """Whether two (N, 2) paths touch in each step, with a margin of a quarter and a pixel."""
    return np.asarray((np.abs(head - tail) <= 1.25 * touch + 1).all(axis=1))


def accompanies(head: np.ndarray, tail: np.ndarray, touch: np.ndarray) -> bool:
    """Whether a (N, 2) path is mostly close to another, as that of a hat or a weapon is."""
    gaps = np.abs(head - tail)[~np.isnan(head[:, 0])]
    return bool(3 * (gaps <= 2.5 * touch + 1).all(axis=1).sum() > 2 * len(gaps))


def push_evidence(
    head: np.ndarray,
    tail: np.ndarray,
    starts: np.ndarray,
    touch: np.ndarray,
    settings: Settings = DEFAULTS,
) -> Evidence:
    """How many of the head's moves are away from a tail beside it, if most of them are."""
    moves, config = differences(head, starts), settings[EvidenceSettings]
    # An object seems to shift a little as it is covered. One that is pushed keeps up.
    pace = np.linalg.norm(differences(tail, starts), axis=1)
    moved = np.linalg.norm(moves, axis=1) > np.maximum(MIN_PUSH, pace / 2)

    def pushes(shifted: np.ndarray) -> float:
        away = (moves[moved] * (head[moved] - shifted[moved])).sum(axis=1) > 0
        return float((away & beside(head[moved], shifted[moved], touch)).sum())

    if 2 * pushes(tail) <= moved.sum():  # the head mostly moves by itself
        return Evidence(0.0, 0.0, 0.0, False, decided=bool(moved.sum() >= config.min_contacts))
    return permutation_test(pushes, tail, config.min_contacts, settings)


def removal_evidence(
    steps: np.ndarray,
    places: np.ndarray,
    tail: np.ndarray,
    reach: np.ndarray,
    settings: Settings = DEFAULTS,
) -> Evidence:
    """How many things, vanishing at (V,) steps and (V, 2) places, had the tail in (2,) reach."""
    around = np.clip(steps[:, None] + np.arange(-MAX_HIDDEN, 2), 0, len(tail) - 1)

    def touched(shifted: np.ndarray) -> float:
        return float(
            (np.abs(shifted[around] - places[:, None]) <= reach).all(axis=2).any(axis=1).sum()
        )

    return permutation_test(touched, tail, settings[EvidenceSettings].min_contacts, settings)


def trial_evidence(
    treated: np.ndarray, control: np.ndarray, settings: Settings = DEFAULTS, analyses: int = 1
) -> Evidence:
    """Welch's test of whether trials with the options earned more than the control's trials.

    Each group gets the variance of one more trial, as far off as the range of all rewards, so that
    a few equal results prove nothing. `analyses` is how often the growing samples may be tested.
    """
    if not len(treated) or not len(control):
        return NO_DATA
    both = np.append(treated, control)
    spread = max(float(np.ptp(both)), 1e-9 * np.abs(both).max()) or 1.0
    groups = treated / spread, control / spread
    variance = sum((g.var() + 1 / (len(g) + 1) / 2) / len(g) for g in groups)
    gain, deviation = groups[0].mean() - groups[1].mean(), max(groups[0].std(), groups[1].std())
    # Where the control seldom succeeds, a gain of 50% matters, however small it is.
    least = min(MIN_EFFECT * deviation, abs(groups[1].mean()) / 2)
    z, *verdict = _judged(gain, variance**0.5, least, settings, analyses)
    return Evidence(float(treated.mean()), float(control.mean()), z, *verdict)


def choice_evidence(
    asked: np.ndarray,
    shown: np.ndarray,
    groups: np.ndarray,
    settings: Settings = DEFAULTS,
    analyses: int = 1,
) -> Evidence:
    """A permutation test of how often the (N,) modes shown were those of the options asked for.

    Options that all behave alike fail it, however well they do. Trials are shuffled only within
    their (N,) `groups`.
    """
    if not len(asked):
        return NO_DATA
    rng, shuffles = np.random.default_rng(0), 10 * NULL_SHIFTS
    orders = np.argsort(groups + rng.random((shuffles, len(asked))), axis=1)
    null = np.mean(asked[orders] == shown[np.argsort(groups)], axis=1)
    observed, chance = float(np.mean(asked == shown)), float(null.mean())
    error, least = max(null.std(), 1 / len(asked)), MIN_EFFECT / 2
    return Evidence(observed, chance, *_judged(observed - chance, error, least, settings, analyses))


def needed_z(settings: Settings, analyses: int) -> float:
    """The z that passes a test of trials, with Bonferroni's correction for so many interim
    analyses."""
    return float(-ndtri(ndtr(-settings[EvidenceSettings].min_trial_z) / analyses))


def _judged(
    gain: float, error: float, least: float, settings: Settings, analyses: int
) -> tuple[float, bool, bool]:
    """Give `Evidence.z`, `significant` and `decided` for a gain with its standard error.

    A gain that is not significant is decided once gain + needed z * error < `least`.
    """
    z, needed = float(gain / error), needed_z(settings, analyses)
    is_too_small = gain + needed * error < least
    return z, bool(z >= needed), bool(z >= needed or is_too_small)


def onset_cause(actions: np.ndarray, active: np.ndarray, starts: np.ndarray) -> int | None:
    """The action after which bool (N,) `active` turns true more often than by chance, if any."""
    onsets = (differences(active.astype(float), starts) == 1).astype(float)
    best, highest = None, MIN_ONSET_Z
    for delay in range(1, MAX_ONSET_DELAY + 1):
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


def null_shifts(steps: int, count: int) -> np.ndarray:
    """The `count` shifts in time that make a test's null, for a series of so many `steps`."""
    return np.linspace(0.1 * steps, 0.9 * steps, count).astype(int)


def permutation_test(
    statistic: Callable[[np.ndarray], float],
    cause: np.ndarray,
    least: float,
    settings: Settings = DEFAULTS,
    rejects_below: float | None = None,
) -> Evidence:
    """Compare `statistic(cause)` with its values when the (N, ...) `cause` is shifted in time.

    To be significant, the statistic must lie `min_z` deviations above the mean of those values, and
    reach both their maximum and `least`, which is above 0. Otherwise the test is undecided until it
    can rule out twice that mean. `rejects_below` replaces that rule: a failure is then decided if
    its z is lower, which with inf it always is, and with -inf never.
    """
    shifts = null_shifts(len(cause), NULL_SHIFTS)
    null = np.array([statistic(np.roll(cause, shift, axis=0)) for shift in shifts])
    return _against_null(statistic(cause), null, least, settings, rejects_below)


def _against_null(
    observed: float,
    null: np.ndarray,
    least: float,
    settings: Settings,
    rejects_below: float | None = None,
) -> Evidence:
    """The verdict of `permutation_test` on a statistic, given its (n,) values by chance."""
    config, chance = settings[EvidenceSettings], float(null.mean())
    z = float((observed - chance) / _deviation(null, least))
    passes = bool(z >= config.min_z and observed >= max(least, null.max()))
    if rejects_below is None:
        is_rejected = observed + config.min_z * null.std() + least < 2 * chance
    else:
        is_rejected = z < rejects_below
    return Evidence(float(observed), chance, z, passes, decided=passes or bool(is_rejected))


def _deviation(null: np.ndarray, least: float) -> float:
    """The standard deviation of a statistic's (n,) values by chance, or a tenth of the `least` that
    matters, if that is more."""
    return max(float(null.std()), least / 10)

"""Which contacts cost a life, and which bring rewards. All contacts compete to explain those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from changepoint.attribution import Attribution
from changepoint.coincidence import MIN_RELIABILITY
from object_recognition.catalogue import colour_name
from rewards.events import Events

LIFE_DELAYS, LIFE_WINDOW = range(-2, 160, 2), 6
"""The steps from a fatal contact to the window in which lives fall, and that window's length. The
counter waits for an animation, which takes as long whatever the cause."""
REWARD_DELAYS, REWARD_WINDOW = range(-3, 10), 5
"""The steps from a contact to the window in which its reward comes, and that window's length."""
MIN_Z = 4.5
"""The standard deviations that a consequence needs. Many contacts and many delays are tried."""
MIN_COUNT = 3
"""The fewest effects that show a consequence."""
SPARED_SHARE = 1 / 3
"""A colour is an exception to a rule if its rate is clearly below this share of the highest, and
does not prove the rule by itself."""
PRIOR_CONTACTS = 4
"""Contacts with no effect that are added to a colour's, so that a rare one has no high rate."""
MIN_NAMED_SHARE = 0.1
"""The least share of a rule's effects that a colour needs, to be named in its condition."""

Pair = tuple[str, str]
"""The names of a tail and of the head that it touches."""


class Cause(NamedTuple):
    """The contacts between a tail and a head of one colour, in N steps."""

    pair: Pair
    colour: str
    counts: np.ndarray
    """(N,): the contacts that begin in each step."""


class Consequence(NamedTuple):
    """An effect of the contacts of one pair."""

    events: int
    """The expected number of the contacts that brought the effect."""
    rate: float
    """The share of the contacts that brought it."""
    reward: float
    """The mean reward for one such contact."""
    condition: str
    """Words such as " if it is blue"; empty if the head's colour does not matter."""
    spared: tuple[str, ...]
    """The names of the head's colours for which the effect does not follow."""


def causes_by_colour(pair: Pair, events: Events, contacts: np.ndarray) -> list[Cause]:
    """Part the bool (N, K) contacts by the colour that the head had two steps before, since a
    contact may change that."""
    steps, columns = np.nonzero(contacts)
    earlier = events.previous[steps - 1, events.previous[steps, columns]]
    heads = events.instances[steps - 2, earlier]
    colours = np.column_stack([heads["red"], heads["green"], heads["blue"]])
    distinct, which = np.unique(colours, axis=0, return_inverse=True)
    names = np.array([colour_name(colour) for colour in distinct.tolist()], str)[which]
    return [
        Cause(
            pair, name, np.bincount(steps[names == name], minlength=len(contacts)).astype(np.int8)
        )
        for name in np.unique(names).tolist()
    ]


def fatal_contacts(causes: Sequence[Cause], deaths: np.ndarray) -> dict[Pair, Consequence]:
    """The pairs whose contacts cost a life, given the bool (N,) steps in which one is lost.

    A rate may be low, since a near miss counts as a contact too.
    """
    if not causes or not deaths.any():
        return {}
    fit = Attribution.with_one_delay(_table(causes), deaths, LIFE_DELAYS, LIFE_WINDOW)
    return _consequences(causes, fit, np.zeros(len(causes)))


def paid_contacts(causes: Sequence[Cause], gains: np.ndarray) -> dict[Pair, Consequence]:
    """The pairs whose contacts reliably bring those of the (N,) `gains` that are above 0."""
    is_paid = gains > 0
    if not causes or not is_paid.any():
        return {}
    fit = Attribution.with_own_delays(_table(causes), is_paid, REWARD_DELAYS, REWARD_WINDOW)
    found = _consequences(causes, fit, fit.mean_sizes(gains[is_paid].astype(float)))
    return {pair: one for pair, one in found.items() if one.rate >= MIN_RELIABILITY}


def _table(causes: Sequence[Cause]) -> np.ndarray:
    return np.column_stack([cause.counts for cause in causes])


def _consequences(
    causes: Sequence[Cause], fit: Attribution, rewards: np.ndarray
) -> dict[Pair, Consequence]:
    """The pairs that a fit needs, given the (C,) mean reward of each cause's effects."""
    counts, colours, found = fit.explained(), np.array([cause.colour for cause in causes]), {}
    for pair in dict.fromkeys(cause.pair for cause in causes):
        is_own = np.array([cause.pair == pair for cause in causes])
        if round(counts[is_own].sum()) < MIN_COUNT or fit.z(is_own) < MIN_Z:
            continue
        # A colour's rate is taken to be at most two standard errors and two events higher.
        errors, totals = 2 * np.sqrt(counts) + 2, np.maximum(fit.totals, 1)
        highest = (counts / (totals + PRIOR_CONTACTS))[is_own].max()
        is_spared = is_own & ((counts + errors) / totals < SPARED_SHARE * highest)
        for index in np.flatnonzero(is_spared):  # a low rate may still be a real one
            is_spared[index] = fit.z(np.arange(len(causes)) == index) < MIN_Z
        holds = is_own & ~is_spared
        count, contacts = counts[holds].sum(), fit.totals[holds].sum()
        is_common = holds & (counts >= MIN_NAMED_SHARE * count)
        condition = _condition(colours[is_common].tolist(), colours[is_spared].tolist())
        events = min(count, contacts)  # one contact may be paid in several steps
        reward = float(f"{rewards[holds] @ counts[holds] / events:.3g}")
        spared = tuple(colours[is_spared].tolist())
        found[pair] = Consequence(
            round(events), float(events / contacts), reward, condition, spared
        )
    return found


def _condition(needed: list[str], spared: list[str]) -> str:
    """Say, the shorter way, for which colours of the head a rule holds."""
    if not spared:
        return ""
    if len(needed) <= len(spared):
        return f" if it is {' or '.join(needed)}"
    return f" unless it is {' or '.join(spared)}"

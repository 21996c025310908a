"""The rules of a bar on the display: whether its end costs a life, and what refills it."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from options.world.consequences import Cause, fatal_contacts, paid_contacts
from options.world.rules import Rule
from rollouts.edges import edge_name
from rollouts.tracks import Tracks

END, NEAR_END = 0.05, 0.3
"""The shares of its range within which a bar is at its end, and near it. One that jumps to its end
from further off has been hidden or reset."""
MIN_FATAL_RATE = 0.5
"""The least share of a bar's arrivals at an end that must be fatal."""
QUIET_STEPS = 12
"""The steps for which a bar must have been off its end, or not have risen, before either counts."""
RESET_STEPS = 60
"""A bar that rises within so many steps of a lost life or a game's start is being reset."""
MIN_REFILLS = 6
"""The fewest refills that show where a bar is refilled."""
MIN_THERE, MAX_USUALLY_THERE = 0.8, 0.3
"""The least share of the refills, and the greatest of all steps, with the player in that place."""


class GaugeRules:
    """Finds the rules of bars, in N steps with the player's `contacts` and the bool (N,) `deaths`.

    `death` says in words what one of those is, such as "costs a life". `size` is the player's
    height and width.
    """

    def __init__(
        self,
        tracks: Tracks,
        player: str,
        size: tuple[int, int],
        deaths: np.ndarray,
        death: str,
        contacts: Sequence[Cause],
    ) -> None:
        self._tracks, self._player, self._size = tracks, player, size
        self._deaths, self._death, self._contacts = deaths, death, contacts

    def of(self, name: str, lengths: np.ndarray) -> Iterator[Rule]:
        """The rules of the bar that has these (N,) lengths. It may be fatal when empty or full."""
        least, most = np.quantile(lengths, [0, 0.999])
        if most == least:
            return
        level = (lengths - least) / (most - least)
        ends = [("running out", "refilled", level), ("filling up", "emptied", 1 - level)]
        for words, restored, left in ends:
            cause = Cause((name, self._player), "", _arrivals_at_end(left))
            fatal = fatal_contacts([cause], self._deaths).get(cause.pair)
            if fatal and fatal.rate >= MIN_FATAL_RATE:
                edge, sentence = edge_name(self._player, [name]), f"{name} {words} {self._death}"
                yield Rule(edge, "gauge", sentence, fatal.events, fatal.rate)
                yield from self._refills(name, restored, left)

    def _refills(self, name: str, verb: str, left: np.ndarray) -> Iterator[Rule]:
        """What takes a bar away from its fatal end, given the (N,) share of it that is `left`."""
        rises = np.diff(left, prepend=left[0]) > 0
        is_reset = maximum_filter1d(self._deaths | self._tracks.starts, 2 * RESET_STEPS + 1)
        refills = rises & ~_lately(rises) & ~is_reset
        edge = edge_name(name, [self._player])
        by_contact = paid_contacts(self._contacts, refills)
        for (_, head), one in by_contact.items():
            sentence = f"{name} is {verb} when {self._player} touches {head}{one.condition}"
            yield Rule(edge, "refill", sentence, one.events, one.rate)
        if by_contact or refills.sum() < MIN_REFILLS:
            return
        for axis, word in enumerate(("row", "column")):
            places = self._tracks.position(self._player)[:, axis]
            place = np.median(places[refills])
            is_there = np.abs(places - place) <= self._size[axis] / 2
            if is_there[refills].mean() >= MIN_THERE and is_there.mean() <= MAX_USUALLY_THERE:
                visits = np.cumsum(is_there & ~np.roll(is_there, 1))
                count = len(np.unique(visits[refills & is_there]))
                rate = count / len(np.unique(visits[is_there & ~is_reset]))
                sentence = f"{name} is {verb} when {self._player} is at {word} {place:.0f}"
                yield Rule(edge, "refill", sentence, count, rate)


def _arrivals_at_end(left: np.ndarray) -> np.ndarray:
    """bool (N,): the steps in which a bar, of which a (N,) share is `left`, creeps to its end."""
    is_at_end = left <= END
    return np.asarray(is_at_end & ~_lately(is_at_end) & (np.roll(left, 1) <= NEAR_END))


def _lately(series: np.ndarray) -> np.ndarray:
    """bool (N,): whether a bool (N,) series was true in any of the last `QUIET_STEPS` steps."""
    return np.any([np.roll(series, back) for back in range(1, QUIET_STEPS + 1)], axis=0)

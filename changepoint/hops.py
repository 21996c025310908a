"""Hops: moves that an action sets off from rest, and that show only over several steps.

A hop may begin late, or begin the wrong way, and the object may heed no action until it has
landed. So it is measured from rest, and by the whole way that the object has gone.
"""

import numpy as np

from changepoint.interaction import (
    CLEAR_Z,
    MIN_MOVE,
    MIN_ONSET_Z,
    MIN_SIGHTINGS,
    NO_DATA,
    Evidence,
    permutation_test,
)
from changepoint.transforms import REST_SHARE, headings
from rollouts.settings import DEFAULTS, Settings
from rollouts.tracks import differences, look_ahead

SPANS = range(3, 11)
"""The numbers of steps that a hop may take."""
REST_STEPS = 2
"""Slow steps after which an object is at rest. One alone may be the top of a jump."""
SAME_WAY = float(np.cos(np.radians(30)))
"""The least cosine between a move and a heading that it counts for."""
MIN_DEPENDENCE = 0.5
"""The least statistic of `hop_evidence` that matters."""
MIN_GAIN = 0.1
"""The least by which an action must raise the chance of a hop."""
PRIOR_WEIGHT = 4
"""The number of whole holds of an action that all its shorter ones are worth."""
_ANGLES = np.radians(np.arange(0, 360, 15))
_COMPASS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1)
"""(24, 2): the headings that are tried, as unit vectors of rows and columns."""


def at_rest(path: np.ndarray, starts: np.ndarray, speed: float) -> np.ndarray:
    """bool (N,): whether a (N, 2) path's last `REST_STEPS` moves were all of up to `speed` px."""
    is_slow = np.linalg.norm(differences(path, starts), axis=1) <= speed
    return np.all([np.roll(is_slow, back) for back in range(REST_STEPS)], axis=0)


class Departures:
    """The R steps, among N, at which an object is seen at rest, and where it went from there.

    `path` is (N, 2), NaN where absent. `actions` and `starts` are (N,).
    """

    def __init__(self, actions: np.ndarray, path: np.ndarray, starts: np.ndarray) -> None:
        self._actions, self._path, self._starts = actions, path, starts
        speeds = np.linalg.norm(differences(path, starts), axis=1)
        moving = speeds[speeds > MIN_MOVE]
        top_speed = float(np.quantile(moving, 0.9)) if len(moving) else 0.0
        self.rest_speed = max(REST_SHARE * top_speed, MIN_MOVE)
        """Pixels a step, up to which the object is at rest."""
        self.steps = np.flatnonzero(at_rest(path, starts, self.rest_speed))
        self.actions = actions[self.steps]

    def moves(self, span: int) -> np.ndarray:
        """The (R, 2) moves over `span` steps, in pixels; NaN if the object is then out of sight."""
        return (look_ahead(self._path, self._starts, span) - self._path)[self.steps]

    def held(self, steps: int) -> np.ndarray:
        """bool (R,): whether the action was taken in so many steps running, from that one on."""
        later = [look_ahead(self._actions, self._starts, t)[self.steps] for t in range(steps)]
        return np.asarray(np.equal(later, self.actions).all(axis=0))

    def means(self, outcomes: np.ndarray, span: int) -> np.ndarray:
        """The (K, actions) means of (R, K) outcomes, if an action is begun and held for `span`.

        Such whole holds are few, so the shorter ones of random play serve as a prior. Alone, those
        can mislead, since a hop may be the work of the next action.
        """
        taken = 1.0 * (self.actions[:, None] == np.arange(self._actions.max() + 1))
        is_whole = self.held(span) & (self.actions != self._actions[self.steps - 1])
        means = outcomes.mean(axis=0)[:, None]
        for rows in (self.held(2), is_whole):
            sums, counts = outcomes[rows].T @ taken[rows], taken[rows].sum(axis=0)
            means = (sums + PRIOR_WEIGHT * means) / (counts + PRIOR_WEIGHT)
        return means


def hop_evidence(
    actions: np.ndarray,
    path: np.ndarray,
    starts: np.ndarray,
    min_length: float,
    settings: Settings = DEFAULTS,
) -> Evidence:
    """How far the headings from rest depend on the action, in standard errors.

    That is the root mean square over all actions, headings and `SPANS`.

    `path` is (N, 2), NaN where absent. A move of up to `min_length` pixels has no heading.
    """
    departures = Departures(actions, path, starts)
    if not len(departures.steps):
        return NO_DATA
    ways = [_ways(departures.moves(span), min_length) for span in SPANS]
    went = np.hstack(ways, dtype=np.float32)

    def dependence(shifted: np.ndarray) -> float:
        return float(np.sqrt(np.square(_favours(shifted[departures.steps], went)).mean()))

    # A near miss stays open, since a focus model that has seen more play may show the hops.
    rejects_below = CLEAR_Z if len(went) >= MIN_SIGHTINGS else -np.inf
    return permutation_test(dependence, actions, MIN_DEPENDENCE, settings, rejects_below)


def find_hops(departures: Departures, min_length: float) -> tuple[int, np.ndarray]:
    """Find the span, in steps, over which the actions command most pixels, and its hops.

    The hops are (H, 2) usual moves, in pixels, each over `min_length`. There may be none.
    """
    held, best, most = departures.held(2), (SPANS[0], np.empty((0, 2))), 0.0
    for span in SPANS if held.any() else ():
        moves = departures.moves(span)
        hops = _favoured_moves(departures.actions[held], moves[held], min_length)
        if not len(hops):
            continue
        shown = nearest_hop(moves, hops)[:, None] == np.arange(len(hops))
        chances = departures.means(shown, span)
        gains, best_actions = chances.max(axis=1) - shown.mean(axis=0), chances.argmax(axis=1)
        # Options that hold the same action would not differ, so the likelier hop keeps it.
        is_beaten = ((best_actions[:, None] == best_actions) & (gains[:, None] < gains)).any(axis=1)
        kept = (gains >= MIN_GAIN) & ~is_beaten
        hops, gains = hops[kept], gains[kept]
        if (pixels := gains @ np.linalg.norm(hops, axis=1)) > most:
            best, most = (span, hops), pixels
    return best


def nearest_hop(moves: np.ndarray, hops: np.ndarray) -> np.ndarray:
    """(N,): which of (H, 2) hops each of (N, 2) moves is, or -1 for none and for NaN.

    That is the nearest in heading, among those within 45 degrees and at most twice as long.
    """
    cosines = np.nan_to_num(headings(moves, 0) @ headings(hops, 0).T)
    cosines[2 * np.linalg.norm(moves, axis=1)[:, None] < np.linalg.norm(hops, axis=1)] = 0
    return np.where(cosines.max(axis=1) >= 0.5**0.5, cosines.argmax(axis=1), -1)


def _favoured_moves(actions: np.ndarray, moves: np.ndarray, min_length: float) -> np.ndarray:
    """Pair actions with the headings that they favour, the clearest first, and each only once.

    Returns the (H, 2) median move of each pair, given N actions and their (N, 2) moves.
    """
    went, hops = _ways(moves, min_length), []
    while (z := _favours(actions, went)).max() >= MIN_ONSET_Z:
        action, way = np.unravel_index(z.argmax(), z.shape)
        hops.append(np.median(moves[went[:, way] & (actions == action)], axis=0))
        is_alike = headings(moves, 0) @ headings(hops[-1], 0) > SAME_WAY
        went[(actions == action) | went[:, way] | is_alike] = False
    return np.reshape(hops, (-1, 2))


def _ways(moves: np.ndarray, min_length: float) -> np.ndarray:
    """bool (N, 24): the headings of the compass that each of (N, 2) moves counts for."""
    return headings(moves, min_length) @ _COMPASS.T > SAME_WAY


def _favours(actions: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """(actions, K): the standard errors by which each action raises each of (N, K) 0/1 outcomes."""
    taken = (actions == np.arange(actions.max() + 1)[:, None]).astype(np.float32)
    counts, usual = taken.sum(axis=1, keepdims=True), outcomes.mean(axis=0)
    # The variance of one more outcome keeps a rare one from seeming certain.
    return (taken @ outcomes - counts * usual) / np.sqrt(counts * usual * (1 - usual) + 1)

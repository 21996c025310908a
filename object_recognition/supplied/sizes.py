"""The sizes of objects that come without any, from the distances at which they affect each other.

A scan statistic finds the box around one object within which another's changepoints are most
frequent, beyond what they are with the first shifted in time: a thing that vanishes at the floor
does so near any player that keeps to the floor. Two objects touch at the rim of that box.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from object_recognition.settings import SuppliedSettings
from object_recognition.supplied.sample import Sample

Classes = Mapping[str, Sequence[int]]
"""The sample's columns of each class, by name."""
MAX_TAILS = 8
"""The most instances of a class that are tried as the cause of a changepoint."""
BINS = 64
"""The box sizes that the scan tries along each axis."""
MIN_CONTACTS = 4
"""The fewest changepoints, or blocks of a wall, from which a size is estimated."""
MIN_EVIDENCE = 12.0
"""The least log-likelihood ratio, in nats, of a contact from which a size is estimated."""


class ContactBox(NamedTuple):
    """The box around one object within which it affects another."""

    evidence: float
    """A log-likelihood ratio, in nats."""
    touch: np.ndarray
    """(2,): rows and columns between the centres."""


class SizeFinder:
    """Estimates sizes from a sample in pixels, on a frame whose longer side has `side` of them."""

    def __init__(
        self, sample: Sample, side: int, max_move: float, config: SuppliedSettings
    ) -> None:
        self._sample, self._side = sample, side
        self._usual = np.full(2, max(config.default_size * side, 2))
        present, goes_on = ~np.isnan(sample.paths[:, :, 0]), ~sample.starts[1:, None]
        gone = ~present[1:] | (sample.distances[1:] > max_move)
        self._vanishes = (present[:-1] & gone & goes_on)[1:]
        self._moves = np.where(sample.distances[..., None] > max_move, np.nan, sample.moves)
        before, after = self._moves[1:-1], self._moves[2:]
        speed = np.maximum(np.abs(before), np.abs(after)).max(axis=2)
        self._turns = np.abs(after - before).max(axis=2) > np.maximum(speed / 2, 0.5)

    def sizes(
        self, classes: Classes, player: str | None, known: Mapping[str, tuple[int, int]]
    ) -> dict[str, tuple[int, int]]:
        """The size of each class, from the first source that gives one.

        The sources are `known`; the user's sizes; the spacing of a wall; contacts with the player;
        contacts with whatever removes the class; and a default.
        """
        found = {name: np.array(size, float) for name, size in known.items()}
        for name, columns in classes.items():
            if name not in found and (size := self._plain_size(columns)) is not None:
                found[name] = size
        if player:
            others = (name for name in classes if name != player and name not in known)
            contacts = {name: self.with_player(classes[name], classes[player]) for name in others}
            touches = {name: contact.touch for name, contact in contacts.items() if contact}
            widest = [2 * touch - found.get(name, self._usual) for name, touch in touches.items()]
            if player not in found and widest:
                found[player] = np.maximum(np.min(widest, axis=0), self._usual)
            for name, touch in touches.items():
                found.setdefault(name, self._other(touch, found[player]))
        movers = [name for name, columns in classes.items() if self._sample.speed(columns)]
        for name in [name for name in classes if name not in found and name != player]:
            tails = (tail for tail in movers if tail not in (name, player))
            removals = [(self._removal(classes[name], classes[tail]), tail) for tail in tails]
            if real := [(contact, tail) for contact, tail in removals if contact]:
                contact, tail = max(real, key=lambda pair: pair[0].evidence)
                found[name] = self._other(contact.touch, found.get(tail, self._usual))
        whole = {name: np.round(found.get(name, self._usual)).clip(1, 4096) for name in classes}
        return {name: (int(height), int(width)) for name, (height, width) in whole.items()}

    def with_player(self, heads: Sequence[int], player: Sequence[int]) -> ContactBox | None:
        """The clearest contact at which the heads turn, vanish, cost a life or carry the player."""
        lost_lives = self._sample.lost_lives[1:-1, None]
        player_moves, head_moves = self._moves[2:, player], self._moves[2:, heads]
        carries = (np.abs(head_moves - player_moves) < 0.01).all(axis=2) & (head_moves != 0).any(
            axis=2
        )
        contacts = (
            self.bounce(heads, player),
            self._removal(heads, player),
            self._scan(self._gaps(heads, player, ahead=True), lost_lives),
            self._scan(self._gaps(heads, player, ahead=False), carries),
        )
        return max(filter(None, contacts), key=lambda contact: contact.evidence, default=None)

    def bounce(self, heads: Sequence[int], tails: Sequence[int]) -> ContactBox | None:
        """The contact of a bounce or a push. What starts from rest is touched only as it moves
        off."""
        gaps = self._gaps(heads, tails, ahead=False)
        rests = (self._moves[1:-2, heads] == 0).all(axis=2, keepdims=True)
        return self._scan(np.where(rests, gaps[:, 1:], gaps[:, :-1]), self._turns[:-1, heads])

    def _removal(self, heads: Sequence[int], tails: Sequence[int]) -> ContactBox | None:
        vanishes = self._vanishes[:, heads]
        return (
            self._scan(self._gaps(heads, tails, ahead=True), vanishes) if vanishes.any() else None
        )

    def _other(self, touch: np.ndarray, size: np.ndarray) -> np.ndarray:
        return np.maximum(2 * touch - size, self._usual)

    def _plain_size(self, columns: Sequence[int]) -> np.ndarray | None:
        given = self._sample.sizes[:, columns].reshape(-1, 2)
        if len(given := given[~np.isnan(given).any(axis=1)]):
            return np.asarray(np.median(given, axis=0))
        if len(columns) < MIN_CONTACTS or self._sample.distances[:, columns].any():
            return None
        if self._sample.is_shared[columns].any():  # objects that come and go are no wall
            return None
        places = np.nanmedian(self._sample.paths[:, columns], axis=0)
        steps = [np.diff(np.unique(along.round(1))) for along in places.T]
        spacing = np.array([np.median(each) if len(each) else 0 for each in steps])
        is_wall = 2 * len(columns) > np.prod([len(each) + 1 for each in steps])
        return (
            np.maximum(spacing, self._usual) if is_wall and spacing.max() < self._side / 8 else None
        )

    def _gaps(self, heads: Sequence[int], tails: Sequence[int], ahead: bool) -> np.ndarray:
        """The (2, N - 2, heads, 2) gaps to the nearest tail, as it was and shifted in time.

        With `ahead` they are extrapolated by a step, since a thing is often removed in the very
        step that brings the two together.
        """
        paths, tails = self._sample.paths[1:-1], tails[:MAX_TAILS]
        head, tail = paths[:, heads], paths[:, tails]
        if ahead:
            head = head + np.nan_to_num(self._moves[1:-1, heads])
            last, coming = self._moves[1:-1, tails], self._moves[2:, tails]
            tail = tail + np.nan_to_num(np.where(np.isnan(coming), last, coming))
        both = np.array([tail, np.roll(tail, len(tail) // 3, axis=0)])
        gaps = np.nan_to_num(np.abs(head[:, :, None] - both[:, :, None]), nan=np.inf)
        nearest = gaps.max(axis=4).argmin(axis=3)
        return np.take_along_axis(gaps, nearest[..., None, None], axis=3)[:, :, :, 0]

    def _scan(self, gaps: np.ndarray, events: np.ndarray) -> ContactBox | None:
        """Find the best box, from the `_gaps` of n steps and k heads and their bool (n, k)
        events."""
        step = max(self._side / 4 / BINS, 0.5)
        gain = self._gains(gaps[0] / step, events) - self._gains(gaps[1] / step, events)
        best = np.unravel_index(gain.argmax(), gain.shape)
        if gain[best] < MIN_EVIDENCE:
            return None
        return ContactBox(float(gain[best]), step * np.array(best))

    def _gains(self, gaps: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Kulldorff's Bernoulli scan statistic for a box of each size, as (BINS, BINS)."""
        known = np.isfinite(gaps[:, :, 0])
        cells = np.minimum(np.ceil(gaps[known] - 1e-6), BINS).astype(int) @ (BINS + 1, 1)
        events = np.broadcast_to(events, known.shape)[known]
        steps, hits = (
            np.bincount(cells, weights, (BINS + 1) ** 2).reshape(BINS + 1, -1).cumsum(0).cumsum(1)
            for weights in (None, events)
        )
        outside = steps[-1, -1] - steps, hits[-1, -1] - hits
        gain = _fit(steps, hits) + _fit(*outside) - _fit(steps[-1, -1], hits[-1, -1])
        is_higher = hits * outside[0] > outside[1] * steps
        return np.where(is_higher & (hits >= MIN_CONTACTS), gain, 0)[:-1, :-1]


def _fit(steps: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """The log-likelihood of so many hits, at their own rate."""
    rate = hits / np.maximum(steps, 1)
    return np.asarray(xlogy(hits, rate) + xlogy(steps - hits, 1 - rate))

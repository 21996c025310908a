"""`BounceReward`: rewards an object's leaving another in one of its modes."""

from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from changepoint.interaction import MAX_HIDDEN, MIN_MOVE, Turns, find_turns, near_tail
from changepoint.transforms import headings
from rewards.base import Reward
from rewards.changepoint_reward import ChangepointReward
from rewards.contact import LOST_AFTER, RESET_JUMP, ContactLine
from rewards.modes import Modes
from rewards.settings import RewardSettings
from rewards.words import NOTICEABLE, direction_words, slope_words
from rollouts.errors import TooLittleData
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.keys import as_json, restored
from rollouts.tracks import Tracks, differences, look_ahead

LEVEL = 0.02
"""A line with less slope than this runs along an axis of the frame."""
LINE_RATIO = 0.2
"""A tail keeps to a line if its range across the line is under this share of its range along."""
FINE_RESOLUTION = 0.07
"""Largest angle, in radians, between two directions of one mode of bounces off a precise tail."""


class BounceReward(ChangepointReward):
    """Gives 1, once, when `head` has turned back beside `tail` and leaves in mode number `mode`.

    A bounce falls between two frames, so it is rewarded on the first whole step after it.
    """

    form: ClassVar[str] = "bounce"
    sentence = "{head} bounces off {tail}"
    window = 4 + MAX_HIDDEN

    def __init__(self, head: str, tail: str, contact: ContactLine, modes: Modes, mode: int) -> None:
        super().__init__(head, modes, mode)
        self.tail, self.contact = tail, contact

    @property
    def names(self) -> list[str]:
        return [self.head, self.tail]

    @property
    def sides(self) -> np.ndarray:
        """(modes,): which way along the line of contact each mode leaves, as -1, 0 or 1."""
        along = self.modes.headings @ self.contact.tangent
        return np.where(np.abs(along) > NOTICEABLE, np.sign(along), 0)

    def of_any_mode(self) -> Self:
        modes = Modes(
            self.contact.normal[None], self.modes.speeds.mean(keepdims=True), self.modes.rest_speed
        )
        return type(self)(self.head, self.tail, self.contact, modes, 0)

    def describe(self) -> str:
        if len(self.modes) == 1:
            return f"{self.head} bounces off {self.tail}"
        heading = self.modes.headings[self.mode]
        slope = slope_words(heading, self.contact.normal)
        return f"{self.head} leaves {direction_words(heading)}, {slope}, after touching {self.tail}"

    def losses(self, tracks: Tracks) -> np.ndarray:
        return self.contact.losses(tracks.path(self.head), tracks.starts)

    def may_have_changed(self, recent: Tracks) -> bool:
        """Whether the head is leaving, and was coming two sightings ago."""
        depths = (recent.position(self.head) @ self.contact.normal).tolist()
        seen = list(compress(depths, recent.attribute(self.head).tolist()))
        return len(seen) >= 4 and seen[-4] > seen[-3] and seen[-2] < seen[-1]

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "tail": self.tail, "contact": as_json(self.contact)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        contact = restored(ContactLine, content["contact"])
        modes = restored(Modes, content["modes"])
        return cls(content["head"], content["tail"], contact, modes, content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The (N, 2) velocity at which the head leaves a bounce; NaN at all other steps.

        Four sightings make a bounce: the head comes, comes no nearer, and then leaves.
        """
        velocities = np.full((len(paths), 2), np.nan)
        head, tail = paths[:, :2], paths[:, 2:]
        seen = np.flatnonzero(~np.isnan(head[:, 0]))
        moves = np.diff(head[seen], axis=0) / np.diff(seen)[:, None]
        away, least = moves @ self.contact.normal, self.contact.min_move
        reverses = (away[:-2] < -least) & (away[1:-1] >= -least) & (away[2:] > least)
        for i in np.flatnonzero(reverses):
            first, last = seen[i], seen[i + 3]
            if last - first >= self.window or starts[first + 1 : last + 1].any():
                continue
            reach = self.contact.touch + 1.5 * np.abs(moves[[i, i + 2]]).max(axis=0) + 1
            gaps = np.abs(head[seen[i + 1 : i + 3], None] - tail[first:last])
            if (gaps <= reach).all(axis=2).any(axis=1).all():
                velocities[last] = moves[i + 2]
        return velocities


def bounce_rewards(
    tracks: Tracks, head: str, tail: str, touch: np.ndarray, settings: Settings = DEFAULTS
) -> list[Reward]:
    """One reward for each direction in which `head` leaves after a changepoint beside `tail`.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """
    config, least = settings[RewardSettings], MIN_MOVE
    head_path, tail_path = tracks.path(head), tracks.path(tail)
    turns = find_turns(head_path, tracks.starts, settings)
    near = near_tail(turns, head_path, tail_path, touch)
    near &= ~_are_jumps(turns, differences(head_path, tracks.starts), least)
    normal = _normal(tail_path, (turns.outgoing - turns.incoming)[near].sum(axis=0))
    bounces = near & (turns.incoming @ normal < -least) & (turns.outgoing @ normal > least)
    if bounces.sum() < 2:
        raise TooLittleData(f"No edge {tail}->{head}: {head} was not seen to bounce off {tail}.")
    depth = _turning_depth(head_path @ normal, turns, bounces, normal)
    contact = ContactLine(normal, depth, touch, least, settings.constant(LOST_AFTER), RESET_JUMP)
    precise = contact.is_precise(tail_path, tracks.starts)
    resolution = FINE_RESOLUTION if precise else config.resolution
    # A head that meets a wall at once seems to leave straight, which no option can bring about.
    onward = (look_ahead(head_path, tracks.starts, 3) - head_path)[turns.after] / 3
    speeds = np.linalg.norm(turns.outgoing, axis=1)
    steady = bounces & (np.linalg.norm(onward - turns.outgoing, axis=1) <= speeds / 3)
    modes = Modes.find(
        turns.outgoing[steady if steady.sum() >= 2 else bounces],
        least,
        config.min_contact_share,
        resolution,
    )
    return [BounceReward(head, tail, contact, modes, mode) for mode in range(len(modes))]


def _are_jumps(turns: Turns, moves: np.ndarray, min_move: float) -> np.ndarray:
    """bool (T,): the turns that are `RESET_JUMP` times faster than the head's steady `moves`.

    A false sighting makes them, and at such a speed any place is within a step of the tail.
    """
    speeds, changes = np.linalg.norm([moves[1:], np.diff(moves, axis=0)], axis=2)
    steady = speeds[(speeds > min_move) & (changes <= speeds / 3)]
    fast = np.quantile(steady, 0.95) if len(steady) else np.inf
    return np.linalg.norm([turns.incoming, turns.outgoing], axis=2).max(axis=0) > RESET_JUMP * fast


def _normal(tail_path: np.ndarray, kick: np.ndarray) -> np.ndarray:
    """The unit normal of the line of contact.

    If the tail keeps to a line, the normal is across that. Otherwise it is along `kick`, the sum of
    the head's changes of velocity beside the tail.
    """
    places = tail_path[~np.isnan(tail_path[:, 0])]
    spans = np.ptp(np.quantile(places, [0.02, 0.98], axis=0), axis=0)
    if spans.min() < LEVEL * spans.max():  # a few false sightings would tilt a fitted line
        axes = np.eye(2)[:, spans.argsort()]
    else:
        _, axes = np.linalg.eigh(np.cov(places.T))
    across, along = np.ptp(np.quantile(places @ axes, [0.02, 0.98], axis=0), axis=0)
    if across >= LINE_RATIO * along:
        return headings(kick, 0)
    return axes[:, 0] * np.sign(axes[:, 0] @ kick)


def _turning_depth(depth: np.ndarray, turns: Turns, kept: np.ndarray, normal: np.ndarray) -> float:
    """The usual depth at which the line coming in meets the line going out."""
    before, after = turns.before[kept], turns.after[kept]
    inward, outward = turns.incoming[kept] @ normal, turns.outgoing[kept] @ normal
    time = (depth[after] - outward * (after - before) - depth[before]) / (inward - outward)
    return float(np.median(depth[before] + inward * time))

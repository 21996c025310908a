"""`BounceReward`: pays when an object leaves another in one of its modes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from changepoint.interaction import MAX_HIDDEN, MIN_MOVE
from rewards.base import to_arrays, to_lists
from rewards.changepoint_reward import ChangepointReward, Modes
from rewards.words import NOTICEABLE, direction_words, slope_words
from rollouts.tracks import Tracks, differences

LOST_AFTER = 8
"""Steps out of play after which the head is lost, and not merely hidden."""
JUMP = 5
"""A head past the line that comes back this many times faster than it went did not bounce."""


@dataclass(frozen=True)
class Contact:
    """Where and how the head meets the tail."""

    normal: np.ndarray
    """(2,): the unit vector along which the head is thrown back."""
    depth: float
    """The head turns where `position @ normal` equals this."""
    touch: np.ndarray
    """(2,): rows and columns between the centres when the two touch."""

    @property
    def tangent(self) -> np.ndarray:
        """(2,): the unit vector along the line of contact."""
        return np.array([self.normal[1], -self.normal[0]])


def in_play(path: np.ndarray, starts: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """bool (N,): whether a head with this (N, 2) path is seen moving to or from the line.

    Being seen is not enough: a head may wait, or ride on the tail, until it is served. And scenery
    that a focus model takes for it must not hold up the game.
    """
    return np.abs(differences(path @ normal, starts)) > MIN_MOVE


def losses(path: np.ndarray, starts: np.ndarray, contact: Contact) -> np.ndarray:
    """bool (N,): the steps at which the head is seen to be lost.

    It has then been out of play for `LOST_AFTER` steps, or was put straight back after a miss.
    """
    steps, depth = np.arange(len(path)), path @ contact.normal
    moves = differences(depth, starts)
    playing = np.abs(moves) > MIN_MOVE
    latest = np.maximum.accumulate(steps * (playing | starts))
    lost = playing[latest] & (steps - latest == LOST_AFTER)
    jumped = moves[1:] > JUMP * np.maximum(np.abs(moves[:-1]), 1)
    lost[1:] |= jumped & (depth[:-1] < contact.depth)
    return lost


class BounceReward(ChangepointReward):
    """Pays 1, once, when `head` has turned back beside `tail` and leaves in mode number `mode`.

    A bounce falls between two frames, so it is paid on the first whole step after it.
    """

    form: ClassVar[str] = "bounce"
    window: ClassVar[int] = 4 + MAX_HIDDEN

    def __init__(self, head: str, tail: str, contact: Contact, modes: Modes, mode: int) -> None:
        super().__init__(head, modes, mode)
        self.tail, self.contact = tail, contact

    @property
    def names(self) -> list[str]:
        return [self.head, self.tail]

    @property
    def sides(self) -> np.ndarray:
        """(modes,): which way along the line of contact each mode leaves, as -1, 0 or 1."""
        along = self.modes.headings @ self.contact.tangent
        return np.sign(along) * (np.abs(along) > NOTICEABLE)

    def describe(self) -> str:
        heading = self.modes.headings[self.mode]
        slope = slope_words(heading, self.contact.normal)
        return f"{self.head} leaves {direction_words(heading)}, {slope}, after touching {self.tail}"

    def may_have_changed(self, recent: Tracks) -> bool:
        """Whether the head is leaving, and has lately been coming."""
        depths = (recent.position(self.head) @ self.contact.normal).tolist()
        return depths != sorted(depths) and depths[-1] > depths[-2]

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "tail": self.tail, "contact": to_lists(self.contact)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        contact = Contact(**to_arrays(content["contact"]))
        modes = Modes(**to_arrays(content["modes"]))
        return cls(content["head"], content["tail"], contact, modes, content["mode"])

    def _velocities(self, paths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Four sightings make a bounce: the head comes, comes no nearer, and then leaves."""
        velocities = np.full((len(paths), 2), np.nan)
        head, tail = paths[:, :2], paths[:, 2:]
        seen = np.flatnonzero(~np.isnan(head[:, 0]))
        moves = np.diff(head[seen], axis=0) / np.diff(seen)[:, None]
        away = moves @ self.contact.normal
        reverses = (away[:-2] < -MIN_MOVE) & (away[1:-1] >= -MIN_MOVE) & (away[2:] > MIN_MOVE)
        for i in np.flatnonzero(reverses):
            first, last = seen[i], seen[i + 3]
            if last - first >= self.window or starts[first + 1 : last + 1].any():
                continue
            reach = self.contact.touch + 1.5 * np.abs(moves[[i, i + 2]]).max(axis=0) + 1
            gaps = np.abs(head[seen[i + 1 : i + 3], None] - tail[first:last])
            if (gaps <= reach).all(axis=2).any(axis=1).all():
                velocities[last] = moves[i + 2]
        return velocities

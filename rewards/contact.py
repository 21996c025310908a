"""The line of contact: where a head bounces off a tail, and past which it is lost."""

from dataclasses import dataclass

import numpy as np

from rollouts.settings import StoredConstant
from rollouts.storage.keys import array, key
from rollouts.tracks import differences

LOST_AFTER = StoredConstant("rewards.lost_after", 8)
"""Steps out of play after which a ball counts as lost, and not merely hidden."""
RESET_JUMP = 5.0
"""A ball that seems this many times faster than in flight was put back by the game, or misread."""
PRECISE_STEP = 0.6
"""A tail is precise if its steps are under this share of its touching distance."""


@dataclass(frozen=True)
class ContactLine:
    """The line at which a head, such as a ball, bounces off a tail, such as a paddle.

    Format version 1 stores only the first three fields, and assumes the defaults of the others.
    """

    normal: np.ndarray = array("normal")
    """(2,): the unit vector along which the head is thrown back."""
    depth: float = key("depth")
    """The head turns where `position @ normal` equals this."""
    touch: np.ndarray = array("touch")
    """(2,): rows and columns between the centres when the two touch."""
    min_move: float = key("min_move", 0.4)
    """The least speed along the normal, in pixels a step, that is not taken for noise."""
    lost_after: int = key("lost_after", 8)
    """Steps out of play after which the head is lost, and not merely hidden."""
    reset_jump: float = key("reset_jump", 5.0)
    """A head past the line that comes back this many times faster than it went did not bounce."""

    @property
    def tangent(self) -> np.ndarray:
        """(2,): the unit vector along the line of contact."""
        return np.array([self.normal[1], -self.normal[0]])

    @property
    def half_width(self) -> float:
        """The touching distance along the line, in pixels."""
        return float(np.abs(self.tangent) @ self.touch)

    def is_precise(self, tail_path: np.ndarray, starts: np.ndarray) -> bool:
        """Whether the tail's steps are small enough to choose which part of it meets the head."""
        steps = np.abs(differences(tail_path @ self.tangent, starts))
        return bool(np.nanquantile(steps, 0.9) < PRECISE_STEP * self.half_width)

    def in_play(self, path: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """bool (N,): whether a head with this (N, 2) path is seen moving to or from the line.

        Being seen is not enough: a head may wait, or ride on the tail, until it is served. And
        scenery that a focus model takes for it must not hold up the game.
        """
        return np.abs(differences(path @ self.normal, starts)) > self.min_move

    def losses(self, path: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """bool (N,): the steps at which the head is seen to be lost.

        The head has then been out of play for `lost_after` steps, or the game has put it
        straight back after a miss.
        """
        steps, depth = np.arange(len(path)), path @ self.normal
        moves = differences(depth, starts)
        playing = np.abs(moves) > self.min_move
        latest = np.maximum.accumulate(np.where(playing | starts, steps, 0))
        lost = playing[latest] & (steps - latest == self.lost_after)
        jumped = moves[1:] > self.reset_jump * np.maximum(np.abs(moves[:-1]), 1)
        lost[1:] |= jumped & (depth[:-1] < self.depth)
        return lost

"""The scale of a game's rewards, so that one setting of a learner suits any game.

Games mix the rewards that matter with a background: a cost for each move, a bonus for each step
survived, or a trickle of shaping. The background is left out when the scale is measured. Measured
in units of a move's cost, a prize would be squashed until it no longer paid for the moves to it.
"""

from dataclasses import dataclass

import numpy as np

MINOR = 0.1
"""A reward is minor if it is under this share of those that make up most of the score."""
DENSE = 0.3
"""Rewards that come on more than this share of the steps are background."""
ABOVE_BACKGROUND = 30
"""The unit is at least this many times the background, if any reward is as large."""
MIN_COUNT = 10
"""Rewards that came fewer times than this are outliers, which do not set the scale."""


@dataclass(frozen=True)
class RewardScale:
    """The usual size of a game's rewards, and the part of them that every step gets."""

    unit: float = 1.0
    """The median gain, without the background. In a game that only punishes, the median loss."""
    baseline: float = 0.0
    """What most steps earn, whichever action is taken."""

    @classmethod
    def of(cls, rewards: np.ndarray, actions: np.ndarray) -> "RewardScale":
        """Measure the scale from the (N,) rewards that (N,) actions earned."""
        if not len(rewards):
            return cls()
        usual = _usual_rewards(rewards, actions)
        taken = usual[np.bincount(actions) > 0]
        baseline = float(np.clip(0, taken.min(), taken.max()))
        changes = rewards - usual[actions]
        sizes = changes[changes > 0] if changes.max() > 0 else -changes[changes < 0]
        if not len(sizes):
            return cls(float(np.abs(taken).max()) or 1.0, baseline)
        unit = np.median(sizes[sizes >= MINOR * _major_size(sizes)])
        least = min(ABOVE_BACKGROUND * _background(rewards, baseline), np.abs(changes).max())
        return cls(float(max(unit, least)), baseline)

    def events(self, rewards: np.ndarray) -> np.ndarray:
        """(N,) rewards in units, without the background: 0 wherever nothing much happened."""
        scaled = (rewards - self.baseline) / self.unit
        return np.where(np.abs(scaled) < MINOR, 0, scaled)


def gains(rewards: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """bool (N,): which of the rewards that (N,) actions earned stand out above the background."""
    return RewardScale.of(rewards, actions).events(rewards) > 0


def squash(rewards: np.ndarray) -> np.ndarray:
    """sign(r) log2(1 + |r|), for rewards in units. Small ones keep their proportions."""
    return np.sign(rewards) * np.log2(1 + np.abs(rewards))


def _usual_rewards(rewards: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """(actions,): the median reward of each action."""
    taken, paid = np.bincount(actions), np.bincount(actions, rewards != 0)
    usual = np.zeros(len(taken))
    for action in np.flatnonzero(2 * paid > taken):  # for any other it is 0
        usual[action] = np.median(rewards[actions == action])
    return usual


def _background(rewards: np.ndarray, baseline: float) -> float:
    """The size of the (N,) rewards that come all the time, unless they are all the `baseline`."""
    if np.mean(rewards != 0) <= DENSE or np.mean(rewards != baseline) <= DENSE / 2:
        return 0.0
    return float(np.quantile(np.abs(rewards), 1 - DENSE))


def _major_size(sizes: np.ndarray) -> float:
    """The size such that the (N,) `sizes` at or above it make up three quarters of their sum."""
    sizes = np.sort(sizes)
    sizes = np.minimum(sizes, sizes[-min(MIN_COUNT, len(sizes))])
    totals = np.cumsum(sizes)
    return float(sizes[totals.searchsorted(totals[-1] / 4)])

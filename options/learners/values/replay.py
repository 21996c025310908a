"""The replay of value learning: the steps of a run in order, and the rewards learned from."""

import numpy as np

from options.learners.settings import ValueSettings
from options.learners.values.features import INSTANCE_FEATURES, PRESENT, Inputs
from rollouts.moves import mean_ways, next_ways
from rollouts.sets import SET_SIZE

STEP = np.dtype(
    [
        ("action", np.int64),
        ("reward", np.float64),
        # Nothing after this step counts toward its return.
        ("ends", np.bool_),
        ("loses_life", np.bool_),
        # It came straight after the step before it.
        ("follows", np.bool_),
        # The player's move to it, with the camera's, in pixels; and where the player then was.
        ("move", np.float32, 2),
        ("cell", np.int64),
    ]
)
CELLS = 24
"""Along each side of the frame, for counting the player's visits."""


class Replay:
    """Up to `capacity` steps. When it is full, the older half is dropped."""

    def __init__(self, capacity: int, context: int, own: ValueSettings) -> None:
        self.instances = np.zeros((capacity + 1, SET_SIZE, INSTANCE_FEATURES), np.float16)
        self.context = np.zeros((capacity + 1, context), np.float32)
        self.counts = np.zeros(capacity + 1, int)
        """The instances in each step's set."""
        self.option_rewards = np.zeros((capacity + 1, own.max_options), np.float32)
        self.added = 0
        """The steps so far, whether or not they are still held."""
        self.steps, self.size, self._own = np.zeros(capacity + 1, STEP), 0, own

    def add(self, inputs: Inputs, steps: np.ndarray) -> None:
        """Append `STEP` (N,), with N under half the capacity."""
        if self.size + len(steps) >= len(self.steps):
            kept = slice(self.size // 2, self.size)
            self.size -= kept.start
            for table in (
                self.instances,
                self.context,
                self.counts,
                self.option_rewards,
                self.steps,
            ):
                table[: self.size] = table[kept]
            self.steps[self.size :], self.option_rewards[self.size :] = 0, 0
        self.added += len(steps)
        rows = slice(self.size, self.size + len(steps))
        (self.instances[rows], self.context[rows]), self.steps[rows] = inputs, steps
        self.counts[rows], self.size = inputs.instances[:, :, PRESENT].sum(axis=1), rows.stop

    def signals(self, novelty: float) -> tuple[np.ndarray, np.ndarray]:
        """Each step's reward as it is learned, and what its discount is multiplied by: 0 where the
        return ends, less than 1 in a stall, and else 1.

        Rewards are squashed, in units of their median, so that one setting suits any game. A lost
        life costs from the fatal moment on. A rarely visited place earns up to `novelty`.
        """
        steps, own = self.steps[: self.size], self._own
        sizes = np.abs(steps["reward"])
        unit = np.median(sizes[sizes > 0]) if sizes.any() else 1
        rewards = np.sign(steps["reward"]) * np.log2(1 + sizes / unit)
        # Where a life earns little, a full cost would teach the player to hide.
        per_life = (np.abs(rewards).sum() + 1) / (steps["loses_life"].sum() + 1)
        life_cost = min(own.life_cost, own.life_share * per_life)
        if novelty:
            visits = np.bincount(steps["cell"])
            rewards[:-1] += novelty * steps["follows"][1:] / np.sqrt(visits[steps["cell"][1:]])
        dying = steps["loses_life"].copy()
        losses = np.flatnonzero(dying)
        dying[(losses[:, None] - np.arange(1 + dying_steps(steps, own.max_dying))).clip(0)] = True
        continuation = np.where(stalls(steps, own), own.stall_discount, 1.0)
        return rewards - life_cost * dying, continuation * ~(steps["ends"] | dying)


def stalls(steps: np.ndarray, own: ValueSettings) -> np.ndarray:
    """bool (N,): the steps after which no reward came, and no life ended, for unusually long.

    The maximum over noisy values is too high. Where a player can wait, that error adds up from
    step to step, until waiting seems better than any reward.
    """
    paid = steps["reward"] != 0
    longest = max(own.stall_steps, own.stall_gaps * len(steps) / (paid.sum() + 1))
    lasts = np.flatnonzero(paid | steps["loses_life"] | np.append(~steps["follows"][1:], True))
    lengths = np.diff(lasts, prepend=-1)
    left = np.repeat(lasts, lengths) - np.arange(len(steps))
    return (np.repeat(lengths, lengths) > longest) & (left > longest / 2)


def action_effects(steps: np.ndarray, num_actions: int) -> np.ndarray:
    """(actions, 2): the mean direction of the player's next two moves, less that of any action."""
    effects = mean_ways(steps["action"], steps["move"], num_actions)
    return effects - effects.mean(axis=0)


def dying_steps(steps: np.ndarray, most: int) -> int:
    """How long the actions have ceased to matter by the time that a life is counted as lost.

    It is the changepoint, going back from each loss, in how well the player's moves agree with
    what its actions usually do.
    """
    losses = np.flatnonzero(steps["loses_life"][:-2])
    losses = losses[losses >= most]
    if len(losses) < 4:
        return 0
    effects = action_effects(steps, steps["action"].max() + 1)[steps["action"][:-2]]
    agreement = (effects * next_ways(steps["move"])).sum(axis=1)
    # Its last two moves before a loss may be its return to the start.
    before = agreement[losses[:, None] - np.arange(2, most)].mean(axis=0)
    lacking = np.cumsum(agreement.mean() / 3 - before)
    return int(lacking.argmax()) + 2 if lacking.max() > 0 and agreement.mean() > 0 else 0

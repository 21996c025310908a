"""The replay of value learning: the steps of a run in order, and the rewards learned from."""

from typing import NamedTuple

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import INSTANCE_FEATURES, PRESENT, Inputs, touching
from rewards.scale import RewardScale, squash
from rollouts.moves import mean_directions, next_directions
from rollouts.sets import SET_SIZE

STEP = np.dtype(
    [
        ("action", np.int64),
        ("reward", np.float64),
        # Nothing after this step counts toward its return.
        ("ends", np.bool_),
        ("ends_game", np.bool_),
        ("loses_life", np.bool_),
        # It came straight after the step before it.
        ("follows", np.bool_),
        # The player's move to it, with the camera's, in pixels; and where the player then was.
        ("move", np.float32, 2),
        ("cell", np.int64),
    ]
)
VISIT_CELLS = 24
"""Along each side of the frame, for counting the player's visits."""
AUXILIARY = 2
"""Tasks that only shape the net: to foresee a lost life, and a contact with anything that moves."""


class Signals(NamedTuple):
    """What is learned from N steps."""

    rewards: np.ndarray
    """(N,): of the score."""
    continuation: np.ndarray
    """(N,): what the discount is multiplied by: 0 where the return ends, less than 1 in a stall,
    and else 1."""
    auxiliary: np.ndarray
    """(N, AUXILIARY): the rewards of those tasks."""
    is_fitted: np.ndarray
    """bool (N,): False well after a fatal moment, where there is nothing left to learn."""


class Replay:
    """Up to `capacity` steps. When it is full, the older half is dropped."""

    def __init__(self, capacity: int, context: int, own: ValueSettings) -> None:
        self.instances = np.zeros((capacity + 1, SET_SIZE, INSTANCE_FEATURES), np.float16)
        self.context = np.zeros((capacity + 1, context), np.float32)
        self.counts = np.zeros(capacity + 1, int)
        """The instances in each step's set."""
        self.touching = np.zeros(capacity + 1, int)
        """Those of them that move, and touch the player."""
        self.option_rewards = np.zeros((capacity + 1, own.max_options), np.float32)
        self.scale = RewardScale()
        """Of the rewards, as `signals` last measured it."""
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
                self.touching,
                self.option_rewards,
                self.steps,
            ):
                table[: self.size] = table[kept]
            self.steps[self.size :], self.option_rewards[self.size :] = 0, 0
        self.added += len(steps)
        rows = slice(self.size, self.size + len(steps))
        (self.instances[rows], self.context[rows]), self.steps[rows] = inputs, steps
        self.touching[rows] = touching(inputs.instances)
        self.counts[rows], self.size = inputs.instances[:, :, PRESENT].sum(axis=1), rows.stop

    def signals(self, novelty: float) -> Signals:
        """What the net learns from the steps in the replay.

        Rewards are squashed, in units of their usual size. What every step earns alike only
        matters because it stops when the game ends, so it is all counted there. A lost life costs
        from the fatal moment on. A rarely visited place earns up to `novelty`.
        """
        steps, own = self.steps[: self.size], self._own
        scale = self.scale = RewardScale.of(steps["reward"], steps["action"])
        horizon = 1 / max(1 - own.short_discount, 1 / own.game_steps)
        forgone = scale.baseline * horizon * steps["ends_game"]
        rewards = squash((steps["reward"] - scale.baseline - forgone) / scale.unit)
        # Where a life earns little, a full cost would teach the player to hide.
        per_life = (np.abs(rewards).sum() + 1) / (steps["loses_life"].sum() + 1)
        life_cost = min(own.life_cost, own.life_share * per_life)
        if novelty:
            visits = np.bincount(steps["cell"])
            rewards[:-1] += novelty * steps["follows"][1:] / np.sqrt(visits[steps["cell"][1:]])
        dying, is_fitted = np.zeros(len(steps), bool), np.ones(len(steps), bool)
        since_fatal = np.arange(-dying_steps(steps, own.max_dying), 1)
        deaths = (np.flatnonzero(steps["loses_life"])[:, None] + since_fatal).clip(0)
        dying[deaths], is_fitted[deaths[:, own.fitted_dying :]] = True, False
        contacts = np.append((np.diff(self.touching[: self.size]) > 0) & steps["follows"][1:], 0)
        continuation = np.where(stalls(steps, scale, own), own.stall_discount, 1.0)
        return Signals(
            rewards - life_cost * dying,
            continuation * ~(steps["ends"] | dying),
            np.column_stack([-1.0 * dying, own.contact_reward * contacts]),
            is_fitted,
        )


def stalls(steps: np.ndarray, scale: RewardScale, own: ValueSettings) -> np.ndarray:
    """bool (N,): the steps after which no reward came, and no life ended, for unusually long.

    The maximum over noisy values is too high. Where a player can wait, that error adds up from
    step to step, until waiting seems better than any reward.
    """
    paid = scale.events(steps["reward"]) != 0
    longest = max(own.stall_steps, own.stall_gaps * len(steps) / (paid.sum() + 1))
    lasts = np.flatnonzero(paid | steps["loses_life"] | np.append(~steps["follows"][1:], True))
    lengths = np.diff(lasts, prepend=-1)
    left = np.repeat(lasts, lengths) - np.arange(len(steps))
    return (np.repeat(lengths, lengths) > longest) & (left > longest / 2)


def action_effects(steps: np.ndarray, num_actions: int) -> np.ndarray:
    """(actions, 2): the mean direction of the player's next two moves, less that of any action."""
    effects = mean_directions(steps["action"], steps["move"], num_actions)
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
    agreement = (effects * next_directions(steps["move"])).sum(axis=1)
    # Its last two moves before a loss may be its return to the start.
    before = agreement[losses[:, None] - np.arange(2, most)].mean(axis=0)
    lacking = np.cumsum(agreement.mean() / 3 - before)
    return int(lacking.argmax()) + 2 if lacking.max() > 0 and agreement.mean() > 0 else 0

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
        # This step came straight after the step before it, in the same game.
        ("follows", np.bool_),
        # The player's move into this step, plus the camera's, in pixels; and the player's cell.
        ("move", np.float32, 2),
        ("cell", np.int64),
    ]
)
VISIT_CELLS = 24
"""Cells along each side of the frame, in which the player's visits are counted."""
AUXILIARY = 2
"""General value functions that only shape the net: they predict a lost life, and a contact."""
CONTACT_REWARD = 0.3
"""The reward for a contact with anything that moves, in the auxiliary task that predicts those."""
SHORT_DISCOUNT = 0.93
"""The discount of the second head of the score, which is learned beside `values.discount`."""
LIFE_SHARE = 0.5
"""A lost life costs at most this share of what a life earns on average."""
MAX_DYING = 64
"""The most steps from a fatal moment to the step at which the game counts the life as lost."""
FITTED_DYING = 4
"""The steps after a fatal moment that are still learned from."""
STALL_STEPS = 100
"""A stall has more steps than this with no reward and no lost life."""
STALL_GAPS = 5.0
"""A stall is also longer than so many times the mean gap between rewards."""
STALL_DISCOUNT = 0.95
"""The factor of every discount during a stall."""


class Signals(NamedTuple):
    """What is learned from N steps."""

    rewards: np.ndarray
    """The (N,) rewards of the score."""
    continuation: np.ndarray
    """The (N,) factors of the discount: 0 where the return ends, less in a stall, and else 1."""
    auxiliary: np.ndarray
    """The (N, AUXILIARY) rewards of the auxiliary tasks."""
    is_fitted: np.ndarray
    """Whether each of the N steps is learned from. Those long after a fatal moment are not."""


class Replay:
    """Holds up to `capacity` steps. When it is full, the older half is dropped."""

    def __init__(self, capacity: int, context: int, config: ValueSettings) -> None:
        self.instances = np.zeros((capacity + 1, SET_SIZE, INSTANCE_FEATURES), np.float16)
        self.context = np.zeros((capacity + 1, context), np.float32)
        self.counts = np.zeros(capacity + 1, int)
        """The number of instances in each step's set."""
        self.touching = np.zeros(capacity + 1, int)
        """The number of instances at each step that move and touch the player."""
        self.option_rewards = np.zeros((capacity + 1, config.max_options), np.float32)
        self.scale = RewardScale()
        """The scale of the rewards, as `signals` last measured it."""
        self.added = 0
        """The steps so far, whether or not they are still held."""
        self.steps = np.zeros(capacity + 1, STEP)
        self.size = 0
        self._life_cost = config.life_cost

    def clear(self) -> None:
        self.size = self.added = 0
        self.steps[:] = 0
        self.option_rewards[:] = 0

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
            self.steps[self.size :] = 0
            self.option_rewards[self.size :] = 0
        self.added += len(steps)
        rows = slice(self.size, self.size + len(steps))
        self.instances[rows], self.context[rows] = inputs
        self.steps[rows] = steps
        self.touching[rows] = touching(inputs.instances)
        self.counts[rows] = inputs.instances[:, :, PRESENT].sum(axis=1)
        self.size = rows.stop

    def signals(self, novelty: float) -> Signals:
        """What the net learns from the steps in the replay.

        Rewards are squashed, in units of their usual size. What every step earns alike only
        matters because it stops when the game ends, so it is all counted there. A lost life costs
        from the fatal moment on. A rarely visited place earns up to `novelty`.
        """
        steps = self.steps[: self.size]
        scale = self.scale = RewardScale.of(steps["reward"], steps["action"])
        forgone = np.where(steps["ends_game"], scale.baseline / (1 - SHORT_DISCOUNT), 0)
        rewards = squash((steps["reward"] - scale.baseline - forgone) / scale.unit)
        # Where a life earns little, a full cost would teach the player to hide.
        per_life = (np.abs(rewards).sum() + 1) / (steps["loses_life"].sum() + 1)
        life_cost = min(self._life_cost, LIFE_SHARE * per_life)
        if novelty:
            visits = np.bincount(steps["cell"])
            bonuses = novelty / np.sqrt(visits[steps["cell"][1:]])
            rewards[:-1] += np.where(steps["follows"][1:], bonuses, 0)
        dying, is_fitted = np.zeros(len(steps), bool), np.ones(len(steps), bool)
        since_fatal = np.arange(-dying_steps(steps), 1)
        deaths = (np.flatnonzero(steps["loses_life"])[:, None] + since_fatal).clip(0)
        dying[deaths] = True
        is_fitted[deaths[:, FITTED_DYING:]] = False
        contacts = np.append((np.diff(self.touching[: self.size]) > 0) & steps["follows"][1:], 0)
        continuation = np.where(stalls(steps, scale), STALL_DISCOUNT, 1.0)
        continuation[steps["ends"] | dying] = 0
        rewards[dying] -= life_cost
        auxiliary = [np.where(dying, -1.0, 0), np.where(contacts, CONTACT_REWARD, 0)]
        return Signals(rewards, continuation, np.column_stack(auxiliary), is_fitted)


def stalls(steps: np.ndarray, scale: RewardScale) -> np.ndarray:
    """Whether each step is in a stall: no reward comes, and no life ends, for unusually long.

    The maximum over noisy values is too high. Where a player can wait, that error adds up from
    step to step, until waiting seems better than any reward.
    """
    paid = scale.events(steps["reward"]) != 0
    longest = max(STALL_STEPS, STALL_GAPS * len(steps) / (paid.sum() + 1))
    lasts = np.flatnonzero(paid | steps["loses_life"] | np.append(~steps["follows"][1:], True))
    lengths = np.diff(lasts, prepend=-1)
    left = np.repeat(lasts, lengths) - np.arange(len(steps))
    return (np.repeat(lengths, lengths) > longest) & (left > longest / 2)


def action_effects(steps: np.ndarray, num_actions: int) -> np.ndarray:
    """Each action's (2,) mean direction of the player's next two moves, less the mean of all."""
    effects = mean_directions(steps["action"], steps["move"], num_actions)
    return effects - effects.mean(axis=0)


def dying_steps(steps: np.ndarray) -> int:
    """How long the actions have ceased to matter by the time that a life is counted as lost.

    Going back from each lost life, this is the changepoint in how well the player's moves agree
    with what its actions usually do.
    """
    losses = np.flatnonzero(steps["loses_life"][:-2])
    losses = losses[losses >= MAX_DYING]
    if len(losses) < 4:
        return 0
    effects = action_effects(steps, steps["action"].max() + 1)[steps["action"][:-2]]
    agreement = (effects * next_directions(steps["move"])).sum(axis=1)
    # The player's last two moves before a loss may be its return to the start.
    before = agreement[losses[:, None] - np.arange(2, MAX_DYING)].mean(axis=0)
    lacking = np.cumsum(agreement.mean() / 3 - before)
    return int(lacking.argmax()) + 2 if lacking.max() > 0 and agreement.mean() > 0 else 0

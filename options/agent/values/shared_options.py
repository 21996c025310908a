"""The options that share a value net: their rewards, and their trials."""

from collections import deque
from typing import NamedTuple

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.replay import Replay
from options.edge import Edge
from options.play.monitor import Trial
from options.training.shared import CONTROL, SharedEdge
from rewards.base import Reward
from rollouts.envs.collector import random_policy
from rollouts.scenes import Scenes, concatenate
from rollouts.tracks import Tracks

TRIAL_STEPS = 30
"""Steps for which an option is tried."""
MAX_TRIALS = 120
"""An edge that so many trials leave undecided gets no more."""
MEASURING_TRIALS = 10
"""Trials that measure the success of an option which was kept without a test."""
NEAR_PASSING_Z = 1.5
"""An edge whose trials are so many standard errors above chance is tried twice as often. It will
take those trials in any case, and the run may end before it has had them."""
MEASURING_SHARE = 0.1
"""The share of the steps for the trials of such options."""
LEAST_ADVANTAGE = 0.02
"""An option's advantage, max Q - mean Q, is noise if it is smaller than this."""
ADVANTAGE_RATE = 0.002
"""The rate of the moving average of an option's squared advantages."""
EVENT_STEPS = 30_000
"""The latest steps, in which the usual rate of an event is measured."""


class _Begun(NamedTuple):
    shared: SharedEdge
    option: int
    step: int
    """The trial's first step, counted by `Replay.added`."""


class SharedOptions:
    """The options of events that the value net learns, each as a general value function.

    Each option has a slot: a column of `replay.option_rewards`, and a head of the net.
    """

    def __init__(
        self, replay: Replay, num_actions: int, rng: np.random.Generator, config: ValueSettings
    ) -> None:
        self._replay, self._rng, self._config = replay, rng, config
        self._at_random = random_policy(num_actions, rng)
        self.slots: list[SharedEdge | None] = []
        self._tested = np.zeros(0)
        """For each slot, its share of the trials of undecided edges."""
        self._shares = self._usual_squares = np.zeros(0)
        self._recent: list[np.ndarray] = []
        self._begun = deque[_Begun]()
        self._left = 0

    def take_up(self, edges: list[SharedEdge], tracks: Tracks) -> list[int]:
        """Learn these edges' options, from all the run's steps. Returns the new slots.

        A trial that runs is dropped. `update` must follow, before the next step.
        """
        self.slots = [one if one in edges else None for one in self.slots]
        new = []
        for one in edges[: self._config.max_options]:
            if one not in self.slots:
                if None not in self.slots:
                    self.slots.append(None)
                new.append(self.slots.index(None))
                self.slots[new[-1]] = one
        for slot, taken in enumerate(self.slots):
            if taken:
                reward = taken.edge.rewards[0]
                self._store(slot, reward, reward.get_trajectories(tracks), tracks.starts, 1)
        if self._left:
            self._begun.pop()
        self._begun = deque(trial for trial in self._begun if trial.shared in edges)
        self._left = 0
        self._usual_squares = np.full(len(self.slots), 4 * LEAST_ADVANTAGE**2)
        return new

    def loss_weights(self, trained: Edge) -> list[float]:
        """How much each slot's option may shape the shared layers, from 0 to 1.

        A life is lost seldom and late, so a hazard's contacts may teach the net something new.
        Events that are sought mostly repeat the score. Their options get more weight
        only while they have trials to pass, or if theirs is the edge that is being `trained`.
        """
        weights = [0.0] * len(self.slots)
        for slot, one in enumerate(self.slots):
            if one and (one.edge is trained or one.edge.rewards[0].sign < 0):
                weights[slot] = 1.0
            elif one:
                weights[slot] = max(self._config.seeking_loss, self._tested[slot])
        return weights

    def observe(self, scene: Scenes) -> None:
        """Note the scene of the step that the replay gets next."""
        self._recent.append(scene.instances)

    def update(self) -> None:
        """Work out the options' rewards in the latest steps, and what follows from them."""
        replay = self._replay
        taken = [(k, one) for k, one in enumerate(self.slots) if one]
        memory = max((one.edge.rewards[0].window for _, one in taken), default=1)
        if taken and len(self._recent) > memory:
            instances = concatenate(self._recent[-replay.size :])
            starts = ~replay.steps["follows"][replay.size - len(instances) : replay.size]
            for slot, one in taken:
                self._store(slot, one.edge.rewards[0], instances, starts, memory)
        del self._recent[:-memory]
        while self._begun and self._begun[0].step + TRIAL_STEPS + memory < replay.added:
            self._conclude(self._begun.popleft())
        self._share_out_trials()

    def explore(self, values: np.ndarray) -> int | None:
        """The action while an option is tried, given (1 + slots, actions) values."""
        options = values[1:]
        squares = np.square(options.max(axis=1) - options.sum(axis=1) / options.shape[1])
        self._usual_squares += ADVANTAGE_RATE * (squares - self._usual_squares)
        if not self._left:
            self._begin(squares / np.maximum(self._usual_squares, LEAST_ADVANTAGE**2))
        if not self._left:
            return None
        self._left -= 1
        if self._running is None:
            return int(self._at_random(None))
        return int(options[self._running].argmax())

    @property
    def exploring(self) -> str | None:
        """The edge whose option gave the last action of `explore`; None if that was random."""
        shared = None if self._running is None else self.slots[self._running]
        return shared.edge.name if shared else None

    def _begin(self, readiness: np.ndarray) -> None:
        """Perhaps begin an option, the more readily the larger its advantage is than usual.

        While its edge is not kept, a coin then decides whether it plays, or random actions do.
        """
        chances = np.cumsum(self._shares * readiness) / TRIAL_STEPS
        slot = int(chances.searchsorted(self._rng.random(), side="right"))
        shared = self.slots[slot] if slot < len(self.slots) else None
        if not shared or not shared.edge.rewards[0].can_begin(self._recent[-1]):
            return
        option = 0 if shared.kept or self._rng.random() < 0.5 else CONTROL
        self._left = TRIAL_STEPS
        self._running = slot if option == 0 else None
        self._begun.append(_Begun(shared, option, self._replay.added))

    def _store(
        self, slot: int, reward: Reward, instances: np.ndarray, starts: np.ndarray, first: int
    ) -> None:
        """Put a slot's rewards for the latest steps, from the `first` on, into the replay.

        An action earns what the next step shows.
        """
        replay = self._replay
        earned = np.where(starts, 0, reward.compute_reward(instances, starts))[first:]
        count = min(len(earned), replay.size - 1)
        rows = slice(replay.size - 1 - count, replay.size - 1)
        replay.option_rewards[rows, slot] = earned[len(earned) - count :]

    def _conclude(self, trial: _Begun) -> None:
        """Record a finished trial. Events show `reward.lag` steps after what brought them about."""
        reward, replay = trial.shared.edge.rewards[0], self._replay
        first = max(replay.size - (replay.added - trial.step), 0)
        rows = slice(first + reward.lag // 2, first + TRIAL_STEPS + reward.lag)
        payoff = float(replay.option_rewards[rows, self.slots.index(trial.shared)].sum())
        mode = 0 if (payoff != 0) == (reward.sign > 0) else -1
        trial.shared.trials.append(Trial(trial.option, mode, payoff, steps=TRIAL_STEPS))

    def _share_out_trials(self) -> None:
        """Give each slot its share of the steps. An undecided edge gets more, the nearer it is to
        passing: equal shares would decide none of many."""
        earned = self._replay.option_rewards[: self._replay.size][-EVENT_STEPS:]
        undecided, unmeasured = np.zeros((2, len(self.slots)))
        for slot, one in enumerate(self.slots):
            if one and one.kept:
                unmeasured[slot] = len(one.trials) < MEASURING_TRIALS
            elif one:
                usual = TRIAL_STEPS * np.count_nonzero(earned[:, slot]) / len(earned)
                one.is_given_up = not one.is_promising(usual, MAX_TRIALS)
                test = one.intervention()
                if not (one.is_given_up or test.significant):
                    undecided[slot] = np.exp(max(test.z, 0))
        self._tested = undecided / max(undecided.sum(), 1)
        is_near_passing = undecided > np.exp(NEAR_PASSING_Z)
        self._shares = self._config.test_trials * self._tested * np.where(is_near_passing, 2, 1)
        self._shares += MEASURING_SHARE * unmeasured / max(unmeasured.sum(), 1)

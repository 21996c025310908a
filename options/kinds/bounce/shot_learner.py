"""Learning the values of shots, by trying those with the highest upper confidence bound."""

import math

import numpy as np

from options.approximators.base import OptionModel
from options.edge import Edge
from options.kinds.bounce.arrival import MISSED, bounce_reward_of, find_approaches
from options.kinds.bounce.planner import ContactPlanner
from options.kinds.bounce.shot_values import (
    MIN_CHANCE,
    MISS_VALUE,
    GaussianProcess,
    ShotValues,
    describe,
)
from options.multi_option import MultiOption
from options.play.executor import Runner
from options.training.task import EdgeTask, Experience
from rewards.scale import RewardScale
from rollouts.envs.collector import collect

UCB_RANGE = (0.9, 0.1)
"""The UCB coefficient at the first and at the last step of learning. It falls linearly."""
ROUND_STEPS = 400
"""The most steps between two fits of the Gaussian process."""
SNAPSHOTS = (0.5, 0.75, 1.0)
"""The shares of the learning steps after which a copy of the model enters the race."""
GAME_STEPS = 1200
"""Training games are cut at this many steps, since their openings vary the most."""
MAX_SHOTS = 800
"""The Gaussian process is fitted to at most this many of the latest distinct shots."""
VIEWS = 4
"""Each shot is recorded as the planner foresaw it in each of this many steps before it."""
MAX_WAIT = 150
"""A reward is credited to a shot if it comes within this many steps."""


class ShotLearner:
    """Learns `ShotValues` for the agent of `task`, on top of the `bounce` edge.

    Learning is off-policy: every shot in the run's steps counts, whichever model played it.
    """

    model_form = ShotValues.form

    def __init__(self, task: EdgeTask, bounce: Edge, planner: ContactPlanner) -> None:
        self._task, self._bounce = task, bounce
        self._planner = planner.with_settings(task.settings)
        self._model: ShotValues | None = None
        self._tries: dict[bytes, list[np.ndarray]] = {}
        self._taken = 0
        """Steps that `learn` has played so far."""
        self._read = 0
        """Every shot in the run's steps before this one is among `_tries` already."""
        rollouts = task.data.rollouts()
        self._scale = RewardScale.of(rollouts.rewards, rollouts.actions)

    def learn(self, steps: int) -> dict[str, OptionModel]:
        """Play `steps` steps with falling exploration, and refit after an unrewarded loss.

        Returns several snapshots, since a model that has found a winning loop may lose it again.
        """
        task, runner = self._task, Runner(self._task.executor)
        task.use(None)
        taken = self._taken
        self._taken += steps
        snapshots = {math.ceil(share * steps) for share in SNAPSHOTS}
        lately = 2 * bounce_reward_of(self._bounce).contact.lost_after
        models: dict[str, OptionModel] = {}
        rewards: list[float] = []
        playing = collect(task.tracked, runner, steps)
        for step in range(steps):
            if task.game.over or task.game.steps >= GAME_STEPS or not step:
                task.tracked.restart()
            failed = task.executor.monitor.lost and max(rewards[-lately:], default=1) <= 0
            if not step or failed or len(rewards) == ROUND_STEPS:
                ucb = float(np.interp((taken + step) / self._taken, (0, 1), UCB_RANGE))
                model, rewards = self._fit(ucb), []
                task.use(MultiOption.of(model.for_learning()))
            rewards.append(float(self._scale.events(next(playing).reward)))
            if step + 1 in snapshots:
                models[f"the shots that earned most in {taken + step + 1:,} steps"] = model
        return dict(reversed(models.items()))

    def _fit(self, ucb: float) -> ShotValues:
        task = self._task
        self._read_shots()
        groups = list(self._tries.values())[-MAX_SHOTS:]
        means = np.reshape([np.mean(group, axis=0) for group in groups], (-1, 6))
        tries = np.array([len(group) for group in groups]) / VIEWS
        values = GaussianProcess.fit(means[:, :5], means[:, 5], tries, task.settings)
        columns = task.edge.state.columns_of(task.resp, self._bounce.state)
        self._model = model = ShotValues(1, task.settings)
        model.setup(int(task.resp.sum()), self._planner, columns, values, ucb)
        model.through = self._bounce.stack()[0].name
        return model

    def _read_shots(self) -> None:
        """Record each new shot as the planner foresaw it, with the reward that followed.

        The predicted contact is recorded rather than the true one, so that the values also cover
        the planner's errors.
        """
        planner, bounce, settings = self._planner, self._bounce, self._task.settings
        miss_value = settings.constant(MISS_VALUE)
        assert bounce.below
        tracks = self._task.data.tracks()[self._read :]
        rewards = self._scale.events(self._task.data.rollouts().rewards[self._read :])
        states, resp = bounce.state.of(tracks)
        experience = Experience(tracks, states, resp, bounce.below.choices_in(tracks, tuple))
        found = find_approaches(experience, planner.arrival, bounce_reward_of(bounce))
        earned = _earnings(found.steps, tracks.starts, rewards, MAX_WAIT)
        earned[found.modes == MISSED] = 0  # a miss needs no waiting for
        horizon = planner.dynamics.horizon
        done = ~np.isnan(earned) & (found.steps > VIEWS) & (found.steps + horizon < len(tracks))
        missed = (found.modes == MISSED)[done].repeat(VIEWS)
        results = np.where(missed, miss_value, earned.clip(-1, 2)[done].repeat(VIEWS))
        steps = (found.steps[done, None] - np.arange(VIEWS)).ravel()
        plans = experience.choices[steps[:, None] + np.arange(horizon)]
        self._read += int(found.steps[done].max(initial=0))
        if not (known := (plans >= 0).all(axis=1)).any():
            return
        plans, results = plans[known], results[known]
        contacts, arrivals = planner.foresee(states[steps[known]])
        rows = np.arange(len(plans))
        chosen = (plans[:, None] == planner.plans).all(axis=2).argmax(axis=1)
        if self._model:  # blame a miss also on the plan that was in mind, and then given up
            begun = planner.plans[:, 0] == plans[:, :1]
            values = self._model.plan_values(contacts, arrivals)[0]
            meant = np.where(begun, values, -np.inf).argmax(axis=1)
            blamed = np.flatnonzero(missed[known] & (meant != chosen))
            rows, chosen = np.append(rows, blamed), np.append(chosen, meant[blamed])
        chances = np.exp(planner.outcome.log_bounce(contacts)[rows, chosen])
        shots = describe(planner, contacts, arrivals, settings)[rows, chosen]
        surplus = results[rows] - miss_value * (1 - chances)
        for row in np.column_stack([shots, surplus])[chances > settings.constant(MIN_CHANCE)]:
            key = np.round(2 * row[:5]).astype(int).tobytes()
            self._tries[key] = [*self._tries.pop(key, []), row]


def _earnings(steps: np.ndarray, starts: np.ndarray, rewards: np.ndarray, wait: int) -> np.ndarray:
    """Sum the rewards from each of (A,) `steps` until the next, the end of the game, or `wait`
    steps later. A sum that is not complete yet is NaN."""
    borders = np.append(np.union1d(steps, np.flatnonzero(starts)), len(starts) + wait)
    stops = np.minimum(borders[np.searchsorted(borders, steps, "right")], steps + wait)
    totals = np.concatenate([[0], np.cumsum(rewards), np.full(wait, np.nan)])
    return totals[stops] - totals[steps]

"""Learning what shots are worth, by trying those with the highest upper confidence bound."""

import math

import numpy as np

from options.approximators.base import OptionModel
from options.edge import Edge
from options.kinds.bounce.arrival import MISSED, bounce_reward_of, find_approaches
from options.kinds.bounce.planner import ContactPlanner
from options.kinds.bounce.settings import ShotSettings
from options.kinds.bounce.shot_values import GaussianProcess, ShotValues, describe
from options.multi_option import MultiOption
from options.play.executor import Runner
from options.training.task import EdgeTask, Experience
from rewards.scale import RewardScale
from rollouts.envs.collector import collect


class ShotLearner:
    """For `task`'s edge into `Reward`, on the `bounce` edge. It learns from anyone's shots."""

    model_form = ShotValues.form

    def __init__(self, task: EdgeTask, bounce: Edge, planner: ContactPlanner) -> None:
        self._task, self._bounce, self._own = task, bounce, task.settings[ShotSettings]
        self._planner = planner.with_settings(task.settings)
        self._model: ShotValues | None = None
        self._tries: dict[bytes, list[np.ndarray]] = {}
        self._taken = self._read = 0
        """The run's steps before this hold no shot that is not among `_tries`."""
        rollouts = task.data.rollouts()
        self._scale = RewardScale.of(rollouts.rewards, rollouts.actions)

    def learn(self, steps: int) -> dict[str, OptionModel]:
        """Play so many steps, exploring ever less. A loss with no reward is learned from at once.

        It keeps several models, since one that has hit on a winning loop may lose it again.
        """
        task, own, runner = self._task, self._own, Runner(self._task.executor)
        task.use(None)
        taken, self._taken = self._taken, self._taken + steps
        snapshots = {math.ceil(share * steps) for share in own.snapshots}
        lately = 2 * bounce_reward_of(self._bounce).contact.lost_after
        models: dict[str, OptionModel] = {}
        rewards: list[float] = []
        playing = collect(task.tracked, runner, steps)
        for step in range(steps):
            if task.game.over or task.game.steps >= own.game_steps or not step:
                task.tracked.restart()
            failed = task.executor.monitor.lost and max(rewards[-lately:], default=1) <= 0
            if not step or failed or len(rewards) == own.round_steps:
                ucb = float(
                    np.interp((taken + step) / self._taken, (0, 1), (own.first_ucb, own.last_ucb))
                )
                model, rewards = self._fit(ucb), []
                task.use(MultiOption.of(model.for_learning()))
            rewards.append(float(self._scale.events(next(playing).reward)))
            if step + 1 in snapshots:
                models[f"the shots that earned most in {taken + step + 1:,} steps"] = model
        return dict(reversed(models.items()))

    def _fit(self, ucb: float) -> ShotValues:
        task, own = self._task, self._own
        self._read_shots()
        groups = list(self._tries.values())[-own.max_shots :]
        means = np.reshape([np.mean(group, axis=0) for group in groups], (-1, 6))
        tries = np.array([len(group) for group in groups]) / own.views
        values = GaussianProcess.fit(means[:, :5], means[:, 5], tries, own)
        columns = task.edge.state.columns_of(task.resp, self._bounce.state)
        self._model = model = ShotValues(1, task.settings)
        model.setup(int(task.resp.sum()), self._planner, columns, values, ucb)
        model.through = self._bounce.stack()[0].name
        return model

    def _read_shots(self) -> None:
        """Note how the planner saw each new shot, in its last steps, and what the shot earned.

        What was foreseen counts, and not what happened: a plan that misleads must be learned too.
        """
        planner, bounce, own = self._planner, self._bounce, self._own
        assert bounce.below
        tracks = self._task.data.tracks()[self._read :]
        rewards = self._scale.events(self._task.data.rollouts().rewards[self._read :])
        states, resp = bounce.state.of(tracks)
        experience = Experience(tracks, states, resp, bounce.below.choices_in(tracks, tuple))
        found = find_approaches(experience, planner.arrival, bounce_reward_of(bounce))
        earned = _earnings(found.steps, tracks.starts, rewards, own.max_wait)
        earned[found.modes == MISSED] = 0  # a miss needs no waiting for
        horizon = planner.dynamics.horizon
        done = ~np.isnan(earned) & (found.steps > own.views) & (found.steps + horizon < len(tracks))
        missed = (found.modes == MISSED)[done].repeat(own.views)
        results = np.where(missed, own.miss_value, earned.clip(-1, 2)[done].repeat(own.views))
        steps = (found.steps[done, None] - np.arange(own.views)).ravel()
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
        shots = describe(planner, contacts, arrivals, own)[rows, chosen]
        surplus = results[rows] - own.miss_value * (1 - chances)
        for row in np.column_stack([shots, surplus])[chances > own.min_chance]:
            key = np.round(2 * row[:5]).astype(int).tobytes()
            self._tries[key] = [*self._tries.pop(key, []), row]


def _earnings(steps: np.ndarray, starts: np.ndarray, rewards: np.ndarray, wait: int) -> np.ndarray:
    """The reward from each of (A,) steps to the next, or to the game's end; NaN until known."""
    borders = np.append(np.union1d(steps, np.flatnonzero(starts)), len(starts) + wait)
    stops = np.minimum(borders[np.searchsorted(borders, steps, "right")], steps + wait)
    totals = np.concatenate([[0], np.cumsum(rewards), np.full(wait, np.nan)])
    return totals[stops] - totals[steps]

"""Learning what shots are worth, by trying those that may be the best."""

import math
from typing import Any

import numpy as np

from options.edge import Edge
from options.learners.arrival_fit import find_approaches
from options.models.contact_planner import ContactPlanner
from options.models.shot_values import MIN_CHANCE, MISS, Memory, ShotValues, describe
from options.policy import Runner
from options.task import EdgeTask, Experience
from rewards import BounceReward
from rewards.bounce_reward import LOST_AFTER
from rollouts.tracks import Tracks
from rollouts.util.plugins import is_plugin

ROUND = 400
"""The most steps between two fits."""
DARING = (0.9, 0.1)
"""At the first step and at the last."""
ENTRIES = (0.5, 0.75, 1.0)
"""Shares of its steps after which a model is kept."""
GAME_STEPS = 1200
"""Games are left here: their openings vary the most, and so need the most practice."""
MAX_SHOTS = 800
"""Distinct ones that are remembered: the latest."""
VIEWS = 4
"""Steps before a shot from which it is noted."""
MAX_WAIT = 150
"""Steps after a shot within which a reward is put down to it."""


def planner_of(rally: Edge | None) -> ContactPlanner | None:
    """A bounce edge's planner, unless its state has offsets, which no other edge's can hold."""
    if not rally or any(
        form in ("prox", "xprox") or is_plugin(form) for _, form in rally.state.forms
    ):
        return None
    model = rally.trained_options.model
    return model if isinstance(model, ContactPlanner) else None


def borrow_planner(task: EdgeTask) -> tuple[ContactPlanner, np.ndarray] | None:
    """The planner of the bounce edge below, if any, and its state's columns in this edge's."""
    rally, state = task.edge.rally, task.edge.state
    if not (model := planner_of(rally)) or not rally:
        return None
    steps = np.maximum(np.arange(-rally.state.num_stack, 0), -state.num_stack)
    return model, state.columns(task.executor.state(task.edge)[1], *rally.state.forms)[
        steps
    ].ravel()


class ShotPlayer:
    """Every shot so far counts, whoever played it."""

    def __init__(self, task: EdgeTask, planner: ContactPlanner, columns: np.ndarray) -> None:
        self._task, self._planner, self._columns = task, planner, columns
        self._model: ShotValues | None = None
        self._tries: dict[bytes, list[np.ndarray]] = {}
        self._unread, self._rewards = task.watcher.tracks(), task.watcher.rollouts().rewards
        paid = np.abs(self._rewards[self._rewards != 0])
        self._usual = np.median(paid) if len(paid) else 1.0

    def learn(self, steps: int) -> dict[int, ShotValues]:
        """Play so many steps, ever less daringly. Each loss that pays nothing is learned at once.

        Returns models by the steps played. One that has hit on a winning loop may lose it again.
        """
        models, marks = {}, {math.ceil(share * steps) for share in ENTRIES}
        task, game, executor = self._task, self._task.game, self._task.executor
        rows: list[tuple[Any, ...]] = []
        for step in range(steps):
            if game.over or game.steps >= GAME_STEPS or not step:
                task.new_game()
            failed = (
                executor.lost and max((row[-1] for row in rows[-2 * LOST_AFTER :]), default=1) <= 0
            )
            if not step or failed or len(rows) == ROUND:
                self._note(rows)
                daring = float(np.interp(step / steps, (0, 1), DARING))
                runner = Runner.for_score(executor, self._fit(daring), learning=True)
            now, action = executor.recent(1), runner.act()
            game.step(action)
            rows.append(
                (
                    now.positions[0].copy(),
                    now.attributes[0].copy(),
                    action,
                    game.steps == 1,
                    game.reward,
                )
            )
            executor.observe(game.frame)
            if step + 1 in marks:
                assert self._model
                models[step + 1] = self._model
        return models

    def _note(self, rows: list[tuple[Any, ...]]) -> None:
        """Move steps from `rows` to the unread tracks."""
        old = self._unread
        if rows:
            known = old.positions, old.attributes, old.actions, old.starts, self._rewards
            *columns, self._rewards = map(
                np.concatenate, zip(known, zip(*rows, strict=True), strict=True)
            )
            self._unread = Tracks(old.names, *columns)
            rows.clear()

    def _fit(self, daring: float) -> ShotValues:
        self._read_shots()
        groups = list(self._tries.values())[-MAX_SHOTS:]
        means = np.reshape([np.mean(group, axis=0) for group in groups], (-1, 6))
        memory = Memory.fit(
            means[:, :5], means[:, 5], np.array([len(group) for group in groups]) / VIEWS
        )
        model, width = ShotValues(1), len(self._task.executor.state(self._task.edge)[0])
        model.setup(width, self._planner, self._columns, memory, daring)
        self._model = model
        return model

    def _read_shots(self) -> None:
        """Note how the planner saw each new shot, in its last steps, and what the shot earned.

        What was foreseen counts, and not what happened: a plan that misleads must be learned too.
        """
        planner, rally = self._planner, self._task.edge.rally
        assert rally and rally.below and isinstance(rally.rewards[0], BounceReward)
        tracks = self._unread
        states, resp = rally.state.of(tracks)
        experience = Experience(tracks, states, resp, rally.below.choices_in(tracks, tuple))
        found = find_approaches(experience, planner.arrival, rally.rewards[0])
        earned = _earnings(found.steps, tracks.starts, self._rewards / self._usual)
        earned[found.modes < 0] = 0  # a miss needs no waiting for
        horizon = planner.dynamics.horizon
        done = ~np.isnan(earned) & (found.steps > VIEWS) & (found.steps + horizon < len(tracks))
        results = np.where(found.modes >= 0, earned.clip(-1, 2), MISS)[done].repeat(VIEWS)
        steps = (found.steps[done, None] - np.arange(VIEWS)).ravel()
        plans = experience.choices[steps[:, None] + np.arange(horizon)]
        read = int(found.steps[done].max(initial=0))
        self._unread, self._rewards = tracks[read:], self._rewards[read:]
        if not (known := (plans >= 0).all(axis=1)).any():
            return
        plans, results = plans[known], results[known]
        meetings, arrivals = planner.foresee(states[steps[known]])
        rows, chosen = (
            np.arange(len(plans)),
            (plans[:, None] == planner.plans).all(axis=2).argmax(axis=1),
        )
        if self._model:  # blame a miss also on the plan that was in mind, and then given up
            begun = planner.plans[:, 0] == plans[:, :1]
            meant = np.where(begun, self._model.worth(meetings, arrivals)[0], -np.inf).argmax(
                axis=1
            )
            blamed = np.flatnonzero((results == MISS) & (meant != chosen))
            rows, chosen = np.append(rows, blamed), np.append(chosen, meant[blamed])
        chances = np.exp(planner.outcome.log_bounce(meetings)[rows, chosen])
        shots, surplus = (
            describe(planner, meetings, arrivals)[rows, chosen],
            results[rows] - MISS * (1 - chances),
        )
        for row in np.column_stack([shots, surplus])[chances > MIN_CHANCE]:
            key = np.round(2 * row[:5]).astype(int).tobytes()
            self._tries[key] = [*self._tries.pop(key, []), row]


def _earnings(steps: np.ndarray, starts: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """The reward from each of (A,) steps to the next, or to the game's end; NaN until known."""
    borders = np.append(np.union1d(steps, np.flatnonzero(starts)), len(starts) + MAX_WAIT)
    stops = np.minimum(borders[np.searchsorted(borders, steps, "right")], steps + MAX_WAIT)
    totals = np.concatenate([[0], np.cumsum(rewards), np.full(MAX_WAIT, np.nan)])
    return totals[stops] - totals[steps]

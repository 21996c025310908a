"""Data augmentation by reflection: a step seen in a mirror teaches too, with its action mirrored.

Many games are nearly symmetric, so this multiplies what their steps teach. The net is told which
view it is shown, so it can still learn where a game is not quite symmetric.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import linear_sum_assignment

from options.agent.values.features import (
    INSTANCE_FEATURES,
    ODD_INSTANCE_FEATURES,
    ODD_PLAYER_FEATURES,
    PLAYER_FEATURES,
    SIDE_AND_HEADING,
    Inputs,
)
from options.agent.values.replay import Replay
from rollouts.scenes import CELLS

MAX_VIEWS = 4
MIN_HOLDS = 5
"""Actions are paired only if each was held, on average, at so many steps or more."""
MAX_MISMATCH = 0.8
"""An axis has no mirror if opposite actions' responses differ by this share of their squares."""
MAX_IMBALANCE = 0.55
"""Play whose `imbalance` along an axis is this or more is not mirrored along it."""
LATEST_STEPS = 30_000
"""The steps in which the balance of the play is measured."""
LAG = 3
"""Steps over which the response to an action is summed."""
NOISE = 4.0
"""A feature responds if it varies between actions by more than so many times its error."""


class View(NamedTuple):
    """How inputs and actions change in a mirror."""

    instance_signs: np.ndarray
    """The (INSTANCE_FEATURES,) factors, 1 or -1, of an instance's features."""
    context_columns: np.ndarray
    """For each of the C features of the context, the column from which it is read."""
    context_signs: np.ndarray
    """The (C,) factors, 1 or -1, of the context's features."""
    actions: np.ndarray
    """For each action, the action that does the same in the mirror."""

    def then(self, other: "View") -> "View":
        return View(
            self.instance_signs * other.instance_signs,
            self.context_columns[other.context_columns],
            self.context_signs * other.context_signs,
            other.actions[self.actions],
        )


def find_mirrors(inputs: Inputs, steps: np.ndarray, num_actions: int) -> dict[int, View]:
    """The mirror of each axis along which the actions have opposites.

    The `STEP` (N,) must be of random play, since a chosen action depends on what is coming.
    """
    actions = steps["action"]
    # A brief action may go unheeded.
    held = np.array([t for t in range(len(steps) - LAG) if len(set(actions[t : t + LAG])) == 1])
    if len(held) < MIN_HOLDS * num_actions:
        return {}
    moves, taken = np.tanh(steps["move"] / 2), np.eye(num_actions)[actions[held]]
    seen = np.hstack([moves, inputs.context[:, :PLAYER_FEATURES], inputs.instances.sum(axis=1)])
    later = sliding_window_view(seen[1:], LAG, axis=0).sum(axis=2)[held]
    responses = _responses(taken, seen[held], later)
    mirrors = {}
    for axis, travel in enumerate(later[:, :2].T @ taken / (taken.sum(axis=0) + 1)):
        opposites, mismatch = pair_actions(responses, axis)
        goes_both_directions = min(travel.max(), -travel.min()) > np.ptp(travel) / 10
        has_pairs = responses[:, axis].any() and (opposites != np.arange(num_actions)).any()
        if goes_both_directions and has_pairs and mismatch < MAX_MISMATCH:
            mirrors[axis] = _mirror(axis, opposites)
    return mirrors


def useful_views(replay: Replay, num_actions: int, mirrors: dict[int, View]) -> list[View]:
    """The plain view, and its reflections along each axis on which the latest play is balanced."""
    views = [plain_view(replay.context.shape[1], num_actions)]
    for axis, mirror in mirrors.items():
        if imbalance(replay, axis) < MAX_IMBALANCE:
            views += [view.then(mirror) for view in views]
    return views


def plain_view(context: int, num_actions: int) -> View:
    return View(
        np.ones(INSTANCE_FEATURES), np.arange(context), np.ones(context), np.arange(num_actions)
    )


def imbalance(replay: Replay, axis: int) -> float:
    """How one-sided the latest play is along an axis, from 0 to 1.

    The player may keep to one side, or the instances to one side of it or to one direction. A
    mirror then shows what the agent will never meet.
    """
    latest = slice(max(replay.size - LATEST_STEPS, 0), replay.size)
    features = replay.instances[latest][:, :, SIDE_AND_HEADING[axis]].sum(axis=1, dtype=float)
    features = np.column_stack([features, replay.context[latest, ODD_PLAYER_FEATURES[axis][0]]])
    sizes = np.square(features).mean(axis=0) ** 0.5 + 0.1  # a hair off the centre is no side
    return float(np.max(np.abs(features.mean(axis=0)) / sizes))


def pair_actions(responses: np.ndarray, axis: int) -> tuple[np.ndarray, float]:
    """Pair each action with the one whose response is most like the mirror image of its own.

    `responses` is (actions, features), over the player's move, the player's features and the
    instances' features. Returns the (actions,) opposites, and the share of the responses' squares
    by which the pairs differ.
    """
    signs = np.concatenate(
        [
            _signs(2, [axis]),
            _signs(PLAYER_FEATURES, ODD_PLAYER_FEATURES[axis]),
            _signs(INSTANCE_FEATURES, ODD_INSTANCE_FEATURES[axis]),
        ]
    )
    costs = np.square(responses[:, None] * signs - responses).sum(axis=2)
    actions, opposites = linear_sum_assignment(costs)
    return opposites, costs[actions, opposites].sum() / (np.square(responses).sum() + 1e-9)


def _responses(taken: np.ndarray, seen: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The (actions, features) responses, by ridge regression: how each of the (N, actions) one-hot
    actions `taken` changes the (N, features) seen `later`, given those `seen` before.

    Every feature that clearly responds has the same spread, so firing counts as much as moving.
    """
    given, later = np.hstack([taken, seen - seen.mean(axis=0)]), later - later.mean(axis=0)
    slopes = np.linalg.solve(given.T @ given + np.eye(given.shape[1]), given.T @ later)
    responses = slopes[: taken.shape[1]] / ((later - given @ slopes).std(axis=0) + 1e-3)
    responses -= responses.mean(axis=0)
    variance, error = responses.var(axis=0) + 1e-9, np.mean(1 / (taken.sum(axis=0) + 1))
    return np.asarray(responses * np.maximum(1 - NOISE * error / variance, 0) / variance**0.5)


def _mirror(axis: int, actions: np.ndarray) -> View:
    """Mirror a context of the player, its surroundings, the two last actions and the camera."""
    cells = np.flip(np.arange(CELLS * CELLS * 3).reshape(CELLS, CELLS, 3), axis).ravel()
    parts = [np.arange(PLAYER_FEATURES), cells, actions.argsort(), actions.argsort(), np.arange(2)]
    firsts = np.cumsum([0, *map(len, parts)])
    return View(
        _signs(INSTANCE_FEATURES, ODD_INSTANCE_FEATURES[axis]),
        np.concatenate([first + part for first, part in zip(firsts, parts, strict=False)]),
        _signs(firsts[-1], [*ODD_PLAYER_FEATURES[axis], firsts[-2] + axis]),
        actions,
    )


def _signs(length: int, odd: list[int]) -> np.ndarray:
    signs = np.ones(length)
    signs[odd] = -1
    return signs

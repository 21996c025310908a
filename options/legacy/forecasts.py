"""The forecasts of a bounce planner that value nets read before version 4 of `edge.json`."""

import numpy as np

from options.kinds.bounce.arrival import Arrivals
from options.kinds.bounce.planner import ContactPlanner

NEAR_MARGIN = 4.0
"""Pixels beyond the player's box that count as near."""


def forecast(
    planner: ContactPlanner, states: np.ndarray, player: np.ndarray, near: np.ndarray
) -> list[np.ndarray]:
    """Features of the planner's (N, D) states, each (N,) or (N, F).

    `player` is the (N, 2) position of the tail, and `near` the (2,) or (N, 2) distance in pixels
    that counts as near.
    """
    coming, tangent = planner.arrival.extrapolate(states), planner.arrival.axes[1]
    gap = coming.places - player @ tangent
    return [
        coming.times,
        np.exp(-np.abs(coming.times) / 3),
        coming.places,
        gap,
        np.tanh(gap / (near @ np.abs(tangent))),
        _bounce_chances(planner, states, coming),
    ]


def _bounce_chances(planner: ContactPlanner, states: np.ndarray, arrivals: Arrivals) -> np.ndarray:
    """Return the (N, actions) best chance of a bounce after each action; 1 if far off."""
    chances = np.ones((len(states), planner.dynamics.num_choices))
    due = arrivals.times - planner.outcome.lead
    if (near := (due > 0) & (due <= planner.dynamics.horizon)).any():
        ahead = planner.dynamics.predict(states[near], planner.plans)
        logs = planner.outcome.log_bounce(planner.meet(states[near], ahead, arrivals.take(near)))
        chances[near] = np.exp(logs.reshape(len(logs), chances.shape[1], -1).max(axis=2))
    return chances

"""Fitting, to all the steps so far, how a controlled object follows an edge's actions."""

import numpy as np

from options.approximators.dynamics import Dynamics, encode
from options.approximators.regressor import Regressor
from options.state import Parts
from options.training.task import EdgeTask, Experience
from rollouts.tracks import look_ahead

MEMBERS = 3
"""Nets in the ensemble that predicts the object's moves."""
FIRST_UPDATES = 700
"""Updates of the first fit of a model of dynamics."""
LATER_UPDATES = 300
"""Updates of each later fit, which goes on from the weights of the one before."""


def fit_dynamics(
    task: EdgeTask,
    experience: Experience,
    name: str,
    parts: Parts,
    horizon: int,
    previous: Dynamics | None = None,
    noise: float = 0.0,
) -> Dynamics:
    """Fit the next `horizon` positions of the object `name`, from those `parts` of the state.

    The parts that describe this object get Gaussian `noise`, in standard deviations of its moves.
    """
    state = task.edge.state
    num_choices = task.edge.num_actions
    inputs = state.columns(experience.resp, *parts).ravel()
    position = state.columns(experience.resp, (name, "bounds"))[-1]
    path, starts = experience.tracks.path(name), experience.tracks.starts
    plans = np.stack([look_ahead(experience.choices, starts, h) for h in range(horizon)], axis=1)
    known = np.logical_and.accumulate(plans >= 0, axis=1)
    moves = np.stack([look_ahead(path, starts, h + 1) - path for h in range(horizon)], axis=1)
    moves[~known] = np.nan
    rows = ~np.isnan(moves[:, 0, 0])
    x = encode(experience.states[rows][:, inputs], np.where(known, plans, -1)[rows], num_choices)
    y = moves[rows].reshape(len(x), -1)
    spread = np.nanstd(y[:, :2], axis=0).max()
    if noise:
        of_object = state.columns(experience.resp, *(part for part in parts if part[0] == name))
        columns = np.flatnonzero(np.isin(inputs, of_object))
        x[:, columns] += task.rng.normal(0, noise * spread, (len(x), len(columns)))
    scale = np.full(2 * horizon, max(2 * spread, 1))
    net = previous.net if previous else Regressor.start(x, scale, task.rng, MEMBERS)
    net.fit(x, y, LATER_UPDATES if previous else FIRST_UPDATES, task.rng)
    limits = np.nanquantile(path, [0.002, 0.998], axis=0)
    return Dynamics(net, inputs, position, limits, num_choices)

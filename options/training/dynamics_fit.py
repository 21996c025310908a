"""Fitting, to all the steps so far, how a controlled object follows an edge's actions."""

import numpy as np

from options.approximators.dynamics import Dynamics, encode
from options.approximators.regressor import Regressor
from options.settings import DynamicsSettings
from options.state import Parts
from options.training.task import EdgeTask, Experience
from rollouts.tracks import look_ahead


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

    The object's own parts are given `noise`, in standard deviations of its moves.
    """
    state = task.edge.state
    num_choices = task.edge.num_actions
    own = task.settings[DynamicsSettings]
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
        its_own = state.columns(experience.resp, *(part for part in parts if part[0] == name))
        columns = np.flatnonzero(np.isin(inputs, its_own))
        x[:, columns] += task.rng.normal(0, noise * spread, (len(x), len(columns)))
    scale = np.full(2 * horizon, max(2 * spread, 1))
    net = (
        previous.net
        if previous
        else Regressor.start(x, scale, task.rng, own.members, task.settings)
    )
    net.fit(x, y, own.later_updates if previous else own.first_updates, task.rng, task.settings)
    limits = np.nanquantile(path, [0.002, 0.998], axis=0)
    return Dynamics(net, inputs, position, limits, num_choices)

"""Fitting, to all the steps so far, how a controlled object follows an edge's actions."""

import numpy as np

from options.models.dynamics import Dynamics, encode
from options.models.regressor import Regressor
from options.task import Experience
from rollouts.tracks import look_ahead

FIRST_UPDATES, LATER_UPDATES = 700, 300
MEMBERS = 3


def fit_dynamics(
    experience: Experience,
    name: str,
    columns: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, int],
    previous: Dynamics | None,
    rng: np.random.Generator,
) -> Dynamics:
    """Fit how the object `name` follows the edge's own actions, going on from `previous`.

    `columns` are the state's columns to read, and those of the position. `shape` is the number of
    the edge's actions, and the horizon.
    """
    (inputs, position), (num_choices, horizon) = columns, shape
    path, starts = experience.tracks.path(name), experience.tracks.starts
    plans = np.stack([look_ahead(experience.choices, starts, h) for h in range(horizon)], axis=1)
    known = np.logical_and.accumulate(plans >= 0, axis=1)
    moves = np.stack([look_ahead(path, starts, h + 1) - path for h in range(horizon)], axis=1)
    moves[~known] = np.nan
    rows = ~np.isnan(moves[:, 0, 0])
    x = encode(experience.states[rows][:, inputs], np.where(known, plans, -1)[rows], num_choices)
    y = moves[rows].reshape(len(x), -1)
    scale = np.full(2 * horizon, max(np.nanstd(y[:, :2], axis=0).max() * 2, 1))
    net = previous.net if previous else Regressor.start(x, scale, rng, MEMBERS)
    net.fit(x, y, LATER_UPDATES if previous else FIRST_UPDATES, rng)
    limits = np.nanquantile(path, [0.002, 0.998], axis=0)
    return Dynamics(net, inputs, position, limits, num_choices)

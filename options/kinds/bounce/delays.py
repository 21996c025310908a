"""How late a change of option may take effect, as under sticky actions: a model, and its fit."""

from dataclasses import dataclass

import numpy as np

from options.approximators.dynamics import Dynamics, encode
from options.training.task import Experience
from rollouts.moves import mean_directions
from rollouts.storage.keys import array
from rollouts.tracks import differences, look_ahead

DELAY_BINS = 4
"""Delays are counted in bins of 1 / this of a step."""
MIN_DELAY_Z = 2.0
"""Standard errors by which late changes in a bin must outnumber equally early ones."""
MIN_DELAYED = 0.05
"""Delays are ignored unless they affect more than this share of the changes of action."""


@dataclass(frozen=True)
class Delays:
    """The distribution of the delay before a change of option takes effect.

    With a delay of a fraction f of a step, the tail's path is (1 - f) x the path of the plan + f x
    the path of the same plan with that change one step later.
    """

    parts: np.ndarray = array("parts")
    """(L,): the possible delays, as fractions of a step."""
    chances: np.ndarray = array("chances")
    """(L,): the probability of each delay."""
    columns: np.ndarray = array("columns")
    """(actions,): the state's columns of the last action, one-hot."""
    options: np.ndarray = array("options")
    """(actions,): the option below that moves the tail most like each action."""

    def postponed(self, states: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
        """Return (horizon, N, P) indices into the (P, horizon) `plans`: for each step, the plan
        that repeats the previous option at that step, and is otherwise unchanged."""
        last = self.options[states[:, self.columns].argmax(axis=1)]
        before = np.empty((len(states), *plans.shape), int)
        before[:, :, 0], before[:, :, 1:] = last[:, None], plans[:, :-1]
        strides = num_choices ** np.arange(plans.shape[1])[::-1]
        return np.arange(len(plans)) + ((before - plans) * strides).transpose(2, 0, 1)


def fit_delays(
    experience: Experience, dynamics: Dynamics, tail: str, columns: np.ndarray
) -> Delays | None:
    """Fit the delays. Returns None unless changes are clearly more often late than early, since
    only noise can make a change seem early."""
    tracks, choices = experience.tracks, experience.choices
    lateness = _lateness(experience, dynamics, tracks.path(tail))
    parts, chances = delay_chances(lateness)
    if not len(parts):
        return None
    moves = np.nan_to_num(differences(tracks.path(tail), tracks.starts))
    of_actions = mean_directions(tracks.actions, moves, len(columns))
    of_options = mean_directions(choices + 1, moves, dynamics.num_choices + 1)[1:]
    options = np.linalg.norm(of_actions[:, None] - of_options, axis=2).argmin(axis=1)
    return Delays(parts, chances, columns, options)


def delay_chances(lateness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate `Delays.parts` and `Delays.chances` from (N,) noisy delays, in steps."""
    bins = np.round(DELAY_BINS * lateness).clip(-DELAY_BINS, DELAY_BINS)
    numbers = np.arange(1, DELAY_BINS + 1)
    late, early = ((bins[:, None] == side * numbers).sum(axis=0) for side in (1, -1))
    clear = late - early > MIN_DELAY_Z * np.sqrt(late + early)
    if (late - early)[clear].sum() <= MIN_DELAYED * len(lateness):
        clear[:] = False
    return numbers[clear] / DELAY_BINS, (late - early)[clear] / (len(lateness) + 1)


def _lateness(experience: Experience, dynamics: Dynamics, path: np.ndarray) -> np.ndarray:
    """Measure the (changes,) delays, in steps, from the tail's position two steps later.

    Only changes between two held options count, so that no other change's delay interferes.
    """
    choices, starts = experience.choices, experience.tracks.starts
    around = np.stack([look_ahead(choices, starts, t) for t in range(4)], axis=1)
    is_change = (around[:, 0] == around[:, 1]) & (around[:, 1] != around[:, 2])
    steps = np.flatnonzero(is_change & (around[:, 2] == around[:, 3]) & (around >= 0).all(axis=1))
    steps = steps[~np.isnan(path[steps + 2, 0] + look_ahead(path, starts, 4)[steps, 0])] + 2
    if not len(steps):
        return np.empty(0)
    plans = choices[steps, None].repeat(dynamics.horizon, axis=1)
    postponed = np.column_stack([choices[steps - 1], plans[:, 1:]])
    features = experience.states[steps][:, dynamics.inputs]
    on_time, late = (
        (
            path[steps] + dynamics.net.predict(encode(features, one, dynamics.num_choices))[:, 2:4]
        ).clip(*dynamics.limits)
        for one in (plans, postponed)
    )
    squares = np.square(late - on_time).sum(axis=1)
    shows = squares > np.median(squares) / 4  # against a wall, a delay makes no difference
    return ((path[steps + 2] - on_time) * (late - on_time)).sum(axis=1)[shows] / squares[shows]

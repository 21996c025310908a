"""How late a change of option may take effect, as under sticky actions: a model, and its fit."""

from dataclasses import dataclass

import numpy as np

from options.approximators.dynamics import Dynamics, encode
from options.kinds.bounce.settings import BounceSettings
from options.training.task import Experience
from rollouts.moves import mean_directions
from rollouts.storage.keys import array
from rollouts.tracks import differences, look_ahead


@dataclass(frozen=True)
class Delays:
    """With a change that is a part of a step late, the tail's path lies that part of the way to
    the path of a plan that changes a whole step later."""

    parts: np.ndarray = array("parts")
    """(L,): of a step."""
    chances: np.ndarray = array("chances")
    """(L,): that a change is so late."""
    columns: np.ndarray = array("columns")
    """(actions,): the state's columns of the last action, one-hot."""
    options: np.ndarray = array("options")
    """(actions,): the option below that moves the tail most like each action."""

    def postponed(self, states: np.ndarray, plans: np.ndarray, num_choices: int) -> np.ndarray:
        """(horizon, N, P): for each step, which of the (P, horizon) `all_plans` keeps to the
        option before for that step, and is otherwise the same."""
        last = self.options[states[:, self.columns].argmax(axis=1)]
        before = np.empty((len(states), *plans.shape), int)
        before[:, :, 0], before[:, :, 1:] = last[:, None], plans[:, :-1]
        strides = num_choices ** np.arange(plans.shape[1])[::-1]
        return np.arange(len(plans)) + ((before - plans) * strides).transpose(2, 0, 1)


def fit_delays(
    experience: Experience, dynamics: Dynamics, tail: str, columns: np.ndarray, own: BounceSettings
) -> Delays | None:
    """None if changes are not clearly more often late than early, which only noise makes them."""
    tracks, choices = experience.tracks, experience.choices
    lateness = _lateness(experience, dynamics, tracks.path(tail))
    parts, chances = delay_chances(lateness, own)
    if not len(parts):
        return None
    moves = np.nan_to_num(differences(tracks.path(tail), tracks.starts))
    of_actions = mean_directions(tracks.actions, moves, len(columns))
    of_options = mean_directions(choices + 1, moves, dynamics.num_choices + 1)[1:]
    options = np.linalg.norm(of_actions[:, None] - of_options, axis=2).argmin(axis=1)
    return Delays(parts, chances, columns, options)


def delay_chances(lateness: np.ndarray, own: BounceSettings) -> tuple[np.ndarray, np.ndarray]:
    """`Delays.parts` and `Delays.chances`, from (N,) noisy delays in steps."""
    bins = np.round(own.delay_bins * lateness).clip(-own.delay_bins, own.delay_bins)
    numbers = np.arange(1, own.delay_bins + 1)
    late, early = ((bins[:, None] == side * numbers).sum(axis=0) for side in (1, -1))
    clear = late - early > own.min_delay_z * np.sqrt(late + early)
    if (late - early)[clear].sum() <= own.min_delayed * len(lateness):
        clear[:] = False
    return numbers[clear] / own.delay_bins, (late - early)[clear] / (len(lateness) + 1)


def _lateness(experience: Experience, dynamics: Dynamics, path: np.ndarray) -> np.ndarray:
    """(changes,): in steps, judged by where the tail is two steps on. Only changes that come after
    a held option, and are held, are free of the delays of others."""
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

"""Measuring motion options, away from walls."""

from collections import Counter
from functools import partial

import numpy as np

from options.kinds.motion.planner import HOLD_STEPS
from options.kinds.motion.settings import MotionSettings
from options.play.monitor import Trial
from options.training.task import EdgeTask
from rollouts.envs.collector import collect_episode

WALL_MARGIN = 2.0
"""An object within this many pixels of the end of its range counts as being at a wall."""


def try_motions(task: EdgeTask, steps: int) -> None:
    """Hold options for a few steps each, until each has had its trials or `steps` are spent.

    A hold is a trial if the mode's own motion would keep the object away from the walls. That is
    decided before the hold starts, so that its outcome cannot bias the success rate.
    """
    edge, velocities = task.edge, task.edge.modes.velocities
    num_trials = task.settings[MotionSettings].trials
    low, high = np.nanquantile(task.data.tracks().path(edge.head), [0.005, 0.995], axis=0)
    moves = np.abs(velocities) > edge.modes.rest_speed
    environments = [task.environment(option) for option in range(len(velocities))]
    tried = Counter[int]()

    def act(option: int, state: np.ndarray) -> int:
        return edge.trained_options.determine_action(state, task.resp).actions[option, 0]

    for _ in range(steps // HOLD_STEPS):
        if tried.total() == num_trials * len(environments):
            break
        task.tracked.reset()
        place = task.executor.history.sighting(edge.head)
        ends = place + np.stack([0 * velocities, HOLD_STEPS * velocities])
        inside = (ends > low + WALL_MARGIN) & (ends < high - WALL_MARGIN)
        is_clear = inside.all(axis=0) & moves.any(axis=0)  # a walker is always at the floor
        has_room = (is_clear | ~moves).all(axis=1) & is_clear.any(axis=1)
        wanted = [o for o in np.flatnonzero(has_room).tolist() if tried[o] < num_trials]
        if wanted:
            option, hold = int(task.rng.choice(wanted)), HOLD_STEPS
        else:  # move on to somewhere else
            option, hold = task.rng.integers([0, 1], [len(environments), HOLD_STEPS + 1]).tolist()
        *_, last = collect_episode(environments[option], partial(act, option), hold)
        if wanted and not last.done:
            tried[option] += 1
            task.trials.append(Trial(option, last.info["mode"], last.reward))

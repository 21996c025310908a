"""Measuring motion options, away from walls."""

from collections import Counter
from functools import partial

import numpy as np

from options.kinds.motion.settings import MotionSettings
from options.play.monitor import Trial
from options.training.task import EdgeTask
from rollouts.envs.collector import collect_episode


def try_motions(task: EdgeTask, steps: int) -> None:
    """Hold options for a few steps each, until each has had its trials or `steps` are spent.

    A hold is a trial if the mode's own motion would keep the object away from the walls. That is
    decided before it starts.
    """
    edge, own, velocities = task.edge, task.settings[MotionSettings], task.edge.modes.velocities
    low, high = np.nanquantile(task.data.tracks().path(edge.head), [0.005, 0.995], axis=0)
    moves = np.abs(velocities) > edge.modes.rest_speed
    environments = [task.environment(option) for option in range(len(velocities))]
    tried = Counter[int]()

    def act(option: int, state: np.ndarray) -> int:
        return edge.trained_options.determine_action(state, task.resp).actions[option, 0]

    for _ in range(steps // own.hold):
        if tried.total() == own.trials * len(environments):
            break
        task.tracked.reset()
        place = task.executor.history.sighting(edge.head)
        ends = place + np.stack([0 * velocities, own.hold * velocities])
        inside = (ends > low + own.wall_margin) & (ends < high - own.wall_margin)
        is_clear = inside.all(axis=0) & moves.any(axis=0)  # one that walks is always on a floor
        has_room = (is_clear | ~moves).all(axis=1) & is_clear.any(axis=1)
        wanted = [o for o in np.flatnonzero(has_room).tolist() if tried[o] < own.trials]
        if wanted:
            option, hold = int(task.rng.choice(wanted)), own.hold
        else:  # move on to somewhere else
            option, hold = task.rng.integers([0, 1], [len(environments), own.hold + 1]).tolist()
        *_, last = collect_episode(environments[option], partial(act, option), hold)
        if wanted and not last.done:
            tried[option] += 1
            task.trials.append(Trial(option, last.info["mode"], last.reward))

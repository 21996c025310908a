"""Choosing and counting the trials on which an edge's options are compared with chance."""

import numpy as np

from options.play.monitor import Trial
from options.training.task import EdgeTask


def later_trials(task: EdgeTask) -> list[Trial]:
    """An edge's trials, without those in the first half of the learner's steps.

    The options and the focus models of that time have since been replaced, and false sightings can
    end hundreds of short trials there.
    """
    ends = np.cumsum([0, *(trial.steps for trial in task.trials[: task.progress.measured_from])])
    return task.trials[int(ends.searchsorted(ends[-1] / 2)) :]


def by_window(trials: list[Trial], earned: list[float], steps: int, window: int) -> list[float]:
    """What consecutive trials `earned` within each whole window of the `steps` that they lie in."""
    last_steps = np.cumsum([trial.steps for trial in trials], dtype=int) - 1
    count = steps // window
    return list(np.bincount(last_steps // window, earned, count)[:count])

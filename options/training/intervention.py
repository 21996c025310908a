"""The test by intervention: do an edge's options bring about what they are asked for?"""

import numpy as np

from changepoint.interaction import Evidence, trial_evidence
from options.play.monitor import Trial
from options.training.task import EdgeTask


def intervene(task: EdgeTask, steps: int) -> Evidence:
    """The trials so far count. While they leave the answer open, up to `steps` more are spent."""
    kind, ledger, control = task.edge.kind, task.game.ledger, list[float]()
    assert ledger
    for left in range(task.budget.test_rounds, -1, -1):
        before = ledger.spent
        affordable = task.budget.control(steps, left) if left else 0
        treated, control = kind.compare(task, control, affordable)
        steps -= ledger.spent - before
        evidence = trial_evidence(np.array(treated), np.array(control), task.settings)
        if evidence.significant or not left:
            break
        kind.measure(task, steps // left)
        steps -= steps // left
    return evidence


def by_window(trials: list[Trial], earned: list[float], steps: int, window: int) -> list[float]:
    """What trials in a row `earned` within each whole window of the `steps` that they lie in."""
    last_steps = np.cumsum([trial.steps for trial in trials], dtype=int) - 1
    count = steps // window
    return list(np.bincount(last_steps // window, earned, count)[:count])

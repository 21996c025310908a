"""The test by intervention: do an edge's options bring about what they are asked for?"""

import numpy as np

from changepoint.interaction import Evidence, trial_evidence
from options.training.task import EdgeTask


def intervene(task: EdgeTask, steps: int) -> Evidence:
    """The trials so far count. While they leave the answer open, up to `steps` more are spent."""
    kind, ledger, control = task.edge.kind, task.game.ledger, list[float]()
    assert ledger
    for left in range(task.budget.test_rounds, -1, -1):
        before = ledger.spent
        control = kind.chance(task, control, task.budget.control(steps, left) if left else 0)
        steps -= ledger.spent - before
        outcomes = np.array([trial.outcome for trial in task.trials])
        evidence = trial_evidence(outcomes, np.array(control), task.settings)
        if evidence.significant or not left:
            break
        kind.measure(task, steps // left)
        steps -= steps // left
    return evidence

"""The tests by intervention: do an edge's options beat chance, and do they differ as asked?"""

from typing import NamedTuple

import numpy as np

from changepoint.interaction import Evidence, choice_evidence, trial_evidence
from options.play.monitor import Trial
from options.training.task import EdgeTask


class Intervention(NamedTuple):
    gain: Evidence
    """What the options' trials earned, against chance."""
    choice: Evidence | None = None
    """How often the mode shown was the one asked for. None if there is only one option."""

    @property
    def significant(self) -> bool:
        return all(test.significant for test in self if test)

    @property
    def failed(self) -> Evidence | None:
        """A test that has trials enough to say no."""
        return next((test for test in self if test and test.decided and not test.significant), None)


def intervene(task: EdgeTask, steps: int) -> Intervention:
    """The trials so far count. While they leave the answer open, up to `steps` more are spent."""
    kind, ledger, control = task.edge.kind, task.game.ledger, list[float]()
    assert ledger
    looks = (task.budget.test_rounds + 1) * (task.budget.retries + 1)
    needs_control = True
    for left in range(task.budget.test_rounds, -1, -1):
        before = ledger.spent
        affordable = task.budget.control(steps, left) if left and needs_control else 0
        treated, control = kind.compare(task, control, affordable)
        steps -= ledger.spent - before
        tests = Intervention(
            trial_evidence(np.array(treated), np.array(control), task.settings, looks)
        )
        if len(task.edge.rewards) > 1:
            shown = [(t.option, t.mode, t.options) for t in task.trials if t.mode >= 0]
            asked, modes, groups = np.array(shown, int).reshape(-1, 3).T
            choice = choice_evidence(asked, modes, groups, task.settings, looks)
            tests = Intervention(tests.gain, choice)
        if tests.significant or tests.failed or not left:
            break
        needs_control = not tests.gain.significant
        kind.measure(task, steps // left)
        steps -= steps // left
    return tests


def by_window(trials: list[Trial], earned: list[float], steps: int, window: int) -> list[float]:
    """What trials in a row `earned` within each whole window of the `steps` that they lie in."""
    last_steps = np.cumsum([trial.steps for trial in trials], dtype=int) - 1
    count = steps // window
    return list(np.bincount(last_steps // window, earned, count)[:count])

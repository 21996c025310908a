"""The tests by intervention: do an edge's options beat chance, and do they differ as asked?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from changepoint.interaction import CLEAR_Z, Evidence, choice_evidence, trial_evidence
from options.kind import kind_of
from options.training.task import EdgeTask
from options.training.trials import later_trials

TEST_ROUNDS = 3
"""The times that an undecided intervention goes back for more trials."""
RETRIES = 1
"""The times that an edge is trained again later, if its intervention stays undecided."""
CONTROL_STEPS = 800
"""The most steps of random options in one round of an intervention."""


class Intervention(NamedTuple):
    gain: Evidence
    """The test of what the options' trials earned, against chance."""
    choice: Evidence | None = None
    """The test of how often the mode shown was the one asked for. None if there is only one
    option."""
    is_merged: bool = False
    """True if the edge's options were merged into one."""

    @property
    def significant(self) -> bool:
        return all(test.significant for test in self._tests)

    @property
    def failed(self) -> Evidence | None:
        """A test that has enough trials and was not passed, if there is one."""
        return next((t for t in self._tests if t.decided and not t.significant), None)

    @property
    def _tests(self) -> list[Evidence]:
        return [self.gain, self.choice] if self.choice else [self.gain]


def intervene(task: EdgeTask, steps: int, may_merge: bool = False) -> Intervention:
    """The trials so far count. While they leave the answer open, up to `steps` more are spent.

    Options that were not shown to differ may be merged into one, if they seem to bring about more
    changes than chance does, of whatever mode. That gets up to as many steps again, and begins
    with more control trials, since those so far were picked for being poor.
    """
    tests, control = _test(task, steps, task.progress.control, task.checkpoint)
    are_alike = tests.choice and not tests.choice.significant
    if not (may_merge and are_alike) or kind_of(task.edge).sets_pace:
        return tests
    changed = np.array([trial.mode >= 0 for trial in later_trials(task)], float)
    changed_by_chance = [float(earned > 0) for earned in control]
    any_change = trial_evidence(changed, np.array(changed_by_chance), task.settings)
    if any_change.z <= CLEAR_Z or not _merge_options(task):
        return tests
    merged, _ = _test(task, steps, changed_by_chance, lambda _: None)
    return Intervention(merged.gain, is_merged=True)


def _test(
    task: EdgeTask, steps: int, control: list[float], save: Callable[[None], None]
) -> tuple[Intervention, list[float]]:
    """Test the edge in rounds, with more trials in each while the answer is open.

    `control` is what chance has earned so far, and is returned with what was added. `save` keeps
    each round's trials from an interruption.
    """
    kind, ledger = kind_of(task.edge), task.ledger
    steps = min(steps, ledger.remaining)
    num_tests = (TEST_ROUNDS + 1) * (RETRIES + 1)
    needs_control = True
    for left in range(TEST_ROUNDS, -1, -1):
        before = ledger.spent
        affordable = min(steps // (left + 1), CONTROL_STEPS) if left and needs_control else 0
        treated, control = kind.compare(task, control, affordable)
        steps -= ledger.spent - before
        task.progress.control = control
        save(None)
        tests = Intervention(
            trial_evidence(np.array(treated), np.array(control), task.settings, num_tests)
        )
        if len(task.edge.rewards) > 1:
            shown = [(t.option, t.mode, t.options) for t in task.trials if t.mode >= 0]
            asked, modes, groups = np.array(shown, int).reshape(-1, 3).T
            choice = choice_evidence(asked, modes, groups, task.settings, num_tests)
            tests = Intervention(tests.gain, choice)
        # Options that are alike may yet beat chance, and then be merged.
        if not left or (tests.gain.decided and (tests.significant or tests.failed)):
            break
        needs_control = not tests.gain.significant
        kind.measure(task, steps // left)
        steps -= steps // left
        save(None)
    return tests, control


def _merge_options(task: EdgeTask) -> bool:
    """Merge the edge's options into one, if its kind can. The trials so far then count for that
    one."""
    edge = task.edge
    if not kind_of(edge).merge_options(edge):
        return False
    task.trials[:] = [
        trial._replace(option=0, mode=min(trial.mode, 0), options=1) for trial in task.trials
    ]
    edge.stats = kind_of(edge).option_stats(task, task.progress.measured_from)
    return True

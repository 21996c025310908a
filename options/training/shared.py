"""`SharedEdge`: an edge whose option is learned off-policy, while another edge is trained."""

from dataclasses import dataclass, field

import numpy as np

from changepoint.interaction import CLEAR_Z, Evidence, needed_z, trial_evidence
from options.edge import Edge
from options.multi_option import MultiOption
from options.play.monitor import Trial
from options.record import OptionStats
from rewards import SpawnReward

CONTROL = -1
"""The `option` of a trial in which a coin chose random actions in its place."""
INTERIM_TESTS = 20
"""Trials stop as soon as they pass, so the test is corrected as if it were made so many times."""
FIRST_TRIALS = 20
"""Trials that every edge gets, since its option may bring about what the agent seldom does."""
PROMISE = 0.7
"""Further trials that hold n events are hoped to add PROMISE * sqrt(n) to the test's z score."""


@dataclass(eq=False)
class SharedEdge:
    """An edge of events whose option is a head of the agent's value net.

    The search proposes and judges it. The learner fills in `options`, `trials` and `is_given_up`.
    """

    edge: Edge
    kept: bool = False
    """Whether the edge has passed its test."""
    is_frozen: bool = False
    """Whether an earlier command saved the edge. Its option is learned anew, but not saved."""
    options: MultiOption | None = None
    trials: list[Trial] = field(default_factory=list)
    is_given_up: bool = False
    """Whether the edge is undecided, and further trials are unlikely to change that."""

    @property
    def needs_trials(self) -> bool:
        """False for firing, whose option only has to take the actions that its evidence found."""
        return not isinstance(self.edge.rewards[0], SpawnReward)

    def intervention(self) -> Evidence:
        treated = [trial.payoff for trial in self.trials if trial.option != CONTROL]
        control = [trial.payoff for trial in self.trials if trial.option == CONTROL]
        return trial_evidence(
            np.array(treated), np.array(control), self.edge.settings, INTERIM_TESTS
        )

    def is_promising(self, usual_events: float, max_trials: int) -> bool:
        """Whether the edge may yet pass, if usual play has `usual_events` in a trial's steps."""
        if len(self.trials) < min(FIRST_TRIALS, max_trials):
            return True
        events = max(usual_events, float(np.mean([abs(trial.payoff) for trial in self.trials])))
        hope = PROMISE * (events * max(max_trials - len(self.trials), 0)) ** 0.5
        return self.intervention().z + hope >= needed_z(self.edge.settings, INTERIM_TESTS)

    def stats(self) -> OptionStats:
        modes = [trial.mode for trial in self.trials if trial.option != CONTROL]
        is_measured = 0 < len(modes) < len(self.trials)
        beats_chance = self.intervention().z > CLEAR_Z if is_measured else None
        return OptionStats(len(modes), modes.count(0), beats_chance=beats_chance)

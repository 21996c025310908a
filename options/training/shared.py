"""`SharedEdge`: an edge whose option is learned off-policy, while another edge is trained."""

from dataclasses import dataclass, field

import numpy as np

from changepoint.interaction import CLEAR_Z, Evidence, trial_evidence
from options.edge import Edge
from options.multi_option import MultiOption
from options.play.monitor import Trial
from options.record import OptionStats

CONTROL = -1
"""The `option` of a trial in which a coin chose random actions in its place."""


@dataclass(eq=False)
class SharedEdge:
    """The search makes it and judges it. The learner fills in `options` and `trials`."""

    edge: Edge
    kept: bool = False
    """Until it is, its option only explores."""
    is_frozen: bool = False
    """Whether an earlier command saved it. The net learns its option anew, but the file stays."""
    options: MultiOption | None = None
    trials: list[Trial] = field(default_factory=list)

    def intervention(self, looks: int = 1) -> Evidence:
        treated = [trial.payoff for trial in self.trials if trial.option != CONTROL]
        control = [trial.payoff for trial in self.trials if trial.option == CONTROL]
        return trial_evidence(np.array(treated), np.array(control), self.edge.settings, looks)

    def stats(self) -> OptionStats:
        modes = [trial.mode for trial in self.trials if trial.option != CONTROL]
        is_measured = 0 < len(modes) < len(self.trials)
        beats_chance = self.intervention().z > CLEAR_Z if is_measured else None
        return OptionStats(len(modes), modes.count(0), beats_chance=beats_chance)

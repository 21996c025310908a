"""The settings of motion edges."""

from dataclasses import dataclass
from typing import ClassVar

from rollouts.settings import Section, count


@dataclass(frozen=True)
class MotionSettings(Section):
    """Edges from the action to an object that it moves."""

    section = "motion"
    discount: ClassVar[float] = 0.5
    """The discount factor with which a network learner, such as ppo, trains these options."""
    timeout: int = count(20, "Steps for which a motion option is repeated in one training episode.")
    trials: int = count(20, "Trials from which the success rate of each motion option is measured.")

"""The settings of push edges."""

from dataclasses import dataclass
from typing import ClassVar

from rollouts.settings import Section, count


@dataclass(frozen=True)
class PushSettings(Section):
    """Edges whose head rests until the tail moves it."""

    section = "push"
    discount: ClassVar[float] = 0.9
    """The discount factor with which a network learner, such as ppo, trains these options."""
    timeout: int = count(100, "Steps after which a push option times out.")

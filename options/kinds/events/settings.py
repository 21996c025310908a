"""The settings of event edges."""

from dataclasses import dataclass
from typing import ClassVar

from rollouts.settings import Section, count


@dataclass(frozen=True)
class EventOptionSettings(Section):
    """Options to touch, avoid, ride, fire and hit. The section values sets their learner."""

    section = "event_options"
    discount: ClassVar[float] = 0.93
    """The discount factor with which a network learner, such as ppo, trains these options."""
    timeout: int = count(50, "Steps after which an event option's episode ends without its event.")

"""The settings of the options of events."""

from dataclasses import dataclass

from rollouts.settings import Section, count, share


@dataclass(frozen=True)
class EventOptionSettings(Section):
    """Options to touch, avoid, ride, fire and hit. Their default learner has the section values."""

    section = "event_options"
    timeout: int = count(50, "Steps after which an episode ends without its event.")
    discount: float = share(0.93, "The discount with which a network, such as ppo's, learns.")

"""The settings of finding modes of motion and events."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, share


@dataclass(frozen=True)
class RewardSettings(Section):
    """Clustering directions of motion into modes, each of which becomes an option."""

    section = "rewards"
    resolution: float = number(
        0.15, "Largest angle, in radians, between two directions of one mode.", least=0.001
    )
    min_contact_share: float = share(
        0.08, "Minimum share of all bounces or pushes that a direction needs to become a mode."
    )


@dataclass(frozen=True)
class EventSettings(Section):
    """Finding events: what follows when the player, or its shot, touches something."""

    section = "events"
    max_delay: int = count(12, "Maximum steps from a contact to a change in the object touched.")
    min_spawn_share: float = share(
        0.3,
        "Minimum share of a class's appearances that must be at the player, for the class to "
        "count as its shot.",
    )


SECTIONS = RewardSettings, EventSettings

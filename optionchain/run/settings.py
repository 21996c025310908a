"""The settings of choosing a run's objects."""

from dataclasses import dataclass

from rollouts.settings import Section, number, share


@dataclass(frozen=True)
class NamingSettings(Section):
    """Choosing, among the proposals, the objects that get a name and a focus model."""

    section = "objects"
    min_player_presence: float = share(0.05, "The share of frames in which a player is proposed.")
    max_with_scenery: float = share(0.6, "The cosine of its moves with the scenery's, at most.")
    max_shared_frames: float = share(
        0.1, "The share of frames that two of its looks have in common."
    )
    max_others: int = number(2, "Single objects without a role that get a focus model.")
    few_classes: int = number(5, "Those get one only in a game with at most so many classes.")
    min_presence: float = share(0.2, "The share of frames in which any of those must be proposed.")
    promising_z: float = number(1.5, "Evidence of a contact that is worth more random play.")

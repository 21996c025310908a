"""The settings of choosing a run's objects."""

from dataclasses import dataclass

from rollouts.settings import Section, number, share


@dataclass(frozen=True)
class NamingSettings(Section):
    """Choosing, among the proposals, the objects that get a name and a focus model."""

    section = "objects"
    max_others: int = number(2, "Single objects without a role.")
    max_crowds: int = number(2, "Crowds.", most=20)
    min_presence: float = share(0.2, "The share of frames in which any of those must be proposed.")
    min_crowd: int = number(3, "Single objects of one size that make a crowd.", least=2)
    promising_z: float = number(1.5, "Evidence of a contact that is worth more random play.")

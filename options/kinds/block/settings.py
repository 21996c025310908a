"""The settings of block edges."""

from dataclasses import dataclass
from typing import ClassVar

from rollouts.settings import Section, count


@dataclass(frozen=True)
class BlockSettings(Section):
    """Edges whose option hits a chosen one of many blocks."""

    section = "block"
    discount: ClassVar[float] = 0.99
    """The discount factor with which a network learner, such as ppo, trains these options."""
    timeout: int = count(400, "Steps after which an option that aims at a block times out.")

"""The settings of edges into `Reward`."""

from dataclasses import dataclass

from rollouts.settings import Section, share


@dataclass(frozen=True)
class ScoreSettings(Section):
    """Edges into Reward. Their default learner has the sections race, shots and values."""

    section = "score"
    discount: float = share(0.99, "The discount with which a network, such as ppo's, learns.")

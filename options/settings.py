"""The settings of what all kinds of edge share: their options, networks and fitted models."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class KindSettings(Section):
    """The options of a kind of edge that has no section of its own."""

    section = "options"
    timeout: int = count(400, "Steps after which an option gives up.")
    discount: float = share(0.9, "The discount with which a network learns an option.")


@dataclass(frozen=True)
class NetworkSettings(Section):
    """Any learner that trains a network."""

    section = "network"
    width: int = number(64, "Units in a hidden layer.", least=4, most=4096)
    depth: int = number(2, 'Hidden layers of the form "basic".', least=1, most=32)
    value_temperature: float = positive(
        0.02, "The temperature of the softmax that turns action values into probabilities."
    )
    epsilon: float = share(0.05, "The chance of a random action, under a behaviour policy.")
    contact_bonus: float = number(0.5, "Shaping: the reward for a contact of any mode.")
    approach_bonus: float = number(
        0.2, "Shaping: the reward for nearing the head by one touching distance."
    )
    checkpoint_steps: int = count(500, "Steps between two checkpoints.")


SECTIONS = KindSettings, NetworkSettings

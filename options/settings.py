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
    value_temperature: float = positive(0.02, "Turns action values into probabilities.")
    epsilon: float = share(0.05, "The chance of a random action, under a behaviour policy.")
    contact_bonus: float = number(0.5, "Shaping: the reward for a contact of any mode.")
    approach_bonus: float = number(0.2, "Shaping: for nearing the head by one touching distance.")
    checkpoint_steps: int = count(500, "Steps between two checkpoints.")


@dataclass(frozen=True)
class RegressorSettings(Section):
    """The small nets that planners fit."""

    section = "regressor"
    hidden: int = count(64, "Units in each of the two hidden layers.")
    member_hidden: int = count(48, "The same, for a member of an ensemble.")
    batch: int = number(256, "Samples an update. A member of an ensemble gets half.", least=2)
    learning_rate: float = positive(6e-3, "Of AdamW, at its peak.", most=1)
    weight_decay: float = share(0.02, "Of AdamW.")
    warm_up: int = count(30, "Updates over which the learning rate rises.")


@dataclass(frozen=True)
class DynamicsSettings(Section):
    """The model of how a controlled object follows its actions, and the search through it."""

    section = "dynamics"
    members: int = count(3, "Nets in the ensemble.")
    first_updates: int = count(700, "Updates of the first fit.")
    later_updates: int = count(300, "Updates of each later fit.")
    max_plans: int = count(250, "The most sequences of actions that a planner tries in a step.")
    max_horizon: int = number(4, "The most steps in such a sequence.", least=2)
    effort: float = number(0.2, "What a pixel travelled costs, in pixels from the goal.")


SECTIONS = KindSettings, NetworkSettings, RegressorSettings, DynamicsSettings

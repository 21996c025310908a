"""The settings of training a student."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class DistillSettings(Section):
    """The command distill."""

    section = "distill"
    width: int = number(128, "Units in each of a student's hidden layers.", least=4, most=4096)
    depth: int = number(3, "The number of those layers.", least=1, most=32)
    held_out_share: float = number(0.1, "Of the data, to judge it on.", least=0.01, most=0.9)
    batch: int = count(256, "Samples an update.")
    learning_rate: float = positive(6e-3, "Of AdamW, at its peak.", most=1)
    weight_decay: float = share(0.05, "Of AdamW.")
    warm_up: int = count(50, "Updates over which the learning rate rises.")
    epochs: int = count(200, "Passes over the data.")
    min_updates: int = count(300, "The fewest updates of a fit.")
    max_updates: int = count(12_000, "The most.")
    dagger_epochs: int = count(25, "Passes for DAgger, which has each step many times over.")
    dagger_rounds: int = count(5, "Rounds of the student's own play.")
    dagger_round_share: float = share(0.2, "The share of the updates that each but the last gets.")
    variations: int = number(24, "Times that DAgger labels a step again with the objects moved.")
    variation_steps: int = count(40, "Steps for which each such offset is held.")
    ordinary_share: float = share(0.1, "Of the steps with no fatal action, the share to vary too.")
    hedge: float = share(0.6, "The share of a DAgger label that is at a high temperature.")
    hedge_temperature: float = positive(2.0, "That temperature, in the planner's costs.")
    recoveries: int = number(2, "Displaced copies of each recorded step, in bc, GAIL and DRIL.")
    recovery_distance: float = positive(4.0, "The spread of their offsets, in the object's steps.")
    imitation_discount: float = share(0.7, "The discount of GAIL and DRIL.")
    gail_cloning_share: float = share(1.0, "The share of bc's updates with which GAIL begins.")
    gail_learning_rate: float = positive(1e-4, "Of GAIL's PPO.", most=1)
    dril_learning_rate: float = positive(1e-4, "Of DRIL's PPO.", most=1)
    cloning_updates: int = number(10, "Of DRIL, after each of PPO's rollouts.")

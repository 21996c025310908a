"""The settings of training a student."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class DistillSettings(Section):
    """The student that the command distill trains."""

    section = "distill"
    width: int = number(128, "Units in each of a student's hidden layers.", least=4, most=4096)
    depth: int = number(3, "Hidden layers of a student.", least=1, most=32)
    learning_rate: float = positive(6e-3, "Peak learning rate of a student's AdamW.", most=1)
    max_updates: int = count(12_000, "The most gradient updates in one fit of a student.")
    variations: int = number(24, "Times that DAgger labels a step again with the objects moved.")
    recoveries: int = number(2, "Displaced copies of each recorded step, in bc, GAIL and DRIL.")
    gail_cloning_share: float = share(1.0, "Share of bc's updates with which GAIL is pretrained.")
    gail_learning_rate: float = positive(1e-4, "Learning rate of PPO within GAIL.", most=1)

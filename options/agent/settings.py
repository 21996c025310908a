"""The settings of the agent: its race, and its value net."""

from dataclasses import dataclass

import torch

from rollouts.errors import UsageError
from rollouts.settings import Section, count, number, positive, share

QUICKEST_PRECISION = 16 if torch.cpu.get_capabilities().get("avx512_bf16") else 32
"""bfloat16 is much quicker than float32 on a processor that has it, and slower on any other."""


@dataclass(frozen=True)
class ScoreSettings(Section):
    """An agent that is one network, trained by a learner such as ppo or dqn."""

    section = "score"
    discount: float = share(0.99, "Discount of the game's rewards, for such a network.")


@dataclass(frozen=True)
class RaceSettings(Section):
    """The race, in which planning strategies and the value net compete to be the agent."""

    section = "race"
    decisive_lead: float = positive(
        100.0, "No value net is trained if a planner scores so many times what random play does."
    )
    reviews: tuple[float, ...] = positive(
        (0.06, 0.15, 0.3, 0.5, 0.8),
        "Shares of the value net's steps after which objects and edges are reviewed.",
        most=1,
    )
    review_steps: int = count(3000, "The fewest steps between two reviews of objects and edges.")


@dataclass(frozen=True)
class ValueSettings(Section):
    """The value net, which learns the score and the options of events by Q(lambda)."""

    section = "values"
    instance_hidden: int = count(96, "Units in each of the two layers that read an instance.")
    hidden: int = count(128, "Units in each of the two layers after the instances are pooled.")
    precision: int = number(
        QUICKEST_PRECISION,
        "Bits of the hidden layers in training: 32, or 16 (bfloat16) where the processor has that.",
        least=16,
        most=32,
    )
    discount: float = share(0.992, "Discount of the score, once it has risen to its last value.")
    trace_decay: float = share(0.85, "Lambda of Q(lambda), the decay of the eligibility trace.")
    batch: int = number(256, "Samples in one update.", least=1, most=65_536)
    learning_rate: float = positive(
        1.5e-3, "AdamW's learning rate, which falls in the second half of training.", most=1
    )
    weight_decay: float = share(0.1, "AdamW's weight decay.")
    replay_ratio: int = count(22, "Samples fitted for each step played.")
    replay_steps: int = count(150_000, "The most steps that the replay holds, at 3 kB each.")
    last_epsilon: float = share(
        0.015, "Chance that a step begins a random hold, once epsilon has stopped falling."
    )
    novelty: float = number(0.1, "Bonus for a first visit to a place, in usual rewards.")
    life_cost: float = number(1.0, "The most that a lost life costs, in usual rewards.")
    patience: int = count(
        1500, "Steps with no reward and no lost life after which a training game is given up."
    )
    max_options: int = count(12, "The most options of events that share the net.")
    option_loss: float = number(
        0.2, "The most loss of one option or auxiliary task, as a share of the loss of the score."
    )
    seeking_loss: float = positive(
        0.1, "Share of values.option_loss that an option gets if it seeks its event.", most=1
    )
    test_trials: float = share(
        0.15, "Share of the steps for the trials of undecided edges, doubled for one near passing."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision not in (16, 32):
            raise UsageError(f"The setting values.precision is 16 or 32, not {self.precision}.")


SECTIONS = ScoreSettings, RaceSettings, ValueSettings

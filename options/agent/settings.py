"""The settings of the agent: its race, and its value net."""

from dataclasses import dataclass

import torch

from rollouts.errors import UsageError
from rollouts.settings import Section, count, number, positive, share

QUICKEST_PRECISION = 16 if torch.cpu.get_capabilities().get("avx512_bf16") else 32
"""bfloat16 is much quicker than float32 on a processor that has it, and slower on any other."""


@dataclass(frozen=True)
class ScoreSettings(Section):
    """Edges into Reward. Their default learner has the sections race, shots and values."""

    section = "score"
    discount: float = share(0.99, "The discount with which a network, such as ppo's, learns.")


@dataclass(frozen=True)
class RaceSettings(Section):
    """The learner race, in which strategies compete for the edge into Reward."""

    section = "race"
    max_strategies: int = count(4, "Of those that the edges below offer, the most that enter.")
    confidence: float = number(2.0, "Standard errors within which a strategy may yet be the best.")
    caution: float = number(0.5, "The winner has the best mean less so many standard errors.")
    decisive_lead: float = positive(
        100.0, "No values are learned if a planner scores so many times a random game's rewards."
    )
    checks: tuple[float, ...] = positive(
        (0.15, 0.3, 0.5, 0.8), "Shares of value learning at which it stops if far behind.", most=1
    )
    required: tuple[float, ...] = number(
        (0.0, 0.3, 0.6, 0.8),
        "For each check: the way from the worst game to the best mean to have come.",
    )
    reviews: tuple[float, ...] = positive(
        (0.06, 0.15, 0.3, 0.5, 0.8), "Shares of it at which new objects are looked for.", most=1
    )
    review_steps: int = count(3000, "The fewest new steps that are worth that.")
    shown_games: int = count(10, "Of a value net that has no rival, the last games reported.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.checks) != len(self.required):
            raise UsageError("The settings race.checks and race.required must be equally long.")


@dataclass(frozen=True)
class ValueSettings(Section):
    """Value learning for the edge into Reward: Q(lambda), with advantage learning."""

    section = "values"
    instance_hidden: int = count(96, "Units in each of the two layers that read an instance.")
    hidden: int = count(128, "Units in each of the two layers after pooling.")
    precision: int = number(
        QUICKEST_PRECISION,
        "Bits of the hidden layers in training: 32, or 16 (bfloat16) where the processor has that.",
        least=16,
        most=32,
    )
    sharing: float = number(0.6, "The weight of what actions that move the player alike share.")
    own_share: float = positive(0.7, "The weight of each action's own part of its value.")
    surroundings_weight: float = number(
        0.25, "The spread of the colours around the player, as inputs."
    )
    context_dropout: float = share(
        0.3, "The share of samples that are fitted from their set alone."
    )
    max_imbalance: float = share(0.55, "Play more one-sided than this is not mirrored. 0: never.")
    max_mismatch: float = number(0.8, "Nor is it if opposite actions' effects differ by more.")
    plain_share: float = share(0.2, "Of the samples, those never drawn to be seen in a mirror.")
    temperature: float = positive(0.001, "Turns its values into probabilities.")
    play_epsilon: float = share(0.002, "The chance that the finished net takes a random action.")
    first_discount: float = share(0.97, "Of a step, at first.")
    discount: float = share(0.992, "Of a step, in the end.")
    discount_share: float = positive(0.5, "The share of the steps over which that rises.", most=1)
    short_discount: float = share(0.93, "Of a second set of values, learned beside those.")
    long_share: float = share(0.7, "The long discount's weight in the values that choose actions.")
    stall_discount: float = share(0.95, "Both are multiplied by this in a stall.")
    stall_steps: int = count(100, "A stall has more steps than this with no reward or lost life.")
    stall_gaps: float = number(5.0, "And more than so many times the mean gap between rewards.")
    trace_decay: float = share(0.85, "Lambda.")
    trace_tolerance: float = number(2.0, "An action so many mean gaps below the best cuts it by e.")
    pessimism: float = share(
        0.4, "The share of its gap that a return is lowered by, if it goes on."
    )
    advantage_gain: float = share(0.5, "A target is lowered by this share of its gap to the best.")
    life_cost: float = number(1.0, "The most that a lost life costs, in usual rewards.")
    life_share: float = number(0.5, "It costs at most this share of what a life has earned.")
    max_dying: int = number(
        64, "The most steps from a fatal moment to the loss of a life.", least=3
    )
    fitted_dying: int = count(4, "Of those steps, the first so many are learned from.")
    life_loss: float = share(1.0, "The weight of foreseeing a lost life, beside an option's of 1.")
    contact_loss: float = share(1.0, "The same, of foreseeing a contact with anything that moves.")
    contact_reward: float = number(0.3, "Of such a contact, in that task alone.")
    miss_cost: float = number(1.0, "What the net first takes a miss to cost, in usual rewards.")
    novelty: float = number(0.1, "The bonus for a first visit to a place, in usual rewards.")
    novelty_share: float = positive(0.7, "The share of the steps over which that fades.", most=1)
    sequence: int = count(32, "Consecutive steps over which returns are worked out.")
    batch: int = count(256, "Samples an update.")
    learning_rate: float = positive(1.5e-3, "Of AdamW, for the first half.", most=1)
    last_rate: float = share(0.1, "The share of that to which it then falls.")
    weight_decay: float = share(0.1, "Of AdamW.")
    averaging: float = positive(0.03, "The rate at which the target weights follow.", most=1)
    acting_averaging: float = positive(0.15, "The least rate, a spell, for those that act.", most=1)
    train_every: int = count(256, "Steps between two spells of training.")
    replay_ratio: int = count(22, "Steps fitted for each step played.")
    first_spells: int = count(2, "That is multiplied by this at first, when all is new.")
    first_steps: int = number(10_000, "The steps for which that holds.")
    earlier_replay_ratio: int = number(16, "Steps fitted for each that the run had before.")
    replay_steps: int = count(150_000, "The most steps that are replayed, at 3 kB each.")
    recent_share: float = share(0.1, "The share of the samples that are drawn from recent steps.")
    recent_steps: int = count(2000, "The steps that count as recent.")
    first_epsilon: float = share(0.2, "The chance that a step begins a random hold, at first.")
    last_epsilon: float = share(0.015, "The same, in the end.")
    epsilon_share: float = positive(0.15, "The share of the steps over which that falls.", most=1)
    first_zipf: float = number(1.7, "The exponent of a hold's length while it falls.", least=1.01)
    last_zipf: float = number(2.5, "The same, after that.", least=1.01)
    first_hold: int = count(60, "The most steps of a hold while it falls.")
    last_hold: int = count(8, "The same, after that.")
    max_options: int = count(12, "The most options of events that share the net.")
    option_discount: float = share(0.93, "Of a step, for those.")
    option_loss: float = number(0.2, "The most loss of each, as a share of that of the score.")
    max_option_loss: float = number(0.8, "The same, of them all and the auxiliary tasks.")
    seeking_loss: float = positive(0.1, "The least part of its loss that any one gets.", most=1)
    option_spells: int = number(6, "Further spells of training when one is added.")
    option_weight: float = number(0.3, "Of their values, times their worth, in a choice.")
    option_bonus: float = number(0.1, "For choosing one, as a share of what it has at stake.")
    min_stake: float = number(0.02, "With less at stake, in usual rewards, it is not chosen.")
    worth_discount: float = share(0.85, "Of the return that says what an event is worth.")
    worth_steps: int = count(30_000, "The latest steps, in which that is measured.")
    trial_steps: int = count(30, "Steps for which an option is tried, or steers.")
    exploring: float = share(
        0.1, "The share of the steps for kept options: to be measured, and to steer."
    )
    exploring_share: float = positive(
        0.5, "The share of the steps over which steering fades.", most=1
    )
    steering: float = number(1.0, "Meanwhile an option's event counts for so many usual rewards.")
    test_trials: float = share(
        0.15, "The share of the steps for undecided edges' trials. Doubled for one near passing."
    )
    max_trials: int = count(120, "An edge that so many leave undecided gets no more.")
    patience: int = count(1500, "Steps with no reward and no lost life after which a game is cut.")
    game_steps: int = count(10_000, "Where any game is cut, if the net has no rival.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision not in (16, 32):
            raise UsageError(f"The setting values.precision is 16 or 32, not {self.precision}.")
        if self.train_every * self.replay_ratio < max(self.batch, self.sequence):
            raise UsageError(
                "The settings values.train_every times values.replay_ratio must be at least "
                "values.batch and values.sequence."
            )


SECTIONS = ScoreSettings, RaceSettings, ValueSettings

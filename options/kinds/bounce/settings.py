"""The settings of bounce edges, and of the shot values that they offer to the race."""

import math
from dataclasses import dataclass

from rollouts.errors import UsageError
from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class BounceSettings(Section):
    """Edges whose head turns back at the tail."""

    section = "bounce"
    timeout: int = count(400, "Steps after which an option gives up.")
    discount: float = share(0.9, "The discount with which a network learns an option.")
    miss_cost: float = number(16.0, "A miss costs the planner as much as this many wrong modes.")
    miss_cost_decay: float = share(
        0.5, "Multiplies that whenever an option fails in the same bounce."
    )
    waiting_cost: float = number(
        0.02, "For each half-width between the tail and the contact to come."
    )
    temperature: float = positive(0.02, "Turns the planner's costs into probabilities.")
    precise_credit: float = number(2.0, "What the right mode is worth where the tail is precise.")
    coarse_credit: float = number(0.4, "The same elsewhere, where aiming risks a miss.")
    probe_hold: int = count(50, "Steps for which a precise tail tries each random offset.")
    probe_range: float = number(1.1, "The widest of those offsets, in half-widths.")
    max_arrival_time: float = positive(12.0, "Steps. A later arrival counts as this far off.")
    rounding: float = number(1.5, "Pixels a step by which rounding can make two velocities differ.")
    max_residual: float = share(
        0.15, "The head's latest places are smoothed if within this share of its step from a line."
    )
    tail_noise: float = number(
        0.4, "Usual moves of noise on the tail's state, so that its model leans on the actions."
    )
    delay_bins: int = count(
        4, "Parts of a step, in which it is counted how late actions take effect."
    )
    min_delay_z: float = number(2.0, "Standard errors by which such a delay must exceed the noise.")
    min_delayed: float = share(
        0.05, "Delays are ignored if they befall fewer of the changes of action."
    )
    arrival_updates: int = count(300, "Updates of the arrival net in each fit.")
    same_approach: int = number(3, "Steps within which two arrivals are one.")
    leads: tuple[float, ...] = number(
        (-0.5, -0.15, 0.0, 0.1, 0.25, 0.5, 0.75, 1.0),
        "Tried for the steps by which the tail's place counts before the head arrives.",
        least=-1,
        most=1,
    )
    curvatures: tuple[float, ...] = number(
        (0.0, 0.5, 1.0, 1.5, 2.0), "Tried for how far a lagging tail's path bends within a step."
    )
    outlier_share: float = positive(0.01, "The share of approaches that may be misread.", most=1)
    mode_fit_c: float = positive(3.0, "The inverse L2 penalty of the regression of the mode.")
    precise_mode_fit_c: float = positive(15.0, "The same, where the tail is precise.")
    max_overlap: float = number(8.0, "Steps in which the head may overlap the tail, for a turn.")
    serve_tries: int = count(16, "Steps of the known serve before as many random actions.")
    loop_offset: float = number(
        0.8, "Half-widths within which shots are random after a loop. 0: a random option plays."
    )
    hidden_share: float = share(
        0.4, "A lost head was only hidden, if back within this share of its distance to the tail."
    )
    calm_repeats: int = number(
        2, "Repeats of a bounce before a network gets noise; misses in a row before random offsets."
    )
    logit_noise: float = number(0.4, "The size of that noise, for each further repeat.")
    max_logit_noise: float = number(2.0, "Its greatest size.", most=100)
    reward_lag: int = number(3, "Steps by which a bounce is recognised after it happens.")


@dataclass(frozen=True)
class ShotSettings(Section):
    """The strategy that learns, by a Gaussian process, what each way of meeting the head earns."""

    section = "shots"
    miss_value: float = number(-2.0, "Of a miss, in usual rewards.", least=-math.inf, most=0)
    min_chance: float = share(0.1, "Of a bounce. A shot with less is never valued.")
    scales: tuple[float, ...] = positive(
        (7.0, 2.0, 15.0, 4.0, 4.0),
        "The kernel's inverse length scales: offset, relative velocity, place, slope and speed.",
    )
    broad_scales: tuple[float, ...] = positive(
        (1.5, 3.0, 4.0, 3.0, 3.0), "How many times longer each is in the kernel's broad part."
    )
    variance: float = number(0.2, "The prior variance of a shot's value.", most=100)
    noise: float = number(0.15, "The variance of one try around that value.", least=1e-3)
    first_ucb: float = number(0.9, "The UCB coefficient at the first step.")
    last_ucb: float = number(0.1, "The same, at the last.")
    round_steps: int = count(400, "The most steps between two fits.")
    snapshots: tuple[float, ...] = positive(
        (0.5, 0.75, 1.0), "Shares of its steps after which a model enters the race.", most=1
    )
    game_steps: int = count(1200, "Games are cut here, since their openings vary the most.")
    max_shots: int = count(800, "The latest distinct shots that are remembered.")
    views: int = count(4, "Steps before a shot from which it is recorded.")
    max_wait: int = count(150, "Steps after a shot within which a reward is credited to it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.scales) == len(self.broad_scales) == 5:
            raise UsageError(
                "The settings shots.scales and shots.broad_scales need 5 numbers each."
            )

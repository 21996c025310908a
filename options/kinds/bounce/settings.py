"""The settings of bounce edges."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, share


@dataclass(frozen=True)
class BounceSettings(Section):
    """Edges whose head turns back at the tail."""

    section = "bounce"
    timeout: int = count(400, "Steps after which a bounce option times out.")
    discount: float = share(0.9, "Discount factor with which a network learns a bounce option.")
    miss_cost: float = number(
        16.0, "Weight of -log P(bounce) in the planner's cost. Higher is safer, and aims less."
    )
    loop_offset: float = number(
        0.8, "Widest random contact offset that breaks a loop, in half-widths. 0: a random option."
    )

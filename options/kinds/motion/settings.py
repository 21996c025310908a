"""The settings of motion edges."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class MotionSettings(Section):
    """Edges from the action to an object that it moves."""

    section = "motion"
    timeout: int = count(20, "Steps in an episode: one step is too few to show a lagging effect.")
    discount: float = share(0.5, "The discount with which a network learns an option.")
    wrong_way_penalty: float = number(1.0, "Shaping: the cost of moving in another mode.")
    hold: int = number(3, "An option is judged by the last of so many steps.", least=2, most=10)
    trials: int = count(20, "Trials that measure each option.")
    wall_margin: float = number(2.0, "Pixels from the end of its range that count as a wall.")
    direct_share: float = share(
        0.5,
        "An object only follows another if the actions tell less than this share as much of it.",
    )
    temperature: float = positive(0.1, "Turns the planner's costs, in steps, into probabilities.")

"""The settings of edges into blocks."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class BlockSettings(Section):
    """Edges whose option hits a chosen one of many blocks."""

    section = "block"
    timeout: int = count(400, "Steps after which an option gives up.")
    discount: float = share(0.99, "The discount with which a network learns an option.")
    temperature: float = positive(0.02, "Turns the planner's costs into probabilities.")
    max_bounces_without_hit: int = count(2, "After so many in a row, the next bounce is random.")
    max_turn: int = number(36, "Degrees by which a bounce may differ from its mode's.", most=90)
    turn_cost: float = number(0.8, "The prior against such a turn, in perfect hits a radian.")
    max_angle: float = positive(80.0, "The shallowest bounce, in degrees from the normal.", most=89)
    hits_per_speed: int = count(15, "Hits at one speed of the ball that earn it angles of its own.")

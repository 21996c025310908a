"""How a run's steps are shared out.

Random play comes first. Each edge then gets its kind's `Allowance`, to learn, to measure its
options and to test them by intervention. The agent takes the rest.
"""

from dataclasses import dataclass, replace

from rollouts.envs.collector import RANDOM_HOLD
from rollouts.settings import Section, count, number, share

FIRST_RANDOM_SHARE = 0.5
"""The largest share of the budget for the random play before the first search for objects."""
RANDOM_SHARE, DISCOVERY_RANDOM_SHARE = 0.75, 0.5
"""The share of the budget at which all random play ends: in `train_edge`, and `discover_chain`."""
ROUND_GROWTH = 1.7
"""Each of a planner's rounds of play is this many times as long as the one before."""


@dataclass(frozen=True)
class Budget(Section):
    """How the steps that --max-steps allows are shared out."""

    section = "budget"
    max_game_steps: int = count(
        3000, "The step at which a training game is cut, so that no loop eats the budget."
    )
    random_hold: int = count(RANDOM_HOLD, "The most steps for which random play holds an action.")
    first_random_steps: int = count(2500, "Random steps before the first search for objects.")
    max_random_steps: int = count(10_000, "The most random steps while a contact lacks evidence.")
    max_control_steps: int = count(5000, "The most random steps while no player or contact shows.")
    edge_share: float = share(1 / 6, "The share of the budget for an edge below the top one.")
    edge_steps: int = count(10_000, "The least steps for an edge below the top one.")
    trial_share: float = share(0.15, "The share of an edge's steps that measures its options.")
    first_round: int = count(1200, "Steps that a planner plays before it is first fitted again.")
    carry_share: float = share(
        0.8, "The share of its old success that an edge from --from-run needs to be kept."
    )
    retraining_steps: int = number(
        6000, "The least remaining steps for retraining an edge or an agent from --from-run."
    )

    def first_exploration(self, cap: int) -> int:
        """The random steps with which a run of `cap` steps begins."""
        return min(self.first_random_steps, part(FIRST_RANDOM_SHARE, cap))

    def for_discovery(self, cap: int) -> "Budget":
        """The budget of `discover_chain`, which keeps more steps for its many edges."""
        most = min(part(DISCOVERY_RANDOM_SHARE, cap), self.max_random_steps)
        return replace(self, max_random_steps=max(most, 1))


def growing_rounds(steps: int, length: int) -> list[int]:
    """Cut `steps` into rounds that grow from `length`, since early models are outdated soonest."""
    lengths = []
    while steps > 0:
        lengths.append(steps if steps < 2 * length else length)
        steps, length = steps - lengths[-1], int(length * ROUND_GROWTH)
    return lengths


class Allowance:
    """The steps of one kind of edge. `cap` is the run's budget, and `left` what remains of it."""

    MAX_SHARE = 0.45
    """The largest share of the remaining steps for an edge below the top one."""
    MAX_TRIAL_STEPS = 4000
    """The most steps for measuring an edge's finished options."""
    TEST_SHARE, MIN_TEST_STEPS = 1 / 8, 1500
    """An intervention may take this share of the remaining steps, or this many, up to a third."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        """The steps for an edge that has more to come above it."""
        wanted = max(part(self.budget.edge_share, cap), self.budget.edge_steps)
        return min(wanted, part(self.MAX_SHARE, left))

    def split(self, steps: int) -> tuple[int, int]:
        """An edge's steps, as those for its learner and those that measure the result."""
        trials = min(part(self.budget.trial_share, steps), self.MAX_TRIAL_STEPS)
        return steps - trials, trials

    def test_steps(self, left: int) -> int:
        """The most steps for the edge's intervention."""
        return max(part(self.TEST_SHARE, left), min(self.MIN_TEST_STEPS, left // 3))


class MotionAllowance(Allowance):
    """A motion edge needs few steps, since each of its trials takes only a few."""

    MAX_STEPS, TRIAL_SHARE, MAX_TRIAL_STEPS = 5000, 1 / 8, 900
    """The most steps in one command; and the share of them, and the most, that measure it."""

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        """A planner takes only the steps that measure it, so it needs no limit."""
        return super().steps(cap, left, trains_network) if trains_network else left

    def split(self, steps: int) -> tuple[int, int]:
        steps = min(steps, self.MAX_STEPS)
        trials = min(part(self.TRIAL_SHARE, steps), self.MAX_TRIAL_STEPS)
        return steps - trials, trials

    def test_steps(self, left: int) -> int:
        return min(super().test_steps(left), self.MIN_TEST_STEPS)


class AimAllowance(Allowance):
    """An edge into blocks learns from few steps, but its trials are rare, so its test is long."""

    SHARE, MIN_STEPS, MAX_SHARE = 0.1, 6000, 1 / 3
    """The edge's share of the budget, its least steps, and its largest share of those left."""

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        return min(max(part(self.SHARE, cap), self.MIN_STEPS), part(self.MAX_SHARE, left))

    def test_steps(self, left: int) -> int:
        return part(self.MAX_SHARE, left)


class SharedAllowance(Allowance):
    """An option of the value net learns from the steps that the run has, so it needs few more."""

    MAX_STEPS = 2000

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        usual = super().steps(cap, left, trains_network)
        return usual if trains_network else min(usual, self.MAX_STEPS)


class AgentAllowance(Allowance):
    """The agent's learner gets all its steps, and measures it as it goes."""

    def split(self, steps: int) -> tuple[int, int]:
        return steps, 0


def part(fraction: float, steps: int) -> int:
    """A fraction of some steps, rounded down. A third of 3 is 1, however the third was rounded."""
    return int(fraction * steps + 1e-9)

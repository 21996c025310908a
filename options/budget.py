"""Every share of a run's steps is decided here.

Random play comes first. Each edge then gets its kind's `Allowance`, to learn, to measure its
options and to test them by intervention. The edge into `Reward` takes the rest, for its race.
"""

from dataclasses import dataclass, replace

from rollouts.envs.collector import RANDOM_HOLD
from rollouts.settings import Section, count, number, share


@dataclass(frozen=True)
class Budget(Section):
    """How the steps that --max-steps allows are shared out."""

    section = "budget"
    max_game_steps: int = count(3000, "A training game is cut here, so no loop eats the budget.")
    random_hold: int = count(RANDOM_HOLD, "The most steps for which random play holds an action.")
    first_random_steps: int = count(2500, "Random steps before the first search for objects.")
    first_random_share: float = share(0.5, "Those are at most this share of the budget.")
    more_random_steps: int = count(1250, "Random steps between two searches, for a named edge.")
    max_random_steps: int = count(10_000, "The most random steps while evidence is lacking.")
    max_control_steps: int = count(5000, "The same, while nothing looks promising.")
    random_share: float = share(0.75, "Random play ends at this share of the budget.")
    discovery_random_share: float = share(0.5, "The same, in discover_chain.")

    min_edge_steps: int = count(50, "No edge above the lowest is trained on fewer steps.")
    edge_share: float = share(1 / 6, "Of the budget, for an edge with more to come above it.")
    edge_steps: int = count(10_000, "Such an edge gets at least so many steps.")
    edge_max_share: float = share(0.45, "But it gets at most this share of those that are left.")
    aim_share: float = share(0.1, "As edge_share, for an edge into blocks.")
    aim_steps: int = count(6000, "As edge_steps, for an edge into blocks.")
    aim_max_share: float = share(1 / 3, "As edge_max_share, for an edge into blocks.")
    shared_steps: int = count(2000, "For an option of the value net, if a named edge needs it.")
    trial_share: float = share(0.15, "Of an edge's steps, to measure its finished options.")
    max_trial_steps: int = count(4000, "The most steps for that.")
    motion_steps: int = count(5000, "The most that a motion edge takes in one command.")
    motion_trial_share: float = share(1 / 8, "As trial_share, for a motion edge.")
    motion_trial_steps: int = count(900, "As max_trial_steps, for a motion edge.")

    test_share: float = share(1 / 8, "Of the steps left, the most for a test. A merge has its own.")
    min_test_steps: int = number(1500, "It may take so many in any case, up to a third of them.")
    motion_test_steps: int = number(1500, "The most for the test of a motion edge.")
    aim_test_share: float = share(1 / 3, "As test_share, for an edge into blocks: trials are few.")
    test_rounds: int = count(3, "Times that an undecided test goes back for more trials.")
    retries: int = number(1, "Times that an edge is trained again later, if its test stays open.")
    reopen_share: float = share(1 / 3, "With less of the budget left, no such edge is taken up.")
    control_steps: int = count(800, "The most steps of random options in each of those.")

    test_window: int = count(20, "Steps over which successes are counted, if a kind sets the pace.")
    first_round: int = count(1200, "Steps that a planner plays before it is fitted again.")
    aim_first_round: int = count(3600, "The same, for an edge into blocks.")
    round_growth: float = number(1.7, "Each round is this many times the last.", least=1)
    bounce_probe_steps: int = count(3000, "Steps in which a precise tail tries every offset.")
    bounce_probe_share: float = share(1 / 3, "Those are at most this share of the edge's steps.")
    push_probe_share: float = share(0.5, "The most of a push edge's steps, to try every push.")

    carry_steps: int = count(
        1500, "The most for the trials of an edge that --from-run has brought."
    )
    carry_share: float = share(0.8, "With less of its old success, that is trained again.")
    retraining_steps: int = number(6000, "With fewer left, neither it nor a carried agent is.")
    min_carry_share: float = share(0.5, "With less of its old success, it is in any case.")

    turn_share: float = share(1 / 12, "Of the race's steps, the most for one game of a strategy.")
    strategy_share: float = share(0.3, "Of the steps then left, for a strategy that must learn.")
    value_turns: int = number(3, "Games held back from value learning, if the net has a rival.")
    max_turns: int = count(5, "The most turns of one strategy in the race.")

    def first_exploration(self, cap: int) -> int:
        return min(self.first_random_steps, _part(self.first_random_share, cap))

    def exploration(self, cap: int, spent: int) -> int:
        """The random steps that a run can still afford."""
        return _part(self.random_share, cap) - spent

    def for_discovery(self, cap: int) -> "Budget":
        """`discover_chain` keeps more steps for its many edges."""
        most = min(_part(self.discovery_random_share, cap), self.max_random_steps)
        return replace(
            self, max_random_steps=max(most, 1), more_random_steps=self.first_random_steps
        )

    def rounds(self, steps: int, length: int) -> list[int]:
        """The lengths of a planner's rounds of play. Early models go out of date soonest."""
        lengths = []
        while steps > 0:
            lengths.append(steps if steps < 2 * length else length)
            steps, length = steps - lengths[-1], int(length * self.round_growth)
        return lengths

    def bounce_probe(self, steps: int) -> int:
        return min(_part(self.bounce_probe_share, steps), self.bounce_probe_steps)

    def push_probe(self, steps: int) -> int:
        return min(_part(self.push_probe_share, steps), self.first_round)

    def control(self, steps: int, rounds_left: int) -> int:
        return min(steps // (rounds_left + 1), self.control_steps)

    def race_game_steps(self, steps: int) -> int:
        return min(self.max_game_steps, max(_part(self.turn_share, steps), 1))

    def strategy_steps(self, left: int) -> int:
        return _part(self.strategy_share, left)

    def value_steps(self, left: int, game_steps: int) -> int:
        return max(left - self.value_turns * game_steps, 0)

    def winner_steps(self, left: int, game_steps: int) -> int:
        """For a strategy that has won and can learn more; none if too few are left to judge it."""
        return left // 2 if left >= 8 * game_steps else 0


class Allowance:
    """The steps of one kind of edge. `cap` is the run's budget, and `left` what remains of it."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        """For an edge with more to come above it."""
        own = self.budget
        return min(max(_part(own.edge_share, cap), own.edge_steps), _part(own.edge_max_share, left))

    def split(self, steps: int) -> tuple[int, int]:
        """Of its steps: those for the learner, and those that measure what it gave."""
        trials = min(_part(self.budget.trial_share, steps), self.budget.max_trial_steps)
        return steps - trials, trials

    def test_steps(self, left: int) -> int:
        own = self.budget
        return max(_part(own.test_share, left), min(own.min_test_steps, left // 3))


class MotionAllowance(Allowance):
    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        """A planner takes only the few that measure it."""
        return super().steps(cap, left, trains_network) if trains_network else left

    def split(self, steps: int) -> tuple[int, int]:
        steps = min(steps, self.budget.motion_steps)
        trials = min(_part(self.budget.motion_trial_share, steps), self.budget.motion_trial_steps)
        return steps - trials, trials

    def test_steps(self, left: int) -> int:
        """Its trials take a few steps each, so a long test would say nothing more."""
        return min(super().test_steps(left), self.budget.motion_test_steps)


class AimAllowance(Allowance):
    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        own = self.budget
        return min(max(_part(own.aim_share, cap), own.aim_steps), _part(own.aim_max_share, left))

    def test_steps(self, left: int) -> int:
        return _part(self.budget.aim_test_share, left)


class SharedAllowance(Allowance):
    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        """The value net learns from the steps that the run has."""
        usual = super().steps(cap, left, trains_network)
        return usual if trains_network else min(usual, self.budget.shared_steps)


class AgentAllowance(Allowance):
    """The agent gets all the steps that are left. Its learners measure it as they go."""

    def steps(self, cap: int, left: int, trains_network: bool) -> int:
        return left

    def split(self, steps: int) -> tuple[int, int]:
        return steps, 0


def _part(fraction: float, steps: int) -> int:
    return int(fraction * steps + 1e-9)  # a third of 3 is 1, however the third was rounded

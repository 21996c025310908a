"""The settings of sharing a run among agents."""

from dataclasses import dataclass

from rollouts.settings import Section, count, positive, share


@dataclass(frozen=True)
class AgentSettings(Section):
    """Games of several agents."""

    section = "agents"
    rounds: int = count(2, "The turns of each agent in discover_chain.")
    turn_steps: int = count(
        10_000, "The least steps of a turn. With fewer, there are fewer rounds."
    )
    pool_share: float = share(
        0.8, "The share of an opponent's play that is by its earlier versions."
    )
    lower_share: float = positive(
        0.4, "The share of the budget that maddpg and merl give the edges below Reward.", most=0.9
    )

    def rounds_for(self, steps: int, agents: int) -> int:
        return max(min(self.rounds, steps // (agents * self.turn_steps)), 1)

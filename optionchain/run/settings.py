"""The settings of choosing a run's objects, and of sharing a run among agents."""

from dataclasses import dataclass

from rollouts.settings import Section, count, number, positive, share


@dataclass(frozen=True)
class NamingSettings(Section):
    """Choosing, among the proposals, the objects that get a name and a focus model."""

    section = "objects"
    min_player_presence: float = share(0.05, "The share of frames in which a player is proposed.")
    max_with_scenery: float = share(0.6, "The cosine of its moves with the scenery's, at most.")
    max_shared_frames: float = share(
        0.1, "The share of frames that two of its looks have in common."
    )
    max_others: int = number(2, "Single objects without a role that get a focus model.")
    few_classes: int = number(5, "Those get one only in a game with at most so many classes.")
    min_presence: float = share(0.2, "The share of frames in which any of those must be proposed.")
    promising_z: float = number(1.5, "Evidence of a contact that is worth more random play.")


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

"""`Usage`: how much of some play each edge's options took."""

from collections import Counter, defaultdict
from collections.abc import Iterable


class Usage:
    """Counts steps and rewards by edge. The edge None stands for the game's own actions.

    A reward counts for the edge that was running when it came. Negative rewards are left out.
    """

    def __init__(self) -> None:
        self.steps, self.rewards = Counter[str | None](), defaultdict[str | None, float](float)

    @classmethod
    def joined(cls, parts: Iterable["Usage"]) -> "Usage":
        whole = cls()
        for part in parts:
            whole.steps += part.steps
            for edge, reward in part.rewards.items():
                whole.rewards[edge] += reward
        return whole

    def add(self, edge: str | None, reward: float) -> None:
        self.steps[edge] += 1
        self.rewards[edge] += max(reward, 0)

    def shares(self, edges: Iterable[str]) -> tuple[tuple[str, float, float], ...]:
        """Each edge, with its share of the steps and of the rewards."""
        steps, rewards = self.steps.total() or 1, sum(self.rewards.values()) or 1
        return tuple(
            (edge, self.steps[edge] / steps, self.rewards[edge] / rewards) for edge in edges
        )

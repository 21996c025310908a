"""`Effects`: the lost lives and the rewards of recorded steps, with their causes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from changepoint.coincidence import MIN_RELIABILITY
from options.world.consequences import Cause, Consequence, Pair, fatal_contacts, paid_contacts
from options.world.rules import Rule
from rewards.event_evidence import lost_lives
from rewards.scale import RewardScale
from rollouts.storage.steps import Rollouts

REWARDED = ", which is rewarded"


class Effects:
    """The lost lives, the gains and the losses of recorded steps, each put down to its causes.

    The causes are those of the steps from `first` on.
    """

    def __init__(
        self,
        rollouts: Rollouts,
        player: str,
        in_scenes: Sequence[Cause],
        of_edges: Sequence[Cause],
        first: int = 0,
    ) -> None:
        self.player = player
        baseline = RewardScale.of(rollouts.rewards, rollouts.actions).baseline
        self._rewards = (rollouts.rewards - baseline)[first:]
        self._in_scenes, self._of_edges = in_scenes, of_edges
        self.touches = [cause for cause in in_scenes if cause.pair[0] == player]
        """The player's contacts in scenes."""
        self.deaths, self.death = (
            lost_lives(rollouts.lives, rollouts.starts)[first:],
            "costs a life",
        )
        least_rate = 0.0
        if not self.deaths.any():  # A game may also end by a clock, always after the same contact.
            self.deaths, self.death = (
                rollouts.terminated[first:] & (self._rewards <= 0),
                "ends the game",
            )
            least_rate = MIN_RELIABILITY
        fatal = fatal_contacts(self.touches, self.deaths)
        self.fatal = {pair: one for pair, one in fatal.items() if one.rate >= least_rate}

    @cached_property
    def gains(self) -> dict[Pair, Consequence]:
        return paid_contacts([*self._in_scenes, *self._of_edges], self._rewards)

    @cached_property
    def losses(self) -> dict[Pair, Consequence]:
        return paid_contacts(self._in_scenes, -self._rewards)

    def with_reward(self, rule: Rule, pair: Pair) -> Rule:
        """Add to a pair's rule any gain that comes with it."""
        if gain := self.gains.get(pair):
            return replace(rule, description=rule.description + REWARDED, reward=gain.reward)
        return rule

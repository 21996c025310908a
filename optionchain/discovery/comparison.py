"""The figures of a newly trained edge, beside those of the edge that the run had."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from optionchain.discovery.match import play_game
from optionchain.discovery.plan import EdgePlan
from optionchain.figures import score_text
from optionchain.run.others import play_beside, trained_chain
from optionchain.run.run import Run
from options import OptionChain
from options.edge import Agent, Edge
from rollouts.edges import REWARD, get_edge
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame

SHOWN_GAMES = 3
"""Evaluation games of each agent, where the new one is saved whatever they show."""


@dataclass(frozen=True)
class Comparison:
    """What became of an edge that a new one was trained to replace."""

    old_edge: str
    new_edge: str | None
    measure: str
    """What `old` and `new` hold: each game's "score", the options' "reward" in each game, or each
    option's "success rate"."""
    old: list[float]
    new: list[float]
    replaced: bool
    reason: str

    def to_json(self) -> dict[str, Any]:
        """The comparison's fields, and a `summary` in words."""
        old, new = (
            score_text(fmean(figures)) if figures else "not measured"
            for figures in (self.old, self.new)
        )
        outcome = "stays as it was"
        if self.replaced and self.new_edge == self.old_edge:
            outcome = "is replaced"
        elif self.replaced:
            outcome = f"gives way to {self.new_edge} as the top agent"
        figures = f"Mean {self.measure}: old {old}, new {new}."
        return asdict(self) | {"summary": f"{self.old_edge} {outcome}: {self.reason}. {figures}"}


class EarlierChains:
    """Remembers a run's chains before a command that saves its result, however good that is."""

    def __init__(self, run: Run) -> None:
        self._run, self._before = run, self._chains(run)

    def had_other_learner(self, name: str, plans: Sequence[EdgePlan]) -> bool:
        """Whether the edge `name` has a rival that another learner than the `plans`' trained."""
        old = self._rival(name)
        return bool(old and old.record.config.optimizer_form != plans[0].config.optimizer_form)

    def compare(self, name: str) -> Comparison | None:
        """Compare the edge `name`, which is saved already, with its rival of before.

        Agents play evaluation games, which decide nothing, and are neither counted nor recorded.
        """
        after = self._chains(self._run)
        old, chain = self._rival(name), after[self._agent]
        if not old or not chain or name not in chain.edges:
            return None
        new, reason = chain.edge(name), "another learner was named"
        if not isinstance(new, Agent):
            return Comparison(name, name, "success rate", _rates(old), _rates(new), True, reason)
        scores = self._scores(self._before, old), self._scores(after, new)
        return Comparison(old.name, name, "score", *scores, True, reason)

    @property
    def _agent(self) -> str:
        return self._run.folder.env.agent or ""

    @staticmethod
    def _chains(run: Run) -> dict[str, OptionChain | None]:
        """Each agent's chain, by its name. That of a single player is empty."""
        return {r.folder.env.agent or "": trained_chain(r.folder) for r in (run, *run.others)}

    def _rival(self, name: str) -> Edge | None:
        """The old edge of that name; for an agent, the old top agent."""
        chain = self._before[self._agent]
        if not chain:
            return None
        top = chain.edge(chain.edges[-1])
        if isinstance(top, Agent) and get_edge(name)[0] == REWARD:
            return top
        return chain.edge(name) if name in chain.edges else None

    def _scores(self, chains: dict[str, OptionChain | None], agent: Edge) -> list[float]:
        run, chain = self._run, chains[self._agent]
        assert chain
        rng, steps = np.random.default_rng(run.request.seed), run.budget.max_game_steps
        with chain.make_env() as env:
            game = Game(env, run.request.seed)
            play_beside(JointGame.around(game, run.folder.env), self._agent, chains)
            games = [play_game(game, agent, chain.objects, rng, steps) for _ in range(SHOWN_GAMES)]
        return [played.score for played, _ in games]


def _rates(edge: Edge) -> list[float]:
    return [stats.successes / stats.trials for stats in edge.stats if stats.trials]

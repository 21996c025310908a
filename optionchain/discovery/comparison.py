"""The figures of a newly trained edge, beside those of the edge that the run had."""

from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from optionchain.discovery.match import play_game
from optionchain.figures import score_text
from optionchain.run.others import play_beside, trained_chain
from optionchain.run.run import Run
from options.edge import Agent, Edge
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.storage.run_folder import RunFolder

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


def without_match(run: Run, old: Edge, new: Edge) -> Comparison:
    """Give the figures of an edge in the run's draft that replaces the `old` one, however good.

    Agents play evaluation games, which decide nothing, and are neither counted nor recorded.
    """
    reason = "another learner was named"
    if not isinstance(new, Agent):
        return Comparison(
            old.name, new.name, "success rate", _rates(old), _rates(new), True, reason
        )
    drafts = [one.folder for one in (run, *run.others)]
    before = _scores(run, [replace(draft, subfolder="") for draft in drafts], old)
    return Comparison(old.name, new.name, "score", before, _scores(run, drafts, new), True, reason)


def _scores(run: Run, folders: list[RunFolder], agent: Edge) -> list[float]:
    """Play an agent of the first of the `folders`, beside the top agents of the others."""
    chains = {folder.env.agent or "": trained_chain(folder) for folder in folders}
    player, chain = next(iter(chains.items()))
    assert chain
    rng, steps = np.random.default_rng(run.request.seed), run.budget.max_game_steps
    with chain.make_env() as env:
        game = Game(env, run.request.seed)
        play_beside(JointGame.around(game, run.folder.env), player, chains)
        games = [play_game(game, agent, chain.objects, rng, steps) for _ in range(SHOWN_GAMES)]
    return [played.score for played, _ in games]


def _rates(edge: Edge) -> list[float]:
    return [stats.successes / stats.trials for stats in edge.stats if stats.trials]

"""Training on a run that has a good edge to lose.

The command works in a draft. At its end, what it has added joins the run. What it would replace
does so only if it wins a `Match`. Until then, and after any interruption, the run plays as before.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from optionchain.discovery import drafts
from optionchain.discovery.comparison import Comparison, without_match
from optionchain.discovery.match import MAX_SHARE, MIN_GAMES, Match, play_game, worst_ending
from optionchain.run.display import say
from optionchain.run.run import MIN_EDGE_STEPS, Run
from optionchain.run.transfer import Transfer
from options.edge import Agent, Edge
from options.storage import load_edge, load_objects
from rollouts.edges import REWARD
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import restored
from rollouts.storage.run_folder import LATEST
from rollouts.util.masking import masked

WHOLE_CHAIN, NO_EDGE = "whole chain", "no edge"
"""The names of a `Target` that is not one edge."""
STAGE = "Old against new"
"""The name of a match's steps in the run's timeline."""


@dataclass(frozen=True)
class Target:
    """What a command trains."""

    name: str = NO_EDGE
    """The name of an edge, `WHOLE_CHAIN` or `NO_EDGE`."""
    learner: str | None = None
    """The learner that the user has named for that one edge."""
    load_weights: bool = False
    replaces: Callable[[Edge], bool] = lambda edge: False
    """Whether the command would train a saved edge of another name again."""

    @property
    def has_agent(self) -> bool:
        return self.name == WHOLE_CHAIN or self.name.endswith(f"->{REWARD}")


class Contest:
    """Guards the `edges` that a run had before a command, which works in the run's draft."""

    def __init__(self, run: Run, target: Target, edges: dict[str, Edge]) -> None:
        self._run, self._target, self._edges = run, target, edges
        self._folder, self._draft = run.folder, run.folder.draft
        self._objects, self._top = load_objects(run.folder), list(edges.values())[-1]
        self._cap = run.ledger.cap
        self._match: Match | None = None
        self._path = self._draft.stages / "match.json"
        """The file with the games so far. A draft that lacks it was not copied to its end."""
        if not self._path.exists():
            drafts.begin_draft(self._folder, self._draft)
            if target.load_weights and target.name in edges:
                self._go_on_from_latest(edges[target.name])
        elif saved := read_json(self._path, "match")["match"]:
            with blaming(self._path):
                match = restored(Match, saved)
            if match.reserve != 0 or match.cap == self._cap:  # or more steps may yet tell
                self._match, match.cap = match, self._cap
                run.ledger.cap -= match.reserve or 0
        self._save()
        run.folder = self._draft

    @classmethod
    def begin(cls, run: Run, target: Target) -> "Contest | None":
        """Open a contest, if the run has an agent or an edge that the command would replace."""
        edges = drafts.edges_of(run.folder)
        at_stake = (isinstance(edge, Agent) or target.replaces(edge) for edge in edges.values())
        if target.name not in edges and not any(at_stake):
            return None
        if list(edges.values())[-1].record.env_steps > run.began_at:  # made before an interruption
            return None
        return cls(run, target, edges)

    def before_training(self, name: str) -> None:
        """Play the old edges that the new edge `name` must beat, and hold back steps for its games.

        Those are the defender, and any agent below the top whose name the new one takes.
        """
        defender, namesake, ledger = self._defender(), self._edges.get(name), self._run.ledger
        if not defender or self._rival_of_other_learner() or ledger.remaining < 4 * MIN_EDGE_STEPS:
            return
        match = self._play_defender(defender)
        if match.reserve and isinstance(namesake, Agent) and namesake is not defender:
            games = Match(ledger.spent, ledger.spent + match.steps)
            self._play_old(namesake, match.namesakes.setdefault(name, games))

    def judge(self) -> Comparison | None:
        """Play the games of the new edge. Returns None if the draft would replace nothing."""
        new = drafts.new_edges(self._draft, self._folder)
        if (rival := self._rival_of_other_learner()) and self._target.name in new:
            return without_match(self._run, rival, new[self._target.name])
        if self._has_rival() or self._is_refitted():
            return self._compare(next((e for e in new.values() if isinstance(e, Agent)), None))
        return None

    def conclude(self, comparison: Comparison | None) -> None:
        """Make the draft part of the run: all of it if it has won, and else what it has added."""
        folder, draft, top, has_rival = self._folder, self._draft, self._top, self._has_rival()
        self._run.ledger.cap, self._run.folder = self._cap, folder
        self._run.comparison = comparison.to_json() if comparison else None
        if comparison and comparison.replaced:
            # An agent that has only beaten its old self does not pass the top one.
            drafts.adopt(draft, folder, self._cap, stays_on_top=comparison.old_edge != top.name)
            return
        if has_rival or not self._is_carried_over():  # a review also changes known appearances
            drafts.restore_models(draft, self._objects, top)
        drafts.adopt_additions(draft, folder, has_lost=has_rival)
        if comparison and has_rival and isinstance(top, Agent) and self._target.has_agent:
            drafts.amend(folder.edge(top.name), max_steps=self._cap)  # this budget is done with

    def _go_on_from_latest(self, edge: Edge) -> None:
        """Weights that lost their match are trained further, so that short trainings add up."""
        place = self._folder.edge(edge.name).with_name(LATEST)
        if place.exists():
            latest = load_edge(place / "edge.json").record
            if (latest.built_from, latest.config) == (edge.record.built_from, edge.record.config):
                drafts.copy_edge(place, self._draft.edge(edge.name).parent)

    def _rival_of_other_learner(self) -> Edge | None:
        """The edge that the target replaces with no match, as the user has named another learner.

        That is its old self, or the top agent. Neither may have been trained by the named learner.
        """
        target, top = self._target, self._top
        rivals = [self._edges[target.name]] if target.name in self._edges else []
        rivals += [top] if target.has_agent and isinstance(top, Agent) else []
        learners = [rival.record.config.optimizer_form for rival in rivals]
        is_other = target.learner not in (None, *learners) and not target.load_weights
        return rivals[-1] if rivals and is_other else None

    def _has_rival(self) -> bool:
        """Whether the draft has a new agent, or a new edge in the place of one of the run's."""
        new = drafts.new_edges(self._draft, self._folder)
        return any(name in self._edges or isinstance(edge, Agent) for name, edge in new.items())

    def _is_refitted(self) -> bool:
        """Whether the top edge would see through other focus models than it was judged with."""
        if self._is_carried_over():
            return False
        return bool(drafts.refitted_models(self._draft, self._objects, self._top))

    def _is_carried_over(self) -> bool:
        """Whether the top edge is from another game, so that its models may learn this one."""
        transfer, title = Transfer.read(self._folder), masked(self._folder.env.title)
        return bool(transfer and transfer.carries(self._top) and transfer.env != title)

    def _defender(self) -> Edge | None:
        """The old edge whose games count: the top one, unless that does not call the target."""
        top, target = self._top, self._edges.get(self._target.name)
        if target:
            return top if target in drafts.acts_through(top) else target
        has_lost_edges = set(self._edges) - set(self._draft.saved_edges())
        return top if self._target.has_agent or has_lost_edges else None

    def _compare(self, new_agent: Edge | None) -> Comparison:
        """Apply the rule: no old edge gives way to a new one that has not beaten it."""
        top, old = self._top, self._edges.values()
        staying = list(old)
        if new_agent:
            staying = [edge for edge in old if isinstance(edge, Agent) and edge is not top]
        drafts.reseat(self._draft, self._folder, [e for edge in staying for e in edge.stack()])
        defender = self._defender() or top
        if defender is not top:  # whose games would not show what a refit does to the top edge
            drafts.restore_models(self._draft, self._objects, top)
        edges = drafts.edges_of(self._draft)
        for edge in staying:
            if edge.name not in edges and (isinstance(edge, Agent) or edge in (top, defender)):
                reason = f"{edge.name} cannot stand on the new edges"
                return Comparison(defender.name, None, "score", [], [], False, reason)
        challenger = new_agent or edges[defender.name]
        match = self._play_defender(defender)
        self._play_new(match, challenger)
        comparison = self._verdict(defender, challenger, match)
        namesake = self._edges.get(challenger.name, defender)
        if comparison.replaced and namesake is not defender:
            games = match.namesakes.get(namesake.name, Match(0, 0)).old
            if not (
                lower := self._verdict(namesake, challenger, replace(match, old=games))
            ).replaced:
                return lower
        return comparison

    def _verdict(self, defender: Edge, challenger: Edge, match: Match) -> Comparison:
        wins = match.new_wins(by_score=isinstance(challenger, Agent))
        rival = "the new one" if self._has_rival() else "its play with refitted focus models"
        if not match.can_tell:
            wins = self._is_provisional()
            reason = "it was from an earlier round" if wins else self._too_few(match)
        elif wins:
            reason = f"{rival} beat it in whole games"
        else:
            reason = f"{rival} did not clearly beat it in whole games"
        measure = "score" if isinstance(challenger, Agent) else "reward"
        old, new = ([getattr(game, measure) for game in games] for games in (match.old, match.new))
        return Comparison(defender.name, challenger.name, measure, old, new, wins, reason)

    def _play_defender(self, defender: Edge) -> Match:
        """Play the defender's games, unless that is done, and hold back the new edge's steps."""
        run, ledger = self._run, self._run.ledger
        match = self._match = self._match or Match(ledger.spent, self._cap)
        if match.reserve is not None:
            return match
        self._play_old(defender, match)
        # Where points can be lost, a game that is cut short says little, so whole ones must fit.
        limit = match.game_steps(run.budget.max_game_steps)
        least = MIN_GAMES * limit if self._worst_ending() < 0 else 0
        match.reserve = match.steps_for_new(ledger.spent, least)
        ledger.cap -= match.reserve
        self._save()
        if not match.reserve and ledger.remaining and not self._is_provisional():
            say(f"{defender.name} will stay as it is: {self._too_few(match)}.")
        return match

    def _play_old(self, edge: Edge, match: Match) -> None:
        run, ledger = self._run, self._run.ledger
        run.begin_stage(STAGE)
        limit = match.game_steps(run.budget.max_game_steps)
        while steps := min(match.steps_for_old(ledger.spent), limit, ledger.remaining):
            played, ended = play_game(run.game, edge, self._objects, run.rng, steps)
            if ended or steps == limit:
                match.old += (played,)
            self._save()
        run.game.restart()

    def _play_new(self, match: Match, challenger: Edge) -> None:
        """Play the new edge's games, in the steps that were held back.

        The first two are cut short if they would not fit, or an agent could fail by living long.
        """
        run, ledger, objects = self._run, self._run.ledger, load_objects(self._draft)
        ledger.cap, limit = self._cap, match.game_steps(run.budget.max_game_steps)
        if match.challenger != challenger.record.identity:
            match.challenger, match.new = challenger.record.identity, ()
            match.ends_at = ledger.spent + (match.reserve or 0)
        run.begin_stage(STAGE)
        while (left := min(match.ends_at, ledger.cap) - ledger.spent) > 0:
            needed = MIN_GAMES - len(match.new)
            steps = min(math.ceil(left / max(needed, 1)), limit)
            played, ended = play_game(run.game, challenger, objects, run.rng, steps)
            if ended or steps == limit:
                match.new += (played,)
            elif needed > 0 and (
                isinstance(challenger, Agent) or min(g.reward for g in match.old) >= 0
            ):
                match.new += (played._replace(score=played.score + self._worst_ending()),)
            self._save()

    def _worst_ending(self) -> float:
        rollouts = self._run.recorder.read()
        return worst_ending(rollouts.rewards, rollouts.starts)

    def _too_few(self, match: Match) -> str:
        enough = math.ceil(MIN_GAMES * self._run.budget.max_game_steps / MAX_SHARE)
        return (
            f"{match.steps:,} steps are too few for {MIN_GAMES} whole games of each. That takes "
            f"the steps of {round(MIN_GAMES / MAX_SHARE)} games, and never more than {enough:,}"
        )

    def _is_provisional(self) -> bool:
        """Whether the old edge is from an earlier round of the command that began a run of several
        agents. It then stays only if a match is played and it is not beaten."""
        whole = AgentsFolder.find(self._folder.parent)
        if not whole or not whole.pending.exists() or self._folder.transfer.exists():
            return False
        return bool(read_json(whole.pending, "began_at")["began_at"] == 0)

    def _save(self) -> None:
        self._run.flush()
        write_json(self._path, {"match": self._match})

"""Training on a run that has a good edge to lose.

The command works in a `Draft`. At its end, what it has added joins the run. What it would replace
does so only if it wins a `Match`. Until then, and after any interruption, the run plays as before.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from object_recognition.objects import Objects
from optionchain.discovery import drafts
from optionchain.discovery.comparison import Comparison
from optionchain.discovery.match import MAX_SHARE, MIN_GAMES, Match, play_game, worst_ending
from optionchain.run.display import say
from optionchain.run.run import MIN_EDGE_STEPS, Run
from optionchain.run.saved import saved_objects
from optionchain.run.transfer import Transfer
from options.edge import Agent, Edge
from options.storage import fresh_edges, load_edge, load_objects
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import restored
from rollouts.storage.run_folder import LATEST
from rollouts.util.masking import masked

WHOLE_CHAIN, NO_EDGE = "whole chain", "no edge"
"""The targets of a command that does not train one named edge."""
STAGE = "Old against new"
"""The name of a match's steps in the run's timeline."""


class Contest:
    """Guards the edges that a run had before a command."""

    def __init__(self, run: Run, target: str) -> None:
        self._run, self._folder, self._draft = run, run.folder, drafts.Draft.of(run.folder)
        self._objects = load_objects(run.folder)
        self._edges = fresh_edges(run.folder, self._objects)
        self._top, self._cap = list(self._edges.values())[-1], run.ledger.cap
        self._target = target
        self._match: Match | None = None
        self._path = self._draft.stages / "match.json"
        """The file with the games so far. A draft that lacks it was not copied to its end."""
        self.comparison: Comparison | None = None
        """How the new edge did. Set at the end, if it would have replaced anything."""

    @classmethod
    def begin(
        cls,
        run: Run,
        target: str,
        replaces: Callable[[Edge], bool] = lambda edge: False,
        load_weights: bool = False,
    ) -> "Contest | None":
        """Open a contest, if the run has an agent or an edge that the command `replaces`.

        `target` is the name of the edge that the command trains, `WHOLE_CHAIN` or `NO_EDGE`.
        """
        objects = saved_objects(run.folder)
        edges = list(fresh_edges(run.folder, objects).values()) if objects else []
        if not any(isinstance(edge, Agent) or replaces(edge) for edge in edges):
            return None
        if edges[-1].record.env_steps > run.began_at:  # this command made it, and was interrupted
            return None
        contest = cls(run, target)
        contest._open(load_weights)
        return contest

    def before_training(self) -> None:
        """Play the games of the old edge, if one is at stake, and hold back steps for the new."""
        can_spare = self._run.ledger.remaining >= 4 * MIN_EDGE_STEPS
        if can_spare and (defender := self._defender()):
            self._play_old(defender)

    def _open(self, load_weights: bool) -> None:
        """Let the run work in the draft. An interrupted command goes on in the one that it had."""
        if not self._path.exists():
            self._draft.copy_from(self._folder)
            if load_weights and self._target in self._edges:
                self._go_on_from_latest(self._edges[self._target])
        elif saved := read_json(self._path, "match")["match"]:
            with blaming(self._path):
                match = restored(Match, saved)
            if match.reserve != 0 or match.cap == self._cap:  # or more steps may yet tell
                self._match, match.cap = match, self._cap
                self._run.ledger.cap -= match.reserve or 0
        self._save()
        self._run.folder = self._draft

    def _go_on_from_latest(self, edge: Edge) -> None:
        """Weights that lost their match are trained further, so that short trainings add up."""
        place = self._folder.edge(edge.name).with_name(LATEST)
        if place.exists():
            latest = load_edge(place / "edge.json").record
            if (latest.built_from, latest.config) == (edge.record.built_from, edge.record.config):
                drafts.copy_edge(place, self._draft.edge(edge.name).parent)

    def judge(self) -> Comparison | None:
        """Play the games of the new edge. Returns None if the draft would replace nothing."""
        new = drafts.new_edges(self._draft, self._edges.values())
        if not any(isinstance(edge, Agent) for edge in new):
            drafts.reseat(self._draft, self._folder, self._edges.values())
        if self._has_rival() or self._is_refitted():
            self.comparison = self._compare()
        return self.comparison

    def conclude(self, comparison: Comparison | None) -> None:
        """Make the draft part of the run: all of it if it has won, and else what it has added."""
        folder, draft, top, has_rival = self._folder, self._draft, self._top, self._has_rival()
        self._run.ledger.cap, self._run.folder = self._cap, folder
        if comparison and comparison.replaced:
            # An agent that has only beaten its old self does not pass the top one.
            drafts.adopt(draft, folder, self._cap, stays_on_top=comparison.old_edge != top.name)
            return
        if has_rival or self._is_refitted():
            drafts.restore_models(draft, self._objects, top)
        drafts.adopt_additions(draft, folder, has_lost=has_rival)
        if comparison and has_rival and isinstance(top, Agent) and self._trains_agent:
            drafts.amend(folder.edge(top.name), max_steps=self._cap)  # this budget is done with

    def _has_rival(self) -> bool:
        """Whether the draft has a new agent, or a new edge in the place of one of the run's."""
        new = drafts.new_edges(self._draft, self._edges.values())
        return any(edge.name in self._edges or isinstance(edge, Agent) for edge in new)

    def _is_refitted(self) -> bool:
        """Whether the top edge would see through other focus models than it was judged with.

        Those of an edge that was carried over from another game are free to learn this one.
        """
        transfer = Transfer.read(self._folder)
        if (
            transfer
            and transfer.carries(self._top)
            and transfer.env != masked(self._folder.env.title)
        ):
            return False
        return bool(drafts.refitted_models(self._draft, self._objects, self._top))

    @property
    def _trains_agent(self) -> bool:
        return self._target == WHOLE_CHAIN or self._target.endswith(f"->{REWARD}")

    def _defender(self) -> Edge | None:
        """The old edge whose games count: the top one, unless that does not call the target."""
        top, target = self._top, self._edges.get(self._target)
        if target:
            return top if target in drafts.acts_through(top) else target
        has_lost_edges = set(self._edges) - set(self._draft.saved_edges())
        return top if self._trains_agent or has_lost_edges else None

    def _compare(self) -> Comparison:
        defender, top = self._defender() or self._top, self._top
        if defender is not top:  # whose games would not show what a refit does to the top edge
            drafts.restore_models(self._draft, self._objects, top)
        objects = load_objects(self._draft)
        edges = fresh_edges(self._draft, objects)
        agents = [edge for edge in edges.values() if isinstance(edge, Agent)]
        if not agents and top.name not in edges:
            reason = f"{top.name} cannot stand on the new edges"
            return Comparison(defender.name, None, "score", [], [], False, reason)
        challenger = agents[-1] if agents and defender is top else edges[defender.name]
        match = self._play_old(defender)
        self._play_new(match, challenger, objects)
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

    def _play_old(self, defender: Edge) -> Match:
        """Play the old edge's games, unless that is done, and hold back the new edge's steps."""
        run, ledger = self._run, self._run.ledger
        match = self._match = self._match or Match(ledger.spent, self._cap)
        if match.reserve is not None:
            return match
        run.begin_stage(STAGE)
        limit = match.game_steps(run.budget.max_game_steps)
        while steps := min(match.steps_for_old(ledger.spent), limit):
            played, ended = play_game(run.game, defender, self._objects, run.rng, steps)
            if ended or steps == limit:
                match.old += (played,)
            self._save()
        # Where points can be lost, a game that is cut short says little, so whole ones must fit.
        least = MIN_GAMES * limit if self._worst_ending() < 0 else 0
        match.reserve = match.steps_for_new(ledger.spent, least)
        ledger.cap -= match.reserve
        self._save()
        run.game.restart()
        if not match.reserve and ledger.remaining and not self._is_provisional():
            say(f"{defender.name} will stay as it is: {self._too_few(match)}.")
        return match

    def _play_new(self, match: Match, challenger: Edge, objects: Objects) -> None:
        """Play the new edge's games, in the steps that were held back.

        The first two are cut short if they would not fit, or an agent could fail by living long.
        """
        run, ledger = self._run, self._run.ledger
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


@contextmanager
def contested(
    run: Run,
    target: str,
    replaces: Callable[[Edge], bool] = lambda edge: False,
    load_weights: bool = False,
) -> Iterator[Contest | None]:
    """Hold a contest around a command's work. The arguments are those of `Contest.begin`."""
    contest = Contest.begin(run, target, replaces, load_weights)
    try:
        yield contest
    except UsageError:
        if contest:
            contest.conclude(None)
        raise
    if contest:
        contest.conclude(contest.judge())

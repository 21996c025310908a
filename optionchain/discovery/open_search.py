"""What `discover_chain` proposes: every kind's candidates that the data bear out."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from changepoint.interaction import Evidence
from optionchain.discovery.event_search import EventSearch
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import discovery_plans
from optionchain.discovery.proposals import Proposal, one_for_each_head, weigh_all
from optionchain.discovery.roles import NO_PLAYER_ADVICE
from optionchain.discovery.verdicts import Verdict, Verdicts
from optionchain.run import checkpoints
from optionchain.run.run import Run
from optionchain.run.transfer import Transfer
from options import EdgeKind, Hypothesis
from options.agent.objective import ScoreObjective
from options.edge import Agent, Edge, EventEdge
from options.intervention import RETRIES
from options.kinds import EventKind
from options.record import EdgeConfig
from options.storage import fresh_edges
from rollouts.edges import ACTION

RECONSIDER_SHARE = 1 / 3
"""With a smaller share of the budget left, no undecided edge is taken up again."""


class OpenSearch:
    """Proposes edges, and keeps the verdicts on them. A run that was begun goes on from its own.

    Without options, as in the ablation, it proposes nothing.
    """

    def __init__(
        self, run: Run, perception: Perception, config: EdgeConfig, with_options: bool = True
    ) -> None:
        self._run, self._perception, self._objects = run, perception, perception.objects
        self._with_options, self._names_learner = with_options, config != EdgeConfig()
        self._plans = discovery_plans(run.configuration.objectives, config)
        self.agent_plan = self._plans[ScoreObjective.form]
        kinds = [p.kind for p in self._plans.values() if isinstance(p.kind, EdgeKind)]
        self._kinds = [kind for kind in kinds if not isinstance(kind, EventKind)]
        """The kinds whose edges are trained one by one."""
        self._ready = fresh_edges(run.folder, self._objects)
        """The edges that the run had at first."""
        self._verdicts = Verdicts(run.folder, run.resumed)
        self._transfer = Transfer.read(run.folder) if with_options else None
        self.kept: list[Edge] = []
        event_kinds = [kind for kind in kinds if isinstance(kind, EventKind) and with_options]
        self.events = EventSearch(run, perception, self._verdicts, event_kinds, self.kept)
        self._weighed: set[tuple[EdgeKind, str]] = set()
        self._evidence: dict[Edge, Evidence] = {}
        self._undecided: dict[str, tuple[Hypothesis, int]] = {}
        """Each undecided edge, with the ledger's count from which it may be tried again."""
        self._tries = Counter[tuple[EdgeKind, str]]()
        self._rejected: set[tuple[EdgeKind, str]] = set()
        """Each kind and edge that its trials have rejected."""
        self._reopened: list[Proposal] = []
        self._has_begun = False
        self._keep_carried_edges()

    def is_complete(self) -> bool:
        """Whether discovery has trained an agent with this very budget."""
        agents = [edge for edge in self._ready.values() if isinstance(edge, Agent)]
        is_spent = any(agent.record.max_steps >= self._run.ledger.cap for agent in agents)
        return is_spent and bool(
            self._verdicts.passed_before or self._transfer or not self._with_options
        )

    def carried_agent(self) -> Edge | None:
        """An agent from `--from-run` that stays, since too few steps are left to train another."""
        if self._run.ledger.remaining >= self._run.budget.retraining_steps:
            return None
        return next((edge for edge in self._carried() if isinstance(edge, Agent)), None)

    def proposals(self) -> Iterator[Proposal]:
        """The edges to train and judge. Each must be kept or refused before the next is asked for.

        Those among moving objects come first, since only play with them shows the tiles.
        """
        if not self._with_options:
            return
        if not self._has_begun:
            self._has_begun = True
            self.events.adopt([e for e in self._ready.values() if isinstance(e, EventEdge)])
        while self._reopened:
            yield self._reopened.pop(0)
        yield from self._rounds(without=self._objects.grids)
        self.note(None if self.kept else self._why_no_motion_edge())
        forms = {edge.kind.form for edge in self.kept}
        if any(not kind.single_head and forms & set(kind.stands_on) for kind in self._kinds):
            self._perception.find_tiles(self._perception.tiles_name(has_role=True))
        yield from self._rounds()

    def keep(self, proposal: Proposal, edge: Edge, verdict: Verdict) -> None:
        """Add an edge that has passed its intervention to the chain."""
        self.kept.append(edge)
        self.events.yield_to(edge)
        self._evidence[edge], identity = proposal.evidence, edge.record.identity
        self._verdicts.record(replace(verdict, identity=identity))

    def refuse(self, proposal: Proposal, verdict: Verdict) -> None:
        """Drop an edge that has not passed. If it is undecided, it may be tried again later."""
        name, run = proposal.hypothesis.name, self._run
        self._verdicts.record(verdict)
        self._tries[proposal.kind, name] += 1
        if verdict.decided:
            self._rejected.add((proposal.kind, name))
        elif self._tries[proposal.kind, name] <= RETRIES:
            self._undecided[name] = proposal.hypothesis, 2 * run.ledger.spent
        checkpoints.discard(run.folder, name)

    def leave_undecided(self, proposal: Proposal, reason: str) -> None:
        """Drop an edge whose options could not be trained."""
        self._verdicts.record(proposal.refusal(reason, decided=False))
        checkpoints.discard(self._run.folder, proposal.hypothesis.name)

    def note(self, message: str | None) -> None:
        """Tell the user what could not be found."""
        self._verdicts.message = message
        self._verdicts.save()

    def undecided_objects(self) -> set[str]:
        """The objects that must be tracked for `reconsider`."""
        return {name for h, _ in self._undecided.values() for name in (h.head, *h.tails)}

    def reconsider(self) -> bool:
        """Weigh the undecided edges again, since better play may show what random play did not.

        Returns whether any now holds. `proposals` then gives those first.
        """
        ledger = self._run.ledger
        if ledger.remaining < RECONSIDER_SHARE * ledger.cap:
            return False
        due = [name for name, (_, first) in self._undecided.items() if ledger.spent >= first]
        pairs = {(h.tail, h.head) for h, _ in map(self._undecided.pop, due)}
        candidates = [
            (kind, hypothesis)
            for kind in self._kinds
            for hypothesis in kind.candidates(self._objects, self.kept)
            if (hypothesis.tail, hypothesis.head) in pairs
            and (kind, hypothesis.name) not in self._rejected
        ]
        # Objections come before merging, or a false edge would take a true one down with it.
        standing = []
        for proposal in weigh_all(self._perception, candidates):
            if proposal.holds and (reason := self._objection(proposal)):
                self._verdicts.record(proposal.refusal(reason))
            else:
                standing.append(proposal)
        self._reopened = list(filter(None, map(self._screen, one_for_each_head(standing))))
        return bool(self._reopened)

    def _carried(self) -> Iterator[Edge]:
        """The edges from `--from-run` that stand on kept ones, unless another learner was named."""
        if not (transfer := self._transfer):
            return
        for edge in (self._ready[name] for name in transfer.edges if name in self._ready):
            plan = self._plans.get(edge.kind.form)
            suits_learner = not self._names_learner or (plan and plan.made(edge))
            lower = [used for used in edge.lower_edges() if not isinstance(used, EventEdge)]
            if transfer.carries(edge) and suits_learner and set(lower) <= set(self.kept):
                yield edge

    def _keep_carried_edges(self) -> None:
        """Carried edges have had their trials in this game already."""
        for edge in self._carried():
            if not isinstance(edge, Agent | EventEdge):
                self.kept.append(edge)
                if edge.record.evidence:
                    self._evidence[edge] = edge.record.evidence

    def _rounds(self, without: Collection[str] = ()) -> Iterator[Proposal]:
        """Each round weighs all new candidates, on top of the edges that earlier rounds kept. Those
        into the objects that it goes `without` wait."""
        while True:
            kept = {edge.name for edge in self.kept}
            new = {
                (kind, hypothesis.name): (kind, hypothesis)
                for kind in self._kinds
                for hypothesis in kind.candidates(self._objects, self.kept)
                if hypothesis.name not in kept
                and hypothesis.head not in without
                and self._is_due(kind, hypothesis.name)
            }
            if not new:
                return
            self._weighed |= new.keys()
            self._perception.follow(self._perception.usual)
            for proposal in one_for_each_head(weigh_all(self._perception, new.values())):
                if screened := self._screen(proposal):
                    yield screened

    def _is_due(self, kind: EdgeKind, name: str) -> bool:
        """Whether an edge is new as this kind, and any kind that it backs up has had its turn."""
        first = [other for other in self._kinds if other.form == kind.backs_up]
        has_turn = all((other, name) in self._weighed for other in first)
        return has_turn and (kind, name) not in self._weighed

    def _screen(self, proposal: Proposal) -> Proposal | None:
        """Settle a proposal that takes no step to judge. Any other is given back, with its plan."""
        hypothesis, kind, evidence = proposal.hypothesis, proposal.kind, proposal.evidence
        if not proposal.holds:
            self._verdicts.record(proposal.by_data())
            if not evidence.decided and evidence.observed:  # following its head is costly
                self._undecided[hypothesis.name] = hypothesis, self._run.ledger.spent + 1
            return None
        trained = self._trained_edge(proposal)
        passed = self._verdicts.passed_before.get(trained.record.identity) if trained else None
        known = self._verdicts.before_interruption.get(hypothesis.name)
        if known and (known.kind == kind.backs_up or self._tries[kind, known.edge]):
            known = None
        if reason := self._objection(proposal):
            self._verdicts.record(proposal.refusal(reason))
        elif trained and passed:
            self.keep(proposal, trained, passed)
        elif known and known.intervention and not known.kept:
            self.refuse(proposal, known)
        else:
            return replace(proposal, plan=self._plans[kind.form], trained=trained)
        return None

    def _objection(self, proposal: Proposal) -> str | None:
        """The reason for which a proposal's kind rejects it in spite of its evidence, if any."""
        kind, tracks = proposal.kind, self._perception.tracks()
        siblings = [pair for pair in self._evidence.items() if type(pair[0].kind) is type(kind)]
        return kind.objection(
            tracks, self._objects, proposal.hypothesis, proposal.evidence, siblings
        )

    def _trained_edge(self, proposal: Proposal) -> Edge | None:
        """The run's own edge in a proposal's place, unless another learner was named for it."""
        place = proposal.hypothesis.head, proposal.hypothesis.below
        for edge in self._ready.values():
            if (edge.head, edge.below) == place and not isinstance(edge, EventEdge):
                plan = self._plans[proposal.kind.form]
                return edge if not self._names_learner or plan.made(edge) else None
        return None

    def _why_no_motion_edge(self) -> str:
        objects = self._objects
        if objects.player:
            return (
                f"No edge from {ACTION} to {objects.player} passed its test, so no option moves it."
            )
        if objects.supply:
            return (
                f"No edge from {ACTION} to an object: none of those supplied responds to the "
                "actions. --names or edit_objects can name the player."
            )
        seen = ["{}x{} px".format(*size) for size in objects.sizes.values()]
        return (
            f"No edge from {ACTION} to an object: nothing on the screen is controllable. Of the "
            f"{len(seen)} classes found ({', '.join(seen[:5]) or 'none'}), none responds to the "
            f"actions. {NO_PLAYER_ADVICE} The agent sees the game from the frame's centre."
        )

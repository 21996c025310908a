"""The search of `discover_chain`: every kind's candidates, each tested by intervention."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from changepoint.interaction import Evidence
from object_recognition.objects import Objects
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan
from optionchain.discovery.search import Proposal, Search, strongest
from optionchain.discovery.verdicts import Verdict, read_verdicts, write_verdicts
from optionchain.run import checkpoints
from optionchain.run.display import say
from optionchain.run.run import Run
from options import EdgeKind, Hypothesis
from options.edge import Edge, topmost
from options.kinds import kind_name
from options.record import EdgeConfig
from options.training.intervention import intervene
from options.training.task import EdgeTask
from rollouts.edges import ACTION, REWARD
from rollouts.errors import UsageError


class OpenSearch(Search):
    """A run that was begun goes on from the edges and the verdicts that it has."""

    def __init__(self, run: Run, perception: Perception) -> None:
        super().__init__(run, perception)
        earlier, _ = read_verdicts(run.folder)
        self._passed_before = {verdict.identity: verdict for verdict in earlier if verdict.kept}
        self._before_interruption = {v.edge: v for v in earlier} if run.resumed else {}
        self._verdicts: list[Verdict] = []
        self._weighed: set[tuple[EdgeKind, str]] = set()
        self._evidence: dict[Edge, Evidence] = {}
        self._intervention: Evidence | None = None
        self._message: str | None = None

    def proposals(self) -> Iterator[Proposal]:
        """First among what moves. Only play with those edges shows the grids."""
        agents = [edge for edge in self.ready.values() if edge.kind.final]
        if self._passed_before and any(e.record.max_steps >= self.run.ledger.cap for e in agents):
            say("The chain is complete for this budget. Raise --max-steps to go on.")
            return
        every_kind = self.run.configuration.kinds
        kinds = [kind for kind in every_kind if not kind.final]
        yield from self._rounds(kinds, replace(self.objects, grids={}))
        if not self.kept:
            self._message = self._without_motion()
            self._save()
        if self._could_have_edge(kinds):
            self.perception.find_grid(self.perception.grid_name(has_role=True))
        yield from self._rounds(kinds, self.objects)
        for proposal in self._round([kind for kind in every_kind if kind.final], self.objects):
            if self.run.can_train(proposal.hypothesis.name, self.run.ledger.remaining):
                yield replace(proposal, is_last=True)
            else:
                self._save(f"No steps were left for the edge into {REWARD}. Raise --max-steps.")

    def fail(self, proposal: Proposal, error: UsageError) -> None:
        if proposal.is_last:
            raise error
        self._reject(proposal, f"no options could be trained ({error})")
        checkpoints.discard(self.run.folder, proposal.hypothesis.name)

    def passes(self, proposal: Proposal, task: EdgeTask) -> bool:
        if proposal.is_last:  # it is judged by its score
            return True
        kind = task.edge.kind
        self._intervention = intervene(
            task, kind.allowance(self.run.budget).test_steps(self.run.ledger.remaining)
        )
        if not self._intervention.significant:
            self._reject(proposal, "its options did no better than chance", self._intervention)
            checkpoints.discard(self.run.folder, proposal.hypothesis.name)
        return self._intervention.significant

    def keep(self, proposal: Proposal, edge: Edge) -> None:
        super().keep(proposal, edge)
        if proposal.evidence:
            self._evidence[edge], identity = proposal.evidence, edge.record.identity
            reason, tests = "its options beat chance", (proposal.evidence, self._intervention)
            verdict = Verdict(edge.name, kind_name(edge.kind), True, reason, *tests, identity)
            self._record(self._passed_before.get(identity, verdict))

    def _rounds(self, kinds: Sequence[EdgeKind], objects: Objects) -> Iterator[Proposal]:
        """Each round stands on the edges that those before it kept."""
        while proposals := self._round(kinds, objects):
            for proposal in proposals:
                if screened := self._screen(proposal):
                    yield screened

    def _round(self, kinds: Sequence[EdgeKind], objects: Objects) -> list[Proposal]:
        """All new candidates, weighed on the play so far: one proposal for each head."""
        by_head: dict[str, dict[str, list[Proposal]]] = defaultdict(lambda: defaultdict(list))
        kept = {edge.name for edge in self.kept}
        for kind in kinds:
            for hypothesis in kind.candidates(objects, self.kept):
                if (kind, name := hypothesis.name) not in self._weighed and name not in kept:
                    self._weighed.add((kind, name))
                    plan = EdgePlan.of(kind, name, EdgeConfig())
                    by_head[hypothesis.head][name].append(self.weigh(plan, hypothesis))
        return [
            _merged([strongest(rivals) for rivals in by_name.values()])
            for by_name in by_head.values()
        ]

    def _screen(self, proposal: Proposal) -> Proposal | None:
        """Deal with one that takes no step to judge. Any other is given back."""
        hypothesis, kind, evidence = proposal.hypothesis, proposal.plan.kind, proposal.evidence
        reason = None if proposal.holds else "the data show no more than chance"
        if evidence and not reason:
            siblings = [pair for pair in self._evidence.items() if type(pair[0].kind) is type(kind)]
            reason = kind.objection(
                self.perception.tracks(), self.objects, hypothesis, evidence, siblings
            )
        same_place = (
            e
            for e in self.ready.values()
            if (e.head, e.below) == (hypothesis.head, hypothesis.below)
        )
        trained, known = next(same_place, None), self._before_interruption.get(hypothesis.name)
        if reason:
            self._reject(proposal, reason)
        elif trained and trained.record.identity in self._passed_before:
            self.keep(proposal, trained)
        elif known and known.intervention and not known.kept:
            self._record(known)
        else:
            return replace(proposal, trained=trained)
        return None

    def _without_motion(self) -> str:
        if player := self.objects.player:
            return f"No edge from {ACTION} to {player} passed its test: the agent has no options."
        seen = ["{}x{} px".format(*size) for size in self.objects.sizes.values()]
        return (
            f"No edge from {ACTION} to an object: nothing on the screen is controllable. Of the "
            f"{len(seen)} classes found ({', '.join(seen[:5]) or 'none'}), none responds to the "
            "actions. Either the player was not found, or the environment seems to ignore its "
            "actions. The agent sees the game from the frame's centre."
        )

    def _could_have_edge(self, kinds: Sequence[EdgeKind]) -> bool:
        """Whether any kind could lead from a kept edge to a grid."""
        forms = {edge.kind.form for edge in self.kept}
        return any(not kind.single_head and forms & set(kind.stands_on) for kind in kinds)

    def _reject(
        self, proposal: Proposal, reason: str, intervention: Evidence | None = None
    ) -> None:
        name, form = (proposal.trained or proposal.hypothesis).name, kind_name(proposal.plan.kind)
        self._record(Verdict(name, form, False, reason, proposal.evidence, intervention))

    def _record(self, verdict: Verdict) -> None:
        say(f"{verdict.edge} is {'kept' if verdict.kept else 'rejected'}: {verdict.reason}.")
        self._verdicts.append(verdict)
        self._save()

    def _save(self, message: str | None = None) -> None:
        judged = {verdict.edge for verdict in self._verdicts}
        rest = [v for edge, v in self._before_interruption.items() if edge not in judged]
        write_verdicts(self.run.folder, self._verdicts + rest, message or self._message)


def _merged(proposals: list[Proposal]) -> Proposal:
    """For one head: the edge gets every tail that holds, and acts through the strongest."""
    *others, best = sorted(proposals, key=lambda proposal: proposal.strength)
    causes = [
        proposal.hypothesis for proposal in (*others, best) if proposal.holds or proposal is best
    ]
    tails = dict.fromkeys(tail for cause in reversed(causes) for tail in reversed(cause.tails))
    uses = topmost([edge for cause in causes for edge in cause.uses])
    return replace(best, hypothesis=Hypothesis(best.hypothesis.head, tuple(reversed(tails)), uses))

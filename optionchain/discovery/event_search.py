"""The edges of events, which are proposed and judged while the value net learns their options."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from changepoint.settings import EvidenceSettings
from optionchain.discovery import build
from optionchain.discovery.perception import Perception
from optionchain.discovery.proposals import Proposal, one_for_each_head, weigh_all
from optionchain.discovery.verdicts import REJECTED, Verdict, Verdicts
from optionchain.run.run import Run
from options import EdgeKind, Hypothesis
from options.agent.settings import ValueSettings
from options.edge import Edge
from options.intervention import Intervention
from options.kind import kind_of
from options.kinds import EventKind
from options.training.shared import SharedEdge
from options.training.task import EdgeTask


class EventSearch:
    """Keeps the list of `edges` whose options the value net learns. It takes no step itself."""

    def __init__(
        self,
        run: Run,
        perception: Perception,
        verdicts: Verdicts,
        kinds: Sequence[EventKind],
        kept: Sequence[Edge],
    ) -> None:
        """Begin with no edges of events. `kept` is the growing list of the chain's other edges."""
        self._run, self._perception, self._verdicts = run, perception, verdicts
        self._settings, self._kinds, self._kept = run.configuration.settings, kinds, kept
        self.edges: list[SharedEdge] = []
        self._proposals: dict[SharedEdge, Proposal] = {}
        self._passed: dict[SharedEdge, Verdict] = {}
        self._closed: set[tuple[str, str, str]] = set()
        """The forms, tails and heads that were rejected, or lost their place in the net."""

    @classmethod
    def closed(cls, run: Run, perception: Perception, edges: Sequence[Edge]) -> "EventSearch":
        """A search that has these `edges`, leaves their files as they are, and proposes no more."""
        search = cls(run, perception, Verdicts(run.folder, is_resumed=False), (), ())
        search.edges += [SharedEdge(edge, kept=True, is_frozen=True) for edge in edges]
        return search

    def adopt(self, edges: Sequence[Edge]) -> None:
        """Keep the edges of events that the run has. Their files stay as they are, unless this
        command made them before it was interrupted."""
        for edge in edges:
            verdict = self._verdicts.passed_before.get(edge.record.identity)
            is_unfinished = (
                verdict and self._run.resumed and edge.record.env_steps > self._run.began_at
            )
            self.edges.append(SharedEdge(edge, kept=True, is_frozen=not is_unfinished))
            if verdict:
                self._verdicts.record(verdict)

    def yield_to(self, edge: Edge) -> None:
        """Withdraw the edges of events into a head that a kept `edge` of another kind now
        explains."""
        self._withdraw([one for one in self.edges if one.edge.head == edge.head], spared=edge.name)

    def judge(self) -> None:
        """Keep or reject each undecided edge whose trials so far are enough to tell."""
        for one, proposal in list(self._proposals.items()):
            if one in self.edges and not one.kept:
                self._judge(one, proposal)

    def propose(self, task: EdgeTask) -> None:
        """Add the edges that new play shows. Their trials are saved with the agent's checkpoint,
        and any that it has from before an interruption count."""
        for stands_on in dict.fromkeys(kind.stands_on for kind in self._kinds):
            self._propose([kind for kind in self._kinds if kind.stands_on == stands_on], self._kept)
        named = ((one.edge.head, *one.edge.tails) for one in self.edges)
        self._perception.reserved = {name for names in named for name in names}
        for one in self._proposals:
            name = f"{one.edge.kind.form} {one.edge.name}"
            one.trials = task.progress.event_trials.setdefault(name, one.trials)
        self.judge()

    def save(self) -> None:
        """Save the kept edges with their latest options. Only then does a verdict say kept."""
        for one in self.edges:
            if one.kept:
                build.save_shared(self._run, one)
        for one in [one for one in self._passed if one.options and one in self.edges]:
            self._verdicts.record(replace(self._passed.pop(one), identity=one.edge.record.identity))

    def _judge(self, one: SharedEdge, proposal: Proposal) -> None:
        verdict = proposal.by_trials(Intervention(one.intervention()))
        if verdict.kept:
            one.kept, self._passed[one] = True, verdict
            return
        self._verdicts.record(verdict)
        if verdict.outcome == REJECTED:
            self._close(one)

    def _close(self, one: SharedEdge) -> None:
        """Drop an edge for good. Nor is its head proposed again for a kind that this one
        supersedes: a hazard that is not avoided is still nothing to touch."""
        edge = one.edge
        forms = edge.kind.form, *kind_of(edge).supersedes
        self._closed |= {(form, tail, edge.head) for form in forms for tail in edge.tails}
        self.edges.remove(one)

    def _make_room(self) -> bool:
        """Return whether the net has room for another option, if need be by dropping one that was
        given up."""
        if len(self.edges) < self._settings[ValueSettings].max_options:
            return True
        if given_up := [one for one in self.edges if one.is_given_up and not one.kept]:
            self._close(given_up[0])
        return bool(given_up)

    def _propose(self, kinds: Sequence[EdgeKind], kept: Sequence[Edge]) -> None:
        """Admit the candidates of these kinds that the data bear out, the strongest first, while
        the net has room."""
        weighed = weigh_all(
            self._perception, (pair for kind in kinds for pair in self._open(kind, kept))
        )
        for one in weighed:
            if one.evidence.decided and not one.holds:
                self._closed.add((one.kind.form, one.hypothesis.tail, one.hypothesis.head))
        weighed = [one for one in weighed if not self._objects_to(one)]
        for proposal in sorted(
            one_for_each_head(weighed), key=lambda one: one.strength, reverse=True
        ):
            if not proposal.holds:
                if proposal.z >= self._settings[EvidenceSettings].min_z:  # of hundreds
                    self._verdicts.record(proposal.by_data())
                continue
            beaten = self._superseded(proposal.kind)
            self._withdraw([one for one in beaten if one.edge.head == proposal.hypothesis.head])
            if self._make_room():
                self._admit(proposal)
            else:
                reason = "the net has no room for its option (values.max_options)"
                self._verdicts.record(proposal.refusal(reason, decided=False))

    def _objects_to(self, proposal: Proposal) -> bool:
        """Return whether a proposal's kind rejects it in spite of its evidence, and record that
        verdict."""
        kind, hypothesis, perception = proposal.kind, proposal.hypothesis, self._perception
        if not proposal.holds:
            return False
        given = perception.tracks(), perception.objects, hypothesis, proposal.evidence
        if reason := kind.objection(*given, ()):
            self._verdicts.record(proposal.refusal(reason))
            self._closed.add((kind.form, hypothesis.tail, hypothesis.head))
        return bool(reason)

    def _open(self, kind: EdgeKind, kept: Sequence[Edge]) -> Iterator[tuple[EdgeKind, Hypothesis]]:
        beaten = self._superseded(kind)
        taken = [*kept, *(one.edge for one in self.edges if one not in beaten)]
        for hypothesis in kind.candidates(self._perception.objects, taken):
            if (kind.form, hypothesis.tail, hypothesis.head) not in self._closed:
                yield kind, hypothesis

    def _superseded(self, kind: EdgeKind) -> list[SharedEdge]:
        """The new edges that an edge of this kind would replace, should its evidence come later
        than theirs."""
        return [s for s in self.edges if s.edge.kind.form in kind.supersedes and not s.is_frozen]

    def _admit(self, proposal: Proposal) -> None:
        one = build.new_shared(
            self._run, self._perception, proposal.plan, proposal.hypothesis, proposal.evidence
        )
        self.edges.append(one)
        self._proposals[one] = proposal
        if one.needs_trials:
            self._verdicts.record(proposal.with_too_few_trials())
        else:
            verdict = proposal.refusal("single actions bring it about")
            one.kept, self._passed[one] = True, replace(verdict, kept=True)

    def _withdraw(self, gone: Sequence[SharedEdge], spared: str | None = None) -> None:
        """Remove edges, with any that use them. The files of an earlier command stay, and so do
        those of the edge named `spared`."""
        edges = {one.edge for one in gone}
        for one in [one for one in self.edges if edges & set(one.edge.stack())]:
            self.edges.remove(one)
            self._verdicts.latest.pop(one.edge.name, None)
            if one.edge.options and not one.is_frozen and one.edge.name != spared:
                shutil.rmtree(self._run.folder.edge(one.edge.name).parent)

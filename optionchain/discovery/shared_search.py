"""Discovery while the edge into `Reward` is trained: of the edges whose options share its net."""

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
from options.edge import Edge
from options.learners.settings import ValueSettings
from options.training.intervention import Intervention
from options.training.progress import Progress
from options.training.shared import SharedEdge


class SharedSearch:
    """It changes `shared`, from which the value net learns, and takes no step itself."""

    def __init__(
        self,
        run: Run,
        perception: Perception,
        verdicts: Verdicts,
        shared: list[SharedEdge],
        kinds: Sequence[EdgeKind],
    ) -> None:
        self._run, self._perception, self._verdicts, self._shared = (
            run,
            perception,
            verdicts,
            shared,
        )
        self._settings = run.configuration.settings
        self._kinds = [kind for kind in kinds if kind.shares_net]
        self._proposals: dict[SharedEdge, Proposal] = {}
        self._passed: dict[SharedEdge, Verdict] = {}
        self._closed: set[tuple[str, str, str]] = set()
        """The forms, tails and heads that were rejected, or lost their place in the net."""

    def adopt(self, edges: Sequence[Edge]) -> None:
        """Those that the run has stay. Only an interrupted command goes on improving its own."""
        for edge in edges:
            verdict = self._verdicts.passed_before.get(edge.record.identity)
            is_own = verdict and self._run.resumed and edge.record.env_steps > self._run.began_at
            self._shared.append(SharedEdge(edge, kept=True, is_frozen=not is_own))
            if verdict:
                self._verdicts.record(verdict)

    def yield_to(self, edge: Edge) -> None:
        """An edge of another kind has explained a head."""
        self._withdraw(
            [one for one in self._shared if one.edge.head == edge.head], spared=edge.name
        )

    def judge(self) -> None:
        """By the trials so far."""
        for one, proposal in list(self._proposals.items()):
            if one in self._shared and not one.kept:
                self._judge(one, proposal)

    def propose(self, kept: Sequence[Edge]) -> None:
        """What new play shows. `kept` are the edges of other kinds."""
        for stands_on in dict.fromkeys(kind.stands_on for kind in self._kinds):
            self._propose([kind for kind in self._kinds if kind.stands_on == stands_on], kept)
        named = ((one.edge.head, *one.edge.tails) for one in self._shared)
        self._perception.reserved = {name for names in named for name in names}

    def keep_trials_in(self, progress: Progress) -> None:
        """Have each edge's trials saved with the checkpoint, and take up any that it has."""
        for one in self._proposals:
            name = f"{one.edge.kind.form} {one.edge.name}"
            one.trials = progress.event_trials.setdefault(name, one.trials)
        self.judge()

    def record_saved(self) -> None:
        """An edge counts as kept once its option is on disk."""
        for one in [one for one in self._passed if one.options and one in self._shared]:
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
        """Its verdict stands, and it is not proposed again. Nor is a kind that it supersedes: a
        hazard that is not avoided is still nothing to touch."""
        edge = one.edge
        forms = edge.kind.form, *edge.kind.supersedes
        self._closed |= {(form, tail, edge.head) for form in forms for tail in edge.tails}
        self._shared.remove(one)

    def _make_room(self) -> bool:
        """Returns whether the net has room for an option, if need be in place of one given up."""
        if len(self._shared) < self._settings[ValueSettings].max_options:
            return True
        if given_up := [one for one in self._shared if one.is_given_up and not one.kept]:
            self._close(given_up[0])
        return bool(given_up)

    def _propose(self, kinds: Sequence[EdgeKind], kept: Sequence[Edge]) -> None:
        """The strongest come first, for as long as the net has room."""
        weighed = weigh_all(
            self._perception, (pair for kind in kinds for pair in self._open(kind, kept))
        )
        for one in weighed:
            if one.evidence and one.evidence.decided and not one.holds:
                self._closed.add((one.plan.kind.form, one.hypothesis.tail, one.hypothesis.head))
        weighed = [one for one in weighed if not self._objects_to(one)]
        for proposal in sorted(
            one_for_each_head(weighed), key=lambda one: one.strength, reverse=True
        ):
            if not proposal.holds:
                if proposal.z >= self._settings[EvidenceSettings].min_z:  # of hundreds
                    self._verdicts.record(proposal.by_data())
                continue
            beaten = self._superseded(proposal.plan.kind)
            self._withdraw([one for one in beaten if one.edge.head == proposal.hypothesis.head])
            if self._make_room():
                self._admit(proposal)
            else:
                reason = "the net has no room for its option (values.max_options)"
                self._verdicts.record(proposal.refusal(reason, decided=False))

    def _objects_to(self, proposal: Proposal) -> bool:
        """Whether its kind rejects it in spite of its evidence. That is recorded, and stands."""
        kind, hypothesis, perception = proposal.plan.kind, proposal.hypothesis, self._perception
        if not (proposal.holds and proposal.evidence):
            return False
        given = perception.tracks(), perception.objects, hypothesis, proposal.evidence
        if reason := kind.objection(*given, ()):
            self._verdicts.record(proposal.refusal(reason))
            self._closed.add((kind.form, hypothesis.tail, hypothesis.head))
        return bool(reason)

    def _open(self, kind: EdgeKind, kept: Sequence[Edge]) -> Iterator[tuple[EdgeKind, Hypothesis]]:
        beaten = self._superseded(kind)
        taken = [*kept, *(one.edge for one in self._shared if one not in beaten)]
        for hypothesis in kind.candidates(self._perception.objects, taken):
            if (kind.form, hypothesis.tail, hypothesis.head) not in self._closed:
                yield kind, hypothesis

    def _superseded(self, kind: EdgeKind) -> list[SharedEdge]:
        """Those that it would replace, should its evidence come later than theirs."""
        return [s for s in self._shared if s.edge.kind.form in kind.supersedes and not s.is_frozen]

    def _admit(self, proposal: Proposal) -> None:
        one = build.new_shared(
            self._run, self._perception, proposal.plan, proposal.hypothesis, proposal.evidence
        )
        self._shared.append(one)
        self._proposals[one] = proposal
        if proposal.plan.kind.needs_trials:
            self._verdicts.record(proposal.with_too_few_trials())
        else:
            verdict = proposal.refusal("single actions bring it about")
            one.kept, self._passed[one] = True, replace(verdict, kept=True)

    def _withdraw(self, gone: Sequence[SharedEdge], spared: str | None = None) -> None:
        """With any that use them. An earlier command's files stay, and so do those `spared`."""
        edges = {one.edge for one in gone}
        for one in [one for one in self._shared if edges & set(one.edge.stack())]:
            self._shared.remove(one)
            self._verdicts.latest.pop(one.edge.name, None)
            if one.edge.options and not one.is_frozen and one.edge.name != spared:
                shutil.rmtree(self._run.folder.edge(one.edge.name).parent)

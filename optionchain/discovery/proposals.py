"""Hypotheses that have been weighed on the play so far, and the choice among rivals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from changepoint.coincidence import control_false_discoveries
from changepoint.interaction import Evidence
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan
from optionchain.discovery.verdicts import Verdict
from options import EdgeKind, Hypothesis
from options.edge import Edge, topmost
from options.intervention import Intervention
from options.kinds import kind_name
from options.record import EdgeConfig
from rollouts.errors import UsageError


@dataclass(frozen=True)
class Proposal:
    """A hypothesis, as an edge of one kind."""

    hypothesis: Hypothesis
    plan: EdgePlan
    evidence: Evidence
    """What the data so far show."""
    trained: Edge | None = None
    """The run's own edge, if it has these options already. They then need only be judged."""

    @property
    def kind(self) -> EdgeKind:
        return self.plan.edge_kind

    @property
    def holds(self) -> bool:
        return self.evidence.significant

    @property
    def z(self) -> float:
        return self.evidence.z

    @property
    def strength(self) -> tuple[bool, bool, float]:
        """A key to sort by. An undecided proposal comes above one that the data reject."""
        return self.holds, not self.evidence.decided, self.z

    def refusal(self, reason: str, decided: bool = True) -> Verdict:
        name = (self.trained or self.hypothesis).name
        return Verdict(name, kind_name(self.kind), False, reason, self.evidence, decided=decided)

    def by_data(self) -> Verdict:
        """The verdict on a proposal that the data do not bear out."""
        if self.evidence.decided:
            return self.refusal("the data show no more than chance")
        return self.refusal("the data are too few", decided=False)

    def with_too_few_trials(self) -> Verdict:
        return self.refusal("its trials are too few", decided=False)

    def by_trials(self, tests: Intervention) -> Verdict:
        """The verdict after an intervention. The caller fills in its `identity` once the edge is
        saved."""
        if tests.significant:
            alike = " but did not differ, and are now one" if tests.is_merged else ""
            verdict = replace(self.refusal(f"its options beat chance{alike}"), kept=True)
        elif not tests.failed:
            verdict = self.with_too_few_trials()
        elif tests.failed is tests.gain:
            verdict = self.refusal("its options did no better than chance")
        else:
            verdict = self.refusal("its options all behave alike")
        return replace(verdict, intervention=tests.gain, choice=tests.choice)


def weigh(perception: Perception, plan: EdgePlan, hypothesis: Hypothesis) -> Proposal:
    """Weigh one hypothesis on the tracks so far. `perception` must follow what its kind reads."""
    evidence = plan.edge_kind.evidence(perception.tracks(), perception.objects, hypothesis)
    if not isinstance(evidence, Evidence):
        raise UsageError(
            f'evidence of "{kind_name(plan.kind)}" must give an Evidence, as permutation_test '
            f"does, not {evidence!r}."
        )
    return Proposal(hypothesis, plan, evidence)


def weigh_all(
    perception: Perception, candidates: Iterable[tuple[EdgeKind, Hypothesis]]
) -> list[Proposal]:
    """Weigh many hypotheses, and control the rate of false discoveries among them."""
    weighed = [
        weigh(perception, EdgePlan.of(kind, hypothesis.name, EdgeConfig()), hypothesis)
        for kind, hypothesis in candidates
    ]
    if not weighed:
        return []
    tests = control_false_discoveries([one.evidence for one in weighed], weighed[0].kind.settings)
    return [replace(one, evidence=test) for one, test in zip(weighed, tests, strict=True)]


def strongest(rivals: Sequence[Proposal]) -> Proposal:
    """Choose among proposals of several kinds for the same tails and head, since a name stands for
    one edge."""
    beaten = {form for rival in rivals if rival.holds for form in rival.kind.supersedes}
    holding = {rival.kind.form for rival in rivals if rival.holds}
    beaten |= {rival.kind.form for rival in rivals if rival.kind.backs_up in holding}
    standing = [rival for rival in rivals if rival.kind.form not in beaten] or rivals
    return max(standing, key=lambda rival: rival.strength)


def one_for_each_head(weighed: Iterable[Proposal]) -> list[Proposal]:
    """Merge the proposals for each head into one. It is of the strongest kind, gets every tail that
    the data bear out, and acts through the strongest of those."""
    by_head: dict[str, dict[str, list[Proposal]]] = defaultdict(lambda: defaultdict(list))
    for proposal in weighed:
        by_head[proposal.hypothesis.head][proposal.hypothesis.tail].append(proposal)
    return [_merged(list(map(strongest, by_tail.values()))) for by_tail in by_head.values()]


def _merged(proposals: list[Proposal]) -> Proposal:
    *others, best = sorted(proposals, key=lambda proposal: proposal.strength)
    causes = [
        proposal.hypothesis for proposal in (*others, best) if proposal.holds or proposal is best
    ]
    tails = dict.fromkeys(tail for cause in reversed(causes) for tail in reversed(cause.tails))
    uses = topmost([edge for cause in causes for edge in cause.uses])
    return replace(best, hypothesis=Hypothesis(best.hypothesis.head, tuple(reversed(tails)), uses))

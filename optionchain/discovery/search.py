"""The one loop that grows a chain: propose an edge, train its options, judge them, and go on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from changepoint.interaction import Evidence
from optionchain.discovery import build
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan
from optionchain.run.run import Run
from options import Hypothesis
from options.edge import Edge
from options.kinds import kind_name
from options.storage import fresh_edges
from options.training.task import EdgeTask
from rollouts.errors import UsageError


@dataclass(frozen=True)
class Proposal:
    """A hypothesis, as an edge of one kind."""

    hypothesis: Hypothesis
    plan: EdgePlan
    evidence: Evidence | None
    """From the data; None if its kind needs none."""
    trained: Edge | None = None
    """Set if the run has its options already, so that they need only be judged."""
    is_last: bool = False
    """If so, it gets all the steps that are left, and not just its kind's allowance."""
    load_weights: bool = False

    @property
    def holds(self) -> bool:
        return self.evidence is None or self.evidence.significant

    @property
    def strength(self) -> tuple[bool, float]:
        return self.holds, self.evidence.z if self.evidence else 0


def strongest(rivals: Sequence[Proposal]) -> Proposal:
    """Of several kinds for the same tails and head: a name stands for one edge."""
    beaten = {form for rival in rivals if rival.holds for form in rival.plan.kind.supersedes}
    standing = [rival for rival in rivals if rival.plan.kind.form not in beaten] or rivals
    return max(standing, key=lambda rival: rival.strength)


class Search(ABC):
    """A subclass says what is proposed, and may say what is good enough to keep."""

    def __init__(self, run: Run, perception: Perception) -> None:
        self.run, self.perception, self.objects = run, perception, perception.objects
        self.ready = fresh_edges(run.folder, self.objects)
        """The edges that the run had at first."""
        self.kept: list[Edge] = []

    def grow(self) -> None:
        for proposal in self.proposals():
            try:
                task = self._task(proposal)
            except UsageError as error:
                self.fail(proposal, error)
                continue
            if self.passes(proposal, task):
                self.keep(
                    proposal, proposal.trained or build.save(self.run, task, proposal.evidence)
                )

    @abstractmethod
    def proposals(self) -> Iterator[Proposal]:
        """The work list. Each is dealt with, and `kept` is up to date, before the next is made."""

    def fail(self, proposal: Proposal, error: UsageError) -> None:
        """Its options could not be trained."""
        raise error

    def passes(self, proposal: Proposal, task: EdgeTask) -> bool:
        return True

    def keep(self, proposal: Proposal, edge: Edge) -> None:
        self.kept.append(edge)

    def weigh(self, plan: EdgePlan, hypothesis: Hypothesis) -> Proposal:
        if not plan.kind.final:
            self.perception.follow(self.perception.usual)
        evidence = plan.kind.evidence(self.perception.tracks(), self.objects, hypothesis)
        if not isinstance(evidence, Evidence) and not plan.kind.final:
            raise UsageError(
                f'evidence of "{kind_name(plan.kind)}" must give an Evidence, as permutation_test '
                f"does, not {evidence!r}."
            )
        return Proposal(hypothesis, plan, evidence)

    def _task(self, proposal: Proposal) -> EdgeTask:
        run, plan, kind = self.run, proposal.plan, proposal.plan.kind
        if edge := proposal.trained:
            return build.open_task(run, self.perception, edge, edge.record.config)
        cap, left = run.ledger.cap, run.ledger.remaining
        allowance = kind.allowance(kind.budget).steps(cap, left, plan.learner.trains_networks)
        steps = left if proposal.is_last else allowance
        return build.train(
            run, self.perception, plan, proposal.hypothesis, steps, proposal.load_weights
        )

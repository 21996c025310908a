"""The one loop that grows a chain: propose an edge, train its options, judge them, and go on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from optionchain.discovery import build
from optionchain.discovery.contest import Contest
from optionchain.discovery.perception import Perception
from optionchain.discovery.proposals import Proposal
from optionchain.run.run import Run
from options.edge import Edge
from options.storage import fresh_edges
from options.training.shared import SharedEdge
from options.training.task import EdgeTask
from rollouts.errors import TooLittleData


class Postponed(Exception):
    """Raised in a pause of an edge's training: another edge is to come first."""


class Search(ABC):
    """A subclass says what is proposed, and may say what is good enough to keep."""

    def __init__(self, run: Run, perception: Perception) -> None:
        self.run, self.perception, self.objects = run, perception, perception.objects
        self.ready = fresh_edges(run.folder, self.objects)
        """The edges that the run had at first."""
        self.kept: list[Edge] = []
        self.shared: list[SharedEdge] = []
        """The edges whose options are learned beside the edge into `Reward`."""

    def grow(self, contest: Contest | None = None) -> None:
        """In a `contest`, the old edge plays its games before the first new one is trained."""
        for proposal in self.proposals():
            if contest:
                contest.before_training()
            try:
                task = self._task(proposal)
            except Postponed:
                continue
            except TooLittleData as error:
                self.fail(proposal, error)
                continue
            if self.passes(proposal, task):
                self.keep(proposal, proposal.trained or self._save(proposal, task))

    @abstractmethod
    def proposals(self) -> Iterator[Proposal]:
        """The work list. Each is dealt with, and `kept` is up to date, before the next is made."""

    def fail(self, proposal: Proposal, error: TooLittleData) -> None:
        """Deal with a proposal whose options could not be trained, for want of steps."""
        raise error

    def passes(self, proposal: Proposal, task: EdgeTask) -> bool:
        return True

    def keep(self, proposal: Proposal, edge: Edge) -> None:
        self.kept.append(edge)

    def look_again(self, task: EdgeTask) -> None:  # noqa: B027
        """Called in each pause of the training of an edge into `Reward`."""

    def save_shared(self) -> None:
        """With what they have learned so far."""
        for one in self.shared:
            if one.kept:
                build.save_shared(self.run, one)

    def _save(self, proposal: Proposal, task: EdgeTask) -> Edge:
        if proposal.plan.kind.final:
            self.save_shared()
        return build.save(self.run, task, proposal.evidence)

    def _task(self, proposal: Proposal) -> EdgeTask:
        run, plan, kind = self.run, proposal.plan, proposal.plan.kind
        if edge := proposal.trained:
            return build.open_task(run, self.perception, edge, edge.record.config)
        cap, left = run.ledger.cap, run.ledger.remaining
        allowance = kind.allowance(kind.budget).steps(cap, left, plan.learner.trains_networks)
        steps = left if proposal.is_last else allowance
        beside = (self.shared, self.look_again) if kind.final else ()
        return build.train(
            run, self.perception, plan, proposal.hypothesis, steps, proposal.load_weights, *beside
        )

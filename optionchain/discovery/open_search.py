"""The search of `discover_chain`: every kind's candidates, each tested by intervention."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from changepoint.interaction import Evidence
from object_recognition.objects import Objects
from optionchain.discovery.carrying import practise
from optionchain.discovery.causes import likely_cause
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import discovery_plans
from optionchain.discovery.proposals import Proposal, one_for_each_head, weigh_all
from optionchain.discovery.search import Postponed, Search
from optionchain.discovery.shared_search import SharedSearch
from optionchain.discovery.verdicts import Verdict, Verdicts
from optionchain.run import checkpoints
from optionchain.run.display import say
from optionchain.run.run import Run
from optionchain.run.transfer import Transfer
from options import EdgeKind, Hypothesis
from options.edge import Edge
from options.record import EdgeConfig
from options.training.intervention import intervene
from options.training.task import EdgeTask
from rollouts.edges import ACTION, REWARD
from rollouts.errors import TooLittleData

DEFAULT_CONFIG = EdgeConfig()


class OpenSearch(Search):
    """A run that was begun goes on from the edges and the verdicts that it has."""

    def __init__(
        self,
        run: Run,
        perception: Perception,
        with_options: bool = True,
        config: EdgeConfig = DEFAULT_CONFIG,
        with_top: bool = True,
    ) -> None:
        super().__init__(run, perception)
        self._with_top = with_top
        self._plans = discovery_plans(run.configuration.kinds, config)
        self._names_learner, kinds = (
            config != DEFAULT_CONFIG,
            [p.kind for p in self._plans.values()],
        )
        self._with_options, self._verdicts = with_options, Verdicts(run.folder, run.resumed)
        self._beside = SharedSearch(run, perception, self._verdicts, self.shared, kinds)
        self._kinds = [k for k in kinds if not (k.final or k.shares_net)]
        """Those whose edges are trained one by one."""
        self._weighed: set[tuple[EdgeKind, str]] = set()
        self._evidence: dict[Edge, Evidence] = {}
        self._passed: Verdict | None = None
        self._undecided: dict[str, tuple[Hypothesis, int]] = {}
        """Each with the ledger's count from which it is worth another try."""
        self._tries = Counter[str]()
        self._reopened: list[Proposal] = []

    def proposals(self) -> Iterator[Proposal]:
        """The edge into `Reward` comes last, and again whenever an edge was taken up before it."""
        run, verdicts, top = self.run, self._verdicts, None
        agents = [edge for edge in self.ready.values() if edge.kind.final]
        transfer = Transfer.read(run.folder) if self._with_options else None
        is_spent = any(edge.record.max_steps >= run.ledger.cap for edge in agents)
        if is_spent and (verdicts.passed_before or transfer):
            say("The chain is complete for this budget. Raise --max-steps to go on.")
            return
        if transfer and not self._carry(transfer):
            return
        final = [kind for kind in run.configuration.kinds if kind.final]
        while not top or self._reopened:
            if self._with_options and not top:
                self._beside.adopt([edge for edge in self.ready.values() if edge.kind.shares_net])
            if self._with_options:
                yield from self._lower_edges()
            if not self._with_top:
                return
            candidates = ((k, h) for k in final for h in k.candidates(self.objects, self.kept))
            (proposal,) = one_for_each_head(weigh_all(self.perception, candidates))
            if top and top != proposal.hypothesis.name:
                checkpoints.discard(run.folder, top)
            if not run.can_train(top := proposal.hypothesis.name, run.ledger.remaining):
                verdicts.message = (
                    f"No steps were left for the edge into {REWARD}. Raise --max-steps."
                )
                verdicts.save()
                return
            waiting = (hypothesis for hypothesis, _ in self._undecided.values())
            self.perception.watched = {name for h in waiting for name in (h.head, *h.tails)}
            yield replace(proposal, plan=self._plans[proposal.plan.kind.form], is_last=True)

    def look_again(self, task: EdgeTask) -> None:
        """Better play may show what random play did not."""
        ledger = self.run.ledger
        if task.learns_shared or task.has_learned:
            self._beside.judge()
        if task.learns_shared and self._with_options:
            self._beside.propose(self.kept)
            self._beside.keep_trials_in(task.progress)
        self.save_shared()
        if task.has_learned or ledger.remaining < self.run.budget.reopen_share * ledger.cap:
            return
        due = [name for name, (_, first) in self._undecided.items() if ledger.spent >= first]
        pairs = {(h.tail, h.head) for h, _ in map(self._undecided.pop, due)}
        candidates = ((k, h) for k in self._kinds for h in k.candidates(self.objects, self.kept))
        weighed = weigh_all(
            self.perception, (c for c in candidates if (c[1].tail, c[1].head) in pairs)
        )
        self._reopened = list(filter(None, map(self._screen, one_for_each_head(weighed))))
        if self._reopened:
            raise Postponed

    def save_shared(self) -> None:
        super().save_shared()
        self._beside.record_saved()

    def fail(self, proposal: Proposal, error: TooLittleData) -> None:
        if proposal.is_last:
            raise error
        reason = f"no options could be trained ({error})"
        self._verdicts.record(proposal.refusal(reason, decided=False))
        checkpoints.discard(self.run.folder, proposal.hypothesis.name)

    def passes(self, proposal: Proposal, task: EdgeTask) -> bool:
        if proposal.is_last:  # it is judged by its score
            return True
        run, name = self.run, proposal.hypothesis.name
        allowance = task.edge.kind.allowance(run.budget)
        steps = allowance.test_steps(run.ledger.remaining)
        verdict = proposal.by_trials(intervene(task, steps, may_merge=not proposal.trained))
        self._passed = verdict
        if not verdict.kept:
            self._refuse(verdict, proposal.hypothesis)
            checkpoints.discard(run.folder, name)
        return verdict.kept

    def keep(self, proposal: Proposal, edge: Edge) -> None:
        super().keep(proposal, edge)
        if proposal.evidence:
            self._beside.yield_to(edge)
            self._evidence[edge], identity = proposal.evidence, edge.record.identity
            verdict = self._verdicts.passed_before.get(identity, self._passed)
            assert verdict
            self._verdicts.record(replace(verdict, identity=identity))

    def _carry(self, transfer: Transfer) -> bool:
        """What was carried over has had its trials, and stays unless another learner was named.
        Returns whether more is to be trained."""
        run, names = self.run, (name for name in transfer.edges if name in self.ready)
        for edge in filter(transfer.carries, map(self.ready.__getitem__, names)):
            plan, lower = self._plans.get(edge.kind.form), edge.lower_edges()
            if self._names_learner and not (plan and plan.made(edge)):
                continue
            if any(used not in self.kept for used in lower if not used.kind.shares_net):
                continue
            if edge.kind.final and run.ledger.remaining < run.budget.retraining_steps:
                say(f"{edge.name} is carried over. Raise --max-steps to train it again.")
                practise(run, self.perception, edge)
                return False
            if not (edge.kind.final or edge.kind.shares_net):
                self.kept.append(edge)
                self._evidence |= {edge: edge.record.evidence} if edge.record.evidence else {}
        return True

    def _refuse(self, verdict: Verdict, hypothesis: Hypothesis) -> None:
        """After its trials."""
        self._verdicts.record(verdict)
        self._tries[hypothesis.name] += 1
        if not verdict.decided and self._tries[hypothesis.name] <= self.run.budget.retries:
            self._undecided[hypothesis.name] = hypothesis, 2 * self.run.ledger.spent

    def _lower_edges(self) -> Iterator[Proposal]:
        """First among what moves. Only play with those edges shows the grids."""
        kinds = self._kinds
        while self._reopened:
            yield self._reopened.pop(0)
        sizes = {
            n: size for n, size in self.objects.own_sizes.items() if n not in self.objects.grids
        }
        yield from self._rounds(kinds, replace(self.objects, own_sizes=sizes, grids={}))
        self._verdicts.message = None if self.kept else self._without_motion()
        self._verdicts.save()
        if self._could_have_edge(kinds):
            self.perception.find_grid(self.perception.grid_name(has_role=True))
        yield from self._rounds(kinds, self.objects)

    def _rounds(self, kinds: Sequence[EdgeKind], objects: Objects) -> Iterator[Proposal]:
        """Each round weighs all new candidates, on top of the edges that those before it kept."""
        while True:
            kept = {edge.name for edge in self.kept}
            new = {
                (kind, hypothesis.name): (kind, hypothesis)
                for kind in kinds
                for hypothesis in kind.candidates(objects, self.kept)
                if (kind, hypothesis.name) not in self._weighed and hypothesis.name not in kept
            }
            if not new:
                return
            self._weighed |= new.keys()
            self.perception.follow(self.perception.usual)
            for proposal in one_for_each_head(weigh_all(self.perception, new.values())):
                if screened := self._screen(proposal):
                    yield screened

    def _screen(self, proposal: Proposal) -> Proposal | None:
        """Deal with one that takes no step to judge. Any other is given back."""
        hypothesis, kind, evidence = proposal.hypothesis, proposal.plan.kind, proposal.evidence
        assert evidence
        if not proposal.holds:
            self._verdicts.record(proposal.by_data())
            if not evidence.decided and evidence.observed:  # following its head is costly
                self._undecided[hypothesis.name] = hypothesis, self.run.ledger.spent + 1
            return None
        siblings = [pair for pair in self._evidence.items() if type(pair[0].kind) is type(kind)]
        tracks = self.perception.tracks()
        same_place = (
            e
            for e in self.ready.values()
            if (e.head, e.below) == (hypothesis.head, hypothesis.below) and not e.kind.shares_net
        )
        trained, plan = next(same_place, None), self._plans[kind.form]
        if trained and self._names_learner and not plan.made(trained):
            trained = None
        known = self._verdicts.before_interruption.get(hypothesis.name)
        if reason := kind.objection(tracks, self.objects, hypothesis, evidence, siblings):
            self._verdicts.record(proposal.refusal(reason))
        elif trained and trained.record.identity in self._verdicts.passed_before:
            self.keep(proposal, trained)
        elif known and known.intervention and not known.kept and not self._tries[known.edge]:
            self._refuse(known, hypothesis)
        else:
            return replace(proposal, plan=plan, trained=trained)
        return None

    def _without_motion(self) -> str:
        if player := self.objects.player:
            return f"No edge from {ACTION} to {player} passed its test, so no option moves it."
        if self.objects.supply:
            return (
                f"No edge from {ACTION} to an object: none of those supplied responds to the "
                "actions. --names or edit_objects can name the player."
            )
        seen = ["{}x{} px".format(*size) for size in self.objects.sizes.values()]
        return (
            f"No edge from {ACTION} to an object: nothing on the screen is controllable. Of the "
            f"{len(seen)} classes found ({', '.join(seen[:5]) or 'none'}), none responds to the "
            f"actions. {likely_cause(self.perception.rollouts(), self.objects.settings)} The "
            "agent sees the game from the frame's centre."
        )

    def _could_have_edge(self, kinds: Sequence[EdgeKind]) -> bool:
        """Whether any kind could lead from a kept edge to a grid."""
        forms = {edge.kind.form for edge in self.kept}
        return any(not kind.single_head and forms & set(kind.stands_on) for kind in kinds)

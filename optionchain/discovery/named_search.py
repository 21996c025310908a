"""The search of `train_edge`: only the edges that lead to the one named."""

from collections.abc import Iterator
from dataclasses import replace

from optionchain.discovery.names import EdgeNames
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan, carried_over
from optionchain.discovery.proposals import Proposal, strongest, weigh
from optionchain.discovery.search import Search
from optionchain.run.display import say
from optionchain.run.run import Run
from options import Hypothesis
from options.edge import Edge, topmost
from options.kinds import kind_name
from options.storage import saved_edge
from options.training.shared import SharedEdge
from rollouts.edges import ACTION, get_edge
from rollouts.errors import UsageError


class NamedSearch(Search):
    """Each edge needs its evidence from the data, unless discovery has listed it. It is then saved
    however weak its options are.

    `plans` are for the edge `name`, one for each kind that it may be. With `train` False it is only
    weighed, into `found`, and the edges below are trained only if that needs them.
    """

    found: Proposal

    def __init__(
        self,
        run: Run,
        perception: Perception,
        names: EdgeNames,
        name: str,
        plans: list[EdgePlan],
        train: bool = True,
        load_weights: bool = False,
    ) -> None:
        super().__init__(run, perception)
        self._names, self._name, self._plans = names, name, plans
        self._train, self._load_weights = train, load_weights
        self.shared += [
            SharedEdge(e, kept=True, is_frozen=True)
            for e in self.ready.values()
            if e.kind.shares_net
        ]

    def proposals(self) -> Iterator[Proposal]:
        yield from self._leading_to(self._name, self._plans, self._train)
        if self._train:
            yield replace(self.found, is_last=True, load_weights=self._load_weights)

    def _leading_to(
        self, name: str, plans: list[EdgePlan], needs_lower: bool
    ) -> Iterator[Proposal]:
        """Those below an edge that are missing or stale, the lowest first. It is then `found`."""
        tail = get_edge(name)[1][-1]
        found = None
        if not any(plan.kind.needs_lower_edges for plan in plans):
            found = self._examine(
                self._hypothesis(name), plans
            )  # before anything is spent below it
        stood_alone = name in self.ready and not self.ready[name].uses  # as an event may
        if (
            (needs_lower or not found)
            and not stood_alone
            and tail != ACTION
            and not self._edge_into(tail)
        ):
            lower = self._names.edge_into(tail)
            config = carried_over(saved_edge(self.run.folder, lower), {})  # a stale one, as it was
            yield from self._leading_to(lower, self._names.plans(lower, config), needs_lower=True)
            yield self.found
        hypothesis = self._hypothesis(name)
        if found and found.plan.kind.shares_net:  # the edges below were trained without scenes
            self.perception.follow(self.perception.usual, scenes=True)
        self.found = (
            replace(found, hypothesis=hypothesis) if found else self._examine(hypothesis, plans)
        )

    def _edge_into(self, head: str) -> Edge | None:
        """The newest; and that of an event only if there is no other."""
        into = [edge for edge in reversed([*self.ready.values(), *self.kept]) if edge.head == head]
        return min(into, key=lambda edge: edge.kind.shares_net, default=None)

    def _hypothesis(self, name: str) -> Hypothesis:
        """It uses the edges into its tails, and any others that it used before."""
        head, tails = get_edge(name)
        before = self.ready[name].uses if name in self.ready else ()
        others = [edge for edge in before if edge.head not in tails and not edge.kind.shares_net]
        return Hypothesis(
            head, tuple(tails), topmost([*others, *filter(None, map(self._edge_into, tails))])
        )

    def _examine(self, hypothesis: Hypothesis, plans: list[EdgePlan]) -> Proposal:
        """Weigh each kind that it may be, and play at random for as long as that may help.

        A kind that shares the value net comes last: a bounced ball also seems to be touched.
        """
        run, head, below = self.run, hypothesis.head, hypothesis.below
        if below:
            plans = [plan for plan in plans if plan.kind.fits(head, [below.kind.form])]
        if below and not plans:
            raise UsageError(
                f"No edge {hypothesis.name}: none can stand on a {below.kind.form} edge."
            )
        if head in self.objects.grids or not any(head in p.kind.heads(self.objects) for p in plans):
            self.perception.find_grid(head)
        if not (plans := [plan for plan in plans if head in plan.kind.heads(self.objects)]):
            raise UsageError(
                f"No edge {hypothesis.name}: in {run.recorder.steps:,} steps, no alike things "
                f"named {head} were seen to vanish beside {hypothesis.tail}. If the game has them, "
                "raise --max-steps."
            )
        if not all(plan.kind.final for plan in plans) or not run.recorder.steps:
            run.explore_first()
        later = [plan for plan in plans if plan.kind.shares_net]
        first = [plan for plan in plans if not plan.kind.shares_net] or later
        while not (best := self._strongest(hypothesis, first)).holds:
            assert best.evidence
            lack, worth = best.plan.kind.shortfall(hypothesis, best.evidence)
            if run.explore(worth):
                continue
            if later and (last := self._strongest(hypothesis, later)).holds:
                return last
            listed = self._names.listed_kind(hypothesis.name)
            if proposed := [plan for plan in plans if kind_name(plan.kind) == listed]:
                say(
                    f"The data do not bear out {hypothesis.name}. It is trained as it was proposed."
                )
                return self._strongest(hypothesis, proposed)
            raise run.not_found(f"No edge {hypothesis.name}: {lack}", worth)
        return best

    def _strongest(self, hypothesis: Hypothesis, plans: list[EdgePlan]) -> Proposal:
        if not plans[0].kind.final:
            self.perception.follow(self.perception.usual, scenes=plans[0].kind.shares_net)
        return strongest([weigh(self.perception, plan, hypothesis) for plan in plans])

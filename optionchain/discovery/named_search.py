"""What `train_edge` proposes: only the edges that lead to the one named."""

from optionchain.discovery.event_search import EventSearch
from optionchain.discovery.names import EdgeNames
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan, carried_over
from optionchain.discovery.proposals import Proposal, strongest, weigh
from optionchain.run.display import say
from optionchain.run.run import Run
from options.edge import Edge, EventEdge, Hypothesis, topmost
from options.kinds import EventKind, kind_name
from options.storage import fresh_edges, saved_edge
from rollouts.edges import ACTION, get_edge
from rollouts.errors import UsageError


class NamedSearch:
    """Finds what a named edge stands on, and its evidence in the data."""

    def __init__(self, run: Run, perception: Perception, names: EdgeNames) -> None:
        self._run, self._perception, self._names = run, perception, names
        self.ready = fresh_edges(run.folder, perception.objects)
        """The edges that the run had at first."""
        self.kept: list[Edge] = []
        """The edges that this command has trained."""

    def missing_below(self, name: str) -> tuple[str, list[EdgePlan]] | None:
        """The name and the plans of the edge into the tail of `name`, if that is missing or stale.

        A stale edge is trained again as it was before.
        """
        tail = get_edge(name)[1][-1]
        stands_alone = name in self.ready and not self.ready[name].uses  # as an event may
        if tail == ACTION or stands_alone or self._edge_into(tail):
            return None
        lower = self._names.edge_into(tail)
        config = carried_over(saved_edge(self._run.folder, lower), {})
        return lower, self._names.plans(lower, config)

    def hypothesis(self, name: str) -> Hypothesis:
        """The edge `name` uses the edges into its tails, and any others that it used before."""
        head, tails = get_edge(name)
        before = self.ready[name].uses if name in self.ready else ()
        others = [e for e in before if e.head not in tails and not isinstance(e, EventEdge)]
        uses = topmost([*others, *filter(None, map(self._edge_into, tails))])
        return Hypothesis(head, tuple(tails), uses)

    def events(self) -> EventSearch:
        """The run's edges of events, whose options a new value net learns too."""
        edges = [edge for edge in self.ready.values() if isinstance(edge, EventEdge)]
        return EventSearch.closed(self._run, self._perception, edges)

    def examine(self, name: str, plans: list[EdgePlan]) -> Proposal:
        """Weigh each kind that the edge may be, and play at random for as long as that may help.

        Kinds of event come last: a bounced ball also seems to be touched. An edge that the data do
        not bear out is refused, unless discovery has listed it.
        """
        run, hypothesis = self._run, self.hypothesis(name)
        plans = self._fitting(hypothesis, plans)
        run.explore_first()
        later = [plan for plan in plans if isinstance(plan.kind, EventKind)]
        first = [plan for plan in plans if plan not in later] or later
        while not (best := self._strongest(hypothesis, first)).holds:
            useful_steps = best.kind.useful_random_steps()
            if run.explore(useful_steps):
                continue
            if later and (last := self._strongest(hypothesis, later)).holds:
                return last
            listed = self._names.listed_kind(name)
            if proposed := [plan for plan in plans if kind_name(plan.kind) == listed]:
                say(f"The data do not bear out {name}. It is trained as it was proposed.")
                return self._strongest(hypothesis, proposed)
            lack = best.kind.shortfall(hypothesis, best.evidence)
            raise run.not_found(f"No edge {name}: {lack}", useful_steps)
        return best

    def _edge_into(self, head: str) -> Edge | None:
        """The newest edge into `head`; an edge of events only if there is no other."""
        into = [edge for edge in reversed([*self.ready.values(), *self.kept]) if edge.head == head]
        return min(into, key=lambda edge: isinstance(edge, EventEdge), default=None)

    def _fitting(self, hypothesis: Hypothesis, plans: list[EdgePlan]) -> list[EdgePlan]:
        """The plans whose kind can stand on the edge below, and lead to the head. If need be, the
        head is searched for as tiles of the map."""
        head, below, objects = hypothesis.head, hypothesis.below, self._perception.objects
        if below:
            plans = [plan for plan in plans if plan.edge_kind.fits(head, [below.kind.form])]
        if below and not plans:
            raise UsageError(
                f"No edge {hypothesis.name}: none can stand on a {below.kind.form} edge."
            )
        if head in objects.grids or not any(head in p.edge_kind.heads(objects) for p in plans):
            self._perception.find_tiles(head)
        if not (plans := [plan for plan in plans if head in plan.edge_kind.heads(objects)]):
            raise UsageError(
                f"No edge {hypothesis.name}: in {self._run.recorder.steps:,} steps, no alike "
                f"things named {head} were seen to vanish beside {hypothesis.tail}. If the game "
                "has them, raise --max-steps."
            )
        return plans

    def _strongest(self, hypothesis: Hypothesis, plans: list[EdgePlan]) -> Proposal:
        perception = self._perception
        perception.follow(perception.usual, scenes=isinstance(plans[0].kind, EventKind))
        return strongest([weigh(perception, plan, hypothesis) for plan in plans])

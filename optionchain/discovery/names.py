"""Which edge a name means, and which kinds it could be."""

from dataclasses import dataclass
from itertools import pairwise

from optionchain.defaults import DEFAULT_NAMES, DISCOVERY_NAMES
from optionchain.discovery.plan import EdgePlan, plans_for
from optionchain.discovery.verdicts import Verdict, read_verdicts
from optionchain.run.configuration import Configuration
from optionchain.run.renaming import Renaming
from optionchain.run.request import RunRequest
from optionchain.run.saved import saved_objects
from options import EdgeKind, OptionChain, edge_kinds
from options.agent.objective import ScoreObjective
from options.edge import Edge
from options.record import EdgeConfig
from rollouts.edges import ACTION, REWARD, edge_name, get_edge, same_edge
from rollouts.errors import UsageError, unknown

ROLES = 3
"""The number of roles: what the action moves, what that bounces or pushes, and what a bounced
object removes."""


def open_edge(request: RunRequest, name: str | None) -> tuple[OptionChain, Edge]:
    """A trained edge of a run that must exist: by default, the top one."""
    chain = OptionChain.load(request.required_run().path)
    known = EdgeNames(
        chain.folder.names, tuple(chain.objects.names), tuple(chain.folder.saved_edges())
    )
    return chain, chain.edge(known.resolve(name) if name else None)


def is_cut_off(edge: str | None) -> bool:
    """Whether this is what a shell leaves of an unquoted `Tail->Head`."""
    return isinstance(edge, str) and edge.endswith("-")


@dataclass(frozen=True)
class EdgeNames:
    """The objects and the edges that a command line may name."""

    names: tuple[str, ...]
    """The objects' names, by role."""
    found: tuple[str, ...] = ()
    """The objects that the run has."""
    saved: tuple[str, ...] = ()
    """The names of the run's saved edges."""
    objectives: tuple[EdgeKind | ScoreObjective, ...] = ()
    listed: tuple[Verdict, ...] = ()
    """The hypotheses of its discovery."""

    @classmethod
    def of(cls, request: RunRequest) -> "EdgeNames":
        folder = request.existing_run()
        objectives = tuple(Configuration.of(request, folder).objectives)
        if not folder:
            return cls(request.role_names, objectives=objectives)
        found = objects.names if (objects := saved_objects(folder)) else []
        return cls(
            folder.names,
            tuple(found),
            tuple(folder.saved_edges()),
            objectives,
            tuple(read_verdicts(folder)[0]),
        )

    @property
    def edges(self) -> list[str]:
        """The names of the edges between the roles, the lowest first, and then of the run's other
        edges."""
        roles = [edge_name(head, [tail]) for tail, head in pairwise([ACTION, *self.names[:ROLES]])]
        return [*roles, *(edge for edge in self.saved if edge not in roles)]

    @property
    def heads(self) -> list[str]:
        """The objects that have an edge into them, or can get one."""
        heads = (get_edge(edge)[0] for edge in self.edges)
        return [head for head in dict.fromkeys(heads) if head != REWARD]

    def edge_into(self, head: str) -> str:
        """The name of an edge into `head`: one that the run has, or else that of the head's role,
        or else that in which the player fires it."""
        known = [edge for edge in self.edges if get_edge(edge)[0] == head]
        fired = edge_name(head, [ACTION, self.names[0]])
        return next(iter([edge for edge in known if edge in self.saved] or known), fired)

    def depth(self, name: str) -> int:
        """The number of edges from `Action` to an object; -1 if there is no way."""
        if name not in (*self.heads, *self.found):
            return 0 if name == ACTION else -1
        return 1 + self.depth(get_edge(self.edge_into(name))[1][-1])

    def resolve(self, edge: str | None) -> str:
        """The edge that `edge` means, with the tail that it acts through last.

        None means the second edge, and `Tail-` the one that leaves Tail. The default name of the
        first role also stands for a player that `discover_chain` has named otherwise.
        """
        if edge and self.names[0] == DISCOVERY_NAMES[0] and DEFAULT_NAMES[0] not in self.found:
            edge = Renaming({DEFAULT_NAMES[0]: DISCOVERY_NAMES[0]}).words(str(edge))
        choices = self.edges + [
            e for h in (*self.heads, ACTION) if (e := edge_name(REWARD, [h])) not in self.saved
        ]
        if edge is None:
            return choices[1]
        if is_cut_off(edge):
            return self._leaving(edge, choices)
        head, tails = get_edge(edge)
        objects = list(dict.fromkeys([ACTION, *self.names, *self.found, REWARD]))
        for name in [*tails, head]:
            if name not in objects:
                listed = ", ".join(f'"{choice}"' for choice in choices)
                raise UsageError(
                    f"{unknown('object', name, objects)} The edges are {listed}; "
                    "--names changes the names."
                )
        if known := next(
            (
                choice
                for choice in [*choices, *(v.edge for v in self.listed)]
                if same_edge(choice, edge)
            ),
            None,
        ):
            return known
        tails.sort(key=self.depth)
        # An event, or a user's own kind, may lead to any object that is not on the way there.
        is_event = head in self.found and tails[-1] != ACTION
        is_open = (is_event or len(self._kinds) > len(edge_kinds)) and self.depth(tails[-1]) >= 0
        is_open = is_open and head not in (REWARD, *self._way_to(tails[-1]))
        if (edge_name(head, tails[-1:]) not in choices and not is_open) or REWARD in tails:
            raise unknown("edge", edge, choices)
        return edge_name(head, tails)

    def listed_kind(self, edge: str) -> str | None:
        """The kind as which discovery proposed an edge, if it did."""
        return next((verdict.kind for verdict in self.listed if verdict.edge == edge), None)

    def roles_needed(self, edge: str) -> int:
        """How many roles an edge needs filled: none, the player's, or also the second, which takes
        more search."""
        head, tails = get_edge(edge)
        if {head, tails[-1]} & set(self.names[1:]):
            return 2
        return 0 if (head, tails) == (REWARD, [ACTION]) else 1

    def plans(self, edge: str, config: EdgeConfig) -> list[EdgePlan]:
        """One plan for each kind that a resolved edge could be, with the flags of `config`."""
        head, tails = get_edge(edge)
        objects = [*self._way_to(tails[-1]), *tails]
        if head == REWARD:
            score = [each for each in self.objectives if isinstance(each, ScoreObjective)]
            return plans_for(edge, score, config, [*objects, *self.found])
        return plans_for(edge, self._kinds_of(edge), config, [*objects, head])

    @property
    def _kinds(self) -> list[EdgeKind]:
        return [each for each in self.objectives if isinstance(each, EdgeKind)]

    def _kinds_of(self, edge: str) -> list[EdgeKind]:
        head, tails = get_edge(edge)
        lower = [] if tails[-1] == ACTION else [self.edge_into(tails[-1])]
        forms = {kind.form for below in lower for kind in self._kinds_of(below)}
        kinds = [kind for kind in self._kinds if kind.accepts(tails)]
        return [kind for kind in kinds if kind.fits(head, forms) and (forms or not lower)]

    def _way_to(self, name: str) -> list[str]:
        """The objects from `Action` up to and with this one."""
        return (
            [*self._way_to(get_edge(self.edge_into(name))[1][-1]), name]
            if name != ACTION
            else [name]
        )

    def _leaving(self, cut_off: str, choices: list[str]) -> str:
        """The one edge that a name cut off at its arrow can mean. Trained edges come before the
        edge to the next role."""
        meant = [choice for choice in choices if choice.startswith(f"{cut_off}>")]
        meant = [choice for choice in meant if choice in self.saved] or meant[:1]
        if len(meant) != 1:
            listed = ", ".join(f'"{choice}"' for choice in meant)
            error = (
                f"Several edges could be meant: {listed}."
                if meant
                else unknown("edge", f"{cut_off}>...", choices)
            )
            raise UsageError(f"{error} Put the edge in quotes, or the shell takes the arrow.")
        return meant[0]

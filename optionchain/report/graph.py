"""The chain as a graph: each edge with its evidence, and where to draw it."""

from dataclasses import dataclass

from changepoint.interaction import Evidence
from optionchain.discovery.verdicts import KEPT, REJECTED, UNDECIDED, Verdict
from optionchain.report.saved_run import SavedRun
from options.edge import Agent, Edge
from options.kind import kind_of
from options.kinds import kind_class
from rollouts.edges import ACTION, get_edge

STALE = "stale"
NODE_WIDTH, NODE_HEIGHT, PITCH = 132, 38, 88
"""Sizes of a node in SVG units, like all lengths here. `PITCH` is the distance between nodes."""
BULGE = 24
"""How far an arc swings out for each node that it goes down or up."""
LABEL_ROOM = 30


@dataclass(frozen=True)
class Link:
    """An edge that was trained or proposed."""

    name: str
    statistic: str
    """What the edge's evidence counts."""
    status: str
    reason: str
    evidence: Evidence | None
    intervention: Evidence | None
    choice: Evidence | None = None


@dataclass(frozen=True)
class Arrow:
    link: Link
    path: str
    """SVG path data."""
    label_at: tuple[float, float]
    """The x and y of the arrow's label."""


@dataclass(frozen=True)
class Graph:
    """The drawing of a run's edges.

    Nodes stand in one column, at x = 0, so that the graph fits a phone and no arrow crosses a node.
    An edge to the next node runs straight down. Other trained edges curve to the left, and edges
    that were not kept to the right.
    """

    links: list[Link]
    nodes: dict[str, float]
    """The y of each node's centre."""
    reached: set[str]
    """The nodes that a kept edge leads to or from."""
    arrows: list[Arrow]
    box: tuple[float, float, float, float]
    """The drawing's left, top, width and height."""

    @classmethod
    def of(cls, run: SavedRun) -> "Graph":
        links = _links(run)
        reached = [ACTION, *(edge.head for edge in run.edges)]
        ends = [(link, *get_edge(link.name)) for link in links]
        others = [name for _, head, tails in ends for name in (*tails, head)]
        found = run.objects  # its classes are too many to draw, unless an edge names them
        unlinked = [name for name in found.names if name not in found.classes] if found else []
        names = dict.fromkeys([*reached, *others, *unlinked])
        nodes = {name: float(row * PITCH) for row, name in enumerate(names)}
        arrows = [
            _arrow(link, nodes[tail], nodes[head]) for link, head, tails in ends for tail in tails
        ]
        reach = [NODE_WIDTH / 2, -NODE_WIDTH / 2, *(arrow.label_at[0] for arrow in arrows)]
        left, right = min(reach) - LABEL_ROOM, max(reach) + LABEL_ROOM
        box = left, -NODE_HEIGHT * 0.6, right - left, max(nodes.values()) + NODE_HEIGHT * 1.2
        return cls(links, nodes, set(reached), arrows, box)


def _links(run: SavedRun) -> list[Link]:
    """List the run's edges. One that was retrained since its test is shown as untested."""
    tested = {verdict.identity: verdict for verdict in run.hypotheses if verdict.kept}
    links = []
    for edge in run.edges:
        verdict = tested.get(edge.record.identity)
        links.append(_judged(verdict, KEPT) if verdict else _untested(edge, KEPT, run))
    links += [_untested(edge, STALE, run) for edge in run.stale]
    return links + [_judged(v, v.outcome) for v in run.hypotheses if not v.kept]


def _judged(verdict: Verdict, status: str) -> Link:
    tests = verdict.evidence, verdict.intervention, verdict.choice
    statistic = kind_class(verdict.kind).statistic
    return Link(verdict.edge, statistic, status, verdict.reason, *tests)


def _untested(edge: Edge, status: str, run: SavedRun) -> Link:
    reason = "not tested by intervention" if edge.record.evidence else "judged by its play alone"
    if status == STALE:
        reason = "an edge that it uses was retrained since, or an object edited: train it again"
    elif run.transfer and run.transfer.carries(edge):
        reason = "carried over, with its evidence, from another run"
    elif edge.record.student:
        reason = "distilled from the teacher's edge"
    statistic = "" if isinstance(edge, Agent) else kind_of(edge).statistic
    return Link(edge.name, statistic, status, reason, edge.record.evidence, None)


def _arrow(link: Link, start: float, end: float) -> Arrow:
    """Lay out an arrow from the node at y = `start` to the node at y = `end`."""
    middle = (start + end) / 2
    is_dropped = link.status in (REJECTED, UNDECIDED)
    if not is_dropped and end - start == PITCH:
        return Arrow(link, f"M0 {start + NODE_HEIGHT / 2} V{end - NODE_HEIGHT / 2}", (26, middle))
    side = 1 if is_dropped else -1
    x = side * NODE_WIDTH / 2
    bulge = side * BULGE * (0.6 + abs(end - start) / PITCH)
    pull = x + bulge / 0.75  # a cubic curve goes three quarters of the way to its control points
    # Arcs leave below a node's middle and arrive above it, so that the two do not merge.
    start, end = start + NODE_HEIGHT / 5, end - NODE_HEIGHT / 5
    return Arrow(link, f"M{x} {start} C{pull} {start} {pull} {end} {x} {end}", (x + bulge, middle))

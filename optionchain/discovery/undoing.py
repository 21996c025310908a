"""Which edges an edit of the objects makes stale, and which it gives back.

Before an edit, the run's objects, fresh edges and verdicts are copied into `edited/`. Nothing that
is trained later touches those copies, so undoing the edit can always take the edges from there.
"""

from object_recognition.objects import Objects
from optionchain.discovery import drafts
from options.edge import Agent, Edge
from options.storage import load_objects
from rollouts.storage.run_folder import RunFolder

EDITED = "edited"
"""Among an edge's `built_from`. Nothing has that identity, so the edge is stale."""


def playable(copy: RunFolder, objects: Objects) -> list[Edge]:
    """The edges of a copy that find among the `objects` all that they were trained on."""
    then = load_objects(copy)
    return [edge for edge in drafts.edges_of(copy).values() if _fits(edge, then, objects)]


def _fits(edge: Edge, then: Objects, now: Objects) -> bool:
    if then.identity != now.identity or (edge.reads_scenes and then.player != now.player):
        return False
    named = {name for e in edge.stack() for name in (e.head, *e.tails, *e.rewards[0].names)}
    if not all(_is_same_thing(name, then, now) for name in {*named, *edge.objects} & {*then.names}):
        return False
    keeps_singles = {*edge.objects} & {*then.singles} <= {*now.singles}
    return keeps_singles and all(now.counts.get(n) == then.counts.get(n) for n in edge.objects)


def _is_same_thing(name: str, then: Objects, now: Objects) -> bool:
    """An object that is added again by its place has only the appearance that was pointed at."""
    if name not in now.names:
        return False
    if then.labels(name):
        return bool(now.labels(name)) and now.labels(name) <= then.labels(name)
    return now.sizes[name] == then.sizes[name]


def settle_edges(folder: RunFolder, were_playable: set[str]) -> list[str]:
    """Bring a run's edges into line with its edited objects. Returns those that come back.

    An edge comes back from a copy if it can play now, and either could not before the edit or has
    the name of one that the edit makes stale. `were_playable` has the identities of all that could.
    """
    objects, copies = load_objects(folder), folder.edited
    staying = playable(copies[-1], objects)
    unfit = were_playable - drafts.identities(staying)
    made_stale = [e for e in drafts.edges_of(folder).values() if e.record.identity in unfit]
    for edge in made_stale:
        drafts.amend(folder.edge(edge.name), built_from=(*edge.record.built_from, EDITED))
    vacant = {edge.name for edge in made_stale}
    names: list[str] = []
    for copy in copies:
        edges = playable(copy, objects)
        back = [e for e in edges if e.record.identity not in were_playable or e.name in vacant]
        if back:
            _give_back(copy, back, folder)
            names += [edge.name for edge in back]
    drafts.reseat(folder, copies[-1], staying)
    return list(dict.fromkeys(names))


def _give_back(copy: RunFolder, edges: list[Edge], folder: RunFolder) -> None:
    """Put a copy's `edges` in the run, with all that they use, and with the verdicts on them.

    If one was the top agent, those that were trained since never had to beat it, and go below it.
    """
    for name in {lower.name for edge in edges for lower in edge.stack()}:
        drafts.copy_edge(copy.edge(name).parent, folder.edge(name).parent)
    then, now = list(drafts.edges_of(copy).values()), drafts.edges_of(folder).values()
    drafts.merge_verdicts(folder, copy, folder, drafts.identities(now))
    if isinstance(then[-1], Agent) and then[-1].name == edges[-1].name:
        for edge in now:
            if isinstance(edge, Agent) and edge.record.identity not in drafts.identities(then):
                drafts.amend(folder.edge(edge.name), is_runner_up=True)

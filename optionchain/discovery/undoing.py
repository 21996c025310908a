"""Which edges an edit of the objects makes stale, and which it gives back.

Before an edit, the run's objects, fresh edges and verdicts are copied into `edited/`. The edges
that the edit takes away wait there until they fit the objects again. No other edge comes back, so
one that training has replaced never does. Only a top agent takes the place of fresh edges.
"""

from dataclasses import dataclass, replace

from object_recognition.objects import Objects
from optionchain.discovery import drafts
from options.edge import Agent, Edge
from options.storage import load_objects
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import key, restored
from rollouts.storage.run_folder import RunFolder

NO_IDENTITY = "edited"
"""An entry of an edge's `built_from` that is the identity of nothing, so that the edge is stale."""
VERSION = 1
"""The format of `waiting.json`."""


@dataclass(frozen=True)
class Waiting:
    """An edge that an edit took away, and that has not come back."""

    copy: int = key("copy")
    """The number of the copy from before that edit."""
    identity: str = key("identity")
    was_top: bool = key("was_top")
    """Whether it was the top agent."""
    stood_in: bool = key("stood_in")
    """Whether it was on top only while an earlier top agent was away, which has come back since."""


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


def settle_edges(folder: RunFolder) -> list[str]:
    """Bring a run's edges into line with its edited objects. Returns a sentence for each change.

    The run's last copy must be the one from before this edit.
    """
    objects, copies = load_objects(folder), folder.edited
    before, staying = drafts.edges_of(folder), playable(copies[-1], objects)
    for name, edge in before.items():
        if edge.record.identity not in drafts.identities(staying):
            drafts.amend(folder.edge(name), built_from=(*edge.record.built_from, NO_IDENTITY))
    old_top = _top(before)
    top = old_top if old_top and old_top.record.identity in drafts.identities(staying) else None

    waiting = _read_waiting(folder)
    fitting = {
        each: edge
        for number in sorted({each.copy for each in waiting})
        for edge in playable(copies[number], objects)
        for each in waiting
        if (each.copy, each.identity) == (number, edge.record.identity)
    }
    if returning := _returning_top(fitting, staying, is_top_vacant=not top):
        top = fitting[returning]
        for edge in top.stack():
            source = copies[returning.copy].edge(edge.name)
            drafts.copy_edge(source.parent, folder.edge(edge.name).parent)
        waiting.remove(returning)
    drafts.reseat(folder, copies[-1], staying)
    for number in sorted({each.copy for each in fitting}, reverse=True):  # lower edges leave last
        _fill_vacancies(folder, copies[number], [e for w, e in fitting.items() if w.copy == number])
    if top:
        _put_on_top(folder, top)

    after = drafts.edges_of(folder)
    placed = {each for each, edge in fitting.items() if edge.name in after and not each.was_top}
    waiting = [each for each in waiting if each not in placed]
    if returning and not returning.stood_in:
        waiting = [replace(w, stood_in=True) if w.copy > returning.copy else w for w in waiting]
    for edge in before.values():
        identity, was_top = edge.record.identity, edge is old_top
        if identity not in drafts.identities(after.values()) or (was_top and returning):
            stood_in = identity in drafts.identities(staying)
            waiting.append(Waiting(len(copies) - 1, identity, was_top, stood_in))
    write_json(folder.waiting, {"edges": waiting}, VERSION)
    return _changes(staying, old_top, after)


def _read_waiting(folder: RunFolder) -> list[Waiting]:
    if not folder.waiting.exists():
        return []
    content = read_json(folder.waiting, "edges", version=VERSION)
    with blaming(folder.waiting):
        return [restored(Waiting, each) for each in content["edges"]]


def _top(edges: dict[str, Edge]) -> Edge | None:
    """The top agent among a run's fresh edges, if they hold any agent."""
    return next((edge for edge in reversed(edges.values()) if isinstance(edge, Agent)), None)


def _returning_top(
    fitting: dict[Waiting, Edge], staying: list[Edge], is_top_vacant: bool
) -> Waiting | None:
    """The top agent that has waited longest. Failing that, the last stand-in takes a vacant top,
    unless training has replaced it."""
    tops = [each for each in fitting if each.was_top]
    if rightful := [each for each in tops if not each.stood_in]:
        return rightful[0]
    holders = {edge.name: edge.record.identity for edge in staying}
    free = [w for w in tops if holders.get(fitting[w].name, w.identity) == w.identity]
    return free[-1] if free and is_top_vacant else None


def _fill_vacancies(folder: RunFolder, copy: RunFolder, edges: list[Edge]) -> None:
    """Give the run those of a copy's `edges` whose names are free, with the verdicts on them."""
    fresh = drafts.edges_of(folder)
    for edge in edges:
        if not edge.uses and edge.name not in fresh:
            drafts.copy_edge(copy.edge(edge.name).parent, folder.edge(edge.name).parent)
    drafts.reseat(folder, copy, edges)
    standing = drafts.identities(drafts.edges_of(folder).values())
    drafts.merge_verdicts(folder, copy, folder, standing)


def _put_on_top(folder: RunFolder, top: Edge) -> None:
    edges = drafts.edges_of(folder)
    if list(edges)[-1] != top.name:
        for name, edge in edges.items():
            if isinstance(edge, Agent):
                drafts.amend(folder.edge(name), is_runner_up=name != top.name)


def _changes(staying: list[Edge], old_top: Edge | None, after: dict[str, Edge]) -> list[str]:
    """A sentence for each edge that has come back, and one if another agent is on top."""
    changes, names = [], {edge.name for edge in staying}
    for name, edge in after.items():
        if edge.record.identity not in drafts.identities(staying):
            replacing = ", in the place of the one that was trained since" if name in names else ""
            changes.append(f"{name} is back as it was before an earlier edit{replacing}.")
    top = _top(after)
    if top and old_top and top.name != old_top.name:
        changes.append(f"{top.name} is the top agent, in the place of {old_top.name}.")
    return changes

"""Copies of a run's objects and edges, and the ways in which edges return from them to the run.

A command trains in such a copy, its draft, while the run plays as before.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from object_recognition.objects import Objects
from optionchain.discovery.verdicts import read_verdicts, write_verdicts
from options.edge import Agent, Edge
from options.storage import fresh_edges, load_edge, load_objects, save_edge
from rollouts.edges import edge_of_folder
from rollouts.storage.journal import EDIT, committing
from rollouts.storage.run_folder import LATEST, TRAINING, RunFolder


def begin_draft(folder: RunFolder, draft: RunFolder) -> None:
    """Make the draft a copy of the run's objects, edges and verdicts."""
    shutil.rmtree(draft.stages, ignore_errors=True)
    shutil.copytree(folder.objects.parent, draft.objects.parent)
    shutil.copytree(folder.edges, draft.edges, ignore=shutil.ignore_patterns(TRAINING, LATEST))
    if folder.hypotheses.exists():
        shutil.copyfile(folder.hypotheses, draft.hypotheses)


def adopt(draft: RunFolder, folder: RunFolder, cap: int, stays_on_top: bool) -> None:
    """Put all of the draft in the run's place. Its new edges were trained for the budget `cap`.

    If the run's top agent `stays_on_top`, a new agent is only a runner-up.
    """
    with _merging(draft, folder) as merged:
        shutil.copytree(draft.objects.parent, merged.objects.parent)
        for name in set(folder.saved_edges()) - set(draft.saved_edges()):
            shutil.rmtree(merged.edge(name).parent)
        for place in draft.edges.glob("*/"):
            copy_edge(place, merged.edges / place.name)
        for name, edge in new_edges(draft, folder).items():
            is_runner_up = stays_on_top and isinstance(edge, Agent)
            amend(merged.edge(name), max_steps=cap, is_runner_up=is_runner_up)
            shutil.rmtree(merged.edge(name).with_name(LATEST), ignore_errors=True)
        if draft.hypotheses.exists():
            shutil.copyfile(draft.hypotheses, merged.hypotheses)


def adopt_additions(draft: RunFolder, folder: RunFolder, has_lost: bool) -> None:
    """Give the run those of the draft's edges that stand on its own, and replace none of them.

    A new agent does not become the top one. If the draft `has_lost` a match, its objects are taken
    only where an added edge needs them, and its rivals are kept for `--load-weights`.
    """
    old_objects, old, new = load_objects(folder), edges_of(folder), new_edges(draft, folder)
    can_share = _can_play_on(old.values(), old_objects, load_objects(draft))
    standing = {old_objects.identity, *identities(old.values())}
    with _merging(draft, folder) as merged:
        for name, edge in new.items():
            source, target = draft.edge(name).parent, merged.edge(name).parent
            if name in old:
                copy_edge(source, target / LATEST)
            elif can_share and set(edge.record.built_from) <= standing:
                copy_edge(source, target)
                amend(merged.edge(name), is_runner_up=isinstance(edge, Agent))
                standing.add(edge.record.identity)
        if can_share and (standing & identities(new.values()) or not has_lost):
            shutil.copytree(draft.objects.parent, merged.objects.parent)
        for rewards in draft.edges.glob("*/rewards.json"):
            if (name := edge_of_folder(rewards.parent.name)) not in new:
                merged.rewards(name).parent.mkdir(exist_ok=True)
                shutil.copyfile(rewards, merged.rewards(name))
        merge_verdicts(draft, folder, merged, standing)


@contextmanager
def _merging(draft: RunFolder, folder: RunFolder) -> Iterator[RunFolder]:
    """Give a copy of the run's edges to change. It then replaces those, as the draft goes."""
    with committing(folder.path / EDIT) as path:
        merged = replace(folder, path=path)
        shutil.copytree(folder.edges, merged.edges)
        merged.draft.stages.mkdir()  # an empty one, so that both changes are one
        yield merged
    draft.stages.rmdir()


def merge_verdicts(
    newer: RunFolder, older: RunFolder, merged: RunFolder, standing: Collection[str]
) -> None:
    """Write the newer verdicts, with the older ones on edges whose identities are `standing`.

    No other edge is listed as kept.
    """
    if newer.hypotheses.exists():
        verdicts, message = read_verdicts(newer)
        by_edge = {v.edge: v for v in verdicts if not v.kept or v.identity in standing}
        by_edge |= {v.edge: v for v in read_verdicts(older)[0] if v.identity in standing}
        write_verdicts(merged, list(by_edge.values()), message)


def _can_play_on(edges: Collection[Edge], old: Objects, new: Objects) -> bool:
    """Whether edges that were trained on the `old` objects find the same ones among the `new`."""
    names = {name for edge in edges for name in edge.objects}
    are_alike = all(n in new.names and new.counts.get(n) == old.counts.get(n) for n in names)
    return new.identity == old.identity and are_alike


def edges_of(folder: RunFolder) -> dict[str, Edge]:
    """A run's fresh edges, the lowest first. One that has found no objects has none."""
    return fresh_edges(folder, load_objects(folder)) if folder.objects.exists() else {}


def identities(edges: Iterable[Edge]) -> set[str]:
    return {edge.record.identity for edge in edges}


def new_edges(draft: RunFolder, folder: RunFolder) -> dict[str, Edge]:
    """The draft's fresh edges that the run does not have, the lowest first."""
    known = identities(edges_of(folder).values())
    return {n: edge for n, edge in edges_of(draft).items() if edge.record.identity not in known}


def reseat(target: RunFolder, source: RunFolder, edges: Iterable[Edge]) -> None:
    """Put those of the source's `edges` that the target has lost back on top of the target's own.

    An edge can stand on a new one if it does not call that one's options, or if those mean the
    same as before. The `edges` must come lowest first.
    """
    fresh = edges_of(target)
    for edge in edges:
        if edge.name in fresh or not edge.uses:
            continue
        if not all(lower.name in fresh for lower in edge.lower_edges()):
            continue
        if all(_meanings(fresh[lower.name]) == _meanings(lower) for lower in acts_through(edge)):
            copy_edge(source.edge(edge.name).parent, target.edge(edge.name).parent)
            below = tuple(fresh[used.name].record.identity for used in edge.uses)
            amend(target.edge(edge.name), built_from=below)
            fresh = edges_of(target)


def acts_through(edge: Edge) -> list[Edge]:
    """The edges down which an edge's commands pass on their way to the game."""
    return [edge.through, *acts_through(edge.through)] if edge.through else []


def _meanings(edge: Edge) -> list[str]:
    return [reward.describe() for reward in edge.rewards]


def refitted_models(draft: RunFolder, old: Objects, edge: Edge) -> list[str]:
    """The objects that an edge watches whose focus models have other weights in the draft."""
    new = load_objects(draft)
    return [
        name
        for name in _watched_models(new, old, edge)
        if not np.array_equal(old.models[name].get_parameters(), new.models[name].get_parameters())
    ]


def restore_models(draft: RunFolder, old: Objects, edge: Edge) -> None:
    """Give the draft back the `old` focus models of the objects that an edge watches."""
    new = load_objects(draft)
    if names := _watched_models(new, old, edge):
        new.models.update({name: old.models[name] for name in names})
        new.save(draft.objects)


def _watched_models(new: Objects, old: Objects, edge: Edge) -> set[str]:
    if new.identity != old.identity:
        return set()
    return {*old.models.names} & {*new.models.names} & {*edge.objects, str(old.player)}


def copy_edge(source: Path, target: Path) -> None:
    """Replace the files in an edge's folder by those in another. Subfolders are left alone."""
    target.mkdir(parents=True, exist_ok=True)
    for file in filter(Path.is_file, list(target.iterdir())):
        file.unlink()
    for file in filter(Path.is_file, source.iterdir()):
        shutil.copyfile(file, target / file.name)


def amend(path: Path, **record: Any) -> None:
    """Change fields of the record in a saved `edge.json`."""
    edge = load_edge(path)
    edge.record = replace(edge.record, **record)
    save_edge(edge, path)

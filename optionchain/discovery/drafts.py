"""A copy of a run's objects and edges, in which a command trains while the run plays as before."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch

from object_recognition.objects import Objects
from optionchain.discovery.verdicts import read_verdicts, write_verdicts
from options.edge import Agent, Edge
from options.storage import fresh_edges, load_edge, load_objects, save_edge
from rollouts.edges import edge_of_folder
from rollouts.storage.journal import editing
from rollouts.storage.run_folder import LATEST, TRAINING, RunFolder


@dataclass(frozen=True)
class Draft(RunFolder):
    """A run folder whose objects, edges and verdicts lie apart. All else is the run's own."""

    @classmethod
    def of(cls, folder: RunFolder) -> "Draft":
        return cls(**{field.name: getattr(folder, field.name) for field in fields(folder)})

    @property
    def stages(self) -> Path:
        return self.draft

    def copy_from(self, folder: RunFolder) -> None:
        """Begin again from what the run has."""
        shutil.rmtree(self.stages, ignore_errors=True)
        shutil.copytree(folder.objects.parent, self.objects.parent)
        shutil.copytree(folder.edges, self.edges, ignore=shutil.ignore_patterns(TRAINING, LATEST))
        if folder.hypotheses.exists():
            shutil.copyfile(folder.hypotheses, self.hypotheses)


def adopt(draft: Draft, folder: RunFolder, cap: int, stays_on_top: bool) -> None:
    """Put all of the draft in the run's place. Its new edges were trained for the budget `cap`.

    If the run's top agent `stays_on_top`, a new agent is only a runner-up.
    """
    old = fresh_edges(folder, load_objects(folder))
    with _merging(draft, folder) as merged:
        shutil.copytree(draft.objects.parent, merged.objects.parent)
        for name in set(folder.saved_edges()) - set(draft.saved_edges()):
            shutil.rmtree(merged.edge(name).parent)
        for place in draft.edges.glob("*/"):
            copy_edge(place, merged.edges / place.name)
        for edge in new_edges(draft, old.values()):
            amend(
                merged.edge(edge.name),
                max_steps=cap,
                is_runner_up=stays_on_top and isinstance(edge, Agent),
            )
            shutil.rmtree(merged.edge(edge.name).with_name(LATEST), ignore_errors=True)
        if draft.hypotheses.exists():
            shutil.copyfile(draft.hypotheses, merged.hypotheses)


def adopt_additions(draft: Draft, folder: RunFolder, has_lost: bool) -> None:
    """Give the run those of the draft's edges that stand on its own, and replace none of them.

    A new agent does not become the top one. If the draft `has_lost` a match, its objects are taken
    only where an added edge needs them, and its rivals are kept for `--load-weights`.
    """
    old_objects, objects = load_objects(folder), load_objects(draft)
    old, added = fresh_edges(folder, old_objects), dict[str, Edge]()
    can_share = _can_play_on(old.values(), old_objects, objects)
    standing = {old_objects.identity, *(edge.record.identity for edge in old.values())}
    new = {edge.name: edge for edge in new_edges(draft, old.values())}
    for edge in new.values():
        if can_share and edge.name not in old and set(edge.record.built_from) <= standing:
            added[edge.name] = edge
            standing.add(edge.record.identity)
    with _merging(draft, folder) as merged:
        if can_share and (added or not has_lost):
            shutil.copytree(draft.objects.parent, merged.objects.parent)
        for place in draft.edges.glob("*/"):
            name = edge_of_folder(place.name)
            if name in added:
                copy_edge(place, merged.edges / place.name)
            elif name in new and name in old:
                copy_edge(place, merged.edges / place.name / LATEST)
            elif name not in new and draft.rewards(name).exists():
                merged.rewards(name).parent.mkdir(exist_ok=True)
                shutil.copyfile(draft.rewards(name), merged.rewards(name))
        for edge in added.values():
            if isinstance(edge, Agent):
                amend(merged.edge(edge.name), is_runner_up=True)
        _merge_verdicts(draft, folder, merged, standing)


@contextmanager
def _merging(draft: Draft, folder: RunFolder) -> Iterator[RunFolder]:
    """Give a copy of the run's edges to change. It then replaces those, as the draft goes."""
    with editing(folder.path) as path:
        merged = replace(folder, path=path)
        shutil.copytree(folder.edges, merged.edges)
        merged.draft.mkdir()  # an empty one, so that both changes are one
        yield merged
    draft.stages.rmdir()


def _merge_verdicts(
    draft: Draft, folder: RunFolder, merged: RunFolder, standing: Collection[str]
) -> None:
    """The draft's verdicts, but for those on edges that are dropped or that the run keeps."""
    if draft.hypotheses.exists():
        verdicts, message = read_verdicts(draft)
        by_edge = {v.edge: v for v in verdicts if not v.kept or v.identity in standing}
        by_edge |= {v.edge: v for v in read_verdicts(folder)[0] if v.identity in standing}
        write_verdicts(merged, list(by_edge.values()), message)


def _can_play_on(edges: Collection[Edge], old: Objects, new: Objects) -> bool:
    """Whether edges that were trained on the `old` objects find the same ones among the `new`."""
    names = {name for edge in edges for name in edge.objects}
    are_alike = all(n in new.names and new.counts.get(n) == old.counts.get(n) for n in names)
    return new.identity == old.identity and are_alike


def new_edges(draft: Draft, old: Collection[Edge]) -> list[Edge]:
    """The draft's fresh edges that are not among the run's `old` ones, the lowest first."""
    known = {edge.record.identity for edge in old}
    fresh = fresh_edges(draft, load_objects(draft))
    return [edge for edge in fresh.values() if edge.record.identity not in known]


def reseat(draft: Draft, folder: RunFolder, edges: Collection[Edge]) -> None:
    """Put those of the run's `edges` that the draft has lost back on top of the draft's new ones.

    An edge can stand on a new one if it does not call that one's options, or if those mean the
    same as before. The `edges` must come lowest first.
    """
    objects = load_objects(draft)
    fresh = fresh_edges(draft, objects)
    for edge in edges:
        if edge.name in fresh or not edge.uses:
            continue
        if not all(lower.name in fresh for lower in edge.lower_edges()):
            continue
        if all(_meanings(fresh[lower.name]) == _meanings(lower) for lower in acts_through(edge)):
            copy_edge(folder.edge(edge.name).parent, draft.edge(edge.name).parent)
            identities = tuple(fresh[used.name].record.identity for used in edge.uses)
            amend(draft.edge(edge.name), built_from=identities)
            fresh = fresh_edges(draft, objects)


def acts_through(edge: Edge) -> list[Edge]:
    """The edges down which an edge's commands pass on their way to the game."""
    return [edge.through, *acts_through(edge.through)] if edge.through else []


def _meanings(edge: Edge) -> list[str]:
    return [reward.describe() for reward in edge.rewards]


def refitted_models(draft: Draft, old: Objects, edge: Edge) -> list[str]:
    """The objects that an edge watches whose focus models differ between the draft and `old`."""
    new, names = load_objects(draft), []
    if new.identity != old.identity:
        return []
    for name in {*old.models.names} & {*new.models.names} & {*edge.objects, str(old.player)}:
        pairs = zip(old.models[name].parameters(), new.models[name].parameters(), strict=True)
        if not all(torch.equal(before, after) for before, after in pairs):
            names.append(name)
    return names


def restore_models(draft: Draft, old: Objects, edge: Edge) -> None:
    """Give the draft back the `old` focus models of the objects that an edge watches."""
    if names := refitted_models(draft, old, edge):
        new = load_objects(draft)
        new.models.update({name: old.models[name] for name in names})
        new.save(draft.objects)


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

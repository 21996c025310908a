"""The command `edit_objects`."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from object_recognition.corrections import Corrections, no_objects
from object_recognition.objects import Objects
from optionchain.commands.command import command
from optionchain.commands.results import description
from optionchain.discovery.undoing import settle_edges
from optionchain.discovery.verdicts import Verdict, read_verdicts, write_verdicts
from optionchain.flags import EditObjectsFlags
from optionchain.run.configuration import Configuration
from optionchain.run.locking import locked
from optionchain.run.renaming import Renaming
from optionchain.run.request import RunRequest, listed
from optionchain.run.run import drop_draft
from optionchain.run.saved import saved_rollouts
from options.storage import fresh_edges, load_edge, load_objects, save_edge
from rollouts.edges import edge_of_folder, get_edge, group_name, numbered_names
from rollouts.errors import UsageError
from rollouts.storage.files import parse_json, write_json
from rollouts.storage.journal import EDIT, committing
from rollouts.storage.run_folder import RunFolder


@dataclass(frozen=True)
class EditResult:
    run_dir: str
    changes: list[str]
    """One sentence for each change that was made."""
    descriptions: dict[str, str]
    edges: list[str]
    stale_edges: list[str]
    made_stale: list[str]
    """The stale edges that were fresh before this edit."""


@command(EditObjectsFlags)
def edit_objects(flags: EditObjectsFlags) -> EditResult:
    """Add, merge, set the player, drop and rename, in that order: all of it, or none.

    A keyword takes one flag's values, as in `merge=("A", "B")`, or a list of such.
    """
    request = RunRequest.of(vars(flags))
    player, rename = flags.player, flags.rename
    if isinstance(rename, Mapping):
        rename = list(rename.items())
    pairs = _entries("--rename OLD NEW", rename, 2)
    merged = _entries("--merge A B", flags.merge, 2)
    added = _entries("--add NAME STEP ROW COL or --add NAME", flags.add, 4, 1)
    dropped = list(dict.fromkeys(listed(flags.drop)))
    renamed = dict(pairs)
    if len(renamed) < len(pairs):
        raise UsageError("--rename was given the same object twice.")
    if not (player or renamed or dropped or merged or added):
        raise UsageError("Give at least one of --player, --rename, --drop, --merge and --add.")
    with locked(request.required_run().path):
        folder = request.required_run()
        rollouts = saved_rollouts(folder)
        if rollouts and not (folder.objects.exists() or folder.env.objects):  # none were found
            found = no_objects(rollouts, Configuration.of(request, folder).settings)
        else:
            found = load_objects(folder)
        copies, before = folder.edited, fresh_edges(folder, found)
        earlier = [load_objects(each) for each in (*copies, folder) if each.objects.exists()]
        corrections = Corrections(found, rollouts)
        for name, *place in added:
            if place and not found.supply:
                corrections.add(name, *map(_whole, place))
            else:
                corrections.add_again(name, earlier)
        look_alikes = [name for name in found.names if found.resembled_by(name)]
        for name, other in merged:
            corrections.merge(name, other)
        if player:
            corrections.set_player(player)
        for name in sorted(dropped, key=lambda name: name not in look_alikes):
            corrections.drop(name)
        dropped += [name for name in look_alikes if name not in (*found.names, *dropped)]
        for objects in reversed(earlier):
            found.order_like(objects)
        roles = _roles(folder.names, found, {other: name for name, other in merged})
        corrections.rename(renamed)
        renaming, of_edges = Renaming(renamed), list[str]()
        drop_draft(folder)  # it has the objects as they were
        with committing(folder.path / EDIT) as path:
            new = replace(folder, path=path, names=_renamed_roles(roles, renamed, found))
            _write_run(folder, new, renaming, {*dropped, *chain(*merged)}, bool(player))
            found.save(new.objects)
            for number, copy in enumerate(copies):
                _write_copy(copy, new.before_edit(number), renamed)
            if folder.waiting.exists():
                shutil.copyfile(folder.waiting, new.waiting)
            if folder.objects.exists() and (player or dropped or merged or added):
                _write_copy(folder, new.before_edit(len(copies)), renamed)
                of_edges = settle_edges(new)
    fresh = list(fresh_edges(folder, found))
    changes = [f"Added {entry[0]}." for entry in added]
    changes += [f"Merged {other} into {name}." for name, other in merged]
    changes += [f"{player} is the player."] if player else []
    changes += [f"Dropped {name}." for name in dropped]
    changes += [f"Renamed {old} to {name}." for old, name in renamed.items()]
    changes += of_edges
    return EditResult(
        str(folder.path),
        changes,
        {name: description(found, name) for name in found.names},
        fresh,
        [name for name in folder.saved_edges() if name not in fresh],
        [name for name in map(renaming.words, before) if name not in fresh],
    )


def _entries(usage: str, given: Any, *lengths: int) -> list[Any]:
    """List a keyword's entries, and check that the number of values in each is among `lengths`."""
    if isinstance(given, str):
        given = [given]
    is_list = 1 in lengths and all(isinstance(e, list | tuple) or _is_name(e) for e in given)
    if given and isinstance(given[0], str) and not is_list:
        given = [given]
    entries = [listed(entry) for entry in given]
    for entry in entries:
        if len(entry) not in lengths:
            raise UsageError(f"Write {usage}, and not {entry!r}.")
    return entries


def _is_name(given: Any) -> bool:
    return isinstance(given, str) and given.isidentifier()


def _whole(given: Any) -> int:
    try:
        return round(float(given))
    except (OverflowError, TypeError, ValueError):
        raise UsageError(
            f"--add takes a name and three numbers, and {given!r} is not one."
        ) from None


def _roles(roles: Sequence[str], objects: Objects, merged_into: Mapping[str, str]) -> list[str]:
    """List the names by role after merging. The player takes the first role, and the object that
    had the first role takes the player's old one."""
    roles = [
        name if merged_into.get(name) in roles else merged_into.get(name, name) for name in roles
    ]
    if objects.player:
        roles = [roles[0] if name == objects.player else name for name in roles]
        roles[0] = objects.player
    return roles


def _renamed_roles(
    roles: list[str], renamed: Mapping[str, str], objects: Objects
) -> tuple[str, ...]:
    """List the names by role after renaming.

    An object may take a name that was reserved for an unfilled role. If the object has a focus
    model it then fills that role. Otherwise the role gets a new name.
    """
    names = [renamed.get(name, name) for name in roles]
    for index, name in enumerate(roles):
        is_taken = names.count(name) > 1 or (name in objects.classes and name in renamed.values())
        if name not in renamed and is_taken:
            taken = [*names, *objects.names]
            names[index] = numbered_names(1, taken)[0] if index < 2 else group_name(taken)
    return tuple(names)


def _write_run(
    old: RunFolder, new: RunFolder, renaming: Renaming, touched: set[str], has_new_player: bool
) -> None:
    """Copy every file of the run that holds objects' names, renamed, except the objects' own.

    The verdicts on objects that the edit has `touched` are left out.
    """
    _write_edges(old, new, [edge_of_folder(p.name) for p in sorted(old.edges.glob("*/"))], renaming)
    if old.hypotheses.exists():
        verdicts, message = read_verdicts(old)
        left = [v for v in verdicts if not touched & {get_edge(v.edge)[0], *get_edge(v.edge)[1]}]
        _write_verdicts(new, left, None if has_new_player else message, renaming)
    for path in (old.timeline, old.evaluation, old.pending):
        if path.exists():
            _write_back(new.path / path.name, renaming.edges_in(parse_json(path)))
    if old.transfer.exists():
        _write_back(new.transfer, renaming.transfer(parse_json(old.transfer)))
    new.save()


def _write_copy(old: RunFolder, new: RunFolder, renamed: Mapping[str, str]) -> None:
    """Copy the objects, the fresh edges and the verdicts, renamed, so that an edit can be undone.

    If a name passes on from an object that the run has lost, that object takes a freed name.
    """
    objects, names = load_objects(old), dict(renamed)
    edges = list(fresh_edges(old, objects))
    if len({names.get(name, name) for name in objects.names}) < len(objects.names):
        taken, freed = {*names.values()} - {*names}, {*names} - {*names.values()}
        names |= zip(sorted(taken), sorted(freed), strict=True)
    objects.rename(names)
    objects.save(new.objects)
    _write_edges(old, new, edges, Renaming(names))
    _write_verdicts(new, *read_verdicts(old), Renaming(names))


def _write_edges(old: RunFolder, new: RunFolder, names: list[str], renaming: Renaming) -> None:
    new.edges.mkdir()
    for old_name in names:
        name = renaming.words(old_name)
        source, target = old.edge(old_name).parent, new.edge(name).parent
        if target.exists():
            raise UsageError(
                f'Two edges would be named "{name}", one of them that of a dropped object. Choose '
                f"another name, or delete {old.edge(name).parent}."
            )
        shutil.copytree(source, target)
        for path in sorted(target.rglob("edge.json")):
            save_edge(load_edge(source / path.relative_to(target)), path)  # in today's format
            _write_back(path, renaming.edge(parse_json(path)))
        if new.rewards(name).exists():
            _write_back(new.rewards(name), renaming.rewards(parse_json(new.rewards(name))))


def _write_verdicts(
    new: RunFolder, verdicts: list[Verdict], message: str | None, renaming: Renaming
) -> None:
    words = renaming.words
    verdicts = [replace(v, edge=words(v.edge), reason=words(v.reason)) for v in verdicts]
    write_verdicts(new, verdicts, message and words(message))


def _write_back(path: Path, content: dict[str, Any]) -> None:
    write_json(path, content, content["format_version"])

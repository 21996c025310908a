"""The command `edit_objects`."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from object_recognition.corrections import Corrections, no_objects
from object_recognition.objects import Objects
from optionchain.commands.command import command
from optionchain.commands.results import description
from optionchain.discovery.drafts import amend
from optionchain.discovery.verdicts import read_verdicts, write_verdicts
from optionchain.flags import EditObjectsFlags
from optionchain.run.configuration import Configuration
from optionchain.run.locking import locked
from optionchain.run.renaming import Renaming
from optionchain.run.request import RunRequest, listed
from optionchain.run.run import drop_draft
from optionchain.run.saved import saved_rollouts
from optionchain.run.staleness import Edit, definitions, ends
from options.edge import Agent, Edge
from options.storage import fresh_edges, load_edge, load_objects, save_edge
from rollouts.edges import edge_of_folder, group_name, numbered_names
from rollouts.errors import UsageError
from rollouts.storage.files import parse_json, write_json
from rollouts.storage.journal import editing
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
    pairs = _entries("--rename OLD NEW", rename)
    merged = _entries("--merge A B", flags.merge)
    added = _entries("--add NAME STEP ROW COL", flags.add)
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
        before, defined = fresh_edges(folder, found), definitions(found)
        corrections = Corrections(found, rollouts)
        for name, *place in added:
            corrections.add(name, *map(_whole, place))
        for name, other in merged:
            corrections.merge(name, other)
        if player:
            corrections.set_player(player)
        for name in dropped:
            corrections.drop(name)
        touched = {*dropped, *(name for pair in merged for name in pair)}
        renaming = Renaming(renamed)
        edit = Edit(defined, definitions(found), touched, renaming)
        roles = _roles(folder.names, found, {other: name for name, other in merged})
        corrections.rename(renamed)
        edited = replace(folder, names=_renamed_roles(roles, renamed, found))
        drop_draft(folder)  # it has the objects as they were
        with editing(folder.path) as draft:
            _write(folder, replace(edited, path=draft), edit)
            found.save(replace(edited, path=draft).objects)
            _put_back_on_top(replace(edited, path=draft), found, {*map(renaming.words, before)})
    fresh = list(fresh_edges(edited, found))
    changes = [f"Added {entry[0]}." for entry in added]
    changes += [f"Merged {other} into {name}." for name, other in merged]
    changes += [f"{player} is the player."] if player else []
    changes += [f"Dropped {name}." for name in dropped]
    changes += [f"Renamed {old} to {new}." for old, new in renamed.items()]
    return EditResult(
        str(folder.path),
        changes,
        {name: description(found, name) for name in found.names},
        fresh,
        [name for name in edited.saved_edges() if name not in fresh],
        [name for name in map(renaming.words, before) if name not in fresh],
    )


def _put_back_on_top(folder: RunFolder, objects: Objects, were_fresh: set[str]) -> None:
    """Put an agent that this edit makes fresh again back on top of the chain.

    Agents that were trained while it was stale never had to beat it, so they become runners-up.
    """
    agents = [edge for edge in fresh_edges(folder, objects).values() if isinstance(edge, Agent)]
    revived = [agent.record.env_steps for agent in agents if agent.name not in were_fresh]
    for agent in agents:
        if revived and agent.name in were_fresh and agent.record.env_steps > max(revived):
            amend(folder.edge(agent.name), is_runner_up=True)


def _entries(usage: str, given: Any) -> list[Any]:
    """List a keyword's entries, and check that each has as many values as `usage` names."""
    entries = [given] if isinstance(given, str) or (given and isinstance(given[0], str)) else given
    for entry in entries:
        if isinstance(entry, str) or len(entry) != usage.count(" "):
            raise UsageError(f"Write {usage}, and not {entry!r}.")
    return [tuple(entry) for entry in entries]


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


def _write(old: RunFolder, new: RunFolder, edit: Edit) -> None:
    """Copy every file of the run that holds objects' names, renamed, except the objects' own."""
    renaming = edit.renaming
    new.edges.mkdir()
    for place in sorted(old.edges.glob("*/")):
        name = renaming.words(edge_of_folder(place.name))
        if new.edge(name).parent.exists():
            raise UsageError(
                f'Two edges would be named "{name}", one of them that of a dropped object. Choose '
                f"another name, or delete {old.edge(name).parent}."
            )
        shutil.copytree(place, new.edge(name).parent)
        for path in sorted(place.rglob("edge.json")):
            copy = new.edge(name).parent / path.relative_to(place)
            _rewrite(load_edge(path), copy, edit)
        if new.rewards(name).exists():
            _write_back(new.rewards(name), renaming.rewards(parse_json(new.rewards(name))))
    if old.hypotheses.exists():
        verdicts, message = read_verdicts(old)
        left = [v for v in verdicts if not edit.touched & ends(v.edge)]
        left = [
            replace(v, edge=renaming.words(v.edge), reason=renaming.words(v.reason)) for v in left
        ]
        write_verdicts(new, left, None if edit.moves_view else message and renaming.words(message))
    for path in (old.timeline, old.evaluation, old.pending):
        if path.exists():
            _write_back(new.path / path.name, renaming.edges_in(parse_json(path)))
    if old.transfer.exists():
        _write_back(new.transfer, renaming.transfer(parse_json(old.transfer)))
    new.save()


def _rewrite(edge: Edge, path: Path, edit: Edit) -> None:
    """Save an edge under the new names. It is saved first, as older formats have other keys."""
    edge.record = edit.record_of(edge)
    save_edge(edge, path)
    _write_back(path, edit.renaming.edge(parse_json(path)))


def _write_back(path: Path, content: dict[str, Any]) -> None:
    write_json(path, content, content["format_version"])

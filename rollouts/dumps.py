"""HyPE's text format for object states, and the JSON file that may stand beside it."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.files import PathLike, read_json, read_text, replacing, write_json
from rollouts.tracks import Tracks

FOCUS_DUMPS = "focus_dumps.txt"
OBJECT_DUMPS = "object_dumps.txt"

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_ENTRY = re.compile(rf"[\s,;]*(\w+) *: *{_NUMBER} +{_NUMBER} +{_NUMBER}(?=[\s,;]|$)")
_LOOKS_LIKE_DATA = re.compile(rf"\w: *{_NUMBER}(?:,\d+)? +[-+.\d]")


@dataclass(frozen=True)
class Dump:
    """A dump file's content."""

    tracks: Tracks
    rewards: np.ndarray
    """(N,): the game's reward for each action; zeros when the dump has no JSON file."""
    num_actions: int
    """The size of the action set; without a JSON file, the highest action plus one."""


def notes_path(path: Path) -> Path:
    """Where the JSON file of the dump at `path` lies."""
    return path.with_suffix(".json")


def write_dump(path: Path, dump: Dump) -> None:
    """Write a dump, to a hundredth of a pixel, and its JSON file."""
    if notes_path(path) == path:
        raise UsageError(f"A dump cannot be named {path.name}: its notes go in a .json file.")
    tracks = dump.tracks
    table = np.dstack([tracks.positions, tracks.attributes]).astype(float).round(2)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for objects, action in zip(table, tracks.actions, strict=True):
            for name, (row, col, attribute) in zip(tracks.names, objects.tolist(), strict=True):
                file.write(f"{name}:{row} {col} {attribute}\t")
            file.write(f"{ACTION}:0.0 0.0 {float(action)}\t\n")
    paid = np.flatnonzero(dump.rewards)
    notes = {
        "steps": len(tracks),
        "num_actions": dump.num_actions,
        "game_starts": np.flatnonzero(tracks.starts).tolist(),
        "reward_steps": paid.tolist(),
        "rewards": dump.rewards[paid].tolist(),
    }
    write_json(notes_path(path), notes)


def read_dump(path: Path) -> Dump:
    """Read a dump. Without a JSON file beside it, it is one game."""
    names, table = _read_table(path)
    actions = np.full(len(table), -1)
    if ACTION in names:
        column = table[:, names.index(ACTION), 2]
        actions = column.astype(int)
        if (wrong := np.flatnonzero((actions != column) | (actions < 0))).size:
            raise UsageError(
                f"{path}, step {wrong[0]}: the action {column[wrong[0]]} is not one of 0, 1, 2, ..."
            )
    starts, rewards = np.arange(len(table)) == 0, np.zeros(len(table))
    num_actions = int(actions.max()) + 1
    if (beside := notes_path(path)).exists():
        notes = read_json(beside, "steps", "num_actions", "game_starts", "reward_steps", "rewards")
        if notes["steps"] != len(table):
            raise UsageError(
                f"{path} has {len(table)} steps, but {beside.name} describes {notes['steps']}."
            )
        starts[np.array(notes["game_starts"], dtype=int)] = True
        rewards[np.array(notes["reward_steps"], dtype=int)] = notes["rewards"]
        num_actions = int(notes["num_actions"])
    objects = [index for index, name in enumerate(names) if name != ACTION]
    tracks = Tracks(
        tuple(names[index] for index in objects),
        table[:, objects, :2],
        table[:, objects, 2],
        actions,
        starts,
    )
    return Dump(tracks, rewards, num_actions)


def read_tracks(source: PathLike) -> Tracks:
    """The tracks in a dump file, or in the `focus_dumps.txt` of a folder."""
    path = Path(source)
    return read_dump(path / FOCUS_DUMPS if path.is_dir() else path).tracks


def _read_table(path: Path) -> tuple[list[str], np.ndarray]:
    """The names in a dump, and its (N, names, 3) rows, columns and attributes."""
    names: list[str] = []
    rows = []
    text = read_text(path).replace('"', "")  # a spreadsheet may have quoted the entries
    for number, line in enumerate(text.split("\n"), start=1):
        is_title = not names and not _LOOKS_LIKE_DATA.search(line)
        if is_title or not line.strip(" \t,;"):
            continue
        entries = _parse_line(line, f"{path}, line {number}")
        names = names or list(entries)
        if entries.keys() != set(names):
            raise UsageError(
                f"{path}, line {number}: it lists {', '.join(entries)}, but the first step lists "
                f"{', '.join(names)}. Is the line cut off, or a name spelled differently?"
            )
        rows.append(np.array([entries[name] for name in names], dtype=float))
    if not rows:
        raise UsageError(f'{path} holds no entries of the form "Name:row col attribute".')
    return names, np.stack(rows)


def _parse_line(line: str, where: str) -> dict[str, tuple[str, ...]]:
    entries: dict[str, tuple[str, ...]] = {}
    cursor = 0
    while entry := _ENTRY.match(line, cursor):
        if entry[1] in entries:
            raise UsageError(f"{where}: {entry[1]} is listed twice.")
        entries[entry[1]] = entry.groups()[1:]
        cursor = entry.end()
    if rest := line[cursor:].strip(" \t,;"):
        raise UsageError(f'{where}: expected "Name:row col attribute", found {rest[:40]!r}.')
    return entries

"""HyPE's text format for object states, and the JSON file that may stand beside it."""

import math
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.storage.files import (
    PathLike,
    blaming,
    read_json,
    reading_text,
    refuse_pickle,
    replacing,
    write_json,
)
from rollouts.storage.keys import restored
from rollouts.supplied import PIXELS, Units
from rollouts.tracks import Tracks

FOCUS_DUMPS = "focus_dumps.txt"
OBJECT_DUMPS = "object_dumps.txt"
VERSION = 3
"""The format version of a dump's JSON file, which also covers its table and its maps. Version 1 has
no `units`. Before version 3 the table ends at the column `option`, and there are no maps."""
MAX_LINE = 1_000_000
"""The longest line that a dump may have, in characters."""
MAX_TITLES = 100
"""This many title lines above the first step are checked, in case they are damaged steps."""
MAX_OBJECTS = 10_000
MAX_ACTIONS = 100_000

_NUMBER = r"([-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?)"
_ENTRY = re.compile(rf"[\s,;]*+(\w++) *: *{_NUMBER} +{_NUMBER} +{_NUMBER}(?=[\s,;]|$)")
_LOOKS_LIKE_DATA = re.compile(rf"\w: *{_NUMBER}(?:,\d+)? +[-+.\d]")
_REMAINS = re.compile(r"\x00|\A[\s\d:]*+\.\d++(?:\s++\d++\.\d++)++\s*+\Z")
"""Matches what damage may leave of a step's line: zeroed bytes, or only its last numbers."""
_SEPARATORS = " \t\n,;"


@dataclass(frozen=True)
class Dump:
    """A dump file's content."""

    tracks: Tracks
    rewards: np.ndarray
    """(N,): the game's reward for each action; zeros when the dump has no JSON file."""
    num_actions: int
    """The size of the action set; without a JSON file, the highest action plus one."""
    terminated: np.ndarray | None = None
    """(N,): True where the action ended the game, if the JSON file says."""
    env_id: str | None = None
    """The environment that the dump was recorded in, if the JSON file says."""


def notes_path(path: Path) -> Path:
    """Where the JSON file of the dump at `path` lies."""
    return path.with_suffix(".json")


class DumpWriter:
    """Writes a dump a line at a time, to a hundredth of a pixel. `writing_dump` makes one."""

    def __init__(self, file: TextIO, names: Sequence[str], units: Units) -> None:
        self.steps, self._units = 0, units
        self.notes: dict[str, list[Any]] = {"game_starts": [], "reward_steps": [], "rewards": []}
        self._file, self._names = file, names
        self._last = np.full((len(names), 3), np.nan)
        self._entries = [""] * len(names)

    def add(
        self, objects: np.ndarray, action: int, reward: float, start: bool, ended: bool
    ) -> None:
        """Write a step. `objects` is (names, 3): rows and columns in pixels, and attributes."""
        objects = np.column_stack([self._units.from_pixels(objects[:, :2]), objects[:, 2]])
        objects = objects.round(self._units.decimals)
        for index in np.flatnonzero((objects != self._last).any(axis=1)).tolist():
            row, col, attribute = objects[index].tolist()
            self._entries[index] = f"{self._names[index]}:{row} {col} {attribute}\t"
        self._last = objects
        self._file.write(f"{''.join(self._entries)}{ACTION}:0.0 0.0 {float(action)}\t\n")
        if start:
            self.notes["game_starts"].append(self.steps)
        game_ends = self.notes.setdefault("game_ends", [])
        if ended:
            game_ends.append(self.steps)
        if reward:
            self.notes["reward_steps"].append(self.steps)
            self.notes["rewards"].append(float(reward))
        self.steps += 1


@contextmanager
def writing_dump(
    path: Path,
    names: Sequence[str],
    num_actions: int,
    env_id: str | None = None,
    units: Units = PIXELS,
) -> Iterator[DumpWriter]:
    """Give a writer whose lines become the dump at `path`, with its JSON file, at the end."""
    if notes_path(path) == path:
        raise UsageError(f"A dump cannot be named {path.name}: its notes go in a .json file.")
    for name in names:
        if not re.fullmatch(r"\w+", name) or name == ACTION:
            raise UsageError(f'"{name}" cannot name an object in a dump: use letters and digits.')
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        writer = DumpWriter(file, names, units)
        yield writer
    about = {"env_id": env_id, "steps": writer.steps, "num_actions": num_actions, "units": units}
    write_json(notes_path(path), about | writer.notes, VERSION)


def read_dump(path: Path) -> Dump:
    """Read a dump. Without a JSON file beside it, it is one game."""
    return with_notes(read_lines(path), path)


def read_lines(path: Path, actions_only: bool = False) -> Dump:
    """Read a dump's text without its JSON file. `actions_only` leaves out the objects."""
    names: tuple[str, ...] = ()
    numbers, taken = array("d"), array("q")
    for where, entries in _steps(path):
        if not taken and not actions_only:
            names = tuple(name for name in entries if name != ACTION)
        values = [float(text) for name in names for text in entries[name]]
        if not np.isfinite(sum(values)):
            raise UsageError(f"{where}: a number is too large.")
        numbers.extend(values)
        taken.append(_action(entries[ACTION][2], where) if ACTION in entries else -1)
    actions, steps = np.array(taken), len(taken)
    table = np.frombuffer(numbers).reshape(steps, len(names), 3)
    tracks = Tracks(names, table[:, :, :2], table[:, :, 2], actions, np.arange(steps) == 0)
    return Dump(tracks, np.zeros(steps), int(actions.max()) + 1)


def read_tracks(source: PathLike) -> Tracks:
    """The tracks in a dump file, or in the `focus_dumps.txt` of a folder."""
    path = Path(source)
    return read_dump(path / FOCUS_DUMPS if path.is_dir() else path).tracks


def count_steps(path: Path) -> int:
    """The number of steps in a dump, found in constant memory and without parsing them."""
    return sum(1 for _ in _lines(path))


def with_notes(dump: Dump, path: Path) -> Dump:
    """Add to `read_lines(path)` what the JSON file beside it says, if there is one."""
    beside, steps = notes_path(path), len(dump.tracks)
    if not beside.exists():
        return dump
    required = "steps", "num_actions", "game_starts", "reward_steps", "rewards"
    notes = read_json(beside, *required, version=VERSION)
    if notes["steps"] != steps:
        raise UsageError(f"{path} has {steps} steps, but {beside.name} describes {notes['steps']}.")

    def spread(key: str, values: Any = 1) -> np.ndarray:
        if wrong := [step for step in notes[key] if step % 1 or not 0 <= step < steps]:
            raise UsageError(f"{beside}: {key} lists {wrong[0]}; the steps are 0 to {steps - 1}.")
        column = np.zeros(steps)
        column[np.array(notes[key], int)] = values
        return column

    with blaming(beside):
        if not dump.num_actions <= notes["num_actions"] <= MAX_ACTIONS:
            raise UsageError(
                f"{beside}: num_actions is {notes['num_actions']}, but for the actions in "
                f"{path.name} it must be from {dump.num_actions} to {MAX_ACTIONS:,}."
            )
        if odd := [reward for reward in notes["rewards"] if not math.isfinite(reward)]:
            raise UsageError(f"{beside}: rewards lists {odd[0]}, and each must be finite.")
        tracks, units = dump.tracks, restored(Units, notes.get("units", {}))
        if units != PIXELS:
            tracks = replace(tracks, positions=units.to_pixels(tracks.positions))
        return Dump(
            replace(tracks, starts=tracks.starts | (spread("game_starts") > 0)),
            spread("reward_steps", notes["rewards"]),
            int(notes["num_actions"]),
            spread("game_ends") > 0 if "game_ends" in notes else None,
            notes.get("env_id"),
        )


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Where each line that is neither a title nor blank stands, and its text."""
    begun, titles = False, deque[tuple[str, str]](maxlen=MAX_TITLES)
    with reading_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), start=1):
            where = f"{path}, line {number}"
            if len(line.removesuffix("\n")) > MAX_LINE:
                raise UsageError(f"{where}: it is longer than the limit, {MAX_LINE:,} characters.")
            line = line.replace('"', "")  # a spreadsheet may have quoted the entries
            if not begun and _LOOKS_LIKE_DATA.search(line):
                begun = True
                _check_titles(titles, line)
            if line.strip(_SEPARATORS):
                if begun:
                    yield where, line
                else:
                    titles.append((where, line))


def _check_titles(titles: Iterable[tuple[str, str]], first_step: str) -> None:
    """Refuse a title that seems to be a damaged step. To skip it would shift all later steps."""
    names = "|".join(re.findall(r"(\w++) *:", first_step))
    number = rf"(?:{_NUMBER}|nan|-?inf)"
    rest = rf"\s*:\s*(?:{number}\s*)?\Z|\W+{number}[\s,;]+{number}"
    entry = re.compile(rf"\b(?:{names})(?:{rest})", re.IGNORECASE)
    for where, title in titles:
        if entry.search(title) or _REMAINS.search(title):
            raise UsageError(
                f'{where}: expected a title or "Name:row col attribute", found '
                f"{title.strip()[:40]!r}. Is the line damaged?"
            )


def _steps(path: Path) -> Iterator[tuple[str, dict[str, tuple[str, ...]]]]:
    """Where each step stands, and each name's row, column and attribute, as text."""
    first: dict[str, tuple[str, ...]] = {}
    for where, line in _lines(path):
        entries = _parse_line(line, where)
        first = first or entries
        if entries.keys() != first.keys():
            odd = next(name for name in first | entries if (name in first) != (name in entries))
            raise UsageError(
                f"{where}: it {'lacks' if odd in first else 'lists'} {odd}, unlike the first step. "
                "Is a line cut off, or a name spelled differently?"
            )
        if line[-1].isdigit():  # the file ends here: "12.0" may have become "1"
            last = next(reversed(entries))
            if "." not in entries[last][2] and "." in entries[last][1] and "." in first[last][2]:
                raise UsageError(f"{where}: it is cut off within its last number.")
        yield where, entries
    if not first:
        refuse_pickle(path)
        raise UsageError(f'{path} holds no entries of the form "Name:row col attribute".')


def _parse_line(line: str, where: str) -> dict[str, tuple[str, ...]]:
    entries: dict[str, tuple[str, ...]] = {}
    cursor = 0
    while entry := _ENTRY.match(line, cursor):
        if entry[1] in entries:
            raise UsageError(f"{where}: {entry[1]} is listed twice.")
        entries[entry[1]] = entry.group(2, 3, 4)
        cursor = entry.end()
    if ACTION not in entries:
        entries = {ACTION if n.lower() == ACTION.lower() else n: e for n, e in entries.items()}
    if len(entries) - (ACTION in entries) > MAX_OBJECTS:
        raise UsageError(f"{where}: it lists more objects than the limit, {MAX_OBJECTS:,}.")
    if rest := line[cursor:].strip(_SEPARATORS):
        hint = " Is the line cut off?" if len(rest.split()) < 4 else ""
        raise UsageError(f'{where}: expected "Name:row col attribute", found {rest[:40]!r}.{hint}')
    return entries


def _action(text: str, where: str) -> int:
    action = float(text)
    if not 0 <= action < MAX_ACTIONS or action % 1:
        raise UsageError(f"{where}: the action {text} is not one of 0, 1, 2, ...")
    return int(action)

"""`results.csv`: a table to which rows are only ever appended. docs/sweeps.md describes it."""

import json
import re
import shutil
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from optionchain.sweeps import spreadsheet
from optionchain.sweeps.spreadsheet import Table
from rollouts.errors import UsageError
from rollouts.storage.files import replacing

RESULTS_FILE = "results.csv"
FORMAT_VERSION = 2
REQUIRED = ("label", "env", "seed", "mean")
SETUP = ("max_steps", "objects", "no_options", "from_run", "settings", "flags")
"""The columns that say how a run was trained, whatever its environment."""
_SINCE_2 = (*SETUP, "max_pool", "env_version")
_YES_OR_NO = ("max_pool", "no_options")
_WHOLE = ("seed", "env_steps", "max_steps", "distinct_games", "cut_short", "format_version")
_REAL = ("mean", "cpu_seconds", "eval_seconds", "emulation_seconds", "peak_gib", "sticky")

Key = tuple[str, str, int, str, str]
"""A row's label, environment, seed, version and the version of its environment."""


@dataclass(frozen=True)
class Row:
    """One row of the table. None stands for an empty cell."""

    label: str
    env: str
    seed: int
    mean: float
    env_steps: int | None = None
    cpu_seconds: float | None = None
    scores: list[float] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)
    version: str = ""
    strategy: str = ""
    distinct_games: int | None = None
    cut_short: int | None = None
    eval_seconds: float | None = None
    emulation_seconds: float | None = None
    peak_gib: float | None = None
    sticky: float | None = None
    max_pool: bool | None = None
    max_steps: int | None = None
    objects: str = ""
    no_options: bool | None = None
    from_run: str = ""
    settings: str = ""
    flags: str = ""
    env_version: str = ""
    extra_cells: dict[str, str] = field(default_factory=dict)
    """The cells in columns that a user has added."""

    @property
    def key(self) -> Key:
        return self.label, self.env, self.seed, self.version.lower(), self.env_version.lower()


COLUMNS = (*(f.name for f in fields(Row) if f.name != "extra_cells"), "format_version")


def read_results(path: Path) -> list[Row]:
    return _rows_of(Table.read(path, REQUIRED))


def rows_so_far(path: Path) -> list[Row]:
    """Read the rows of a table that may be missing or empty."""
    return _rows_of(_table_so_far(path))


def add_row(path: Path, row: Row) -> None:
    """Append a row, unless one has its key. Many processes may add at once."""
    path = path.resolve()  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        table = _table_so_far(path)
        if any(each.key == row.key for each in _rows_of(table)):
            return
        with replacing(path) as scratch:
            scratch.write_bytes(table.text_with(_cells(row, _decimal_mark(table))).encode())
            if path.exists():
                shutil.copymode(path, scratch)


def _table_so_far(path: Path) -> Table:
    if path.exists() and path.read_bytes().strip():
        return Table.read(path, REQUIRED)
    return Table(path, ",".join(COLUMNS), ",", list(COLUMNS), 1, {})


def _decimal_mark(table: Table) -> str:
    numbers = (cells.get(name, "") for cells in table.rows.values() for name in _REAL)
    return spreadsheet.decimal_mark(numbers)


def _rows_of(table: Table) -> list[Row]:
    mark = _decimal_mark(table)
    rows = []
    lines: dict[Key, int] = {}
    for line, cells in table.rows.items():
        row = _parse_row(cells, mark, f"{table.path}, line {line}")
        if lines.setdefault(row.key, line) != line:
            raise UsageError(
                f"{table.path}, lines {lines[row.key]} and {line}, have the same label, env, seed "
                "and version. Remove one, or give it another label."
            )
        rows.append(row)
    return rows


def _cells(row: Row, mark: str) -> dict[str, str]:
    values = vars(row) | {
        # In brackets, since a spreadsheet would take "-21 -20" for a formula.
        "scores": json.dumps([int(s) if s % 1 == 0 else s for s in row.scores]),
        "edges": " ".join(row.edges),
        "format_version": FORMAT_VERSION,
    }
    return {name: cell_text(values[name], mark) for name in COLUMNS} | row.extra_cells


def cell_text(value: object, mark: str = ".") -> str:
    """Write a value as the table has it, with that decimal mark."""
    if isinstance(value, str):
        return spreadsheet.escape(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value).replace(".", mark)


def _parse_row(cells: dict[str, str], mark: str, where: str) -> Row:
    values: dict[str, Any] = {}
    version = None
    for name in reversed(COLUMNS):  # the format's version first, as it explains any other fault
        if not (cell := cells.get(name)):
            if name in REQUIRED:
                raise UsageError(f"{where}, has no {name}. Fill it in, or remove the row.")
            continue
        # Before format 2, a user may have given these names to columns of their own.
        if name in _SINCE_2 and version == 1:
            continue
        try:
            values[name] = _parse_cell(name, cell, mark)
        except ValueError as error:
            if name in _SINCE_2 and version is None:
                continue
            raise UsageError(f'{where}: {name} is "{cell}", and must be {error}.') from None
        if name == "format_version" and (version := values[name]) > FORMAT_VERSION:
            raise UsageError(
                f"{where}, has format_version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade optionchain."
            )
    extra_cells = {name: cell for name, cell in cells.items() if cell and name not in values}
    values.pop("format_version", None)
    return Row(**values, extra_cells=extra_cells)


def _parse_cell(name: str, cell: str, mark: str) -> object:
    if name in _WHOLE:
        return spreadsheet.parse_whole_number(cell, mark)
    if name in _REAL:
        return spreadsheet.parse_number(cell, mark)
    if name in _YES_OR_NO:
        if cell.lower() not in ("yes", "no", "true", "false"):
            raise ValueError("yes or no")
        return cell.lower() in ("yes", "true")
    text = spreadsheet.unescape(cell)
    if name == "scores":
        try:
            return [spreadsheet.parse_number(s, ".") for s in re.findall(r"[^][,;\s]+", text)]
        except ValueError:
            raise ValueError("a list of numbers such as [12, 7.5]") from None
    return text.split() if name == "edges" else text

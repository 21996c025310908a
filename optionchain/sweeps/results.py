"""`results.csv`: one row for each label, environment and seed. docs/sweeps.md describes it."""

import csv
import json
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from optionchain.sweeps import spreadsheet
from rollouts.errors import UsageError
from rollouts.storage.files import replacing

RESULTS_FILE = "results.csv"
FORMAT_VERSION = 1
REQUIRED = ("label", "env", "seed", "mean")
_WHOLE = ("seed", "env_steps", "distinct_games", "cut_short", "format_version")
_REAL = ("mean", "cpu_seconds", "eval_seconds", "emulation_seconds", "peak_gib", "sticky")


@dataclass(frozen=True)
class Row:
    """None stands for an empty cell."""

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
    own_cells: dict[str, str] = field(default_factory=dict)
    """Of columns that a user has added."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.label, self.env, self.seed


COLUMNS = (*(f.name for f in fields(Row) if f.name != "own_cells"), "format_version")


def read_results(path: Path) -> list[Row]:
    table = spreadsheet.read_table(path, REQUIRED)
    mark = spreadsheet.decimal_mark(
        cells.get(name, "") for cells in table.values() for name in _REAL
    )
    rows, lines = [], dict[tuple[str, str, int], int]()
    for line, cells in table.items():
        row = _parse_row(cells, mark, f"{path}, line {line}")
        if lines.setdefault(row.key, line) != line:
            raise UsageError(
                f"{path}, lines {lines[row.key]} and {line}, have the same label, env and seed. "
                "Remove one, or give it another label."
            )
        rows.append(row)
    return rows


def rows_so_far(path: Path) -> list[Row]:
    """`read_results`, of a table that may not have been begun."""
    return read_results(path) if path.exists() and path.stat().st_size else []


def add_row(path: Path, row: Row) -> None:
    """In place of any with its label, environment and seed. Many processes may add at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        by_key = {each.key: each for each in (*rows_so_far(path), row)}
        rows = [_cells(by_key[key]) for key in sorted(by_key)]
        columns = list(dict.fromkeys(name for cells in rows for name in cells))
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def _cells(row: Row) -> dict[str, object]:
    values = vars(row) | {
        # In brackets, since a spreadsheet would take "-21 -20" for a formula.
        "scores": json.dumps([int(s) if s % 1 == 0 else s for s in row.scores]),
        "edges": " ".join(row.edges),
        "format_version": FORMAT_VERSION,
    }
    cells: dict[str, object] = {}
    for name in COLUMNS:
        value = values[name]
        cells[name] = spreadsheet.escape(value) if isinstance(value, str) else value
    return cells | row.own_cells


def _parse_row(cells: dict[str, str], mark: str, where: str) -> Row:
    values: dict[str, Any] = {}
    for name in reversed(COLUMNS):  # the format's version first, as it explains any other fault
        if not (cell := cells.get(name)):
            if name in REQUIRED:
                raise UsageError(f"{where}, has no {name}. Fill it in, or remove the row.")
            continue
        try:
            values[name] = _parse_cell(name, cell, mark)
        except ValueError as error:
            raise UsageError(f'{where}: {name} is "{cell}", and must be {error}.') from None
        if (version := values.pop("format_version", 0)) > FORMAT_VERSION:
            raise UsageError(
                f"{where}, has format_version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade optionchain."
            )
    own_cells = {name: cell for name, cell in cells.items() if cell and name not in COLUMNS}
    return Row(**values, own_cells=own_cells)


def _parse_cell(name: str, cell: str, mark: str) -> object:
    if name in _WHOLE:
        return spreadsheet.parse_whole_number(cell, mark)
    if name in _REAL:
        return spreadsheet.parse_number(cell, mark)
    text = spreadsheet.unescape(cell)
    if name == "scores":
        try:
            return [spreadsheet.parse_number(s, ".") for s in re.findall(r"[^][,;\s]+", text)]
        except ValueError:
            raise ValueError("a list of numbers such as [12, 7.5]") from None
    return text.split() if name == "edges" else text

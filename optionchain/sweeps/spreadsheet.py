"""Cells of a CSV file that may have been opened in a spreadsheet, and saved from it."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rollouts.errors import UsageError
from rollouts.storage.files import read_text

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def escape(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def read_table(path: Path, required: Sequence[str]) -> dict[int, dict[str, str]]:
    """By line, the cells under the header, which is the first row with the `required` columns.

    Columns' names are given in lower case. Empty rows and repeated headers are left out.
    """
    text, missing = read_text(path), list(required)
    for delimiter in ",;\t":
        rows = _split(path, text, delimiter)
        for line, cells in rows.items():
            header = _as_header(cells)
            lacking = [name for name in required if name not in header]
            if not lacking:
                below = {n: row for n, row in rows.items() if n > line}
                return _under(path, header, below)
            missing = min(missing, lacking, key=len)
    raise UsageError(f"{path} has no header row with the columns {', '.join(missing)}.")


def _split(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            rows[reader.line_num] = [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}, is not CSV: {error}.") from None
    return {line: cells for line, cells in rows.items() if any(cells)}


def _as_header(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]


def _under(path: Path, header: list[str], rows: dict[int, list[str]]) -> dict[int, dict[str, str]]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f'{path} has two columns named "{twice[0]}". Remove one.')
    table = {}
    for line, cells in rows.items():
        if _as_header(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line}, has {len(cells)} cells under a header of {len(header)}. "
                "Is a comma inside a cell not quoted?"
            )
        table[line] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    return table


def decimal_mark(numbers: Iterable[str]) -> str:
    """A comma if any of a file's numbers can only be read so, and otherwise a point."""
    for cell in numbers:
        if _DECIMAL_COMMA.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell):
            return ","
    return "."


def parse_number(cell: str, mark: str) -> float:
    """Thousands separators are refused, since 1,234 and 1.234 can each be read in two ways."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not re.fullmatch(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?", cell):
        raise ValueError(f"a number such as 1234{mark}5, with no thousands separator")
    if not math.isfinite(number := float(cell.replace(mark, "."))):
        raise ValueError("a finite number")
    return number


def parse_whole_number(cell: str, mark: str) -> int:
    if not re.fullmatch(rf"\d{{1,30}}([{mark}]00?)?", cell):
        raise ValueError("a whole number, with no thousands separator")
    return int(cell.partition(mark)[0])

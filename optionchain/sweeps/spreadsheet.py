"""Cells of a CSV file that may have been opened in a spreadsheet, and saved from it."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rollouts.errors import UsageError
from rollouts.storage.files import read_text

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def escape(text: str) -> str:
    """Put an apostrophe in front of a text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


@dataclass(frozen=True)
class Table:
    """A CSV file's text, and its cells. The header is the first row with the required columns."""

    path: Path
    text: str
    """The file's content, unchanged."""
    delimiter: str
    header: list[str]
    """The columns' names in lower case. If tables were concatenated, the last header."""
    header_line: int
    rows: dict[int, dict[str, str]]
    """By line, each row's cells. Empty rows are left out."""

    @classmethod
    def read(cls, path: Path, required: Sequence[str]) -> "Table":
        read_text(path)  # to refuse, with the cause, what is no UTF-8 file
        text = path.read_bytes().decode("utf-8")
        missing = list(required)
        for delimiter in ",;\t":
            header: list[str] = []
            header_line = 0
            rows = {}
            for line, cells in _split(path, text, delimiter).items():
                names = _as_header(cells)
                if lacking := [name for name in required if name not in names]:
                    missing = min(missing, lacking, key=len)
                    if header:
                        rows[line] = _under(header, cells, f"{path}, line {line}")
                elif twice := [name for name in names if name and names.count(name) > 1]:
                    raise UsageError(f'{path} has two columns named "{twice[0]}". Remove one.')
                else:
                    header, header_line = names, line
            if header:
                if max(rows, default=0) > len(io.StringIO(text, newline="").readlines()):
                    start = max([header_line, *sorted(rows)[:-1]]) + 1
                    raise UsageError(f"{path}, line {start}, opens a quote that is never closed.")
                return cls(path, text, delimiter, header, header_line, rows)
        raise UsageError(f"{path} has no header row with the columns {', '.join(missing)}.")

    def text_with(self, cells: Mapping[str, str]) -> str:
        """Add a row at the end, and any new columns at the end of the header. The rest stays."""
        lines = io.StringIO(self.text, newline="").readlines()
        header = lines[self.header_line - 1].rstrip("\r\n")
        ending = lines[self.header_line - 1].removeprefix(header) or "\n"
        new_columns = [name for name in cells if name not in self.header]
        lines[self.header_line - 1] = self.delimiter.join([header, *new_columns]) + ending
        if not lines[-1].endswith(("\r", "\n")):
            lines.append(ending)
        row = io.StringIO()
        writer = csv.writer(row, delimiter=self.delimiter, lineterminator=ending)
        writer.writerow(cells.get(name, "") for name in (*self.header, *new_columns))
        return "".join(lines) + row.getvalue()


def _split(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    """Give the cells of each row that has any, by the line on which it ends."""
    lines = io.StringIO(text.removeprefix("\ufeff") + "\n\n", newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            rows[reader.line_num] = [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}, is not CSV: {error}.") from None
    return {line: cells for line, cells in rows.items() if any(cells)}


def _as_header(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]


def _under(header: list[str], cells: list[str], where: str) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise UsageError(
            f"{where}, has {len(cells)} cells under a header of {len(header)}. "
            "Is a comma inside a cell not quoted?"
        )
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def decimal_mark(numbers: Iterable[str]) -> str:
    """Find a file's decimal mark: a comma if any number can only be read so, or else a point."""
    for cell in numbers:
        if _DECIMAL_COMMA.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell):
            return ","
    return "."


def parse_number(cell: str, mark: str) -> float:
    """Read a number. Thousands separators are refused, since 1,234 and 1.234 are ambiguous."""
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

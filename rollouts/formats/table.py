"""Sightings as a tidy CSV file: one row per step and object."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from rollouts.edges import edge_name, get_edge
from rollouts.storage.files import replacing
from rollouts.storage.steps import Rollouts
from rollouts.supplied import Units

ATTRIBUTES = (
    *("height", "width", "row_velocity", "col_velocity"),
    *("fill", "row_lean", "col_lean", "slant", "red", "green", "blue", "value"),
)
"""What the table says of an object beside its place. The first four are lengths."""


class Whereabouts(NamedTuple):
    """Where in the world one step's frame lies."""

    room: int
    view_row: int
    view_col: int
    """With `view_row`, the place of the frame's first pixel in that room, in pixels."""


COLUMNS = (
    *("step", "game", "object", "row", "col", "present", "confidence"),
    *("class", "action", "reward", "lives", "edge", "option"),
    *ATTRIBUTES,
    *Whereabouts._fields,
)


class TableWriter:
    """Writes the table a step at a time. `writing_table` makes one."""

    def __init__(
        self, file: TextIO, classes: Mapping[str, str], rollouts: Rollouts, units: Units
    ) -> None:
        self._file, self._classes, self._units = file, list(classes.items()), units
        self._steps = _step_cells(rollouts)
        self._last = np.full((len(classes), 3 + len(ATTRIBUTES)), np.nan)
        self._cells = [("", "")] * len(classes)
        """Each object's text before and after that of the step's outcome."""
        file.write(",".join(COLUMNS) + "\n")

    def add(
        self,
        positions: np.ndarray,
        confidences: np.ndarray,
        attributes: np.ndarray,
        whereabouts: Whereabouts | None,
    ) -> None:
        """Write a step: (names, 2) positions, (names,) confidences and (names, ATTRIBUTES) values,
        in pixels. A NaN leaves its cell empty, and so do unknown `whereabouts`."""
        units = self._units
        lengths = np.column_stack([units.from_pixels(positions), attributes[:, :4] / units.scale])
        others = np.column_stack([attributes[:, 4:], confidences])
        now = np.column_stack([lengths.round(units.decimals), others.round(4)])
        now[np.isnan(now)] = np.inf  # which, unlike NaN, equals itself
        for index in np.flatnonzero((now != self._last).any(axis=1)).tolist():
            name, its_class = self._classes[index]
            row, col, *values, confidence = now[index].tolist()
            place = ",,0" if row == np.inf else f"{row},{col},1"
            described = ",".join("" if value == np.inf else f"{value + 0:.10g}" for value in values)
            self._cells[index] = f'"{name}",{place},{confidence},"{its_class}"', described
        self._last = now
        (step, outcome), end = next(self._steps), ",".join(map(str, whereabouts or ("", "", "")))
        self._file.write("".join([f"{step},{a},{outcome},{b},{end}\n" for a, b in self._cells]))


@contextmanager
def writing_table(
    path: Path, classes: Mapping[str, str], rollouts: Rollouts, units: Units
) -> Iterator[TableWriter]:
    """Give a writer whose rows become the table at `path`. `classes` has each name's class."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield TableWriter(file, classes, rollouts, units)


def _step_cells(rollouts: Rollouts) -> Iterator[tuple[str, str]]:
    """For each step, give the text of its number and game, and that of its outcome."""
    game = -1
    for t, running in enumerate(rollouts.options()):
        game += int(rollouts.starts[t])
        edge, option = running or ("", -1)
        edge = f'"{edge_name(*get_edge(edge))}"' if edge else ""  # checked, so it is no formula
        outcome = f"{rollouts.actions[t]},{rollouts.rewards[t]},{rollouts.lives[t]}"
        yield f"{t},{game}", f"{outcome},{edge},{option if option >= 0 else ''}"

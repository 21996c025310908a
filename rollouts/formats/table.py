"""Sightings as a tidy CSV file: one row per step and object."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rollouts.edges import edge_name, get_edge
from rollouts.storage.files import replacing
from rollouts.storage.steps import Rollouts
from rollouts.supplied import Units

COLUMNS = (
    *("step", "game", "object", "row", "col", "present", "confidence"),
    *("class", "action", "reward", "lives", "edge", "option"),
)


@contextmanager
def writing_table(
    path: Path, classes: Mapping[str, str], rollouts: Rollouts, units: Units
) -> Iterator[Callable[[np.ndarray, np.ndarray], None]]:
    """Give a function that takes each step's (names, 2) positions and (names,) confidences.

    `classes` has each name's class. A position is NaN where the object is absent, and its cells
    are then left empty.
    """
    names, steps = list(classes), _step_cells(rollouts)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(COLUMNS) + "\n")
        last, cells = np.full((len(names), 3), np.nan), [""] * len(names)

        def add(positions: np.ndarray, confidences: np.ndarray) -> None:
            places = units.from_pixels(positions).round(units.decimals)
            now = np.column_stack([places, confidences.round(4)])
            now[np.isnan(now)] = np.inf  # which, unlike NaN, equals itself
            for index in np.flatnonzero((now != last).any(axis=1)).tolist():
                name, (row, col, confidence) = names[index], now[index].tolist()
                place = ",,0" if row == np.inf else f"{row},{col},1"
                cells[index] = f'"{name}",{place},{confidence},"{classes[name]}"'
            last[:] = now
            before, after = next(steps)
            if cells:
                file.write(before + (after + before).join(cells) + after)

        yield add


def _step_cells(rollouts: Rollouts) -> Iterator[tuple[str, str]]:
    """For each step, give the text before an object's cells and the text after them."""
    game = -1
    for t, running in enumerate(rollouts.options()):
        game += int(rollouts.starts[t])
        edge, option = running or ("", -1)
        edge = f'"{edge_name(*get_edge(edge))}"' if edge else ""  # checked, so it is no formula
        outcome = f"{rollouts.actions[t]},{rollouts.rewards[t]},{rollouts.lives[t]}"
        yield f"{t},{game},", f",{outcome},{edge},{option if option >= 0 else ''}\n"

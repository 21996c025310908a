"""Sightings as a tidy CSV file: one row per step and object."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rollouts.storage.files import replacing

COLUMNS = ("step", "game", "object", "row", "col", "present", "confidence")


@contextmanager
def writing_table(
    path: Path, names: Sequence[str]
) -> Iterator[Callable[[int, int, np.ndarray, np.ndarray], None]]:
    """Give a function of a step, its game, (names, 2) positions and (names,) confidences.

    A position is NaN where the object is absent, and its cells are then left empty.
    """
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(COLUMNS) + "\n")
        last, cells = np.full((len(names), 3), np.nan), [""] * len(names)

        def add(step: int, game: int, positions: np.ndarray, confidences: np.ndarray) -> None:
            now = np.column_stack([positions.round(2), confidences.round(4)])
            now[np.isnan(now)] = np.inf  # which, unlike NaN, equals itself
            for index in np.flatnonzero((now != last).any(axis=1)).tolist():
                row, col, confidence = now[index].tolist()
                place = ",,0" if row == np.inf else f"{row},{col},1"
                cells[index] = f'"{names[index]}",{place},{confidence}\n'
            last[:] = now
            file.write(f"{step},{game},".join(["", *cells]))

        yield add

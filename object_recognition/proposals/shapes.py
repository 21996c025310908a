"""Shapes, which a drawn sprite repeats exactly in whatever colours. They make two labels one."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

MAX_SHAPES = 24
"""The most shapes that are kept for a label, the commonest first."""
MAX_FILL, MIN_AREA = 0.9, 12
"""A shape tells a class if it fills less of its box, and has at least so many pixels. A plain box
or a speck could be anything."""
MIN_OVERLAP = 250
"""Two labels are of one class if so many of 1,000 sightings of each show the same shapes."""


def signatures(instances: np.ndarray) -> np.ndarray:
    """An int64 (n,) number for each instance's size and pose, which its mirror image shares."""
    numbers = instances["height"].astype(np.int64)
    fill, row_lean, col_lean = (instances[name] for name in ("fill", "row_lean", "col_lean"))
    for value in (instances["width"], 255 * fill, 500 * row_lean + 256, 500 * np.abs(col_lean)):
        numbers = numbers << 12 | np.round(value).astype(np.int64)
    return numbers


def has_telling_shape(instances: np.ndarray) -> np.ndarray:
    """bool (n,): which instances are neither a plain box nor a speck."""
    areas = instances["fill"] * instances["height"] * instances["width"]
    return np.asarray((instances["fill"] < MAX_FILL) & (areas >= MIN_AREA))


def with_new_labels(table: np.ndarray, instances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Add to a table of shapes the labels that it lacks, from (n,) instances and their labels.

    A row of the table has a label, a signature, and how many of 1,000 sightings show it.
    """
    rows = table.tolist()
    for label in np.setdiff1d(labels[labels >= 0], table[:, 0]).tolist():
        members = instances[labels == label]
        telling = members[has_telling_shape(members)]
        shapes, counts = np.unique(signatures(telling), return_counts=True)
        for index in np.argsort(-counts, kind="stable")[:MAX_SHAPES]:
            rows.append([label, shapes[index], 1000 * counts[index] // len(members)])
    return np.array(rows, np.int64).reshape(-1, 3)


def older_labels(
    table: np.ndarray, settled: Collection[int], apart: Collection[int]
) -> dict[int, int]:
    """For each label that is not `settled`, an earlier one with the same shapes, if there is any.

    No label is given one of those that stay `apart`.
    """
    shapes: dict[int, dict[int, int]] = defaultdict(dict)
    for label, shape, share in table.tolist():
        shapes[label][shape] = max(share, shapes[label].get(shape, 0))
    older: dict[int, int] = {}
    earlier = [label for label in sorted(shapes) if label in settled and label not in apart]
    for label in sorted(shapes.keys() - set(settled)):
        own = shapes[label]
        overlaps = [sum(min(own[s], shapes[other].get(s, 0)) for s in own) for other in earlier]
        if max(overlaps, default=0) >= MIN_OVERLAP:
            best = earlier[int(np.argmax(overlaps))]
            older[label] = older.get(best, best)
        earlier.append(label)
    return older


def relabelled(labels: np.ndarray, changes: Mapping[int, int]) -> np.ndarray:
    """A copy of (n,) labels, with each key of `changes` replaced by its value."""
    changed = labels.copy()
    for label, new in changes.items():
        changed[labels == label] = new
    return changed

"""Finding gauges in the display: bars that grow from a fixed end, and rows of alike icons."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from object_recognition.detectors.gauge import Gauge
from object_recognition.proposals.shapes import signatures
from object_recognition.proposals.sightings import MIN_REST_STEPS, crowds_of
from object_recognition.proposals.survey import Survey
from rollouts.scenes import DISPLAY, positions_of, sizes_of
from rollouts.storage.steps import Rollouts

MIN_LENGTHS = 5
"""The fewest lengths in which a bar must be seen."""
MIN_AGREEMENT = 0.9
"""The share of its steps in which a counter's icons must fill its places from one end, and have
them to themselves. The zeros of a score share theirs with other digits."""


def find_gauges(found: Survey, rollouts: Rollouts, known: Collection[Gauge]) -> list[Gauge]:
    """The gauges that a survey of the rollouts shows, less any in line with a `known` one."""
    is_shown = found.labels == DISPLAY
    shown, steps = found.seen.instances[is_shown], found.steps[found.seen.steps[is_shown]]
    gauges = list(known)
    for axis in (1, 0):
        for gauge in (*_bars(shown, axis), *_counters(shown, steps, axis, rollouts)):
            if not any(_overlap(gauge, other, axis) for other in gauges):
                gauges.append(gauge)
    return gauges[len(known) :]


def _bars(shown: np.ndarray, axis: int) -> Iterator[Gauge]:
    """The bars along an axis among `INSTANCE` (n,) sightings, the most seen first."""
    boxes = shown[shown["fill"] == 1]
    middles, sizes = positions_of(boxes), sizes_of(boxes)
    lengths, across = sizes[:, axis], (middles[:, 1 - axis], sizes[:, 1 - axis])
    for direction in (1, -1):
        ends = middles[:, axis] - direction * (lengths - 1) / 2
        for rows in _groups(ends, *across, boxes["red"], boxes["green"], boxes["blue"]):
            thickness = int(sizes[rows[0], 1 - axis])
            if len(np.unique(lengths[rows])) >= MIN_LENGTHS and lengths[rows].max() > 2 * thickness:
                yield Gauge(
                    _pair(ends[rows[0]], middles[rows[0], 1 - axis], axis),
                    _pair(direction, 0, axis),
                    boxes[["red", "green", "blue"]][rows[0]].tolist(),
                    _pair(1, thickness, axis),
                )


def _counters(
    shown: np.ndarray, steps: np.ndarray, axis: int, rollouts: Rollouts
) -> Iterator[Gauge]:
    """The rows of icons along an axis among `INSTANCE` (n,) sightings in (n,) steps."""
    middles, sizes = positions_of(shown), sizes_of(shown)
    for rows, direction in product(_groups(middles[:, 1 - axis], signatures(shown)), (1, -1)):
        places, size = direction * middles[rows, axis], sizes[rows[0]]
        pitches = np.unique(np.diff(np.unique(places)))
        if len(pitches) != 1 or not max(size[axis], 2) <= pitches[0] <= 4 * size[axis]:
            continue
        crowds, counts = crowds_of(steps[rows])
        is_outside = np.bincount(crowds, places >= places.min() + counts * pitches[0]) > 0
        first = rows[places.argmin()]
        at_first = (np.abs(middles - middles[first]) <= size / 2).all(axis=1)
        is_icon = (shown["fill"][at_first] == shown["fill"][first]).mean() >= MIN_AGREEMENT
        if is_icon and len(np.unique(counts)) > 1 and 1 - is_outside.mean() >= MIN_AGREEMENT:
            (frame,) = rollouts.frames_at(steps[[first]])
            origin, colour = _telling_pixel(frame, shown[first])
            pitch = _pair(direction * pitches[0], 0, axis)
            yield Gauge(origin, pitch, colour, (int(size[0]), int(size[1])))


def _telling_pixel(
    frame: np.ndarray, icon: np.void
) -> tuple[tuple[int, int], tuple[int, int, int]]:
    """The place and the colour of the pixel of an icon that is most like its mean colour."""
    height, width, mean = icon["height"], icon["width"], [icon[c] for c in ("red", "green", "blue")]
    top, left = round(icon["row"] - (height - 1) / 2), round(icon["col"] - (width - 1) / 2)
    box = frame[top : top + height, left : left + width].astype(int) + np.zeros(3, int)
    row, col = divmod(int(np.abs(box - mean).sum(axis=2).argmin()), box.shape[1])
    return (top + row, left + col), tuple(box[row, col].tolist())


def _groups(*columns: np.ndarray) -> list[np.ndarray]:
    """The indices of the rows that agree in all (n,) columns; the largest group first, and no small
    ones."""
    crowds = crowds_of(*columns)[0]
    sizes = np.bincount(crowds)
    largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= 2 * MIN_REST_STEPS)]
    return [np.flatnonzero(crowds == crowd) for crowd in largest]


def _pair(along: float, across: float, axis: int) -> tuple[int, int]:
    return (int(across), int(along)) if axis else (int(along), int(across))


def _overlap(gauge: Gauge, other: Gauge, axis: int) -> bool:
    """Whether two gauges lie in one line along an axis, and have one colour or are both bars. The
    second of two bars is then the empty part of the first."""
    is_in_line = abs(gauge.origin[1 - axis] - other.origin[1 - axis]) < gauge.size[1 - axis]
    return is_in_line and (gauge.colour == other.colour or (gauge.is_bar and other.is_bar))

"""Finding gauges in the display: bars that grow from a fixed end, and rows of alike icons."""

from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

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
"""The share of its steps in which a gauge must read what was seen of it. A counter's icons must as
often fill its places from one end, and have them to themselves."""
MAX_PITCH = 4
"""The greatest distance from one icon of a counter to the next, in longer sides of an icon."""
CHECKED_STEPS = 20
"""The number of frames on which a candidate is tried."""


class _Candidate(NamedTuple):
    """What may be a gauge, with the value that was seen in each of (n,) steps of the rollouts."""

    gauge: Gauge
    steps: np.ndarray
    values: np.ndarray


def find_gauges(found: Survey, rollouts: Rollouts, known: Collection[Gauge]) -> list[Gauge]:
    """The gauges that a survey of the rollouts shows, less any in line with a `known` one."""
    is_shown = _is_display(found)
    shown, steps = found.seen.instances[is_shown], found.steps[found.seen.steps[is_shown]]
    gauges = list(known)
    for axis in (1, 0):
        for candidate in (*_bars(shown, steps, axis), *_counters(shown, steps, axis, rollouts)):
            is_new = not any(_overlap(candidate.gauge, other, axis) for other in gauges)
            if is_new and _reads_true(candidate, rollouts, found.segmenter.slack):
                gauges.append(candidate.gauge)
    return gauges[len(known) :]


def _is_display(found: Survey) -> np.ndarray:
    """bool (S,): the sightings of the display, and those of no class that lie well beyond all
    travel. A deep display reaches further in than the margins that the classifier allows it."""
    seen, is_display = found.seen, found.labels == DISPLAY
    travelled = seen.positions[seen.keeps_moving & (found.labels >= 0)]
    if not len(travelled):
        return is_display
    least, most = np.quantile(travelled, [0.003, 0.997], axis=0)  # a wipe may travel anywhere
    gaps = np.maximum(least - seen.positions, seen.positions - most).max(axis=1)
    return np.asarray(is_display | ((gaps > seen.min_span) & (found.labels < 0)))


def _reads_true(candidate: _Candidate, rollouts: Rollouts, tolerance: int) -> bool:
    """Whether a gauge reads the values that were seen in a sample of steps, and two or more."""
    gauge, steps, values = candidate
    by_value = np.argsort(values, kind="stable")
    sample = by_value[np.linspace(0, len(steps) - 1, CHECKED_STEPS).astype(int)]
    sample = sample[np.unique(steps[sample], return_index=True)[1]]  # one a step, in order
    read = [gauge.value(frame, tolerance) for frame in rollouts.frames_at(steps[sample])]
    agreed = values[sample][read == values[sample]]
    return len(set(agreed)) > 1 and len(agreed) >= MIN_AGREEMENT * len(sample)


def _bars(shown: np.ndarray, steps: np.ndarray, axis: int) -> Iterator[_Candidate]:
    """The bars along an axis among `INSTANCE` (n,) sightings in (n,) steps, the most seen first."""
    boxes, steps = shown[shown["fill"] == 1], steps[shown["fill"] == 1]
    middles, sizes = positions_of(boxes), sizes_of(boxes)
    lengths, across = sizes[:, axis], (middles[:, 1 - axis], sizes[:, 1 - axis])
    for direction in (1, -1):
        ends = middles[:, axis] - direction * (lengths - 1) / 2
        for rows in _groups(ends, *across, boxes["red"], boxes["green"], boxes["blue"]):
            thickness = int(sizes[rows[0], 1 - axis])
            if len(np.unique(lengths[rows])) >= MIN_LENGTHS and lengths[rows].max() > 2 * thickness:
                gauge = Gauge(
                    _pair(ends[rows[0]], middles[rows[0], 1 - axis], axis),
                    _pair(direction, 0, axis),
                    boxes[["red", "green", "blue"]][rows[0]].tolist(),
                    _pair(1, thickness, axis),
                )
                # A box may stay as it was while its bar shrinks, so only a new length is sure.
                sure = rows[np.diff(lengths[rows], prepend=0) != 0]
                yield _Candidate(gauge, steps[sure], lengths[sure])


def _counters(
    shown: np.ndarray, steps: np.ndarray, axis: int, rollouts: Rollouts
) -> Iterator[_Candidate]:
    """The rows of icons along an axis among `INSTANCE` (n,) sightings in (n,) steps."""
    middles, sizes = positions_of(shown), sizes_of(shown)
    for icons, direction in product(_groups(middles[:, 1 - axis], signatures(shown)), (1, -1)):
        places, size = direction * middles[icons, axis], sizes[icons[0]]
        pitches = np.unique(np.diff(np.unique(places)))
        if len(pitches) != 1 or not max(size[axis], 2) <= pitches[0] <= MAX_PITCH * size.max():
            continue
        first = icons[places.argmin()]
        rows = np.union1d(icons, _joined_icons(shown, first, pitches[0], axis))
        extra = sizes[rows, axis] - size[axis]
        lasts = direction * middles[rows, axis] + extra / 2  # of the icons in each sighting
        crowds = crowds_of(steps[rows])[0]
        counts = np.bincount(crowds, 1 + extra / pitches[0])[crowds]
        has_gap = np.bincount(crowds, lasts >= places.min() + counts * pitches[0]) > 0
        if len(np.unique(counts)) == 1 or 1 - has_gap.mean() < MIN_AGREEMENT:
            continue
        intruders = _intruders(middles, sizes, rows, pitches[0], axis)
        if 1 - np.isin(steps[rows], steps[intruders]).mean() >= MIN_AGREEMENT:
            (frame,) = rollouts.frames_at(steps[[first]])
            origin, colour = _telling_pixel(frame, shown[first])
            pitch = _pair(direction * pitches[0], 0, axis)
            gauge = Gauge(origin, pitch, colour, (int(size[0]), int(size[1])))
            yield _Candidate(gauge, steps[rows], counts)


def _joined_icons(shown: np.ndarray, icon: int, pitch: float, axis: int) -> np.ndarray:
    """The indices of those of `INSTANCE` (n,) sightings that are several icons like one of them, so
    close together that they were seen as one thing."""
    offsets, extra = (of(shown) - of(shown[icon]) for of in (positions_of, sizes_of))
    is_joined = (offsets[:, 1 - axis] == 0) & (extra[:, 1 - axis] == 0) & (extra[:, axis] > 0)
    is_joined &= extra[:, axis] % pitch == 0
    is_joined &= (offsets[:, axis] - extra[:, axis] / 2) % pitch == 0
    for channel in ("red", "green", "blue"):
        is_joined &= shown[channel] == shown[channel][icon]
    return np.flatnonzero(is_joined)


def _intruders(
    middles: np.ndarray, sizes: np.ndarray, icons: np.ndarray, pitch: float, axis: int
) -> np.ndarray:
    """bool (n,): the other things in a row of icons, or next to it, that are as thick as those.

    The zeros of a score are such a row, and the other digits intrude. `middles` and `sizes` are
    (n, 2), and `icons` has indices of them.
    """
    places, across = middles[icons, axis], 1 - axis
    gaps = np.abs(middles[:, axis] - middles[:, axis].clip(places.min(), places.max()))
    is_other = gaps <= 1.25 * pitch
    is_other &= np.abs(middles[:, across] - middles[icons[0], across]) <= 1
    is_other &= np.abs(sizes[:, across] - sizes[icons[0], across]) <= 1
    is_other[icons] = False
    return np.asarray(is_other)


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

"""Numbering the instances of each named class, so that each has a column in states and dumps."""

from collections.abc import Mapping, Sequence

import numpy as np

from object_recognition.catalogue import ObjectClass
from object_recognition.detectors.sprite_at import sprite_at
from rollouts.scenes import fixed_points
from rollouts.util.compiled import compiled


class Numbering:
    """Gives the instances of named classes their numbers, which each keeps while it is followed.

    A new one takes the free number that was last seen nearest, counting round the frame's edges.
    A class may also hold single objects that focus models follow, which get no number. `singles`
    has their indices among all single objects, by the name of the class.
    """

    def __init__(
        self,
        classes: Mapping[str, ObjectClass],
        frame_size: tuple[int, ...],
        singles: Mapping[str, Sequence[int]],
    ) -> None:
        self._frame_size = np.array(frame_size, float)
        self._owners = np.repeat(np.arange(len(classes)), [c.count for c in classes.values()])
        highest = max(label for known in classes.values() for label in known.labels)
        self._class_of_label = np.full(highest + 1, -1)
        rows = []
        for number, (name, known) in enumerate(classes.items()):
            self._class_of_label[list(known.labels)] = number
            rows += [(index, number, *known.size) for index in singles.get(name, ())]
        self._singles = np.array(rows, int).reshape(-1, 4)
        """For each single object within a class: its index, the class, its height and its width."""
        self.dropped = 0
        """The sightings so far for which their class had no number left."""
        self.reset()

    def reset(self) -> None:
        """Free every number, and forget where it was last seen."""
        self._identities = np.full(len(self._owners), -1)
        self._last = np.full((len(self._owners), 2), np.nan)

    def __call__(self, instances: np.ndarray, singles: np.ndarray) -> np.ndarray:
        """The (numbers, 2) position of the instance that has each number, given those of the single
        objects as (singles, 2). Both are NaN where absent."""
        found = np.full(self._last.shape, np.nan)
        classes = _classes(instances, self._class_of_label, self._singles, singles)
        self.dropped += _number(
            *(instances, fixed_points(instances), classes, self._owners),
            *(self._identities, self._last, self._frame_size, found),
        )
        return found


@compiled
def _classes(
    instances: np.ndarray, class_of_label: np.ndarray, singles: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The (n,) class of each instance in sight. It is -1 for the sprite of each of the (k, 4)
    `Numbering._singles`, given the `places` of all single objects."""
    classes = np.full(len(instances), -1)
    for index, one in enumerate(instances):
        if 0 <= one["label"] < len(class_of_label) and not one["unseen"]:
            classes[index] = class_of_label[one["label"]]
    for single, number, height, width in singles:
        alike, (row, col) = np.flatnonzero(classes == number), places[single]
        sprite = sprite_at(instances[alike], row, col, height, width, True)
        if sprite >= 0:
            classes[alike[sprite]] = -1
    return classes


@compiled
def _number(
    instances: np.ndarray,
    positions: np.ndarray,
    classes: np.ndarray,
    owners: np.ndarray,
    identities: np.ndarray,
    last: np.ndarray,
    frame_size: np.ndarray,
    found: np.ndarray,
) -> int:
    numbers = np.full(len(instances), -1)
    held = np.zeros(len(owners), np.bool_)
    dropped = 0
    for index, one in enumerate(instances):
        if classes[index] < 0:
            continue
        for number in range(len(owners)):
            if identities[number] == one["identity"] and owners[number] == classes[index]:
                numbers[index], held[number] = number, True
    for index in range(len(instances)):
        if classes[index] >= 0 and numbers[index] < 0:
            least = np.inf
            for number in range(len(owners)):
                if owners[number] == classes[index] and not held[number]:
                    distance = _distance(positions[index], last[number], frame_size)
                    if distance < least:
                        numbers[index], least = number, distance
            dropped += numbers[index] < 0
        if numbers[index] >= 0:
            number = numbers[index]
            identities[number], held[number] = instances[index]["identity"], True
            for axis in range(2):
                found[number, axis] = last[number, axis] = positions[index, axis]
    return dropped


@compiled
def _distance(position: np.ndarray, last: np.ndarray, frame_size: np.ndarray) -> float:
    if np.isnan(last[0]):  # a number that was never used
        return frame_size[0] + frame_size[1]
    rows, cols = abs(position[0] - last[0]), abs(position[1] - last[1])
    return min(rows, frame_size[0] - rows) + min(cols, frame_size[1] - cols)

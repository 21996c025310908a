"""What each named object looks like in one frame, for the table of a dump."""

import numpy as np

from object_recognition.detectors.sprite_at import sprite_at
from object_recognition.objects import Objects
from object_recognition.tracker import Tracker
from rollouts.formats.table import ATTRIBUTES
from rollouts.scenes import INSTANCE
from rollouts.util.compiled import compiled

_SIZE, _VELOCITY, _POSE, _COLOUR, _VALUE = map(
    ATTRIBUTES.index, ("height", "row_velocity", "fill", "red", "value")
)


class Describer:
    """Gives the `ATTRIBUTES` of a tracker's objects, frame after frame.

    An object takes them from the instance at its place. Where there is none, as for a brick in a
    wall, it has its usual size and colour, and no pose.
    """

    def __init__(self, tracker: Tracker) -> None:
        objects, self._tracker = tracker.objects, tracker
        classes = [objects.class_names[name] for name in tracker.names]
        self._usual = _usual_attributes(objects, classes)
        self._is_sprite = np.array(
            [c not in {*objects.grids, *objects.gauges} for c in classes], bool
        )
        self._is_numbered = np.array([name in objects.classes for name in classes], bool)
        self._gauges = {tracker.names.index(name): gauge for name, gauge in objects.gauges.items()}
        self._last = np.full((len(classes), 3), np.nan)

    def __call__(self, positions: np.ndarray, is_start: bool) -> np.ndarray:
        """The (names, ATTRIBUTES) values, given the (names, 2) positions that the tracker has just
        found. What is not known is NaN."""
        tracker, attributes = self._tracker, self._usual.copy()
        instances = tracker.instances if tracker.labels_instances else np.zeros(0, INSTANCE)
        identities = _copy_instances(
            instances, positions, self._is_sprite, self._is_numbered, attributes
        )
        now = np.column_stack([positions, np.where(self._is_numbered, identities, 0)])
        goes_on = (now[:, 2] == self._last[:, 2]) & (not is_start)
        attributes[goes_on, _VELOCITY : _VELOCITY + 2] = (now - self._last)[goes_on, :2]
        self._last = now
        for index, gauge in self._gauges.items():
            attributes[index, _VALUE] = gauge.value_at(positions[index])
        if tracker.objects.supply:  # whose poses and colours are made up
            attributes[:, _POSE:] = np.nan
        attributes[np.isnan(positions[:, 0])] = np.nan
        return attributes


def _usual_attributes(objects: Objects, classes: list[str]) -> np.ndarray:
    """The (n, ATTRIBUTES) size and colour of n objects, given the name of each one's class."""
    usual, sizes = np.full((len(classes), len(ATTRIBUTES)), np.nan), objects.sizes
    colours = {name: each.colour for name, each in objects.all_classes.items()}
    colours |= {name: gauge.colour for name, gauge in objects.gauges.items()}
    for row, name in zip(usual, classes, strict=True):
        row[_SIZE : _SIZE + 2] = sizes[name]
        row[_COLOUR : _COLOUR + 3] = colours.get(name, np.nan)
    for name, tiles in objects.grids.items():
        if not tiles.are_supplied:
            usual[np.equal(classes, name), _COLOUR : _COLOUR + 3] = tiles.colours
    return usual


@compiled
def _copy_instances(
    instances: np.ndarray,
    positions: np.ndarray,
    wanted: np.ndarray,
    is_numbered: np.ndarray,
    attributes: np.ndarray,
) -> np.ndarray:
    """Give each `wanted` object the attributes of its sprite. Returns the (names,) identities of
    those, or -1. An object that `is_numbered` has exactly the place of its sprite."""
    identities = np.full(len(positions), -1)
    for index, row in enumerate(attributes):
        if not wanted[index] or np.isnan(positions[index, 0]):
            continue
        place, size = positions[index], row[_SIZE:]
        best = sprite_at(instances, place[0], place[1], size[0], size[1], not is_numbered[index])
        if best >= 0:
            one = instances[best]
            identities[index] = one["identity"]
            row[_SIZE], row[_SIZE + 1] = one["height"], one["width"]
            row[_POSE], row[_POSE + 1] = one["fill"], one["row_lean"]
            row[_POSE + 2], row[_POSE + 3] = one["col_lean"], one["slant"]
            row[_COLOUR], row[_COLOUR + 1], row[_COLOUR + 2] = one["red"], one["green"], one["blue"]
    return identities

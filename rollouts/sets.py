"""The state form `set`: the instances that matter most, as seen from one object."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rollouts.edges import ACTION
from rollouts.relevance import most_relevant
from rollouts.scenes import INSTANCE, SETTLED, Scenes
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled

SET_SIZE = 16
"""The instances in a set, besides the object that it is seen from."""
SET_COLUMNS = (
    *("present", "row", "col", "row_velocity", "col_velocity", "height", "width"),
    *("fill", "row_lean", "col_lean", "slant", "red", "green", "blue", "label", "still", "unseen"),
)
"""The columns that describe each instance of a set. The first instance's position is in the frame,
and the others' are relative to it."""
WIDTH = len(SET_COLUMNS)


def relative_sets(tracks: Tracks, name: str) -> np.ndarray:
    """The set of instances around the object `name`, as float32 (N, (1 + SET_SIZE) * WIDTH).

    `Action` stands for the scenes' anchor, which is the player.
    """
    if not tracks.scenes and name == ACTION and tracks.names:
        name = tracks.names[0]
    scenes = tracks.scenes or scenes_of_positions(tracks)
    if name == ACTION:
        return scene_part(scenes, "set")
    sets = np.zeros((len(tracks), 1 + SET_SIZE, WIDTH), np.float32)
    present = tracks.attribute(name)
    positions = tracks.position(name).copy()
    _describe_around(scenes.instances, positions, present != 0, scenes.has_quotas, sets)
    return sets.reshape(len(tracks), -1)


def scene_part(scenes: Scenes, form: str) -> np.ndarray:
    """The (N, columns) values of a state form: the anchor's "set", "surroundings" or "camera"."""
    if form != "set":
        return getattr(scenes, form).reshape(len(scenes.camera), -1)
    sets = np.zeros((len(scenes.camera), 1 + SET_SIZE, WIDTH), np.float32)
    _describe_anchored(scenes.instances, scenes.has_quotas, sets)
    return sets.reshape(len(sets), -1)


def scenes_of_positions(
    tracks: Tracks, appearances: Mapping[str, Mapping[str, int]] | None = None
) -> Scenes:
    """Build scenes from tracks that hold only positions. The first object is the anchor.

    Objects are of one class if their names differ only in a last number. Each takes the fields that
    `appearances` has under its name or its class's, and otherwise is one pixel of no colour.
    """
    classes, appearances = [re.sub(r"\d+$", "", name) for name in tracks.names], appearances or {}
    instances = np.zeros((len(tracks), max(len(classes), 1)), INSTANCE)
    for column, (name, shared) in enumerate(zip(tracks.names, classes, strict=True)):
        pixel = {"height": 1, "width": 1, "label": classes.index(shared)}
        appearance = appearances.get(name) or appearances.get(shared) or pixel
        instances[:, [column]] = tracks.as_instances(
            np.array([column]),
            identity=column,
            fill=1,
            age=SETTLED,
            unseen=tracks.attributes[:, [column]] == 0,
            **appearance,
        )
    moves = (instances["row_velocity"] != 0) | (instances["col_velocity"] != 0)
    instances["still"] = np.where(moves, 0, instances["age"])
    instances["height"][:, 1:][instances["unseen"][:, 1:] != 0] = 0
    # Stored edges may read sets from tracks that have no scenes, and these chose by quotas.
    return replace(Scenes.empty(len(tracks), has_quotas=True), instances=instances)


@compiled
def _describe_anchored(instances: np.ndarray, has_quotas: bool, sets: np.ndarray) -> None:
    for t in range(len(instances)):
        _describe(instances[t, 0], instances[t, 1:], has_quotas, sets[t])


@compiled
def _describe_around(
    instances: np.ndarray,
    positions: np.ndarray,
    present: np.ndarray,
    has_quotas: bool,
    sets: np.ndarray,
) -> None:
    for t in range(len(instances)):
        others, anchor = instances[t].copy(), np.zeros(1, INSTANCE)
        found, least = -1, np.inf
        for index, one in enumerate(others):
            rows, cols = abs(one["row"] - positions[t, 0]), abs(one["col"] - positions[t, 1])
            if 2 * rows < one["height"] and 2 * cols < one["width"] and rows + cols < least:
                found, least = index, rows + cols
        if found >= 0 and present[t]:
            anchor[0] = others[found]
            others[found]["height"] = 0
        anchor[0]["row"], anchor[0]["col"] = positions[t, 0], positions[t, 1]
        anchor[0]["unseen"] = not present[t]
        _describe(anchor[0], others, has_quotas, sets[t])


@compiled
def _describe(anchor: np.void, others: np.ndarray, has_quotas: bool, table: np.ndarray) -> None:
    _fill(table[0], anchor, 0.0, 0.0)
    table[0, 0] = anchor["unseen"] == 0
    for row, index in enumerate(most_relevant(others, anchor, SET_SIZE, has_quotas)):
        _fill(table[1 + row], others[index], anchor["row"], anchor["col"])


@compiled
def _fill(row: np.ndarray, one: np.void, from_row: float, from_col: float) -> None:
    """Describe one instance in a row of a set, in the order of `SET_COLUMNS`."""
    row[0], row[1], row[2] = 1, one["row"] - from_row, one["col"] - from_col
    row[3], row[4] = one["row_velocity"], one["col_velocity"]
    row[5], row[6] = one["height"], one["width"]
    row[7], row[8], row[9], row[10] = one["fill"], one["row_lean"], one["col_lean"], one["slant"]
    row[11], row[12], row[13], row[14] = one["red"], one["green"], one["blue"], one["label"]
    row[15], row[16] = min(one["still"], SETTLED), min(one["unseen"], SETTLED)

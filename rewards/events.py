"""Events: the changepoints in the presence, appearance and motion of a scene's instances.

Each table is (N, K), like `Scenes.instances`, whose first column is the player. No step looks
ahead. Stored rewards assume the thresholds of contacts and changes, so those must not change.
"""

from enum import StrEnum
from functools import cached_property

import numpy as np

from rollouts.scenes import HIDDEN, colour_gap, size_gap
from rollouts.util.compiled import compiled

MARGIN = 1.0
"""The widest gap, in pixels, between two boxes that count as touching."""
SPAN = 4
"""Steps over which two motions are compared."""
MIN_COLOUR_GAP = 32
"""The least difference, in grey levels of any channel, that is a change of colour."""
MIN_SIZE_GAP = 0.5
"""The least `size_gap` that is a change of shape."""
MIN_SPEED = 0.4
"""The least speed, in pixels a step, at which an instance counts as moving."""


class Change(StrEnum):
    """What may happen to an instance."""

    VANISHES = "vanishes"
    COLOUR = "changes colour"
    SHAPE = "changes shape"


class Events:
    """Finds events among `INSTANCE` (N, K). Every method's table of bools is (N, K) too.

    `starts`, bool (N,), marks each game's first step, and `player_size` is (2,), in pixels.
    """

    def __init__(self, instances: np.ndarray, starts: np.ndarray, player_size: np.ndarray) -> None:
        self.instances, self._player_size = instances, np.asarray(player_size, float)
        self.previous = _previous(instances, starts)
        """The column that each instance had a step before, or -1."""

    def of_class(self, labels: tuple[int, ...]) -> np.ndarray:
        """Mark the instances that have one of those labels, or had it a step before."""
        return _members(self.instances, self.previous, np.array(labels))

    def contacts(self, heads: np.ndarray, tails: np.ndarray | None = None) -> np.ndarray:
        """Mark where one of the `heads` comes to touch one of the `tails`, or else the player.

        An instance that is touching already when it first appears makes no contact.
        """
        touching = self.at_player if tails is None else _touching(self.instances, heads, tails)
        return _onsets(touching, heads, self.previous)

    @cached_property
    def at_player(self) -> np.ndarray:
        """Mark the instances that touch the player, or will within a step."""
        return _at_player(self.instances, self._player_size)

    def changes(self, change: Change) -> np.ndarray:
        """Mark the instances that undergo `change`."""
        return self._changes & (1 << list(Change).index(change)) > 0

    @cached_property
    def _changes(self) -> np.ndarray:
        return _changes(self.instances, self.previous)

    @cached_property
    def departures(self) -> np.ndarray:
        """Mark the instances that appeared at the player two steps ago, and are leaving it."""
        return _departures(self.instances, self.previous, self._player_size)

    @cached_property
    def with_player(self) -> np.ndarray:
        """Mark the instances that have moved over the last `SPAN` steps, and the player alike."""
        return _with_player(self.instances, self.previous)

    def first_after(self, causes: np.ndarray, effects: np.ndarray, within: int) -> np.ndarray:
        """Mark each instance's first effect that comes at most `within` steps after a cause."""
        return _first_after(causes, effects, self.previous, within)

    def along_tracks(self, chosen: np.ndarray) -> np.ndarray:
        """(S,): flat indices of the bool `chosen`, one instance's whole track after another."""
        cells = np.flatnonzero(chosen)
        identities = self.instances["identity"][np.divmod(cells, chosen.shape[1])]
        return cells[np.argsort(identities, kind="stable")]


@compiled
def _previous(instances: np.ndarray, starts: np.ndarray) -> np.ndarray:
    previous = np.full(instances.shape, -1, np.int16)
    for t in range(1, len(instances)):
        if starts[t]:
            continue
        for k in range(1, instances.shape[1]):
            if not instances[t, k]["height"]:
                continue
            for old in range(1, instances.shape[1]):
                before = instances[t - 1, old]
                if before["height"] and before["identity"] == instances[t, k]["identity"]:
                    previous[t, k] = old
                    break
    return previous


@compiled
def _members(instances: np.ndarray, previous: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = np.zeros(instances.shape, np.bool_)
    for t in range(len(instances)):
        for k in range(1, instances.shape[1]):
            old = previous[t, k]
            for label in labels:
                members[t, k] |= instances[t, k]["height"] > 0 and instances[t, k]["label"] == label
                members[t, k] |= old >= 0 and instances[t - 1, old]["label"] == label
    return members


@compiled
def _touch(one: np.void, other: np.void, height: float, width: float) -> bool:
    """Whether two instances touch, now or before the next step. `other` has the given size.

    Things are often removed in the very step that brings them together.
    """
    rows, cols = one["row"] - other["row"], one["col"] - other["col"]
    next_rows = rows + one["row_velocity"] - other["row_velocity"]
    next_cols = cols + one["col_velocity"] - other["col_velocity"]
    rows = 0.0 if rows * next_rows < 0 else min(abs(rows), abs(next_rows))
    cols = 0.0 if cols * next_cols < 0 else min(abs(cols), abs(next_cols))
    return (
        2 * (rows - MARGIN) <= one["height"] + height
        and 2 * (cols - MARGIN) <= one["width"] + width
    )


@compiled
def _at_player(instances: np.ndarray, size: np.ndarray) -> np.ndarray:
    touching = np.zeros(instances.shape, np.bool_)
    for t in range(len(instances)):
        player = instances[t, 0]
        if player["unseen"] > 1:
            continue
        for k in range(1, instances.shape[1]):
            one = instances[t, k]
            touching[t, k] = one["height"] > 0 and _touch(one, player, size[0], size[1])
    return touching


@compiled
def _touching(instances: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    touching = np.zeros(instances.shape, np.bool_)
    for t in range(len(instances)):
        for j in range(1, instances.shape[1]):
            tail = instances[t, j]
            if not tails[t, j] or tail["unseen"] > 1:
                continue
            for k in range(1, instances.shape[1]):
                if heads[t, k] and not tails[t, k]:
                    touching[t, k] |= _touch(instances[t, k], tail, tail["height"], tail["width"])
    return touching


@compiled
def _onsets(touching: np.ndarray, heads: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Mark touches that follow two steps apart, so that a wavering box makes only one contact."""
    onsets = np.zeros(touching.shape, np.bool_)
    for t in range(2, len(touching)):
        for k in range(touching.shape[1]):
            old = previous[t, k]
            if heads[t, k] and touching[t, k] and old >= 0:
                older = previous[t - 1, old]
                onsets[t, k] = older >= 0 and not (touching[t - 1, old] or touching[t - 2, older])
    return onsets


@compiled
def _changes(instances: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """One bit for each `Change`, in their order."""
    bits = np.zeros(instances.shape, np.uint8)
    for t in range(1, len(instances)):
        for k in range(instances.shape[1]):
            if previous[t, k] >= 0:
                one, before = instances[t, k], instances[t - 1, previous[t, k]]
                if one["unseen"] == HIDDEN:
                    bits[t, k] |= 1
                if colour_gap(one, before) >= MIN_COLOUR_GAP:
                    bits[t, k] |= 2
                if size_gap(one, before) >= MIN_SIZE_GAP:
                    bits[t, k] |= 4
    return bits


@compiled
def _departures(instances: np.ndarray, previous: np.ndarray, size: np.ndarray) -> np.ndarray:
    leaving = np.zeros(instances.shape, np.bool_)
    for t in range(2, len(instances)):
        for k in range(instances.shape[1]):
            one, old = instances[t, k], previous[t, k]
            if one["age"] != 2 or one["unseen"] or old < 0 or previous[t - 1, old] < 0:
                continue
            born, player = instances[t - 2, previous[t - 1, old]], instances[t - 2, 0]
            rows, cols = abs(born["row"] - player["row"]), abs(born["col"] - player["col"])
            speed = (abs(one["row"] - born["row"]) + abs(one["col"] - born["col"])) / 2
            gap = max(rows - (born["height"] + size[0]) / 2, cols - (born["width"] + size[1]) / 2)
            now = instances[t, 0]
            gained = abs(one["row"] - now["row"]) + abs(one["col"] - now["col"]) - rows - cols
            is_near = gap <= 2 * MARGIN + speed and not player["unseen"]
            leaving[t, k] = is_near and min(speed, gained / 2) >= 4 * MIN_SPEED
    return leaving


@compiled
def _with_player(instances: np.ndarray, previous: np.ndarray) -> np.ndarray:
    alike = np.zeros(instances.shape, np.bool_)
    for t in range(SPAN, len(instances)):
        player, was = instances[t, 0], instances[t - SPAN, 0]
        if player["unseen"] or was["unseen"]:
            continue
        for k in range(instances.shape[1]):
            old = k
            for back in range(SPAN):
                old = previous[t - back, old] if old >= 0 else -1
            if old >= 0:
                one, before = instances[t, k], instances[t - SPAN, old]
                rows, cols = one["row"] - before["row"], one["col"] - before["col"]
                apart = abs(player["row"] - was["row"] - rows)
                apart += abs(player["col"] - was["col"] - cols)
                moved = abs(rows) + abs(cols)
                alike[t, k] = moved >= SPAN * MIN_SPEED and apart <= 0.4 * moved
    return alike


@compiled
def _first_after(
    causes: np.ndarray, effects: np.ndarray, previous: np.ndarray, within: int
) -> np.ndarray:
    first, left = np.zeros(causes.shape, np.bool_), np.zeros(causes.shape, np.int16)
    for t in range(len(causes)):
        for k in range(causes.shape[1]):
            if causes[t, k]:
                left[t, k] = within + 1
            elif previous[t, k] >= 0:
                left[t, k] = max(left[t - 1, previous[t, k]] - 1, 0)
            if left[t, k] and effects[t, k]:
                first[t, k], left[t, k] = True, 0
    return first

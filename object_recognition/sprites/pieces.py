"""Common fate: a track that only ever moves or changes with a larger one is a piece of it."""

import numpy as np

from object_recognition.sprites.memory import COLOURS, MEMORY, MOVER, add_colour
from rollouts.scenes import SETTLED
from rollouts.util.compiled import compiled

MAX_SLIP = 2.0
"""Pixels a step by which the velocities of two pieces of one sprite may differ."""
MAX_MOVES = 50
"""The count of a track's moves by itself stops here."""


@compiled
def join_pieces(tracks: np.ndarray, memories: np.ndarray, max_gap: int, tolerance: int) -> None:
    """Count this step for each track that has changed in it, and join pieces to their sprites.

    A track is a piece once it has changed along with a larger one, without parting from it, in
    over twice as many steps as it has moved by itself, and in three at least. One that
    began at rest and apart from all others is never a piece, so a block stays itself while it is
    pushed.
    """
    sprites, count = np.empty(len(tracks), np.intp), 0
    for slot, one in enumerate(tracks):
        if one["height"] and not one["unseen"] and one["still"] < SETTLED:
            sprites[count] = slot
            count += 1
    for slot, piece in enumerate(tracks):
        memory, host = memories[slot], -1
        if not piece["height"] or not piece["age"] or piece["unseen"]:
            continue
        if piece["age"] == 1 and piece["still"] and not piece["blends"]:
            memory["stood_apart"] = _is_apart(slot, tracks, max_gap)
        if piece["still"]:
            continue
        for index in range(count):
            other = tracks[sprites[index]]
            may_host = piece["blends"] or not other["blends"]
            if may_host and gap_between(piece, other) <= max_gap and _is_larger(other, piece):
                host = sprites[index]
        if host < 0:
            memory["moves_alone"] = min(memory["moves_alone"] + memory["has_moved"], MAX_MOVES)
            memory["steps_along"] = 0
            continue
        memory["steps_along"] += _keeps_up(piece, tracks[host], memory["has_moved"])
        if memory["steps_along"] > 2 * memory["moves_alone"] + 2 and not memory["stood_apart"]:
            _take_in(tracks[host], piece)
            for index in range(COLOURS):
                add_colour(memories[host], memory["colours"][index], tolerance)
            memories[host]["moves_alone"] = max(memories[host]["moves_alone"], MOVER)
            memories[host]["in_map"] = False
            piece["height"], memories[slot] = 0, np.zeros(1, MEMORY)[0]


@compiled
def _is_apart(slot: int, tracks: np.ndarray, max_gap: int) -> bool:
    """Whether no other track that could be a sprite is within `max_gap` pixels of one."""
    for other_slot, other in enumerate(tracks):
        is_sprite = other_slot != slot and other["height"] and not other["blends"]
        if is_sprite and gap_between(tracks[slot], other) <= max_gap:
            return False
    return True


@compiled
def _keeps_up(piece: np.void, sprite: np.void, has_moved: bool) -> bool:
    """Whether two tracks move alike. A gauge's bar changes beside its label, or beside a second
    bar, and so a plain box must travel, as must what blends with the scenery."""
    if (max(piece["fill"], sprite["fill"]) == 1 or sprite["blends"]) and not has_moved:
        return False
    slip = abs(piece["row_velocity"] - sprite["row_velocity"])
    return slip + abs(piece["col_velocity"] - sprite["col_velocity"]) <= MAX_SLIP


@compiled
def _is_larger(a: np.void, b: np.void) -> bool:
    """Whether the box of `a` is larger than that of `b`. Of two alike, the older is."""
    area, other = np.intp(a["height"]) * a["width"], np.intp(b["height"]) * b["width"]
    return area > other or (area == other and a["identity"] < b["identity"])


@compiled
def gap_between(a: np.void | np.ndarray, b: np.void | np.ndarray) -> np.ndarray:
    """The pixels between the boxes of two instances, or of n pairs; negative if they overlap."""
    rows = np.abs(a["row"] - b["row"]) - (a["height"] + b["height"]) / 2
    return np.maximum(rows, np.abs(a["col"] - b["col"]) - (a["width"] + b["width"]) / 2)


@compiled
def _take_in(sprite: np.void, piece: np.void) -> None:
    """Widen an instance's box by another's. Its fixed point stays where it is."""
    top = min(sprite["row"] - sprite["height"] / 2, piece["row"] - piece["height"] / 2)
    bottom = max(sprite["row"] + sprite["height"] / 2, piece["row"] + piece["height"] / 2)
    left = min(sprite["col"] - sprite["width"] / 2, piece["col"] - piece["width"] / 2)
    right = max(sprite["col"] + sprite["width"] / 2, piece["col"] + piece["width"] / 2)
    sprite["row_offset"] += sprite["row"] - (top + bottom) / 2
    sprite["col_offset"] += sprite["col"] - (left + right) / 2
    sprite["row"], sprite["col"] = (top + bottom) / 2, (left + right) / 2
    sprite["height"], sprite["width"] = round(bottom - top), round(right - left)

"""Data association: following blobs from frame to frame, so that each keeps its identity."""

import numpy as np

from object_recognition.proposals.camera import camera_move
from object_recognition.proposals.regions import packed
from object_recognition.proposals.segmentation import Segmenter
from object_recognition.settings import ProposalSettings
from rollouts.scenes import HIDDEN, INSTANCE, SETTLED, colour_gap, size_gap
from rollouts.settings import StoredConstant
from rollouts.util.compiled import compiled

MAX_COUNT = 30_000
"""An instance's counts of steps stop here, short of what their type can hold."""
PATIENCE = StoredConstant("proposals.patience", 2)
"""Steps for which an instance may be out of sight and keep its identity."""


class InstanceTracker:
    """Follows everything that is not ground. An instance keeps any label that it is given."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter, self._identities = segmenter, 0
        self._patience = segmenter.settings.constant(PATIENCE)
        self._max_move = segmenter.settings[ProposalSettings].max_move
        self.dropped = 0
        """How many blobs there have been for which a frame had no room."""
        self.reset()

    def reset(self) -> None:
        """Forget all instances, since the next frame does not follow from the last."""
        self.instances = np.zeros(0, INSTANCE)
        self.camera = (0, 0)
        self.pixels: np.ndarray | None = None

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the `INSTANCE` (n,) of a uint8 (H, W, C) frame: its blobs, then those just
        missed."""
        segmenter, before, self.pixels = self._segmenter, self.pixels, packed(frame)
        blobs, runs, dropped = segmenter(self.pixels)
        self.dropped += dropped
        if before is not None:
            self.camera = camera_move(
                self.pixels, before, runs, segmenter.tolerance, segmenter.settings
            )
        max_move = self._max_move * max(frame.shape[:2])
        origins = _match(blobs, self.matchable, self.camera, max_move, segmenter.slack)
        self.carry_over(blobs, origins)
        return self.instances

    @property
    def matchable(self) -> np.ndarray:
        """The `instances` that a blob may be matched with. They come first, and any others are
        listed only to show that they have vanished."""
        if self._patience >= HIDDEN:
            return self.instances
        return self.instances[: np.count_nonzero(self.instances["unseen"] <= self._patience)]

    def carry_over(self, blobs: np.ndarray, origins: np.ndarray) -> None:
        """Take up `INSTANCE` (n,), each with the index of the instance that it was, or -1."""
        kept_for, slack = self._patience, self._segmenter.slack
        if self._segmenter.shows_vanishing:
            kept_for = max(kept_for, HIDDEN)
        self.instances, self._identities = _carry_over(
            blobs, self.instances, origins, self.camera, self._identities, kept_for, slack
        )


@compiled
def _match(
    blobs: np.ndarray, known: np.ndarray, camera: tuple[int, int], max_move: float, slack: int
) -> np.ndarray:
    """The (n,) index among the `known` of each blob, or -1.

    Blobs that have not changed keep their instances. Of the rest, the cheapest pairs go first.
    """
    origins, taken = np.full(len(blobs), -1), np.zeros(len(known), np.intp)
    last = 0
    for index, blob in enumerate(blobs):  # most come in the same order as before
        if camera != (0, 0):
            break
        for old in range(last, min(last + 24, len(known))):
            one = known[old]
            rests = one["row_velocity"] == 0 and one["col_velocity"] == 0
            is_there = blob["row"] == one["row"] and blob["col"] == one["col"]
            if rests and is_there and size_gap(blob, one) == 0:
                origins[index] = old
                taken[old] = 1
                last = old + 1
                break
    pairs = []
    for index, blob in enumerate(blobs):
        if origins[index] >= 0:
            continue
        for old in range(len(known)):
            cost = np.inf if taken[old] else _cost(blob, known[old], camera, max_move, slack)
            if cost < np.inf:
                pairs.append((cost, index, old))
    for _, index, old in sorted(pairs):
        if origins[index] < 0 and not taken[old]:
            origins[index], taken[old] = old, 1
    return origins


@compiled
def _cost(
    blob: np.void, one: np.void, camera: tuple[int, int], max_move: float, slack: int
) -> float:
    """The cost of matching a blob with an instance, or infinity if they cannot be the same thing.

    The cost adds the distance from where the instance was expected, in shares of `max_move`, to
    penalties for a change of size, a change of colour, and steps out of sight.
    """
    rows, cols = blob["row"] - one["row"], blob["col"] - one["col"]
    if max(abs(rows), abs(cols)) > max_move:
        return np.inf
    steps, size = one["unseen"] + 1, max(one["height"], one["width"])
    ahead = abs(rows - steps * one["row_velocity"]) + abs(cols - steps * one["col_velocity"])
    with_scenery = abs(rows + camera[0]) + abs(cols + camera[1])
    miss = min(ahead, with_scenery + 0.5, abs(rows) + abs(cols) + 1)
    resized, recoloured = size_gap(blob, one), colour_gap(blob, one)
    speed = abs(one["row_velocity"]) + abs(one["col_velocity"])
    near = size / 2 + max_move / 10 + (speed if resized == 0 else 0.0)
    if recoloured > slack and (miss > near or resized > 0.6):
        return np.inf
    if resized > 1.1 or (one["age"] > 0 and miss > size + speed + max_move / 4):
        return np.inf
    return miss / max_move + resized / 2 + min(recoloured / slack, 2) / 5 + one["unseen"] / 10


@compiled
def _carry_over(
    blobs: np.ndarray,
    known: np.ndarray,
    origins: np.ndarray,
    camera: tuple[int, int],
    identities: int,
    kept_for: int,
    slack: int,
) -> tuple[np.ndarray, int]:
    """Give the blobs the histories of their origins, and append the instances that may only
    flicker.

    Also returns how many identities have been used.
    """
    missed, found = np.full(len(known), 1), np.zeros(len(blobs) + len(known), INSTANCE)
    for index in range(len(blobs)):
        found[index] = blobs[index]
        blob = found[index]
        if origins[index] < 0:
            blob["identity"] = identities
            identities += 1
            continue
        one = known[origins[index]]
        missed[origins[index]] = 0
        steps = one["unseen"] + 1
        rate = 0.6 if one["age"] else 1.0
        rows, cols = (blob["row"] - one["row"]) / steps, (blob["col"] - one["col"]) / steps
        blob["row_velocity"] = _smoothed(one["row_velocity"], rows, rate)
        blob["col_velocity"] = _smoothed(one["col_velocity"], cols, rate)
        blob["identity"], blob["label"] = one["identity"], one["label"]
        blob["age"] = min(one["age"] + 1, MAX_COUNT)
        is_scenery = blob["still"] > 0 and one["still"] >= SETTLED
        blob["still"] = 0
        if is_scenery:  # it only seems to move, as something in front hides a part of it
            blob["row_velocity"] = blob["col_velocity"] = 0
        posed = abs(blob["fill"] - one["fill"]) + abs(blob["slant"] - one["slant"]) / 4
        posed += abs(blob["row_lean"] - one["row_lean"]) + abs(blob["col_lean"] - one["col_lean"])
        stood = rows == 0 and cols == 0 and size_gap(blob, one) == 0 and posed < 0.03
        scrolled = camera != (0, 0) and abs(rows + camera[0]) + abs(cols + camera[1]) <= 1
        if is_scenery or ((stood or scrolled) and colour_gap(blob, one) <= slack):
            blob["still"] = min(one["still"] + 1, MAX_COUNT)
    count = len(blobs)
    for index, one in enumerate(known):
        if missed[index] and one["unseen"] < min(kept_for, one["age"] + 1):
            found[count] = one
            found[count]["unseen"] += 1
            count += 1
    return found[:count], identities


@compiled
def _smoothed(velocity: float, move: float, rate: float) -> float:
    velocity += rate * (move - velocity)
    return velocity if abs(velocity) > 0.02 else 0.0

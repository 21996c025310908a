"""The histories of instances that are told apart already: their ages, velocities and rests."""

import numpy as np

from object_recognition.sprites.following import MAX_COUNT, has_stood, smoothed
from object_recognition.sprites.segmentation import Segmenter
from object_recognition.sprites.tracker import InstanceTracker
from rollouts.scenes import HIDDEN, INSTANCE, SETTLED, colour_gap
from rollouts.util.compiled import compiled


class Histories(InstanceTracker):
    """Keeps the instances of a subclass that says which one each new sighting is."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter, self._identities = segmenter, 0
        self._patience = segmenter.limits.patience
        super().__init__()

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
        blob["row_velocity"] = smoothed(one["row_velocity"], rows, rate)
        blob["col_velocity"] = smoothed(one["col_velocity"], cols, rate)
        blob["identity"], blob["label"] = one["identity"], one["label"]
        blob["age"] = min(one["age"] + 1, MAX_COUNT)
        is_scenery = blob["still"] > 0 and one["still"] >= SETTLED
        blob["still"] = 0
        if is_scenery:  # it only seems to move, as something in front hides a part of it
            blob["row_velocity"] = blob["col_velocity"] = 0
        stood = has_stood(blob, one)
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

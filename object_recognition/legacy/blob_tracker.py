"""Following the blobs of objects stored before version 5, each by its size and colour alone."""

import numpy as np

from object_recognition.sprites.association import match_cost
from object_recognition.sprites.camera import camera_move
from object_recognition.sprites.regions import packed
from object_recognition.supplied.histories import Histories
from rollouts.scenes import size_gap
from rollouts.util.compiled import compiled


class BlobTracker(Histories):
    """Matches each blob with at most one instance of the frame before."""

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the `INSTANCE` (n,) of a uint8 (H, W, C) frame: its blobs, then the missed."""
        segmenter, before, self.pixels = self._segmenter, self.pixels, packed(frame)
        blobs, runs, dropped = segmenter(self.pixels)
        self.dropped += dropped
        if before is not None:
            self.camera = camera_move(
                self.pixels, before, runs, segmenter.tolerance, segmenter.settings, majority=0.5
            )
        max_move = segmenter.limits.max_move
        self.carry_over(
            blobs, _match(blobs, self.matchable, self.camera, max_move, segmenter.slack)
        )
        return self.instances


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
            cost = np.inf if taken[old] else match_cost(blob, known[old], camera, max_move, slack)
            if cost < np.inf:
                pairs.append((cost, index, old))
    for _, index, old in sorted(pairs):
        if origins[index] < 0 and not taken[old]:
            origins[index], taken[old] = old, 1
    return origins

"""Running focus models over recorded frames."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from object_recognition.collection import ModelCollectionDAG

BATCH = 8


def find_objects(
    models: ModelCollectionDAG, names: Sequence[str], frames: Iterable[np.ndarray]
) -> np.ndarray:
    """(N, names, 2) positions in a stream of frames, NaN where absent. Few frames are held."""
    stream, found = iter(frames), [np.empty((0, len(names), 2))]
    while batch := list(islice(stream, BATCH)):
        focus = models.focus(np.stack(batch), names)
        found.append(np.stack([focus[name].positions for name in names], axis=1))
    return np.concatenate(found)

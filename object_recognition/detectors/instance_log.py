"""All the instances of every recorded step, from which scenes are made again with new labels."""

import zlib
from collections.abc import Iterator

import numpy as np

from rollouts.scenes import INSTANCE, concatenate

BLOCK_STEPS = 256
"""Steps that are compressed together. Most instances hardly change from one to the next."""


class InstanceLog:
    """A list with an `INSTANCE` (n,) array for each step, compressed in memory."""

    def __init__(self) -> None:
        self._blocks: list[tuple[bytes, list[int]]] = []
        self._recent: list[np.ndarray] = []

    def __len__(self) -> int:
        return BLOCK_STEPS * len(self._blocks) + len(self._recent)

    def put(self, step: int, instances: np.ndarray) -> None:
        """Note the instances of a step that is at most `len(self)`, and forget any later steps."""
        while step < BLOCK_STEPS * len(self._blocks):
            table, ends = _unpack(*self._blocks.pop())
            self._recent = np.split(table, ends[:-1])
        del self._recent[step - BLOCK_STEPS * len(self._blocks) :]
        if len(self._recent) == BLOCK_STEPS:
            self._blocks.append(_pack(self._recent))
            self._recent = []
        self._recent.append(instances)

    def at(self, steps: np.ndarray) -> list[np.ndarray]:
        """The instances of each of the given steps."""
        opened = {len(self._blocks): self._recent}
        for block in set((steps // BLOCK_STEPS).tolist()) - opened.keys():
            table, ends = _unpack(*self._blocks[block])
            opened[block] = np.split(table, ends[:-1])
        return [opened[step // BLOCK_STEPS][step % BLOCK_STEPS] for step in steps.tolist()]

    def blocks(self, steps: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """The first `steps` steps, a block at a time: which steps it holds; a copy of their
        `INSTANCE` (S,), one step after another; and where in that each step ends."""
        blocks = [*self._blocks, _pack(self._recent)]
        for first in range(0, steps, BLOCK_STEPS):
            table, ends = _unpack(*blocks[first // BLOCK_STEPS])
            ends = ends[: steps - first]
            yield slice(first, first + len(ends)), table[: ends[-1]], ends


def _pack(steps: list[np.ndarray]) -> tuple[bytes, list[int]]:
    return zlib.compress(concatenate(steps).tobytes(), level=1), [len(step) for step in steps]


def _unpack(content: bytes, counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    return np.frombuffer(bytearray(zlib.decompress(content)), INSTANCE), np.cumsum(counts)

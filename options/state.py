"""The state that an edge's options see: a `GetState` vector for each of the last few steps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from rollouts.errors import UsageError
from rollouts.state import MEMORY, GetState
from rollouts.tracks import Tracks

MAX_STACK = 32
BATCH, FRAME_BATCH = 2000, 32
"""Steps whose states are built at a time: without and with frames in them."""


@dataclass(frozen=True)
class EdgeState:
    """`num_stack` vectors in a row, the oldest first. A game's first step repeats as needed."""

    target: str
    forms: tuple[tuple[str, str], ...]
    num_stack: int
    num_actions: int
    """Of the game, for the form `last_action`."""

    def __post_init__(self) -> None:
        if not 1 <= self.num_stack <= MAX_STACK:
            raise UsageError(f"--num-stack must be from 1 to {MAX_STACK}, not {self.num_stack}.")

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "EdgeState":
        return cls(**{**content, "forms": tuple(map(tuple, content["forms"]))})

    @cached_property
    def reader(self) -> GetState:
        return GetState(self.target, self.forms, self.num_actions)

    @property
    def memory(self) -> int:
        """How many steps the newest state depends on."""
        return self.num_stack + MEMORY - 1

    @cached_property
    def needs_frames(self) -> bool:
        return any(form == "raw" for _, form in self.forms)

    def of(self, tracks: Tracks, frames: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Every step's state, (N, D), and the length of each part."""
        vectors, resp = self.reader.get_states(tracks, frames)
        steps = np.arange(len(tracks))
        game_start = np.maximum.accumulate(steps * tracks.starts)
        rows = np.maximum(steps[:, None] + np.arange(1 - self.num_stack, 1), game_start[:, None])
        return vectors[rows].reshape(len(tracks), -1), np.concatenate([resp] * self.num_stack)

    def batches(
        self, tracks: Tracks, frames: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`of`, a batch of steps at a time. `frames` are read only if they are needed."""
        size, frames = FRAME_BATCH if self.needs_frames else BATCH, iter(frames)
        held: list[np.ndarray] = []
        for first in range(0, len(tracks), size):
            lead = min(first, self.memory)
            if self.needs_frames:
                held = [*held[len(held) - lead :], *islice(frames, size)]
            states, resp = self.of(tracks[first - lead : first + size], np.array(held))
            yield states[lead:], resp

    def columns(self, resp: np.ndarray, *parts: tuple[str, str]) -> np.ndarray:
        """(num_stack, width): where the given `(object, form)` parts lie in a state."""
        table = np.arange(resp.sum()).reshape(self.num_stack, -1)
        spans = np.split(table, resp[: len(self.forms)].cumsum(), axis=1)
        return np.hstack([spans[self.forms.index(part)] for part in parts])

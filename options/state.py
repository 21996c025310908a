"""The state that an edge's options see: a `GetState` vector for each of the last few steps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.state import MEMORY, SCENE_FORMS, GetState
from rollouts.storage.keys import key
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled
from rollouts.util.plugins import is_plugin

MAX_STACK = 32
BATCH, FRAME_BATCH = 2000, 32
"""Steps whose states are built at a time: without and with frames in them."""

Parts = list[tuple[str, str]]
"""The parts of a state, as `(object, form)` pairs."""
LAST_ACTION = ACTION, "last_action"


def motion_parts(name: str) -> Parts:
    return [(name, "bounds"), (name, "vel"), (name, "acc")]


class Piece(NamedTuple):
    """A batch of steps, after the `lead` steps before it on which its states depend."""

    tracks: Tracks
    lead: int
    frames: np.ndarray
    """The frames of the lead and of the batch, if frames were asked for."""


def pieces(
    tracks: Tracks, frames: Iterable[np.ndarray] | None, memory: int, first: int = 0
) -> Iterator[Piece]:
    """The steps from `first` on, a batch at a time. `frames` begin at step 0."""
    size = BATCH if frames is None else FRAME_BATCH
    begin = max(first - memory, 0)
    unread = islice(() if frames is None else frames, begin, None)
    held = list(islice(unread, first - begin))
    for start in range(first, len(tracks), size):
        lead = min(start, memory)
        held = [*held[len(held) - lead :], *islice(unread, size)]
        yield Piece(tracks[start - lead : start + size], lead, np.array(held))


@dataclass(frozen=True)
class EdgeState:
    """`num_stack` vectors in a row, the oldest first. A game's first step repeats as needed."""

    target: str = key("target")
    forms: tuple[tuple[str, str], ...] = key("forms", read=lambda rows: tuple(map(tuple, rows)))
    num_stack: int = key("num_stack")
    num_actions: int = key("num_actions")
    """The number of the game's actions, which is the width of the form `last_action`."""

    def __post_init__(self) -> None:
        if not 1 <= self.num_stack <= MAX_STACK:
            raise UsageError(f"--num-stack must be from 1 to {MAX_STACK}, not {self.num_stack}.")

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

    @cached_property
    def reads_scenes(self) -> bool:
        return any(form in SCENE_FORMS for _, form in self.forms)

    @cached_property
    def reads_map(self) -> bool:
        return any(form == "map" for _, form in self.forms)

    @cached_property
    def may_read_scenes(self) -> bool:
        """Whether it reads scenes, or has a user's form, which might."""
        return self.reads_scenes or any(is_plugin(form) for _, form in self.forms)

    @property
    def objects(self) -> set[str]:
        return {name for name, _ in self.forms} - {ACTION}

    def of(self, tracks: Tracks, frames: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Every step's state, (N, D), and the length of each part."""
        vectors, resp = self.reader.get_states(tracks, frames)
        states = _stacked(vectors, np.ascontiguousarray(tracks.starts, bool), self.num_stack)
        return states, np.concatenate([resp] * self.num_stack)

    def batches(
        self, tracks: Tracks, frames: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield what `of` gives, a batch of steps at a time. `frames` are read only if needed."""
        for piece, lead, held in pieces(tracks, frames if self.needs_frames else None, self.memory):
            states, resp = self.of(piece, held)
            yield states[lead:], resp

    def columns(self, resp: np.ndarray, *parts: tuple[str, str]) -> np.ndarray:
        """The columns of a state that hold the `(object, form)` parts, as (num_stack, width)."""
        table = np.arange(resp.sum()).reshape(self.num_stack, -1)
        spans = np.split(table, resp[: len(self.forms)].cumsum(), axis=1)
        return np.hstack([spans[self.forms.index(part)] for part in parts])

    def columns_of(self, resp: np.ndarray, other: "EdgeState") -> np.ndarray:
        """The columns that make up a state of `other`, all of whose parts this one has."""
        steps = np.maximum(np.arange(-other.num_stack, 0), -self.num_stack)
        return self.columns(resp, *other.forms)[steps].ravel()


@compiled
def _stacked(vectors: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    """Join each of (N, D) vectors to the `count - 1` before it in its game: (N, count * D)."""
    steps, width = vectors.shape
    states = np.empty((steps, count * width), np.float32)
    game_start = 0
    for t in range(steps):
        if starts[t]:
            game_start = t
        for slot in range(count):
            source = vectors[max(t + slot + 1 - count, game_start)]
            place = states[t, slot * width :]
            for column in range(width):
                place[column] = source[column]
    return states

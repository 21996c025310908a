"""The last few steps of a game in play."""

from collections import deque
from typing import Protocol

import numpy as np

from object_recognition.objects import Objects
from options.play.newest_state import NewestState, with_scenes
from options.state import EdgeState
from rewards.base import Reward
from rollouts.scenes import Scenes
from rollouts.supplied import Supplied
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled


class Tracking(Protocol):
    """Whatever finds objects in frames, as a `Tracker` does."""

    objects: Objects
    names: list[str]
    """Of the single objects, and of every instance."""

    def see(self, frame: np.ndarray, supplied: Supplied | None = None) -> np.ndarray:
        """(names, 2) positions in the next frame; NaN where absent."""

    def reset(self) -> None:
        """The next frame is a game's first."""

    @property
    def scene(self) -> Scenes | None:
        """Of the last frame, if it follows scenes."""


class History:
    """Turns frames into tracks and states. It keeps `memory` steps, all of one game."""

    def __init__(self, tracker: Tracking, memory: int) -> None:
        self.tracker, self.names, self._memory = tracker, tuple(tracker.names), memory
        self._starts = np.arange(memory) == 0
        self._readers: dict[EdgeState, NewestState] = {}
        self.reset()

    def reset(self) -> None:
        shape = self._memory, len(self.names)
        self._positions, self._present = np.zeros((*shape, 2)), np.zeros(shape)
        self.actions = np.zeros(self._memory, int)
        self._frames: deque[np.ndarray] = deque(maxlen=self._memory)
        self._scenes: deque[Scenes] = deque(maxlen=self._memory)
        self.tracker.reset()
        self.steps = 0
        """The frames seen in this game."""

    def add(self, frame: np.ndarray, supplied: Supplied | None = None) -> None:
        """Take in the next uint8 (H, W, C) frame."""
        self._frames.append(frame)
        self._sightings = self.tracker.see(frame, supplied)
        _push(self._sightings, self._positions, self._present, self.actions)
        if self.tracker.scene:
            self._scenes.append(self.tracker.scene)
        self.steps += 1

    def sighting(self, name: str) -> np.ndarray:
        """(2,): where an object is now, or NaN."""
        return self._sightings[self.names.index(name)]

    def recent(self, steps: int | None = None) -> Tracks:
        """The newest step has no action yet. The arrays are views, which the next frame changes."""
        count = min(self.steps, steps or self._memory, self._memory)
        positions, present = self._positions[-count:], self._present[-count:]
        return Tracks(self.names, positions, present, self.actions[-count:], self._starts[:count])

    def seen_by(self, reward: Reward) -> Tracks:
        """The steps that a reward needs."""
        recent = self.recent(reward.window)
        return with_scenes(recent, self._scenes) if reward.reads_scenes else recent

    def state(self, state: EdgeState) -> tuple[np.ndarray, np.ndarray]:
        """The present state, (D,), and the lengths of its parts."""
        tracks = self.recent(state.memory)
        frames = np.array(self._frames)[-len(tracks) :] if state.needs_frames else None
        if (reader := self._readers.get(state)) is None:
            reader = self._readers[state] = NewestState(state, tracks, frames)
        return reader(tracks, frames, self._scenes), reader.resp


@compiled
def _push(
    sightings: np.ndarray, positions: np.ndarray, present: np.ndarray, actions: np.ndarray
) -> None:
    """Move the windows on by a step. An absent object keeps its last position."""
    for t in range(len(actions) - 1):
        actions[t] = actions[t + 1]
        for k in range(present.shape[1]):
            present[t, k] = present[t + 1, k]
            positions[t, k, 0], positions[t, k, 1] = positions[t + 1, k, 0], positions[t + 1, k, 1]
    for k in range(present.shape[1]):
        present[-1, k] = not np.isnan(sightings[k, 0])
        if present[-1, k]:
            positions[-1, k, 0], positions[-1, k, 1] = sightings[k, 0], sightings[k, 1]

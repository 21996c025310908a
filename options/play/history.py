"""The last few steps of a game in play."""

from collections import deque
from typing import Protocol

import numpy as np

from object_recognition.objects import Objects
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
    """The names of the single objects, and of every instance of a class."""

    def see(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> np.ndarray:
        """Find (names, 2) positions, NaN where absent, in the frame that an action has led to."""

    def reset(self) -> None:
        """Forget the game so far, since the next frame is the first of a new one."""

    @property
    def scene(self) -> Scenes | None:
        """The scene of the last frame, or None if this tracker does not follow scenes."""


class History:
    """Turns frames into tracks and states. It keeps `memory` steps, all of one game."""

    def __init__(self, tracker: Tracking, memory: int) -> None:
        self.tracker, self.names, self._memory = tracker, tuple(tracker.names), memory
        self._starts = np.arange(memory) == 0
        self.reset()

    def reset(self) -> None:
        shape = self._memory, len(self.names)
        self._positions, self._present = np.zeros((*shape, 2)), np.zeros(shape)
        self.actions = np.zeros(self._memory, int)
        self._frames: deque[np.ndarray] = deque(maxlen=self._memory)
        self._scenes: deque[Scenes] = deque(maxlen=self._memory)
        self.tracker.reset()
        self.steps = 0
        """The number of frames seen in this game."""

    def add(self, frame: np.ndarray, supplied: Supplied | None = None) -> None:
        """Take in the next uint8 (H, W, C) frame."""
        self._frames.append(frame)
        action = int(self.actions[-1]) if self.steps else None
        self._sightings = self.tracker.see(frame, supplied, action)
        _push(self._sightings, self._positions, self._present, self.actions)
        if self.tracker.scene:
            self._scenes.append(self.tracker.scene)
        self.steps += 1

    def sighting(self, name: str) -> np.ndarray:
        """An object's present (2,) position, or NaN if it is absent."""
        return self._sightings[self.names.index(name)]

    def recent(self, steps: int | None = None, with_scenes: bool = False) -> Tracks:
        """The tracks of the last `steps` steps, or of all that are kept.

        The newest step has no action yet. The arrays are views, which the next frame changes.
        """
        count = min(self.steps, steps or self._memory, self._memory)
        scenes = None
        if with_scenes and self._scenes:
            scenes = Scenes.joined(list(self._scenes)[-count:])
        return Tracks(
            self.names,
            self._positions[-count:],
            self._present[-count:],
            self.actions[-count:],
            self._starts[:count],
            scenes=scenes,
        )

    def seen_by(self, reward: Reward) -> Tracks:
        """The tracks that a reward needs in order to judge the present step."""
        return self.recent(reward.window, reward.reads_scenes)

    def state(self, state: EdgeState) -> tuple[np.ndarray, np.ndarray]:
        """The present state, (D,), and the lengths of its parts."""
        tracks = self.recent(state.memory, state.may_read_scenes)
        frames = np.array(self._frames)[-len(tracks) :] if state.needs_frames else None
        states, lengths = state.of(tracks, frames)
        return states[-1].copy(), lengths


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

"""The executor: turns frames into an edge's states, and its actions into the game's."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from options.edge import Edge
from options.serving import LOST_AFTER, in_play
from rollouts.tracks import Tracks

CONTACT_TIMEOUT = 400
"""Steps after which a contact option gives up."""
JUMP = 5
"""A head past the line that comes back this many times faster than it went did not bounce."""


class Eyes(Protocol):
    """Whatever finds objects in frames, as a `Tracker` does."""

    @property
    def names(self) -> Sequence[str]: ...

    def see(self, frame: np.ndarray) -> np.ndarray:
        """(names, 2) positions in the next frame; NaN where absent."""


class Ending(Enum):
    """Why an option ended."""

    STEP = "step"
    CONTACT = "contact"
    LOST = "lost"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Progress:
    """What the latest frame means for the running option."""

    mode: int
    """The mode that the head has just shown, or -1. Its option is the one that gets paid."""
    ending: Ending | None


class Executor:
    """Follows one game for one edge. Call `observe` and `carry_out` in turn."""

    def __init__(self, eyes: Eyes, edge: Edge, rng: np.random.Generator) -> None:
        self.edge, self.rng = edge, rng
        self._eyes, self._names = eyes, tuple(eyes.names)
        self._memory = max(max(e.state.memory, e.rewards[0].window) for e in edge.stack())
        self.reset()

    def reset(self) -> None:
        """Forget the game so far."""
        size, count = self._memory, len(self._names)
        self._positions, self._present = np.zeros((size, count, 2)), np.zeros((size, count))
        self._actions = np.zeros(size, int)
        self._steps = 0
        self._idle_for = LOST_AFTER  # a head that has not been in play yet cannot be lost

    def observe(self, frame: np.ndarray) -> None:
        """Take in the next uint8 (H, W, C) frame."""
        for window in (self._positions, self._present, self._actions):
            window[:-1] = window[1:]
        sightings = self._eyes.see(frame)
        self._present[-1] = present = ~np.isnan(sightings[:, 0])
        self._positions[-1, present] = sightings[present]
        self._steps += 1
        if self.edge.is_contact:
            playing = in_play(self.recent()[-2:], self.edge.head, self.edge.contact.normal)[-1]
            self._idle_for = 0 if playing else self._idle_for + 1

    def recent(self) -> Tracks:
        """The last few steps of this game. The newest has no action yet."""
        kept = slice(-min(self._steps, self._memory), None)
        actions = self._actions[kept]
        starts = np.arange(len(actions)) == 0
        return Tracks(self._names, self._positions[kept], self._present[kept], actions, starts)

    def state(self, edge: Edge) -> tuple[np.ndarray, np.ndarray]:
        """The present state of this edge or one below it, (D,), and the lengths of its parts."""
        states, resp = edge.state.of(self.recent())
        return states[-1], resp

    def progress(self, elapsed: int) -> Progress:
        """Judge an option that has run for `elapsed` steps."""
        reward = self.edge.rewards[0]
        mode = int(reward.determine_changed(reward.get_trajectories(self.recent()))[-1])
        if not self.edge.is_contact:
            return Progress(mode, Ending.STEP)
        if mode >= 0:
            return Progress(mode, Ending.CONTACT)
        if self._idle_for == LOST_AFTER or self._head_jumped():
            return Progress(mode, Ending.LOST)
        return Progress(mode, Ending.TIMEOUT if elapsed >= CONTACT_TIMEOUT else None)

    def _head_jumped(self) -> bool:
        """Whether the head was put back into play at once, as some games do after a miss."""
        edge, path = self.edge, self.recent().path(self.edge.head)[-3:] @ self.edge.contact.normal
        if len(path) < 3 or not path[1] < edge.contact.depth:
            return False
        return bool(path[2] - path[1] > JUMP * max(abs(path[1] - path[0]), 1))

    def decide(self, edge: Edge, option: int, parameter: np.ndarray | None = None) -> int:
        """The action, among the edge's own, that one of its options takes now."""
        fixed = edge.trained_options.model.fixed_actions
        if fixed is not None and parameter is None:
            return int(fixed[option])
        choice = edge.trained_options.determine_action(*self.state(edge), parameter)
        return int(choice.actions[option, 0])

    def carry_out(self, choice: int) -> int:
        """The game's action for one of this edge's own: through the options below, or a serve."""
        edge, action = self.edge, None
        if edge.serve:
            action = edge.serve.act(self._idle_for, edge.state.num_actions, self.rng)
        if action is None:
            action = choice
            for lower in reversed(edge.stack()[:-1]):
                action = self.decide(lower, action)
        self._actions[-1] = action
        return action

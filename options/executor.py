"""The executor: turns frames into an edge's states, and its actions into the game's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from options.edge import Edge
from rewards import BlockReward, BounceReward, PushReward
from rewards.bounce_reward import LOST_AFTER, in_play, losses
from rollouts.tracks import Tracks

TIMEOUTS = {BounceReward.form: 400, BlockReward.form: 400, PushReward.form: 100}
"""Steps after which an option gives up, by its reward's form. Any other lasts one step."""
DRY_BOUNCES = 2
"""After this many bounces in a row that hit no block, the next is chosen at random."""

Choice = int | np.ndarray
"""An option's number, a target's number, or the (row, col) for an option with a parameter."""


class Eyes(Protocol):
    """Whatever finds objects in frames, as a `Watch` does."""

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
    """The mode that the head has just shown, or the block that was just hit; or -1."""
    ending: Ending | None


class Executor:
    """Follows one game for one edge and those below it. Call `observe` and `carry_out` in turn."""

    def __init__(self, eyes: Eyes, edge: Edge, rng: np.random.Generator) -> None:
        self.edge, self.rng = edge, rng
        self._eyes, self._names, self._rally = eyes, tuple(eyes.names), edge.rally
        self._aim = next((e for e in edge.stack() if e.targets is not None), None)
        windows = (max(e.state.memory, e.rewards[0].window) for e in edge.stack())
        self._memory = max(LOST_AFTER + 2, *windows)
        self.reset()

    def reset(self) -> None:
        """Forget the game so far."""
        size, count = self._memory, len(self._names)
        self._positions, self._present = np.zeros((size, count, 2)), np.zeros((size, count))
        self._actions = np.zeros(size, int)
        self._steps = 0
        self._idle_for = LOST_AFTER  # a head that has not been in play yet cannot be lost
        self.misses = 0
        """Times in this game that the head that bounces was lost on the tail's side."""
        self._asked: int | None = None
        self._failures: Counter[bytes] = Counter()
        self._repeats = self._dry_bounces = 0
        self._whim: int | None = None
        self._rally_bounces: set[bytes] = set()
        self.looping = False
        """Whether the last bounce was just like an earlier one since the head was last lost."""

    def observe(self, frame: np.ndarray) -> None:
        """Take in the next uint8 (H, W, C) frame."""
        for window in (self._positions, self._present, self._actions):
            window[:-1] = window[1:]
        sightings = self._eyes.see(frame)
        self._present[-1] = present = ~np.isnan(sightings[:, 0])
        np.copyto(self._positions[-1], sightings, where=present[:, None])
        self._steps += 1
        self._changes: dict[str, int] = {}
        self.lost = False
        """Whether the head that bounces has just been lost."""
        if rally := self._rally:
            recent = self.recent()
            path = recent.path(rally.head)
            playing = in_play(path[-2:], recent.starts[-2:], rally.contact.normal)[-1]
            self._idle_for = 0 if playing else self._idle_for + 1
            if (
                self._idle_for == LOST_AFTER
                or path[-2:][0] @ rally.contact.normal < rally.contact.depth
            ):
                self.lost = bool(losses(path, recent.starts, rally.contact)[-1])
                last = recent.position(rally.head)[-2:][0] @ rally.contact.normal
                self.misses += self.lost and last < rally.contact.depth + rally.contact.touch.max()
            self._watch_for_loop(rally)

    def recent(self, steps: int | None = None) -> Tracks:
        """The last few steps of this game. The newest has no action yet."""
        kept = slice(-min(self._steps, steps or self._memory), None)
        actions = self._actions[kept]
        starts = np.arange(len(actions)) == 0
        return Tracks(self._names, self._positions[kept], self._present[kept], actions, starts)

    def state(self, edge: Edge) -> tuple[np.ndarray, np.ndarray]:
        """The present state of this edge or one below it, (D,), and the lengths of its parts."""
        states, resp = edge.state.of(self.recent(edge.state.memory))
        return states[-1], resp

    def change(self, edge: Edge) -> int:
        """The mode that an edge's head has just shown, or the block that was hit; or -1."""
        if edge.head not in self._changes:
            reward = edge.rewards[0]
            paths = reward.get_trajectories(self.recent(reward.window))
            self._changes[edge.head] = int(reward.determine_changed(paths)[-1])
        return self._changes[edge.head]

    def progress(self, edge: Edge, elapsed: int) -> Progress:
        """Judge an option of this edge, or of one below it, that has run for `elapsed` steps."""
        mode = self.change(edge)
        if edge.form not in TIMEOUTS:
            return Progress(mode, Ending.STEP)
        if mode >= 0:
            return Progress(mode, Ending.CONTACT)
        if self.lost:
            return Progress(mode, Ending.LOST)
        return Progress(mode, Ending.TIMEOUT if elapsed >= TIMEOUTS[edge.form] else None)

    def draw_target(self, edge: Edge) -> np.ndarray:
        """(2,): one of the blocks that stand, at random; or of all, if none does."""
        reward = edge.rewards[0]
        standing = reward.get_possible_parameters(reward.get_trajectories(self.recent(1))[-1])
        targets = standing if len(standing) else reward.get_possible_parameters()
        return targets[self.rng.integers(len(targets))]

    def whim(self) -> int:
        """An option of the bounce edge, drawn anew after each bounce."""
        if self._whim is None:
            assert self._rally
            self._whim = int(self.rng.integers(self._rally.num_choices))
        return self._whim

    def decide(self, edge: Edge, choice: Choice) -> int:
        """The action, among the edge's own, that one of its options takes now."""
        options = edge.trained_options
        if edge.targets is not None:
            if self._dry_bounces >= DRY_BOUNCES:  # its aim may be going round in a loop
                return self.whim()
            choice = choice if isinstance(choice, np.ndarray) else edge.targets[choice]
        if isinstance(choice, np.ndarray):
            return int(options.determine_action(*self.state(edge), choice).actions[0, 0])
        if options.model.fixed_actions is not None:
            return int(options.model.fixed_actions[choice])
        state, resp = self.state(edge)
        if edge is self._rally:
            self._asked = choice
            if self._repeats:
                return int(options.model.insist(state[None], self._repeats).actions[choice, 0])
        return int(options.determine_action(state, resp).actions[choice, 0])

    def carry_out(self, choice: Choice, level: Edge | None) -> int:
        """The game's action for an option of `level`, through the options below; or a serve.

        With no `level`, the choice is itself one of the game's actions.
        """
        serve = self._rally.serve if self._rally else None
        action = serve.act(self._idle_for, self.edge.state.num_actions, self.rng) if serve else None
        if action is None:
            for edge in reversed(level.stack() if level else []):
                choice = self.decide(edge, choice)
            action = int(choice)
        self._actions[-1] = action
        return action

    def _watch_for_loop(self, rally: Edge) -> None:
        """Count the failures that ended in this very bounce.

        Where no safe move gives the mode asked for, every option makes the same bounce, and a
        deterministic game can then go round for ever. So an option that fails again insists.
        """
        if (mode := self.change(rally)) >= 0:
            leaving = self.recent(2).position(rally.head)
            bounce = np.round(2 * leaving).tobytes()  # centres lie on half pixels
            if self._asked is not None:
                self._failures[bounce] += mode != self._asked
                self._repeats = max(self._failures[bounce] - 1, 0)
            self.looping = bounce in self._rally_bounces
            self._rally_bounces.add(bounce)
            self._dry_bounces, self._whim = self._dry_bounces + 1, None
        elif self.lost:
            self._repeats = self._dry_bounces = 0
            self._rally_bounces, self.looping = set(), False
        if self._dry_bounces and self._aim and self.change(self._aim) >= 0:
            self._dry_bounces = 0
        self._asked = None

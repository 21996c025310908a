"""The executor: turns frames into an edge's states, and its actions into the game's."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from changepoint.interaction import MIN_MOVE
from options.edge import Edge
from options.loops import DRY_BOUNCES, LoopWatch
from options.models.base import ActionChoice, OptionModel
from options.newest_state import NewestState
from options.state import EdgeState
from rewards import BlockReward, BounceReward, PushReward
from rewards.bounce_reward import LOST_AFTER, losses
from rewards.discovery import is_built_in
from rollouts.tracks import Tracks

TIMEOUTS = {BounceReward.form: 400, BlockReward.form: 400, PushReward.form: 100}
"""Steps after which an option gives up, by its reward's form. Any other lasts one step."""

Choice = int | np.ndarray
"""An option's number, a target's number, or the (row, col) for an option with a parameter."""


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
        self._starts = np.arange(self._memory) == 0
        self._readers: dict[EdgeState, NewestState] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the game so far."""
        size, count = self._memory, len(self._names)
        self._positions, self._present = np.zeros((size, count, 2)), np.zeros((size, count))
        self._actions = np.zeros(size, int)
        self._steps = 0
        self._idle_for = LOST_AFTER  # a head that has not been in play yet cannot be lost
        self._depth = np.nan  # of that head along the normal of its line of contact, if it is seen
        self.misses = 0
        """Times in this game that the head that bounces was lost on the tail's side."""
        self._asked: int | None = None
        self._frames: deque[np.ndarray] = deque(maxlen=size)
        self.loops = LoopWatch()

    def observe(self, frame: np.ndarray) -> None:
        """Take in the next uint8 (H, W, C) frame."""
        self._frames.append(frame)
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
            self._watch_for_loss(rally, sightings[self._names.index(rally.head)])
            self._watch_for_loop(rally)

    def recent(self, steps: int | None = None) -> Tracks:
        """The last few steps of this game. The newest has no action yet."""
        count = min(self._steps, steps or self._memory, self._memory)
        positions, present = self._positions[-count:], self._present[-count:]
        return Tracks(self._names, positions, present, self._actions[-count:], self._starts[:count])

    def state(self, edge: Edge) -> tuple[np.ndarray, np.ndarray]:
        """The present state of this edge or one below it, (D,), and the lengths of its parts."""
        tracks = self.recent(edge.state.memory)
        frames = np.array(self._frames)[-len(tracks) :] if edge.state.needs_frames else None
        if (reader := self._readers.get(edge.state)) is None:
            reader = self._readers[edge.state] = NewestState(edge.state, tracks, frames)
        return reader(tracks, frames), reader.resp

    def change(self, edge: Edge) -> int:
        """The mode that an edge's head has just shown, or the block that was hit; or -1."""
        if edge.head not in self._changes:
            reward, change = edge.rewards[0], -1
            recent = self.recent(reward.window)
            if not is_built_in(reward) or reward.may_have_changed(recent):
                change = int(reward.determine_changed(reward.get_trajectories(recent))[-1])
            self._changes[edge.head] = change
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
        assert self._rally
        return self.loops.whim(self._rally.num_choices, self.rng)

    def decide(self, edge: Edge, choice: Choice) -> Choice:
        """The action, among the edge's own, that one of its options takes now."""
        model, target = edge.trained_options.model, None
        if edge.targets is not None:
            if self.loops.dry_bounces >= DRY_BOUNCES and edge.through is self._rally:
                return self.whim()  # its aim may be going round in a loop
            option, target = 0, choice if isinstance(choice, np.ndarray) else edge.targets[choice]
        elif not isinstance(choice, np.ndarray):
            option = choice
        elif model.plans_reach:
            option, target = 0, choice
        else:
            option = int(edge.nearest_modes(self.recent(1).position(edge.head), choice[None])[0])
        if target is None and model.fixed_actions is not None:
            return int(model.fixed_actions[option])
        states = self.state(edge)[0][None]
        if edge is self._rally:
            self._asked = option
            if self.loops.repeats:
                return self.pick(model, model.insist(states, self.loops.repeats), option)
        targets = None if target is None else np.asarray(target, float)[None]
        return self.pick(model, model.choose(states, targets), option)

    def pick(self, model: OptionModel, choice: ActionChoice, option: int) -> Choice:
        """One action, from what a model makes of the present state."""
        if choice.positions is not None:
            return choice.positions[option, 0]
        probs = choice.probs[option, 0]
        if model.draws:
            return int(self.rng.choice(len(probs), p=probs))
        return self.loops.waver(probs, self.rng) if model.wavers else int(probs.argmax())

    def carry_out(self, choice: Choice, level: Edge | None) -> int:
        """The game's action for an option of `level`, through the options below; or a serve.

        With no `level`, the choice is itself one of the game's actions.
        """
        serve = self._rally.serve if self._rally else None
        action = serve.act(self._idle_for, self.edge.state.num_actions, self.rng) if serve else None
        if action is None:
            while level:
                choice, level = self.decide(level, choice), level.through
            action = int(choice)
        self._actions[-1] = action
        return action

    def _watch_for_loss(self, rally: Edge, sighting: np.ndarray) -> None:
        """`sighting`, (2,), is its head's position or NaN. Few steps need to ask `losses`."""
        contact = rally.contact
        before, self._depth = self._depth, float(sighting @ contact.normal)
        self._idle_for = 0 if abs(self._depth - before) > MIN_MOVE else self._idle_for + 1
        if self._idle_for == LOST_AFTER or before < contact.depth:
            recent = self.recent()
            self.lost = bool(losses(recent.path(rally.head), recent.starts, contact)[-1])
            last = recent.position(rally.head)[-2] @ contact.normal
            self.misses += self.lost and last < contact.depth + contact.touch.max()

    def _watch_for_loop(self, rally: Edge) -> None:
        if (mode := self.change(rally)) >= 0:
            failed = None if self._asked is None else mode != self._asked
            self.loops.bounce(self.recent(2).position(rally.head), failed)
        elif self.lost:
            self.loops.lose()
        if self.loops.dry_bounces and self._aim and self.change(self._aim) >= 0:
            self.loops.dry_bounces = 0
        self._asked = None

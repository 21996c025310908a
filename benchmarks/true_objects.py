"""Atari play beside the objects that OCAtari reads from the emulator's memory.

OCAtari (Delfosse et al., arXiv 2306.08649) is for scoring alone. It pins an older NumPy than ours
but works with it, so install it without its requirements:

    pip install --no-deps ocatari termcolor scikit-image lazy_loader pygame
"""

import importlib
import re
from typing import Any, NamedTuple, cast

import ale_py
import gymnasium as gym
import numpy as np

from options import OptionChain
from options.play.policy import acting_in
from rollouts.envs.collector import collect
from rollouts.envs.environments import MaxPool
from rollouts.envs.game import Game
from rollouts.envs.pictures import find_wrapper
from rollouts.errors import UsageError
from rollouts.scenes import sizes_of

NO_OBJECTS = (
    "Wall|Ladder|Platform|Floor|Hole|Line|Window|Block|"
    "Mini.*|Radar.*|Crosshair|OxygenBar|CollectedDiver"
)
"""OCAtari's categories that are of the map or of the display. Its `Block` is a row of bricks."""
LEFT_OUT = {
    "BattleZone": {"shell": ((236, 236, 236), (4, 2))},
    "DemonAttack": {"a volley's further shots": ((252, 144, 144), (40, 1))},
    "Gopher": {"duck": ((220, 220, 235), (18, 18)), "seed": ((223, 183, 85), (3, 1))},
    "Jamesbond": {"searchlight": ((252, 224, 112), (10, 48))},
}
"""For each game, the colour and the greatest size of real things that OCAtari leaves out. They are
model-labelled, from crops of the commonest false alarms."""


class Box(NamedTuple):
    """A true object in one frame, in pixels. It keeps its `slot` while it lasts."""

    slot: int
    category: str
    left: int
    top: int
    width: int
    height: int

    def holds(self, positions: np.ndarray, margin: int) -> np.ndarray:
        """Whether each of (..., 2) positions lies within the box, widened by `margin`."""
        low = np.array([self.top, self.left]) - margin
        high = low + (self.height, self.width) + 2 * margin
        return np.asarray(((positions >= low) & (positions <= high)).all(axis=-1))

    def pixels(self, frame: np.ndarray) -> np.ndarray:
        """The box's part of a uint8 (H, W, C) frame, with one more column on either side."""
        rows = slice(max(self.top, 0), max(self.top + self.height, 0))
        return frame[rows, max(self.left - 1, 0) : max(self.left + self.width + 1, 0)]

    def edges(self, frame: np.ndarray) -> int:
        """Count the changes of colour along the box's rows, in a frame. Atari draws its ground in
        rows of one colour, so a box with none holds nothing that is drawn."""
        pixels = self.pixels(frame)
        return int((pixels[:, 1:] != pixels[:, :-1]).any(axis=2).sum())


class TrueStep(NamedTuple):
    frame: np.ndarray
    is_start: bool
    boxes: list[Box]
    """The true objects that the frame shows."""
    action: int | None = None
    """The action that has led to the frame."""


class _ReadingMemory(gym.Wrapper):
    """Reads the objects both before and after a frame. Some games draw what their memory held
    before it, and others what it holds after it, so `fits` counts how well each reading agrees
    with the frames."""

    def __init__(self, env: gym.Env, name: str) -> None:
        super().__init__(env)
        self._name, self._ocatari = name, importlib.import_module("ocatari.ram.extract_ram_info")
        roadrunner: Any = importlib.import_module("ocatari.ram.roadrunner")
        roadrunner.BirdSeeds = roadrunner.Seed  # which it uses, and does not define
        self.fits = np.zeros(2, int)

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        self._objects = [self._ocatari.init_objects(self._name, False) for _ in self.fits]
        return self.env.reset(**keywords)

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        before = self._read(self._objects[0])
        outcome = self.env.step(action)
        self.readings = before, self._read(self._objects[1])
        self.fits += [sum(box.edges(outcome[0]) for box in boxes) for boxes in self.readings]
        return outcome

    def _read(self, objects: list[Any]) -> list[Box]:
        memory = cast(ale_py.AtariEnv, self.unwrapped).ale.getRAM().astype(int)
        self._ocatari.detect_objects_ram(objects, memory, self._name, False)
        listed = enumerate(objects)
        return [Box(slot, one.category, *map(int, one.xywh)) for slot, one in listed if one]


def true_play(chain: OptionChain, name: str, seed: int, steps: int) -> list[TrueStep]:
    """Let the chain's agent play the Atari game of that name, and give each step's truth."""
    with chain.make_env() as env:
        if not (pooling := find_wrapper(env, MaxPool)):
            raise UsageError(f"The run in {chain.folder.path} is not of pooled Atari frames.")
        pooling.env = memory = _ReadingMemory(pooling.env, name)
        game = Game(env, seed)
        played = [
            (step.next_observation, game.steps == 1, memory.readings, step.action)
            for step in collect(game, acting_in(game, chain.policy(seed=seed)), steps)
        ]
    best = memory.fits.argmax()
    return only_drawn(
        [TrueStep(frame, start, read[best], act) for frame, start, read, act in played]
    )


def only_drawn(play: list[TrueStep]) -> list[TrueStep]:
    """Drop each box that holds only ground, that has moved without changing a pixel, or that lies
    exactly behind another."""
    kept = []
    for before, (frame, is_start, boxes, action) in zip([play[0], *play], play, strict=False):
        places = {box.slot: (box.top, box.left) for box in before.boxes}
        drawn: list[Box] = []
        for box in boxes:
            has_moved = places.get(box.slot, (box.top, box.left)) != (box.top, box.left)
            is_unchanged = np.array_equal(box.pixels(frame), box.pixels(before.frame))
            is_hidden = any(box[1:] == other[1:] for other in drawn)
            if box.edges(frame) and not (has_moved and is_unchanged) and not is_hidden:
                drawn.append(box)
        kept.append(TrueStep(frame, is_start, drawn, action))
    return kept


def is_object(box: Box) -> bool:
    """Whether a box is of an object of the game, and not of its map or its display."""
    return not re.fullmatch(NO_OBJECTS, box.category)


def left_out(name: str, instances: np.ndarray) -> np.ndarray:
    """bool (n,): which instances look like a real thing of a game that OCAtari does not list."""
    is_left_out = np.zeros(len(instances), bool)
    colours = np.column_stack([instances[channel] for channel in ("red", "green", "blue")])
    for colour, size in LEFT_OUT.get(name, {}).values():
        is_alike = (np.abs(colours - np.array(colour)) <= 12).all(axis=1)
        is_left_out |= is_alike & (sizes_of(instances) <= size).all(axis=1)
    return is_left_out

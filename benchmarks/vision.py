"""Vision on Atari games, scored against what OCAtari reads from the emulator's memory.

OCAtari (Delfosse et al., arXiv 2306.08649) is for this alone. It pins an older NumPy than ours but
works with it, so install it without its requirements:

    pip install --no-deps ocatari termcolor scikit-image lazy_loader pygame
"""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import ale_py
import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.measuring import Row, table_row
from object_recognition.tracker import Sighting
from options import OptionChain
from options.play.policy import acting_in
from rollouts.envs.collector import collect
from rollouts.envs.game import Game
from rollouts.errors import UsageError
from rollouts.scenes import SETTLED, positions_of

STEPS = 3000
MARGIN = 5
"""Pixels by which a true box is widened."""
PLAYERS = {"Freeway": "Chicken", "PrivateEye": "Car"}
"""OCAtari's category for the player, where that is not "Player". The first of it counts."""


class Box(NamedTuple):
    slot: int
    category: str
    left: int
    top: int
    width: int
    height: int

    def holds(self, positions: np.ndarray) -> np.ndarray:
        """Whether each of (..., 2) positions lies within the widened box."""
        low = np.array([self.top, self.left]) - MARGIN
        high = low + (self.height, self.width) + 2 * MARGIN
        return np.asarray(((positions >= low) & (positions <= high)).all(axis=-1))


class Truth:
    def __init__(self, game: Game, name: str) -> None:
        self._ocatari = importlib.import_module("ocatari.ram.extract_ram_info")
        roadrunner: Any = importlib.import_module("ocatari.ram.roadrunner")
        roadrunner.BirdSeeds = roadrunner.Seed  # which it uses, and does not define
        self._game, self._name = game, name

    def boxes(self) -> list[Box]:
        """The true boxes in the game's present frame."""
        if not self._game.steps:
            self._objects = self._ocatari.init_objects(self._name, False)
        memory = cast(ale_py.AtariEnv, self._game.env.unwrapped).ale.getRAM().astype(int)
        self._ocatari.detect_objects_ram(self._objects, memory, self._name, False)
        listed = enumerate(self._objects)
        return [Box(slot, one.category, *map(int, one.xywh)) for slot, one in listed if one]


def watch(
    chain: OptionChain, name: str, seed: int
) -> Iterator[tuple[list[Box], Sighting, np.ndarray]]:
    """For each step of the agent's play: the true boxes, the player, and all instances."""
    tracker = chain.objects.tracker([], scenes=True)
    with chain.make_env() as env:
        game = Game(env, seed)
        truth, act = Truth(game, name), acting_in(game, chain.policy(seed=seed))
        boxes, is_start = truth.boxes(), True
        for step in collect(game, act, STEPS):
            yield boxes, tracker.sight(step.observation, is_start), tracker.instances
            game.reset()
            boxes, is_start = truth.boxes(), not game.steps


def score_vision(run_dir: Path, name: str, seed: int = 0) -> Row:
    """Score how often the player is found, and the precision and recall of other movers.

    The player counts as found if the focus model's last sighting is within its true box.
    """
    chain, player = OptionChain.load(run_dir), PLAYERS.get(name, "Player")
    held, inside, still = np.full(2, np.nan), [], dict[int, tuple[Box, int]]()
    hits = true = seen = 0
    for boxes, sighting, instances in watch(chain, name, seed):
        if len(sighting.positions) and not np.isnan(sighting.positions[0, 0]):
            held = sighting.positions[0]
        player_box = next((box for box in boxes if box.category == player), None)
        if player_box:
            inside.append(player_box.holds(held))
        before, still = still, {}
        for box in boxes:
            old, steps = before.get(box.slot, (box, SETTLED))
            still[box.slot] = box, steps + 1 if old[2:4] == box[2:4] else 0
        moving = [box for box, steps in still.values() if steps < SETTLED and box is not player_box]
        found = instances[(instances["label"] >= 0) & (instances["still"] < SETTLED)]
        places = positions_of(found[found["unseen"] == 0])
        places = places[~player_box.holds(places)] if player_box else places
        fits = np.reshape([box.holds(places) for box in moving], (len(moving), len(places)))
        hits += int(fits[linear_sum_assignment(fits, maximize=True)].sum())
        true, seen = true + len(moving), seen + len(places)
    return {
        "game": name,
        "player": float(np.mean(inside)) if inside else 0.0,
        "precision": hits / max(seen, 1),
        "recall": hits / max(true, 1),
        "f_score": 2 * hits / max(true + seen, 1),
    }


def measure_vision(run: Path, name: str, seed: int, scratch: Path) -> Row:
    if not importlib.util.find_spec("ocatari"):
        raise UsageError(f"Scoring vision needs OCAtari. {__doc__}")
    return score_vision(run, name, seed)


def vision_rows(runs: list[Row]) -> list[Row]:
    found = sum(run["player"] >= 0.9 for run in runs)
    rows = [
        table_row("Games with the player found in 90% of steps", [found], "d", 22 * len(runs) // 26)
    ]
    for run in runs:
        values = (run[name] for name in ("player", "precision", "recall", "f_score"))
        rows.append(table_row(f"{run['game']}: player; precision, recall, F-score", values, ".2f"))
    return rows

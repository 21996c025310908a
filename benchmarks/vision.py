"""Vision on Atari games, scored against the true objects that each frame shows."""

import importlib.util
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import true_objects
from benchmarks.measuring import Row, table_row
from benchmarks.true_objects import Box, TrueStep, is_object, left_out, true_play
from object_recognition.objects import Objects
from options import OptionChain
from rollouts.errors import UsageError
from rollouts.scenes import SETTLED, fixed_points, positions_of, sizes_of

STEPS = 3000
MARGIN = 5
"""Pixels by which a true box is widened, when it is asked whether an object was found."""
PART_MARGIN = 1
"""Pixels by which a true box is widened, when the pieces within it are counted."""
PLAYERS = {"Freeway": "Chicken", "PrivateEye": "Car"}
"""OCAtari's category for the player, where that is not "Player". The first of it counts."""


class Comparison(NamedTuple):
    """What vision found in one frame, beside the truth."""

    player: np.ndarray
    """The (2,) place where the player was last found."""
    true_player: Box | None
    boxes: list[Box]
    """The k other true objects."""
    boxes_move: np.ndarray
    """bool (k,): which of them have moved on the screen of late."""
    instances: np.ndarray
    """The `INSTANCE` (n,) in sight that a dump would name. Those of one name have one label."""
    instances_move: np.ndarray
    pairs: np.ndarray
    """(m, 2): the index of each box that was found, and that of its instance."""

    @property
    def is_unpaired(self) -> np.ndarray:
        """bool (n,): which instances stand for no box."""
        return np.bincount(self.pairs[:, 1], minlength=len(self.instances)) == 0


class _Motion:
    """Tells which of the things of each step have moved within the last `SETTLED` steps."""

    def __init__(self) -> None:
        self._step = 0
        self._last: dict[int, tuple[list[float], int]] = {}

    def __call__(self, keys: list[int], places: list[list[float]]) -> np.ndarray:
        self._step += 1
        for key, place in zip(keys, places, strict=True):
            before, moved_at = self._last.get(key, (place, -SETTLED))
            self._last[key] = place, self._step if place != before else moved_at
        return np.array([self._step - self._last[key][1] < SETTLED for key in keys], bool)


def sightings(objects: Objects, play: Iterable[TrueStep]) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step, the player's (2,) last place, and the `Comparison.instances`."""
    tracker, player = objects.tracker(scenes=True), np.full(2, np.nan)
    classes = objects.all_classes
    named = {label: known.labels[0] for known in classes.values() for label in known.labels}
    owners = [objects.class_names[name] for name in tracker.names]
    labels = np.array([classes[name].labels[0] if name in classes else -1 for name in owners])
    is_numbered = np.isin(owners, objects.associated)
    for frame, is_start, _, action in play:
        positions = tracker.sight(frame, is_start, action=action).positions
        if objects.player and not np.isnan(place := positions[owners.index(objects.player)]).any():
            player = place
        found = tracker.instances
        found = found[np.isin(found["label"], list(named)) & (found["unseen"] == 0)]
        found["label"] = [named[label] for label in found["label"].tolist()]
        yield player, found[in_dump(found, positions, labels, is_numbered)]


def in_dump(
    instances: np.ndarray, positions: np.ndarray, labels: np.ndarray, is_numbered: np.ndarray
) -> np.ndarray:
    """bool (n,): which instances have a row of their class in a dump's (k, 2) positions.

    The (k,) rows that are numbered hold an instance's fixed point. The others are found in another
    way, such as by a focus model, and need only lie within its box.
    """
    gaps = np.abs(fixed_points(instances)[:, None] - positions)
    allowed = np.where(is_numbered[:, None], 0, sizes_of(instances)[:, None] / 2 + PART_MARGIN)
    is_its_row = (gaps <= allowed).all(axis=2) & (instances["label"][:, None] == labels)
    return np.asarray(is_its_row.any(axis=1))


def compare(
    name: str, play: Iterable[TrueStep], seen: Iterable[tuple[np.ndarray, ...]]
) -> Iterator[Comparison]:
    """Set the `sightings` of a game beside its truth. The player and the map are left out."""
    category, true_motion, motion = PLAYERS.get(name, "Player"), _Motion(), _Motion()
    for (_, _, boxes, _), (player, found) in zip(play, seen, strict=True):
        true_player = next((box for box in boxes if box.category == category), None)
        boxes = [box for box in boxes if box is not true_player and is_object(box)]
        pairs = matches([*boxes, true_player] if true_player else boxes, found)
        is_kept = ~left_out(name, found)
        if true_player:
            is_kept &= ~true_player.holds(positions_of(found), PART_MARGIN)
        is_kept[pairs[:, 1]] = pairs[:, 0] < len(boxes)
        pairs = pairs[pairs[:, 0] < len(boxes)]
        found, pairs[:, 1] = found[is_kept], is_kept.cumsum()[pairs[:, 1]] - 1
        boxes_move = true_motion([b.slot for b in boxes], [[b.top, b.left] for b in boxes])
        found_move = motion(found["identity"].tolist(), positions_of(found).tolist())
        yield Comparison(player, true_player, boxes, boxes_move, found, found_move, pairs)


def matches(boxes: list[Box], instances: np.ndarray) -> np.ndarray:
    """Pair as many boxes as can be with an instance within them, each with the nearest.

    Gives the (m, 2) indices of the box and of the instance.
    """
    gaps, halves = _gaps(boxes, instances)
    costs = np.where((gaps <= halves + MARGIN).all(axis=2), gaps.sum(axis=2), 1e6)
    rows, columns = linear_sum_assignment(costs)
    return np.column_stack([rows, columns])[costs[rows, columns] < 1e6]


def _gaps(boxes: list[Box], instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (k, n, 2) pixels between the middles of boxes and instances; the (k, 1, 2) half sizes."""
    table = np.reshape([(b.top, b.left, b.height, b.width) for b in boxes], (-1, 1, 2, 2))
    corners, halves = table[:, :, 0], table[:, :, 1] / 2
    return np.abs(corners + halves - 0.5 - positions_of(instances)), halves


def player_found(steps: list[Comparison]) -> float:
    """The share of the steps that show the player in which it is placed within its true box."""
    shown = [step.true_player.holds(step.player, MARGIN) for step in steps if step.true_player]
    return fmean(shown) if shown else 0.0


def movers_found(steps: list[Comparison]) -> Row:
    """The precision, recall and F-score with which other moving objects are found."""
    hits = sum(step.boxes_move[step.pairs[:, 0]].sum() for step in steps)
    true = sum(step.boxes_move.sum() for step in steps)
    false_alarms = sum((step.instances_move & step.is_unpaired).sum() for step in steps)
    return {
        "precision": float(hits / max(hits + false_alarms, 1)),
        "recall": float(hits / max(true, 1)),
        "f_score": float(2 * hits / max(true + hits + false_alarms, 1)),
    }


def one_object_of_one_class(steps: list[Comparison], is_sole: bool = False) -> dict[str, float]:
    """For each category, how often a true object is exactly one found object, of the class that is
    commonest for that category. With `is_sole`, a class counts only for its commonest category, so
    nothing is gained by giving all things one class."""
    labels: dict[str, list[int]] = defaultdict(list)
    for step in steps:
        given = np.full(len(step.boxes), -1)
        given[step.pairs[:, 0]] = step.instances["label"][step.pairs[:, 1]]
        gaps, halves = _gaps(step.boxes, step.instances[step.is_unpaired])
        given[(gaps <= halves + PART_MARGIN).all(axis=2).any(axis=1)] = -1
        for box, label in zip(step.boxes, given.tolist(), strict=True):
            labels[box.category].append(label)
    counts = Counter((category, x) for category, given in labels.items() for x in given if x >= 0)
    hits = dict.fromkeys(labels, 0)
    owners: dict[int, str] = {}
    for (category, label), count in counts.most_common():
        if owners.setdefault(label, category) == category or not is_sole:
            hits[category] = max(hits[category], count)
    return {category: hits[category] / len(given) for category, given in labels.items()}


def move_error(steps: list[Comparison]) -> float:
    """The mean distance, in pixels, between a found mover's move in a step and its true move."""
    offsets = []
    for step in steps:
        points = fixed_points(step.instances).tolist()
        paired = [(step.boxes[i], points[j]) for i, j in step.pairs if step.boxes_move[i]]
        offsets.append({box.slot: (row - box.top, col - box.left) for box, (row, col) in paired})
    errors = [
        math.dist(before[slot], after[slot])
        for before, after in pairwise(offsets)
        for slot in before.keys() & after.keys()
    ]
    return fmean(errors) if errors else math.nan


def score_vision(objects: Objects, name: str, play: list[TrueStep]) -> Row:
    steps = list(compare(name, play, sightings(objects, play)))
    by_category, by_sole_class = (one_object_of_one_class(steps, each) for each in (False, True))
    return {
        "game": name,
        "player": player_found(steps),
        **movers_found(steps),
        "one_object": fmean(by_category.values()) if by_category else math.nan,
        "sole_class": fmean(by_sole_class.values()) if by_category else math.nan,
        "move_error": move_error(steps),
    }


def measure_vision(run: Path, name: str, seed: int, scratch: Path) -> Row:
    if not importlib.util.find_spec("ocatari"):
        raise UsageError(f"Scoring vision needs OCAtari. {true_objects.__doc__}")
    chain = OptionChain.load(run)
    return score_vision(chain.objects, name, true_play(chain, name, seed, STEPS))


def vision_rows(runs: list[Row]) -> list[Row]:
    def column(name: str) -> list[float]:
        return [run[name] for run in runs if not np.isnan(run[name])] or [float("nan")]

    found = sum(share >= 0.97 for share in column("player"))
    rows = [
        table_row(
            "Games with the player right in 97% of steps", [found], "d", 24 * len(runs) // 26
        ),
        table_row("F-score of other movers, median game", [median(column("f_score"))], ".2f", 0.85),
        table_row("One object of one class, mean", [fmean(column("one_object"))], ".2f", 0.8),
        table_row(
            "The same, if a class counts for one category", [fmean(column("sole_class"))], ".2f"
        ),
        table_row(
            "Error of a move in px, median game", [median(column("move_error"))], ".2f", most=0.5
        ),
    ]
    for run in runs:
        values = (run[name] for name in ("player", "f_score", "one_object", "move_error"))
        rows.append(
            table_row(f"{run['game']}: player, F-score, one object, move error", values, ".2f")
        )
    return rows

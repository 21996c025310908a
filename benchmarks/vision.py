"""Vision on Atari games, scored against the true objects that each frame shows."""

import importlib.util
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
from benchmarks.true_objects import Box, TrueStep, true_play
from object_recognition.objects import Objects
from options import OptionChain
from rollouts.errors import UsageError
from rollouts.scenes import SETTLED, positions_of

STEPS = 3000
MARGIN = 5
"""Pixels by which a true box is widened, when it is asked whether an object was found."""
PART_MARGIN = 1
"""Pixels by which a true box is widened, when the found objects within it are counted."""
PLAYERS = {"Freeway": "Chicken", "PrivateEye": "Car"}
"""OCAtari's category for the player, where that is not "Player". The first of it counts."""


class Comparison(NamedTuple):
    """What vision found in one frame, beside the truth."""

    player: np.ndarray
    """The (2,) place where the player was last found."""
    true_player: Box | None
    instances: np.ndarray
    """The `INSTANCE` (n,) that are in sight and of a class, but for those within the player."""
    others: list[Box]
    movers: list[Box]
    """The `others` that have moved lately."""


def compare(objects: Objects, name: str, play: Iterable[TrueStep]) -> Iterator[Comparison]:
    tracker, category = objects.tracker([], scenes=True), PLAYERS.get(name, "Player")
    player, last_moves = np.full(2, np.nan), dict[int, tuple[Box, int]]()
    for step, (frame, is_start, boxes) in enumerate(play):
        positions = tracker.sight(frame, is_start).positions
        if len(positions) and not np.isnan(positions[0, 0]):
            player = positions[0]
        true_player = next((box for box in boxes if box.category == category), None)
        others = [box for box in boxes if box is not true_player]
        for box in others:
            before, moved_at = last_moves.get(box.slot, (box, -SETTLED))
            has_moved = (box.top, box.left) != (before.top, before.left)
            last_moves[box.slot] = box, step if has_moved else moved_at
        movers = [box for box in others if step - last_moves[box.slot][1] < SETTLED]
        found = tracker.instances
        found = found[(found["label"] >= 0) & (found["unseen"] == 0)]
        if true_player:
            found = found[~true_player.holds(positions_of(found), PART_MARGIN)]
        yield Comparison(player, true_player, found, others, movers)


def matches(boxes: list[Box], instances: np.ndarray) -> list[tuple[Box, np.void]]:
    """Pair as many true boxes as can be with an instance within them, each with the nearest."""
    places = positions_of(instances)
    costs = np.full((len(boxes), len(places)), 1e6)
    for row, box in zip(costs, boxes, strict=True):
        inside, centre = (
            box.holds(places, MARGIN),
            (box.top + box.height / 2, box.left + box.width / 2),
        )
        row[inside] = np.abs(places[inside] - centre).sum(axis=1)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return [(boxes[i], instances[j]) for i, j in pairs if costs[i, j] < 1e6]


def player_found(steps: list[Comparison]) -> float:
    """The share of the steps that show the player in which it is placed within its true box."""
    shown = [step.true_player.holds(step.player, MARGIN) for step in steps if step.true_player]
    return fmean(shown) if shown else 0.0


def movers_found(steps: list[Comparison]) -> Row:
    """The precision, recall and F-score with which other moving objects are found."""
    hits = true = seen = 0
    for step in steps:
        moving = step.instances[step.instances["still"] < SETTLED]
        found = len(matches(step.movers, moving))
        # An object that animates in its place is no mover, and no false alarm either.
        standing = len(matches(step.others, moving)) - found
        hits, true, seen = hits + found, true + len(step.movers), seen + len(moving) - standing
    return {
        "precision": hits / max(seen, 1),
        "recall": hits / max(true, 1),
        "f_score": 2 * hits / max(true + seen, 1),
    }


def one_object_of_one_class(steps: list[Comparison]) -> float:
    """How often a true object is exactly one found object, of the class that is commonest for its
    category. It is the mean over the categories."""
    labels: dict[str, list[int | None]] = defaultdict(list)
    for step in steps:
        places = positions_of(step.instances)
        for box in step.others:
            within = step.instances["label"][box.holds(places, PART_MARGIN)]
            labels[box.category].append(int(within[0]) if len(within) == 1 else None)
    shares = []
    for given in labels.values():
        counts = Counter(label for label in given if label is not None)
        shares.append(max(counts.values(), default=0) / len(given))
    return fmean(shares) if shares else 0.0


def move_error(steps: list[Comparison]) -> float:
    """The mean distance, in pixels, between a found mover's move in a step and its true move."""
    errors = []
    by_slot = [{b.slot: (b, one) for b, one in matches(s.movers, s.instances)} for s in steps]
    for before, after in pairwise(by_slot):
        for slot in before.keys() & after.keys():
            (old_box, old), (box, one) = before[slot], after[slot]
            rows = one["row"] - old["row"] - (box.top - old_box.top)
            cols = one["col"] - old["col"] - (box.left - old_box.left)
            errors.append(float(np.hypot(rows, cols)))
    return fmean(errors) if errors else float("nan")


def score_vision(objects: Objects, name: str, play: Iterable[TrueStep]) -> Row:
    steps = list(compare(objects, name, play))
    return {
        "game": name,
        "player": player_found(steps),
        **movers_found(steps),
        "one_object": one_object_of_one_class(steps),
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
            "Error of a move in px, median game", [median(column("move_error"))], ".2f", most=0.5
        ),
    ]
    for run in runs:
        values = (run[name] for name in ("player", "f_score", "one_object", "move_error"))
        rows.append(
            table_row(f"{run['game']}: player, F-score, one object, move error", values, ".2f")
        )
    return rows

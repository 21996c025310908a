"""Labelling the instances of each step, so that a class lasts as long as its track."""

from typing import NamedTuple

import numpy as np

from object_recognition.proposals.classes import Classifier, nearest_prototype
from object_recognition.proposals.origins import is_beside
from object_recognition.sprites.segmentation import Segmenter
from rollouts.scenes import DISPLAY, MAP, SCENERY, SETTLED
from rollouts.util.compiled import compiled

MAX_VOTES = 6
"""The sightings that look like another class after which an instance changes its class, at most."""
LATEST_ORIGIN = 1
"""The age up to which an instance can get a class by its origin. A shot is half out at first."""


class Labelling(NamedTuple):
    """A classifier, as compiled code reads it."""

    prototypes: np.ndarray
    view: np.ndarray
    origins: np.ndarray
    slack: int
    size_slack: float
    max_votes: int
    """1 for objects stored before version 5, whose instances change their class at once."""

    @classmethod
    def of(cls, classifier: Classifier, segmenter: Segmenter) -> "Labelling":
        votes = MAX_VOTES if segmenter.finds_sprites else 1
        slacks = segmenter.slack, segmenter.size_slack
        return cls(classifier.prototypes, classifier.view, classifier.origins, *slacks, votes)


@compiled
def label_steps(
    table: np.ndarray,
    ends: np.ndarray,
    before: np.ndarray,
    prototypes: np.ndarray,
    view: np.ndarray,
    origins: np.ndarray,
    slack: int,
    size_slack: float,
    max_votes: int,
) -> None:
    """Label the `INSTANCE` (S,) of steps that `ends` parts, given those of the step `before`.

    The other arguments are a `Labelling`. An instance begins each step with its last label.
    """
    first = 0
    for end in ends:
        instances, old = table[first:end], 0
        for one in instances:
            if one["is_tile"]:
                continue
            one["label"], one["votes"] = SCENERY, 0
            if one["age"] or one["unseen"]:
                for _ in range(len(before)):  # most come in the same order as before
                    if before[old]["identity"] == one["identity"]:
                        one["label"], one["votes"] = before[old]["label"], before[old]["votes"]
                        break
                    old = old + 1 if old + 1 < len(before) else 0
            is_settled = one["still"] >= max_votes and one["age"] > SETTLED
            if is_settled or (one["unseen"] and one["votes"]):
                continue
            inside = view[0, 0] < one["row"] < view[1, 0] and view[0, 1] < one["col"] < view[1, 1]
            if one["label"] < 0 and not inside:
                one["label"] = DISPLAY
            elif one["label"] < 0 or not one["touches"]:
                nearest = nearest_prototype(one, prototypes, slack, size_slack)
                label = prototypes[nearest]["label"] if nearest >= 0 else SCENERY
                _vote(one, _by_origin(one, label, before, origins), max_votes)
        before, first = instances, end


@compiled
def _by_origin(one: np.void, label: int, before: np.ndarray, origins: np.ndarray) -> int:
    """The class of an instance that looks like `label`, given the instances of the step before."""
    for alike, source, new in origins:
        if label == alike and one["label"] == new:
            return new
        if label == alike and one["age"] <= LATEST_ORIGIN and one["label"] != alike:
            for other in before:
                if other["label"] == source and is_beside(one, other):
                    return new
    return label


@compiled
def _vote(one: np.void, label: int, max_votes: int) -> None:
    """Count a sighting that looks like `label`. One that is like nothing known changes no class."""
    is_known = label >= 0 or label == MAP
    if one["label"] < 0 or (is_known and label != one["label"] and one["votes"] <= 1):
        one["label"], one["votes"] = label, 1
    elif label == one["label"]:
        one["votes"] = min(one["votes"] + 1, max_votes)
    elif is_known:
        one["votes"] -= 1

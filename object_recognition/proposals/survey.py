"""Surveying rollouts for objects: from frames to instances, classes and single objects."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from object_recognition.proposals.classes import Classifier
from object_recognition.proposals.origins import by_origin
from object_recognition.proposals.shapes import relabelled
from object_recognition.proposals.sightings import Sightings
from object_recognition.proposals.singles import ObjectProposal, propose_leaders, propose_singles
from object_recognition.sprites.segmentation import Segmenter
from rollouts.scenes import SCENERY
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.steps import Rollouts

BACKGROUND_FRAMES = 61
"""The most frames from which the background is estimated."""


@dataclass(frozen=True)
class Survey:
    """All that vision finds, without labels, in N steps."""

    steps: np.ndarray
    """The (N,) steps that were examined."""
    segmenter: Segmenter
    classifier: Classifier
    seen: Sightings
    labels: np.ndarray
    """The (S,) label of each sighting."""
    singles: list[ObjectProposal]
    """The candidates for single objects, the most seen first."""

    @cached_property
    def leaders(self) -> list[ObjectProposal]:
        """The candidates for a player in the other classes."""
        singly = [label for proposal in self.singles for label in proposal.labels]
        return propose_leaders(
            self.seen, np.where(np.isin(self.labels, singly), SCENERY, self.labels)
        )

    def relabelled(self, changes: Mapping[int, int]) -> "Survey":
        """The survey with each label that is a key of `changes` replaced by its value."""
        labels = relabelled(self.labels, changes)
        return replace(self, classifier=self.classifier.relabelled(changes), labels=labels)

    def with_origin(self, label: int, source: int, new: int) -> "Survey":
        """The survey with a new class: see `Classifier.with_origin`."""
        classifier = self.classifier.with_origin(label, source, new)
        labels = by_origin(self.seen, self.labels, classifier.origins[-1:])
        return replace(self, classifier=classifier, labels=labels)


def fitted_segmenter(
    rollouts: Rollouts, steps: np.ndarray, settings: Settings, kind: type[Segmenter] = Segmenter
) -> Segmenter:
    """A segmenter of that kind, with the tolerance and the background of those steps."""
    every = math.ceil(len(steps) / BACKGROUND_FRAMES)
    return kind.fitted(list(rollouts.frames_at(steps[::every])), settings)


def survey(
    rollouts: Rollouts,
    steps: np.ndarray,
    settings: Settings = DEFAULTS,
    segmenter: Segmenter | None = None,
    classifier: Classifier | None = None,
    seen: Sightings | None = None,
    kept: Collection[int] | None = None,
    is_new_play: bool = False,
) -> Survey:
    """Survey the given steps, which rise and come in consecutive runs.

    Given the segmenter and the classifier of an earlier survey, it keeps that survey's labels: all
    of them, or the `kept` ones and those that are still borne out. What was `seen` in the steps
    may be given too, and their frames are then not read. Their evidence adds to the classifier's
    only with `is_new_play`, which says that it has seen none of them.
    """
    segmenter = segmenter or fitted_segmenter(rollouts, steps, settings)
    seen = seen or Sightings.of(rollouts, steps, segmenter)
    classifier = classifier or Classifier.blank(seen.frame_size)
    classifier, labels = classifier.extended(seen, segmenter, kept, is_new_play)
    return Survey(steps, segmenter, classifier, seen, labels, propose_singles(seen, labels))

"""Training focus models from proposals: at first, and again whenever there is new play."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from object_recognition.focus.boxes import sharp_box_size
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.fitting import fit_focus
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import Blob, Example, PatchMaker
from object_recognition.proposals.sightings import have_changed
from object_recognition.proposals.singles import ObjectProposal
from object_recognition.proposals.survey import Survey
from object_recognition.settings import FocusSettings
from object_recognition.sprites.regions import packed
from object_recognition.sprites.segmentation import Segmenter
from rollouts.scenes import positions_of, sizes_of
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.steps import Rollouts

T = TypeVar("T")
FIRST_EXAMPLES = 400
"""The most frames of an object that its first training uses."""
EXAMPLE_MEMORY = 120
"""MiB of frames that are kept for each object. Any more are dropped at random."""
REVIEW_SHARE = 0.2
"""The share of new play on which a review checks the models."""
REVIEW_CLIP_STEPS = 50
"""Consecutive steps in each clip that a review examines."""
MIN_REVIEW_CLIPS = 20
"""The fewest clips that a review examines."""
MAX_REVIEW_CLIPS = 100
"""The most clips that a review examines."""
TOLERANCE = 1.0
"""Pixels by which a model may differ from a proposal and still be right."""
SPRITE_TOLERANCE = 0.4
"""The share of its height or width by which a model may miss a sprite that is no plain box."""
MIN_AGREEMENT = 0.25
"""The share of a proposal's frames that a model must get right to be reviewed against it."""
MAX_ERROR_RATE = 0.01
"""The share of wrong frames that causes a refit, for a plain box that has a role."""
MINOR_MAX_ERROR_RATE = 0.06
"""The share of wrong frames that causes a refit, for a sprite or an object without a role."""
REFIT_EXAMPLES = 150
"""The most wrong frames that a review adds to the examples. It adds as many right ones."""
REFIT_LEARNING_RATE = 4e-3
"""The peak learning rate of a refit."""


class Detections(NamedTuple):
    """What the focus models of K objects found in N frames."""

    names: Sequence[str]
    positions: np.ndarray
    """(N, K, 2) positions, NaN where absent."""
    doubts: np.ndarray
    """(N, K) flags of the frames in which a model also took something else for its object."""


class FocusTrainer:
    """Keeps example frames for each model of a collection, and fits the models to them.

    The `minor` objects, on which no option's aim depends, get less of its time.
    """

    def __init__(
        self,
        models: ModelCollectionDAG,
        rng: np.random.Generator,
        minor: Collection[str] = (),
        settings: Settings = DEFAULTS,
    ) -> None:
        self.models = models
        self.rng = rng
        self.minor = minor
        self._config = settings[FocusSettings]
        self._examples: dict[str, list[Example]] = defaultdict(list)

    def rounds(self, name: str) -> int:
        """How many rounds an object's first training has."""
        return self._config.minor_rounds if name in self.minor else self._config.rounds

    def fit(
        self,
        rollouts: Rollouts,
        found: Survey,
        proposals: Mapping[str, ObjectProposal],
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train each named model on its proposal, which that survey of the rollouts gave."""
        for name, proposal in proposals.items():
            chosen = self._sample(range(len(proposal)), FIRST_EXAMPLES)
            self._collect(name, rollouts, found, proposal, chosen)
            model = self.models[name]
            _widen(model, proposal.instances)
            model.blink = proposal.blink
            model.moves = proposal.moves(rollouts.actions[found.steps], rollouts.spaces.num_actions)
            model.box_size = _box_size(self._examples[name])
            model.appearances = model.appearances.extended(found, proposal.path(len(found.steps)))
            maker = PatchMaker(model, self._examples[name], self.rng)
            fit_focus(maker, self.rounds(name), self._config.learning_rate, on_round)

    def choose_steps(self, seen: Detections) -> np.ndarray:
        """Clips to examine: half where the models doubted or flickered most, and half at random."""
        absent = np.isnan(seen.positions[:, :, 0])
        trouble = (seen.doubts | np.diff(absent, axis=0, prepend=absent[:1])).sum(axis=1)
        clip_of_step = np.arange(len(trouble)) // REVIEW_CLIP_STEPS
        worst_first = np.argsort(-np.bincount(clip_of_step, trouble), kind="stable").tolist()
        wanted = max(int(REVIEW_SHARE * len(worst_first)), MIN_REVIEW_CLIPS)
        half = min(wanted, MAX_REVIEW_CLIPS) // 2
        clips = worst_first[:half] + self._sample(worst_first[half:], half)
        return np.flatnonzero(np.isin(clip_of_step, clips))

    def review(self, rollouts: Rollouts, found: Survey, seen: Detections) -> list[str]:
        """Check what the models saw in a survey's steps against its proposals; refit if need be.

        Returns the names of those that were refitted.
        """
        refitted = []
        for index, name in enumerate(seen.names):
            model = self.models[name]
            if model.appearances:
                model.appearances = model.appearances.extended(found, seen.positions[:, index])
            singles = [_without_scenery(one, model) for one in (*found.singles, *found.leaders)]
            singles = [one for one in singles if len(one)]
            agreements = [self.agrees(one, seen.positions[:, index], model) for one in singles]
            if not any(agrees.mean() > MIN_AGREEMENT for agrees in agreements):
                continue  # the object did not move in these steps, or was not there
            best = int(np.argmax([agrees.sum() for agrees in agreements]))
            proposal = singles[best]
            right = agreements[best] & ~seen.doubts[proposal.steps, index]
            chosen = self._sample(np.flatnonzero(~right).tolist(), REFIT_EXAMPLES)
            chosen += self._sample(np.flatnonzero(right).tolist(), REFIT_EXAMPLES)
            self._collect(name, rollouts, found, proposal, chosen)
            _widen(model, proposal.instances[have_changed(proposal.instances)])
            is_exact = proposal.is_box and name not in self.minor
            max_error_rate = MAX_ERROR_RATE if is_exact else MINOR_MAX_ERROR_RATE
            if 1 - right.mean() > max_error_rate:
                maker = PatchMaker(model, self._examples[name], self.rng)
                fit_focus(maker, self._config.refit_rounds, REFIT_LEARNING_RATE)
                refitted.append(name)
        return refitted

    def agrees(
        self, proposal: ObjectProposal, path: np.ndarray, model: ModelFocusCNN
    ) -> np.ndarray:
        """Whether a model's (steps, 2) path is at each of a proposal's n instances, as bool (n,).

        An instance's position is the middle of its smear, and a sharp box's path is at one end.
        """
        share = 0 if proposal.is_box else SPRITE_TOLERANCE
        allowed = np.maximum(share * np.array(proposal.size), TOLERANCE)
        if model.box_size:
            sizes = sizes_of(proposal.instances)
            allowed = allowed + (sizes - np.minimum(sizes.min(axis=0), model.box_size)) / 2
        return (np.abs(path[proposal.steps] - positions_of(proposal.instances)) <= allowed).all(1)

    def _sample(self, items: Sequence[T], most: int) -> list[T]:
        return [items[index] for index in self.rng.permutation(len(items))[:most]]

    def _collect(
        self,
        name: str,
        rollouts: Rollouts,
        found: Survey,
        proposal: ObjectProposal,
        chosen: list[int],
    ) -> None:
        """Keep the frames of a proposal's `chosen` instances as examples of one object."""
        examples, frame_bytes = self._examples[name], int(np.prod(rollouts.spaces.frame_shape))
        capacity = max((EXAMPLE_MEMORY << 20) // frame_bytes, 1)
        chosen = sorted(self._sample(chosen, capacity))
        frames = rollouts.frames_at(found.steps[proposal.steps[chosen]])
        for instance, frame in zip(proposal.instances[chosen], frames, strict=True):
            examples.append(_example(frame, instance, found.segmenter))
        self._examples[name] = self._sample(examples, capacity)


def _box_size(examples: Sequence[Example]) -> tuple[int, int] | None:
    middles = np.array([example.blob.centre for example in examples])
    sizes = np.array([example.blob.size for example in examples])
    return sharp_box_size([example.frame for example in examples], middles, sizes)


def _widen(model: ModelFocusCNN, instances: np.ndarray) -> None:
    if len(instances):
        model.widen_usual_region(np.quantile(positions_of(instances), [0.005, 0.995], axis=0))


def _without_scenery(proposal: ObjectProposal, model: ModelFocusCNN) -> ObjectProposal:
    """Drop from a proposal the instances that only look like the model's object.

    Such an instance stands still where the object has never been. Or it is a plain box that is
    thicker than motion could smear it, and so is another thing, or is merged with one.
    """
    found = proposal.instances
    kept = have_changed(found) | model.is_usual(positions_of(found))
    if proposal.is_box:
        axis = int(np.argmin(proposal.size))
        smear = np.abs(found[("row_velocity", "col_velocity")[axis]]) / 2
        kept &= sizes_of(found)[:, axis] <= proposal.size[axis] + 1 + smear
    return replace(proposal, steps=proposal.steps[kept], instances=found[kept])


def _example(frame: np.ndarray, instance: np.ndarray, segmenter: Segmenter) -> Example:
    """Mark an instance in its frame. One frame alone may show it in a blob with what it touches, so
    its box is the tracker's."""
    parts, size = segmenter(packed(frame)), np.minimum(sizes_of(instance), frame.shape[:2])
    corner = np.round(positions_of(instance) - (size - 1) / 2).clip(0, frame.shape[:2] - size)
    top, left = corner.astype(int).tolist()
    colour = instance[["red", "green", "blue"]].tolist()[: frame.shape[2]]
    boxes = np.stack([positions_of(parts.blobs), sizes_of(parts.blobs)], axis=1)
    overlaps = (2 * np.abs(boxes[:, 0] - positions_of(instance)) < boxes[:, 1] + size).all(axis=1)
    others = boxes[~overlaps & (parts.blobs["still"] == 0)]
    return Example(frame, Blob(top, left, parts.mask(top, left, *size), colour), others)

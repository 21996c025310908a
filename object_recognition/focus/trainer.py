"""Teaching focus models from proposals: at first, and again whenever there is new play."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np

from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.incremental import Sightings
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import Example
from object_recognition.focus.training import fit_focus
from object_recognition.proposals.appearance import GroupProposal, Proposal
from object_recognition.proposals.survey import propose_objects
from rollouts.formats.folders import Rollouts

FIRST_ROUNDS, FIRST_RATE = 8, 1e-2
REFIT_ROUNDS, REFIT_RATE = 3, 4e-3
FIRST_EXAMPLES = 400
NEW_EXAMPLES = 150
"""Per review: at most this many frames that the model got wrong, and as many others."""
MAX_EXAMPLE_BYTES = 120 << 20
"""Frames kept per object. Past this, a random choice of them is dropped."""
CLIP_STEPS = 50
REVIEW_CLIPS = (20, 100)
"""The fewest and the most clips that a review examines. Between them, a fifth of the new play."""
TOLERANCE = 1.0
"""Pixels by which a model may differ from a proposal."""
MAX_ERROR_RATE = 0.01
"""A model that errs on a greater share of new proposals is refitted."""
MINOR_ROUNDS, MINOR_ERROR_RATE = 5, 0.15

T = TypeVar("T")


class FocusTrainer:
    """Keeps example frames for each model of a collection, and fits the models to them.

    The `minor` objects, on which no option's aim depends, get less of its time, as crowds do.
    """

    def __init__(
        self, models: ModelCollectionDAG, rng: np.random.Generator, minor: Collection[str] = ()
    ) -> None:
        self.models, self.rng, self.minor = models, rng, minor
        self._examples: dict[str, list[Example]] = defaultdict(list)

    def teach(
        self,
        rollouts: Rollouts,
        proposals: Mapping[str, Proposal],
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train each named model on its proposal, made from the rollouts' first steps."""
        steps = np.arange(len(rollouts))
        for name, proposal in proposals.items():
            chosen = self._sample(list(proposal.blobs), FIRST_EXAMPLES)
            self._collect(name, rollouts, steps, chosen, proposal, list(proposals.values()))
            model, examples = self.models[name], self._examples[name]
            rounds = MINOR_ROUNDS if name in self.minor else FIRST_ROUNDS
            fit_focus(model, examples, rounds, FIRST_RATE, self.rng, on_round)

    def teach_crowd(
        self,
        rollouts: Rollouts,
        model: ModelFocusCNN,
        throng: GroupProposal,
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train one model on all of a crowd, in the frames where the most of it was proposed."""
        usual = np.median([len(blobs) for blobs in throng.values()])
        full = [t for t, blobs in throng.items() if len(blobs) >= usual]
        chosen = sorted(self._sample(full, min(FIRST_EXAMPLES, _room(rollouts))))
        examples = [
            Example(frame, blob, twins=tuple(twin for twin in throng[t] if twin is not blob))
            for t, frame in zip(chosen, rollouts.frames_at(np.array(chosen)), strict=True)
            for blob in throng[t]
        ]
        fit_focus(model, examples, MINOR_ROUNDS, FIRST_RATE, self.rng, on_round)

    def review(self, rollouts: Rollouts, start: int, seen: Sightings) -> list[str]:
        """Check what the models saw from step `start` on against new proposals; refit if need be.

        `seen` covers those steps, for every model. Returns the names of those that were refitted.
        """
        if start == len(rollouts):
            return []
        examined = self._choose_steps(seen)
        proposals, refitted = propose_objects(rollouts, start + examined), []
        for index, name in enumerate(self.models.names):
            path, doubts = (values[examined, index] for values in seen)
            verdicts = [_agreement(proposal, path) for proposal in proposals]
            if not any(agrees.mean() > 0.25 for agrees in verdicts):
                continue  # the object did not move in these steps, or was not there
            best = int(np.argmax([agrees.sum() for agrees in verdicts]))
            marked = np.array(list(proposals[best].blobs))
            right = verdicts[best] & ~doubts[marked]
            chosen = self._sample(marked[~right].tolist(), NEW_EXAMPLES)
            chosen += self._sample(marked[right].tolist(), NEW_EXAMPLES)
            self._collect(name, rollouts, start + examined, chosen, proposals[best], proposals)
            if 1 - right.mean() > (MINOR_ERROR_RATE if name in self.minor else MAX_ERROR_RATE):
                fit_focus(
                    self.models[name], self._examples[name], REFIT_ROUNDS, REFIT_RATE, self.rng
                )
                refitted.append(name)
        return refitted

    def _choose_steps(self, seen: Sightings) -> np.ndarray:
        """Clips to examine: half where the models doubted or flickered most, and half at random."""
        absent = np.isnan(seen.positions[:, :, 0])
        trouble = (seen.doubts | np.diff(absent, axis=0, prepend=absent[:1])).sum(axis=1)
        clip_of_step = np.arange(len(trouble)) // CLIP_STEPS
        worst_first = np.argsort(-np.bincount(clip_of_step, trouble), kind="stable").tolist()
        half = int(np.clip(len(worst_first) // 5, *REVIEW_CLIPS)) // 2
        clips = worst_first[:half] + self._sample(worst_first[half:], half)
        return np.flatnonzero(np.isin(clip_of_step, clips))

    def _sample(self, items: Sequence[T], most: int) -> list[T]:
        return [items[index] for index in self.rng.permutation(len(items))[:most]]

    def _collect(
        self,
        name: str,
        rollouts: Rollouts,
        examined: np.ndarray,
        chosen: list[int],
        own: Proposal,
        proposals: list[Proposal],
    ) -> None:
        """Keep the frames of the steps `examined[chosen]` as examples of one object."""
        examples = self._examples[name]
        room = _room(rollouts)
        chosen = sorted(self._sample(chosen, room))
        for t, frame in zip(chosen, rollouts.frames_at(examined[chosen]), strict=True):
            others = tuple(p.blobs[t] for p in proposals if p is not own and t in p.blobs)
            examples.append(Example(frame, own.blobs[t], others))
        self._examples[name] = self._sample(examples, room)


def _room(rollouts: Rollouts) -> int:
    return max(MAX_EXAMPLE_BYTES // int(np.prod(rollouts.spaces.frame_shape)), 1)


def _agreement(proposal: Proposal, path: np.ndarray) -> np.ndarray:
    """For each of the proposal's blobs, whether `path` is at its centre."""
    centres = [blob.centre for blob in proposal.blobs.values()]
    return np.abs(path[list(proposal.blobs)] - centres).max(axis=1) <= TOLERANCE

"""Training focus models from proposals: at first, and again whenever there is new play."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import Example, PatchMaker
from object_recognition.focus.training import fit_focus
from object_recognition.proposals.appearance import GroupProposal, Proposal
from object_recognition.proposals.survey import survey
from object_recognition.settings import FocusSettings
from rollouts.formats.folders import Rollouts
from rollouts.settings import DEFAULTS, Settings

T = TypeVar("T")


class Sightings(NamedTuple):
    """K objects in N frames."""

    positions: np.ndarray
    """(N, K, 2), NaN where absent."""
    doubts: np.ndarray
    """(N, K): True where the model also took something else for the object."""


class FocusTrainer:
    """Keeps example frames for each model of a collection, and fits the models to them.

    The `minor` objects, on which no option's aim depends, get less of its time, as crowds do.
    """

    def __init__(
        self,
        models: ModelCollectionDAG,
        rng: np.random.Generator,
        minor: Collection[str] = (),
        settings: Settings = DEFAULTS,
    ) -> None:
        self.models, self.rng, self.minor = models, rng, minor
        self.settings, self._focus = settings, settings[FocusSettings]
        self._examples: dict[str, list[Example]] = defaultdict(list)

    def rounds(self, name: str) -> int:
        """Rounds of first training for an object. A name with no model here is a crowd's."""
        is_minor = name in self.minor or name not in self.models.names
        return self._focus.minor_rounds if is_minor else self._focus.rounds

    def fit(
        self,
        rollouts: Rollouts,
        proposals: Mapping[str, Proposal],
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train each named model on its proposal, made from the rollouts' first steps."""
        steps = np.arange(len(rollouts))
        for name, proposal in proposals.items():
            chosen = self._sample(list(proposal.blobs), self._focus.examples)
            self._collect(name, rollouts, steps, chosen, proposal, list(proposals.values()))
            maker = PatchMaker(self.models[name], self._examples[name], self.rng, self.settings)
            fit_focus(maker, self.rounds(name), self._focus.learning_rate, on_round)

    def fit_crowd(
        self,
        rollouts: Rollouts,
        model: ModelFocusCNN,
        group: GroupProposal,
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train one model on all of a crowd, in the frames where the most of it was proposed."""
        usual = np.median([len(blobs) for blobs in group.values()])
        full = [t for t, blobs in group.items() if len(blobs) >= usual]
        chosen = sorted(self._sample(full, min(self._focus.examples, self._capacity(rollouts))))
        examples = [
            Example(frame, blob, other_instances=tuple(b for b in group[t] if b is not blob))
            for t, frame in zip(chosen, rollouts.frames_at(np.array(chosen)), strict=True)
            for blob in group[t]
        ]
        maker = PatchMaker(model, examples, self.rng, self.settings)
        fit_focus(maker, self._focus.minor_rounds, self._focus.learning_rate, on_round)

    def review(self, rollouts: Rollouts, start: int, seen: Sightings) -> list[str]:
        """Check what the models saw from step `start` on against new proposals; refit if need be.

        `seen` covers those steps, for every model. Returns the names of those that were refitted.
        """
        if start == len(rollouts):
            return []
        focus, examined = self._focus, self._choose_steps(seen)
        proposals, refitted = survey(rollouts, start + examined, self.settings).singles, []
        for index, name in enumerate(self.models.names):
            path, doubts = (values[examined, index] for values in seen)
            agreements = [_errors(proposal, path) <= focus.tolerance for proposal in proposals]
            if not any(agrees.mean() > focus.min_agreement for agrees in agreements):
                continue  # the object did not move in these steps, or was not there
            best = int(np.argmax([agrees.sum() for agrees in agreements]))
            marked = np.array(list(proposals[best].blobs))
            right = agreements[best] & ~doubts[marked]
            chosen = self._sample(marked[~right].tolist(), focus.refit_examples)
            chosen += self._sample(marked[right].tolist(), focus.refit_examples)
            self._collect(name, rollouts, start + examined, chosen, proposals[best], proposals)
            allowed = focus.minor_max_error_rate if name in self.minor else focus.max_error_rate
            if 1 - right.mean() > allowed:
                maker = PatchMaker(self.models[name], self._examples[name], self.rng, self.settings)
                fit_focus(maker, focus.refit_rounds, focus.refit_learning_rate)
                refitted.append(name)
        return refitted

    def _choose_steps(self, seen: Sightings) -> np.ndarray:
        """Clips to examine: half where the models doubted or flickered most, and half at random."""
        absent = np.isnan(seen.positions[:, :, 0])
        trouble = (seen.doubts | np.diff(absent, axis=0, prepend=absent[:1])).sum(axis=1)
        clip_of_step = np.arange(len(trouble)) // self._focus.review_clip_steps
        worst_first = np.argsort(-np.bincount(clip_of_step, trouble), kind="stable").tolist()
        wanted = max(int(self._focus.review_share * len(worst_first)), self._focus.min_review_clips)
        half = min(wanted, self._focus.max_review_clips) // 2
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
        capacity = self._capacity(rollouts)
        chosen = sorted(self._sample(chosen, capacity))
        for t, frame in zip(chosen, rollouts.frames_at(examined[chosen]), strict=True):
            others = tuple(p.blobs[t] for p in proposals if p is not own and t in p.blobs)
            examples.append(Example(frame, own.blobs[t], others))
        self._examples[name] = self._sample(examples, capacity)

    def _capacity(self, rollouts: Rollouts) -> int:
        """How many of the rollouts' frames may be kept for one object."""
        return max(
            (self._focus.example_memory << 20) // int(np.prod(rollouts.spaces.frame_shape)), 1
        )


def _errors(proposal: Proposal, path: np.ndarray) -> np.ndarray:
    """(blobs,): pixels from each of the proposal's centres to a (steps, 2) path, or NaN."""
    return np.abs(path - proposal.path(len(path))).max(axis=1)[list(proposal.blobs)]

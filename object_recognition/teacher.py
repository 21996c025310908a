"""Teaching focus models from proposals: at first, and again whenever there is new play."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import numpy as np

from object_recognition.collection import ModelCollectionDAG
from object_recognition.patches import Example
from object_recognition.proposals import Proposal, propose_objects
from object_recognition.tracking import Sightings
from object_recognition.training import fit_focus
from rollouts.folders import Rollouts

FIRST_ROUNDS, FIRST_RATE = 10, 1e-2
REFIT_ROUNDS, REFIT_RATE = 4, 4e-3
FIRST_EXAMPLES = 400
NEW_EXAMPLES = 150
"""Per review: at most this many frames that the model got wrong, and as many others."""
MAX_EXAMPLE_BYTES = 120 << 20
"""Frames kept per object. Past this, a random choice of them is dropped."""
REVIEW_STEPS = 5000
"""Steps examined at a time, which bounds memory."""
TOLERANCE = 1.0
"""Pixels by which a model may differ from a proposal."""
MAX_ERROR_RATE = 0.006
"""A model that errs on a greater share of new proposals is refitted."""


class FocusTeacher:
    """Keeps example frames for each model of a collection, and fits the models to them."""

    def __init__(self, models: ModelCollectionDAG, rng: np.random.Generator) -> None:
        self.models, self.rng = models, rng
        self._examples: dict[str, list[Example]] = defaultdict(list)

    def teach(
        self,
        rollouts: Rollouts,
        proposals: Mapping[str, Proposal],
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        """Train each named model on its proposal, whose steps count from the rollouts' first."""
        for name, proposal in proposals.items():
            steps = self._sample(list(proposal.blobs), FIRST_EXAMPLES)
            self._collect(name, rollouts, 0, steps, proposal, list(proposals.values()))
            model, examples = self.models[name], self._examples[name]
            fit_focus(model, examples, FIRST_ROUNDS, FIRST_RATE, self.rng, on_round)

    def review(self, rollouts: Rollouts, start: int, seen: Sightings) -> list[str]:
        """Check what the models saw from step `start` on against new proposals; refit if need be.

        `seen` covers those steps, for every model. Returns the names of those that were refitted.
        """
        errors: dict[str, list[bool]] = defaultdict(list)
        for first in range(start, len(rollouts), REVIEW_STEPS):
            proposals = propose_objects(rollouts, first, first + REVIEW_STEPS)
            for index, name in enumerate(self.models.names):
                path, doubts = (values[first - start :, index] for values in seen)
                verdicts = [_agreement(proposal, path) for proposal in proposals]
                if not any(agrees.mean() > 0.25 for agrees in verdicts):
                    continue  # the object did not move in these steps, or was not there
                best = max(range(len(proposals)), key=lambda i: verdicts[i].sum())
                steps = np.array(list(proposals[best].blobs))
                agrees = verdicts[best] & ~doubts[steps]
                errors[name] += (~agrees).tolist()
                chosen = self._sample(steps[~agrees].tolist(), NEW_EXAMPLES)
                chosen += self._sample(steps[agrees].tolist(), NEW_EXAMPLES)
                self._collect(name, rollouts, first, chosen, proposals[best], proposals)
        failing = [name for name, wrong in errors.items() if np.mean(wrong) > MAX_ERROR_RATE]
        for name in failing:
            fit_focus(self.models[name], self._examples[name], REFIT_ROUNDS, REFIT_RATE, self.rng)
        return failing

    def _sample(self, items: Sequence[int], most: int) -> list[int]:
        return [items[index] for index in self.rng.permutation(len(items))[:most]]

    def _collect(
        self,
        name: str,
        rollouts: Rollouts,
        start: int,
        steps: list[int],
        own: Proposal,
        proposals: list[Proposal],
    ) -> None:
        """Keep the frames at `steps`, counted from `start`, as examples of one object."""
        examples = self._examples[name]
        room = max(MAX_EXAMPLE_BYTES // int(np.prod(rollouts.spaces.frame_shape)), 1)
        wanted = set(self._sample(steps, room))
        for t, frame in enumerate(islice(rollouts.frames(start), max(wanted) + 1)):
            if t in wanted:
                others = tuple(p.blobs[t] for p in proposals if p is not own and t in p.blobs)
                examples.append(Example(frame, own.blobs[t], others))
        self._examples[name] = [examples[i] for i in self._sample(range(len(examples)), room)]


def _agreement(proposal: Proposal, path: np.ndarray) -> np.ndarray:
    """For each of the proposal's blobs, whether `path` is at its centre."""
    centres = [blob.centre for blob in proposal.blobs.values()]
    return np.abs(path[list(proposal.blobs)] - centres).max(axis=1) <= TOLERANCE

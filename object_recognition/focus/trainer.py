"""Training focus models from proposals: at first, and again whenever there is new play."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import Example, Patch, PatchMaker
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


def fit_focus(
    maker: PatchMaker,
    rounds: int,
    learning_rate: float,
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """Train the maker's model from its present weights, on new patches each round."""
    model, rng, settings = maker.model, maker.rng, maker.settings
    optimizer = Adam(model.parameters())
    updates = rounds * settings.updates_per_round
    hard: list[tuple[Example, np.ndarray]] = []
    for first in range(0, updates, settings.updates_per_round):
        hard += [_hard_negative(model, maker.pick()) for _ in range(settings.hard_negative_frames)]
        patches = [maker.real() for _ in range(settings.real_patches)]
        patches += [maker.pasted() for _ in range(settings.pasted_patches)]
        patches += [maker.negative() for _ in range(settings.negative_patches)]
        patches += [
            maker.around(*hard[i])
            for i in rng.integers(len(hard), size=settings.hard_negative_patches)
        ]
        # Laid out by channel once, as the net reads them, and not again for each batch.
        planes = np.array([patch.pixels.transpose(2, 0, 1) for patch in patches], order="C")
        targets = _targets(model, patches, settings.patch_cells)
        losses = np.ones(len(patches))  # as last measured: hard patches are drawn more often
        for update in range(first, first + settings.updates_per_round):
            weights = np.minimum(losses, settings.max_priority) + np.median(losses)
            batch = rng.choice(len(patches), settings.batch, p=weights / weights.sum())
            scores = model.score_cells(planes[batch].transpose(0, 2, 3, 1))
            loss = _loss(scores, *(torch.from_numpy(t[batch]).to(scores.device) for t in targets))
            losses[batch] = loss.detach().cpu().numpy() + 1e-3
            schedule = min((update + 1) / settings.warmup_updates, 1, 1.5 * (1 - update / updates))
            optimizer.step(loss.mean(), learning_rate * schedule)
        on_round()


def _hard_negative(model: ModelFocusCNN, example: Example) -> tuple[Example, np.ndarray]:
    """The example, with its best-scoring place away from the object."""
    logits = model.score_frames(example.frame[None])[..., 0].ravel() + model.logit_mask
    own = (
        np.abs(model.centres[:, None] - example.centres).max(axis=2).min(axis=1)
        <= 1.5 * model.stride
    )
    return example, model.centres[np.where(own, -np.inf, logits).argmax()]


def _targets(model: ModelFocusCNN, patches: list[Patch], side: int) -> list[np.ndarray]:
    """The arguments of `_loss`, for all the patches, which have `side` cells a side.

    The cell that holds a centre is a positive, and far ones are negatives. Those between are not
    classified. Any cell that is not a negative must regress the offset to the centre.
    """
    corners = np.stack([patch.corner for patch in patches])
    cells = corners[:, None, None] + model.cell_centres(side, side)
    centres = np.full((max(len(patch.centres) for patch in patches), len(patches), 2), np.inf)
    for number, patch in enumerate(patches):
        centres[: len(patch.centres), number] = patch.centres
    to_centres = (centres[:, :, None, None] - cells) / model.stride
    nearest = np.abs(to_centres).max(axis=-1, keepdims=True).argmin(axis=0, keepdims=True)
    offsets = np.take_along_axis(to_centres, nearest, axis=0)[0].astype(np.float32)
    distance, searched = np.abs(offsets).max(axis=-1), model.in_region(cells)
    holds, near = distance <= 0.5, distance <= 1
    masks = holds, searched & (holds | ~near), searched & near
    return [offsets, *(mask.astype(np.float32) for mask in masks)]


def _loss(
    scores: torch.Tensor,
    offsets: torch.Tensor,
    labels: torch.Tensor,
    label_mask: torch.Tensor,
    offset_mask: torch.Tensor,
) -> torch.Tensor:
    """(N,). `offsets`, (N, rows, cols, 2), is from each cell to the nearest object, in cells.

    The last three are (N, rows, cols), of 0 and 1.
    """
    logits, predicted = scores.split([1, 2], dim=-1)
    classification = functional.binary_cross_entropy_with_logits(
        logits.squeeze(-1), labels, reduction="none"
    )
    regression = functional.smooth_l1_loss(predicted, offsets, reduction="none", beta=0.05)
    return (classification * label_mask + regression.sum(-1) * offset_mask).sum(dim=(1, 2))

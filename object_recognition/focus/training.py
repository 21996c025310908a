"""Fitting a focus model to examples."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from object_recognition.adam import Adam
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import CELLS, Example, Patch, PatchMaker

BATCH = 32
PATCHES_PER_ROUND = 810
UPDATES_PER_ROUND = 100
MAX_PRIORITY = 4.0
"""A loss above this draws a patch no more often: some are ambiguous beyond help."""
FRAMES_SEARCHED = 32
"""Whole frames searched each round for the places most easily taken for the object."""


def fit_focus(
    model: ModelFocusCNN,
    examples: Sequence[Example],
    rounds: int,
    learning_rate: float,
    rng: np.random.Generator,
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """Train `model` from its present weights. Each round draws new patches and new decoys."""
    maker = PatchMaker(model, examples, rng)
    optimizer = Adam(model.parameters())
    updates = rounds * UPDATES_PER_ROUND
    decoys: list[tuple[Example, np.ndarray]] = []
    for first in range(0, updates, UPDATES_PER_ROUND):
        decoys += [_find_decoy(model, maker.pick()) for _ in range(FRAMES_SEARCHED)]
        share = PATCHES_PER_ROUND // 9
        patches = [maker.real() for _ in range(2 * share)]
        patches += [maker.pasted() for _ in range(3 * share)]
        patches += [maker.elsewhere() for _ in range(2 * share)]
        patches += [maker.around(*decoys[i]) for i in rng.integers(len(decoys), size=2 * share)]
        # Laid out by channel once, as the net reads them, and not again for each batch.
        planes = np.array([patch.pixels.transpose(2, 0, 1) for patch in patches], order="C")
        targets = _targets(model, patches)
        losses = np.ones(len(patches))  # as last measured: hard patches are drawn more often
        for update in range(first, first + UPDATES_PER_ROUND):
            weights = np.minimum(losses, MAX_PRIORITY) + np.median(losses)
            batch = rng.choice(len(patches), BATCH, p=weights / weights.sum())
            scores = model.score_cells(planes[batch].transpose(0, 2, 3, 1))
            loss = _loss(scores, *(torch.from_numpy(t[batch]).to(scores.device) for t in targets))
            losses[batch] = loss.detach().cpu().numpy() + 1e-3
            pace = min((update + 1) / 20, 1, 1.5 * (1 - update / updates))
            optimizer.step(loss.mean(), learning_rate * pace)
        on_round()


def _find_decoy(model: ModelFocusCNN, example: Example) -> tuple[Example, np.ndarray]:
    """The example, with its best-scoring place away from the object."""
    logits = model.score_frames(example.frame[None])[..., 0].ravel() + model.handicap
    own = (
        np.abs(model.centres[:, None] - example.centres).max(axis=2).min(axis=1)
        <= 1.5 * model.stride
    )
    return example, model.centres[np.where(own, -np.inf, logits).argmax()]


def _targets(model: ModelFocusCNN, patches: list[Patch]) -> list[np.ndarray]:
    """The arguments of `_loss`, for all the patches.

    The cell that holds a centre must say yes, and far ones no. Those between may say either. Any
    cell that may say yes must also point to the centre.
    """
    corners = np.stack([patch.corner for patch in patches])
    cells = corners[:, None, None] + model.cell_centres(CELLS, CELLS)
    centres = np.full((max(len(patch.centres) for patch in patches), len(patches), 2), np.inf)
    for number, patch in enumerate(patches):
        centres[: len(patch.centres), number] = patch.centres
    ways = (centres[:, :, None, None] - cells) / model.stride
    nearest = np.abs(ways).max(axis=-1, keepdims=True).argmin(axis=0, keepdims=True)
    offsets = np.take_along_axis(ways, nearest, axis=0)[0].astype(np.float32)
    distance, searched = np.abs(offsets).max(axis=-1), model.in_region(cells)
    holds, near = distance <= 0.5, distance <= 1
    masks = holds, searched & (holds | ~near), searched & near
    return [offsets, *(mask.astype(np.float32) for mask in masks)]


def _loss(
    scores: torch.Tensor,
    offsets: torch.Tensor,
    answers: torch.Tensor,
    must_answer: torch.Tensor,
    must_point: torch.Tensor,
) -> torch.Tensor:
    """(N,). `offsets`, (N, rows, cols, 2), is each cell's way to the nearest object, in cells.

    The last three are (N, rows, cols), of 0 and 1.
    """
    logits, pointers = scores.split([1, 2], dim=-1)
    verdicts = functional.binary_cross_entropy_with_logits(
        logits.squeeze(-1), answers, reduction="none"
    )
    misses = functional.smooth_l1_loss(pointers, offsets, reduction="none", beta=0.05)
    return (verdicts * must_answer + misses.sum(-1) * must_point).sum(dim=(1, 2))

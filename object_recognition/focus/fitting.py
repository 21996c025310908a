"""Fitting one focus model to patches, by gradient descent."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from object_recognition.focus.model import ModelFocusCNN
from object_recognition.focus.patches import PATCH_CELLS, Example, Patch, PatchMaker

UPDATES_PER_ROUND = 100
"""Gradient steps on each round's patches."""
BATCH = 32
"""Patches in each gradient step."""
WARMUP_UPDATES = 20
"""Gradient steps over which the learning rate rises to its peak."""
REAL_PATCHES = 180
"""Patches in each round that show the object as it was seen."""
PASTED_PATCHES = 270
"""Patches in each round with the object pasted into another frame."""
NEGATIVE_PATCHES = 180
"""Patches in each round around other objects and random places."""
HARD_NEGATIVE_PATCHES = 180
"""Patches in each round around the places that are most easily mistaken for the object."""
HARD_NEGATIVE_FRAMES = 32
"""Whole frames that each round searches for a hard negative."""
MAX_PRIORITY = 4.0
"""The loss above which prioritised sampling draws a patch no more often."""


def fit_focus(
    maker: PatchMaker,
    rounds: int,
    learning_rate: float,
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """Train the maker's model from its present weights, on new patches each round."""
    model, rng = maker.model, maker.rng
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0, fused=True)
    updates = rounds * UPDATES_PER_ROUND
    hard: list[tuple[Example, np.ndarray]] = []
    for first in range(0, updates, UPDATES_PER_ROUND):
        hard += [_hard_negative(model, maker.pick()) for _ in range(HARD_NEGATIVE_FRAMES)]
        patches = [maker.real() for _ in range(REAL_PATCHES)]
        patches += [maker.pasted() for _ in range(PASTED_PATCHES)]
        patches += [maker.negative() for _ in range(NEGATIVE_PATCHES)]
        patches += [
            maker.around(*hard[i]) for i in rng.integers(len(hard), size=HARD_NEGATIVE_PATCHES)
        ]
        # The net reads channels first. Transposing once here spares doing so for each batch.
        planes = np.array([patch.pixels.transpose(2, 0, 1) for patch in patches], order="C")
        targets = _targets(model, patches)
        losses = np.ones(len(patches))  # as last measured: hard patches are drawn more often
        for update in range(first, first + UPDATES_PER_ROUND):
            weights = np.minimum(losses, MAX_PRIORITY) + np.median(losses)
            batch = rng.choice(len(patches), BATCH, p=weights / weights.sum())
            scores = model.score_cells(planes[batch].transpose(0, 2, 3, 1))
            loss = _loss(scores, *(torch.from_numpy(t[batch]).to(scores.device) for t in targets))
            losses[batch] = loss.detach().cpu().numpy() + 1e-3
            schedule = min((update + 1) / WARMUP_UPDATES, 1, 1.5 * (1 - update / updates))
            optimizer.param_groups[0]["lr"] = learning_rate * schedule
            optimizer.zero_grad()
            loss.mean().backward()
            optimizer.step()
        on_round()


def _hard_negative(model: ModelFocusCNN, example: Example) -> tuple[Example, np.ndarray]:
    """The example, with its best-scoring place away from the object."""
    logits = model.score_frames(example.frame[None])[..., 0].ravel() + model.logit_mask
    is_object = np.abs(model.centres - example.blob.centre).max(axis=1) <= 1.5 * model.stride
    return example, model.centres[np.where(is_object, -np.inf, logits).argmax()]


def _targets(model: ModelFocusCNN, patches: list[Patch]) -> list[np.ndarray]:
    """The arguments of `_loss`, for all the patches.

    The cell that holds a centre is a positive, and far ones are negatives. Those between are not
    classified. Any cell that is not a negative must regress the offset to the centre.
    """
    corners = np.stack([patch.corner for patch in patches])
    cells = corners[:, None, None] + model.cell_centres(PATCH_CELLS, PATCH_CELLS)
    centres = np.stack([patch.centres for patch in patches], axis=1)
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
    """Each of N patches' loss: cross-entropy of the cells' logits, plus Huber loss of their
    offsets.

    `offsets`, (N, rows, cols, 2), is from each cell to the nearest object, in cells. The labels and
    the masks are (N, rows, cols), of 0 and 1.
    """
    logits, predicted = scores.split([1, 2], dim=-1)
    classification = functional.binary_cross_entropy_with_logits(
        logits.squeeze(-1), labels, reduction="none"
    )
    regression = functional.smooth_l1_loss(predicted, offsets, reduction="none", beta=0.05)
    return (classification * label_mask + regression.sum(-1) * offset_mask).sum(dim=(1, 2))

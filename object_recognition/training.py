"""Fitting a focus model to examples."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from object_recognition.focus import ModelFocusCNN
from object_recognition.patches import CELLS, Example, Patch, PatchMaker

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
    optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    updates = rounds * UPDATES_PER_ROUND
    decoys: list[tuple[Example, np.ndarray]] = []
    for first in range(0, updates, UPDATES_PER_ROUND):
        decoys += [_find_decoy(model, maker.pick()) for _ in range(FRAMES_SEARCHED)]
        share = PATCHES_PER_ROUND // 9
        patches = [maker.real() for _ in range(2 * share)]
        patches += [maker.pasted() for _ in range(3 * share)]
        patches += [maker.elsewhere() for _ in range(2 * share)]
        patches += [maker.around(*decoys[i]) for i in rng.integers(len(decoys), size=2 * share)]
        pixels = np.stack([patch.pixels for patch in patches])
        offsets, searched = _targets(model, patches)
        losses = np.ones(len(patches))  # as last measured: hard patches are drawn more often
        for update in range(first, first + UPDATES_PER_ROUND):
            optimizer.param_groups[0]["lr"] = learning_rate * min(
                (update + 1) / 20, 1, 1.5 * (1 - update / updates)
            )
            weights = np.minimum(losses, MAX_PRIORITY) + np.median(losses)
            batch = rng.choice(len(patches), BATCH, p=weights / weights.sum())
            loss = _loss(model.score_cells(pixels[batch]), offsets[batch], searched[batch])
            losses[batch] = loss.detach().cpu().numpy() + 1e-3
            optimizer.zero_grad()
            loss.mean().backward()
            optimizer.step()
        on_round()


def _find_decoy(model: ModelFocusCNN, example: Example) -> tuple[Example, np.ndarray]:
    """The example, with its best-scoring place away from the object."""
    logits = model.score_frames(example.frame[None])[..., 0].ravel() + model.handicap
    own = (
        np.abs(model.centres[:, None] - example.centres).max(axis=2).min(axis=1)
        <= 1.5 * model.stride
    )
    return example, model.centres[np.where(own, -np.inf, logits).argmax()]


def _targets(model: ModelFocusCNN, patches: list[Patch]) -> tuple[torch.Tensor, torch.Tensor]:
    """Each cell's way to the nearest object, (N, rows, cols, 2) in cells, and if it is searched."""
    corners = np.stack([patch.corner for patch in patches])
    cells = corners[:, None, None] + model.cell_centres(CELLS, CELLS)
    centres = np.full((max(len(patch.centres) for patch in patches), len(patches), 2), np.inf)
    for number, patch in enumerate(patches):
        centres[: len(patch.centres), number] = patch.centres
    ways = (centres[:, :, None, None] - cells) / model.stride
    nearest = np.abs(ways).max(axis=-1, keepdims=True).argmin(axis=0, keepdims=True)
    offsets = np.take_along_axis(ways, nearest, axis=0)[0].astype(np.float32)
    device = model.device
    return torch.from_numpy(offsets).to(device), torch.from_numpy(model.in_region(cells)).to(device)


def _loss(scores: torch.Tensor, offsets: torch.Tensor, searched: torch.Tensor) -> torch.Tensor:
    """(N,): the cell that holds the centre must say yes, and far ones no.

    Those between may say either. Any cell that may say yes must also point to the centre.
    """
    distance = offsets.abs().amax(dim=-1)
    holds, near = distance <= 0.5, distance <= 1
    verdicts = functional.binary_cross_entropy_with_logits(
        scores[..., 0], holds.float(), reduction="none"
    )
    misses = functional.smooth_l1_loss(scores[..., 1:], offsets, reduction="none", beta=0.05)
    return ((verdicts * (holds | ~near) + misses.sum(-1) * near) * searched).sum(dim=(1, 2))

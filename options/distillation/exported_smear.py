"""`SmearFilter` as a torch module, for an exported student."""

import math

import torch
from torch import nn

from object_recognition.detectors.smear import (
    CLEAR_SHIFT,
    MAX_MOVE,
    MAX_SURPRISE,
    REBOUND,
    SHIFTS_PER_STEP,
)
from object_recognition.focus.boxes import MAX_MARGIN, MAX_MISMATCH


class ExportedSmear(nn.Module):
    """Follows a box of that height and width, with its memory in buffers and with no branches."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        max_smear = math.ceil(2 * MAX_MOVE / SHIFTS_PER_STEP)
        self.window = [side + max_smear + 2 * MAX_MARGIN + 2 for side in size]
        self.usual_size = nn.Buffer(torch.tensor(size, dtype=torch.float32))
        self.size = nn.Buffer(self.usual_size.clone())
        self.middle, self.shift, self.extent = (nn.Buffer(torch.zeros(2)) for _ in range(3))
        self.was_seen, self.is_pooled = (nn.Buffer(torch.tensor(False)) for _ in range(2))

    def forward(
        self, found: torch.Tensor, picture: torch.Tensor, goes_on: torch.Tensor
    ) -> torch.Tensor:
        """Correct the row, column and presence that were `found` in a float (C, H, W) picture."""
        was_seen, is_pooled = self.was_seen & goes_on, self.is_pooled & goes_on
        first, last, has_outline = self._whole_outline(found[:2], was_seen, picture)
        explained = 2 * (found[:2] - self.middle).abs() + 4 * self.shift.abs() + 1
        is_too_large = was_seen & (last - first + 1 - self.usual_size > explained).any()
        has_outline = has_outline & ~is_too_large
        has_jumped = was_seen & ((found[:2] - self.middle).abs() > MAX_MOVE).any()
        is_seen = (found[2] > 0) & (has_outline | ~has_jumped)
        has_outline = has_outline & is_seen
        middle = torch.where(has_outline, (first + last) / 2, found[:2])
        extent = (last - first + 1) * has_outline
        is_same = (middle == self.middle).all() & (extent == self.extent).all()
        size = torch.where(goes_on, self.size, self.usual_size)
        is_at_rest = was_seen & has_outline & is_same
        size = torch.where(is_at_rest, extent.minimum(self.usual_size), size)
        move = middle - self.middle
        expected = (move - REBOUND * self.shift) / (SHIFTS_PER_STEP - REBOUND)
        expected = expected * (was_seen & ~is_at_rest)
        measured = expected.sign() * (extent - size).clamp(min=0) / 2
        shift = torch.where(has_outline, measured, expected * is_pooled)
        is_clear = has_outline & (expected.abs() >= CLEAR_SHIFT).any()
        self.is_pooled.copy_(torch.where(is_clear, (shift != 0).any(), is_pooled))
        self.was_seen.copy_(is_seen)
        self.middle.copy_(middle)
        self.shift.copy_(shift)
        self.extent.copy_(extent)
        self.size.copy_(size)
        return torch.cat([middle + shift, is_seen[None]])

    def _whole_outline(
        self, position: torch.Tensor, was_seen: torch.Tensor, picture: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The `_outline` at a (2,) position, or that of both images of a box that shows twice."""
        first, last, is_found = self._outline(position, self.usual_size, picture)
        position = torch.where(is_found, (first + last) / 2, position)
        move = (position - self.middle) * was_seen
        shift = move / SHIFTS_PER_STEP
        shows_twice = (2 * shift.abs() >= self.usual_size).any() & (move.abs() <= MAX_MOVE).all()
        expected = self.usual_size + (2 * shift.abs() + 0.5).floor()
        for middle in (position + shift, position - shift):
            low, high, has_both = self._outline(middle, expected, picture)
            is_as_expected = ((high - low + 1 - expected).abs() <= MAX_SURPRISE).all()
            is_larger = (high - low + 1).prod() > (last - first + 1).prod() * is_found
            wins = shows_twice & has_both & is_as_expected & is_larger
            first, last = torch.where(wins, low, first), torch.where(wins, high, last)
            is_found = is_found | wins
        return first, last, is_found

    def _outline(
        self, middle: torch.Tensor, size: torch.Tensor, picture: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """As `outline`: the (2,) first and last pixel of the box, and whether it was found."""
        low = (middle - size / 2).floor()
        high = low + size + 1
        # Only the largest window is read. Beyond the frame it repeats the edge, and is masked.
        start = low - MAX_MARGIN
        lines = [start[axis] + torch.arange(side) for axis, side in enumerate(self.window)]
        rows, cols = (
            line.clamp(0, limit - 1) for line, limit in zip(lines, picture.shape[1:], strict=True)
        )
        pixels = picture.index_select(1, rows.long()).index_select(2, cols.long()).flatten(1)
        places = torch.cartesian_prod(*lines)
        is_in_frame = (places == torch.cartesian_prod(rows, cols)).all(dim=1)
        for _ in range(MAX_MARGIN):
            corner = (places == low).all(dim=1).long().argmax()[None]
            is_drawn = (pixels != pixels.index_select(1, corner)).any(dim=0) & is_in_frame
            is_drawn = (is_drawn & ((places >= low) & (places <= high)).all(dim=1))[:, None]
            first = torch.where(is_drawn, places, high + 1).amin(dim=0)
            last = torch.where(is_drawn, places, low - 1).amax(dim=0)
            is_whole = ((low < first) & (first <= last) & (last < high)).all()
            low, high = low - (first == low).float(), high + (last == high).float()
        opposite = (first + last - places - start).long()
        opposite = (opposite[:, 0] * self.window[1] + opposite[:, 1]).clamp(0, len(places) - 1)
        is_symmetric = (is_drawn.index_select(0, opposite) | ~is_drawn).all()
        is_centred = (((first + last) / 2 - middle).abs() <= MAX_MISMATCH).all()
        return first, last, is_whole & is_symmetric & is_centred

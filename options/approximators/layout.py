"""How a network's inputs are laid out, and how they are scaled."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from torch import nn

from options.state import EdgeState
from rollouts.storage.keys import key

NORMALIZATIONS = ("standard", "minmax", "running")

# Stored weights assume the numbers below, so they are no settings.
MAX_SIDE = 56
"""Frames are made grey, and shrunk by a whole factor until no side is longer."""
MIN_SPREAD = 0.5
"""The least number by which a column is divided, so that a constant one stays small."""
MAX_INPUT = 6.0
"""Scaled inputs are clipped at this size, so that a jump across the screen does not dominate."""
INSTANCE_WIDTHS = {"multibounds": 2, "multifull": 3, "bin": 1}
SIGNED_FORMS = ("prox", "xprox", "vel", "acc")
PARAMETER = "parameter"


@dataclass(frozen=True)
class Layout:
    """The parts of a state, and then any parameter.

    A network's inputs are the shrunken frames, if there are any, and then all the other columns.
    """

    forms: tuple[str, ...] = key("forms", read=tuple)
    lengths: tuple[int, ...] = key("lengths", read=tuple)
    frame_shape: tuple[int, ...] = key("frame_shape", read=tuple)

    @classmethod
    def of(
        cls, state: EdgeState, resp: np.ndarray, frame_shape: tuple[int, ...], has_goal: bool
    ) -> "Layout":
        forms = tuple(form for _, form in state.forms) * state.num_stack
        lengths = tuple(resp.tolist())
        if has_goal:
            return cls((*forms, PARAMETER), (*lengths, 2), frame_shape)
        return cls(forms, lengths, frame_shape)

    @cached_property
    def has_goal(self) -> bool:
        return self.forms[-1] == PARAMETER

    @cached_property
    def parts(self) -> list[tuple[str, int, int]]:
        """The form, the length and the length of one instance, for each part but the frames."""
        named = zip(self.forms, self.lengths, strict=True)
        return [(f, length, INSTANCE_WIDTHS.get(f, length)) for f, length in named if f != "raw"]

    @cached_property
    def columns(self) -> int:
        """How many inputs are not pixels."""
        return sum(length for _, length, _ in self.parts)

    @cached_property
    def picture_shape(self) -> tuple[int, int, int]:
        """The number of frames, and their shrunken height and width."""
        factor = -(-max(self.frame_shape) // MAX_SIDE)
        height, width = (max(side // factor, 1) for side in self.frame_shape[:2])
        return self.forms.count("raw"), height, width

    @cached_property
    def pixels(self) -> int:
        return int(np.prod(self.picture_shape))

    def without_frames(self, rows: np.ndarray) -> np.ndarray:
        """Drop the pixels from (N, D + P) states and parameters, which leaves (N, columns)."""
        return rows[:, ~self._is_raw] if self.pixels else rows

    @cached_property
    def _is_raw(self) -> np.ndarray:
        return np.repeat(np.equal(self.forms, "raw"), self.lengths)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """Turn (N, D + P) states and parameters into float32 (N, pixels + columns)."""
        rows = rows.astype(np.float32, copy=False)
        if not self.pixels:
            return rows
        _, height, width = self.picture_shape
        small = [
            cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
            for frame in rows[:, self._is_raw].reshape(-1, *self.frame_shape)
        ]
        grey = np.reshape(small, (len(rows), self.pixels, -1)).mean(axis=2) / 255
        return np.hstack([grey, self.without_frames(rows)], dtype=np.float32)


class Scaler(nn.Module):
    """Shifts and scales each column that is no pixel. A group's instances share their numbers."""

    shift: torch.Tensor
    spread: torch.Tensor
    slots: torch.Tensor
    _moments: RunningMeanStd | None = None

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        slots: list[int] = []
        signed: list[bool] = []
        for form, length, width in layout.parts:
            slots += [len(signed) + column % width for column in range(length)]
            signed += [form in SIGNED_FORMS] * width
        self.pixels, self._signed = layout.pixels, np.array(signed, bool)
        self.register_buffer("slots", torch.tensor(slots, dtype=torch.long), persistent=False)
        self.register_buffer("shift", torch.zeros(len(signed)))
        self.register_buffer("spread", torch.ones(len(signed)))

    def fit(self, columns: np.ndarray, minmax: bool = False) -> None:
        """Give (N, columns) a spread of 1 or, with `minmax`, the range from -1 to 1.

        Without `minmax`, zero stays zero for offsets and velocities, whose sign matters.
        """
        for slot, signed in enumerate(self._signed):
            values = columns[:, self.slots.numpy() == slot]
            if minmax:
                shift, spread = (values.max() + values.min()) / 2, np.ptp(values) / 2
            else:
                shift = 0 if signed else values.mean()
                spread = np.sqrt(np.square(values - shift).mean())
            self.shift[slot], self.spread[slot] = float(shift), max(float(spread), MIN_SPREAD)

    def keep_fitting(self, columns: np.ndarray) -> None:
        """Let `update` change the scales, from a start on these (N, columns)."""
        self._moments = RunningMeanStd(shape=columns.shape[1:])
        self._moments.update(columns)

    def update(self, inputs: np.ndarray) -> None:
        """Take in a network's (N, inputs), after `keep_fitting`."""
        if self._moments and len(inputs):
            self._moments.update(inputs[:, self.pixels :])
            # Two rows are enough to carry a mean and a variance.
            self.fit(self._moments.mean + np.outer([-1, 1], np.sqrt(self._moments.var)))

    def set_spread(self, columns: np.ndarray, units: np.ndarray) -> None:
        """Divide these (n,) columns by (n,) `units`, until the next `fit`."""
        self.spread[self.slots[columns]] = torch.tensor(units, dtype=torch.float32)

    def hide(self, columns: np.ndarray) -> None:
        """Make these columns read as zero."""
        self.spread[self.slots[columns]] = torch.inf

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        shift, spread = self.shift, self.spread
        if len(shift) != len(self.slots):
            shift, spread = shift[self.slots], spread[self.slots]
        if not self.pixels:
            return ((inputs - shift) / spread).clamp(-MAX_INPUT, MAX_INPUT)
        scaled = ((inputs[:, self.pixels :] - shift) / spread).clamp(-MAX_INPUT, MAX_INPUT)
        return torch.cat([inputs[:, : self.pixels], scaled], dim=1)

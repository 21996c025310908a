"""Running focus models over consecutive frames, quickly.

Little changes from one frame to the next, so each layer keeps its output and recomputes only the
cells whose inputs changed. The result is that of the whole net, whatever came before.
"""

from itertools import pairwise

import numpy as np
from torch import nn

from object_recognition.focus.model import INPUT_SCALE, LEAK, ModelFocusCNN
from rollouts.util.compiled import compiled, plain


@compiled
def _copy_changes(
    frame: np.ndarray, last: np.ndarray, source: np.ndarray, margin: int
) -> np.ndarray:
    """Bring `last` and the padded `source` up to date with a frame; list the cells that changed."""
    height, width, channels = frame.shape
    new, old = frame.reshape((height, -1)), last.reshape((height, -1))
    cells, count = np.empty((height * width, 2), np.intp), 0
    for row in range(height):
        differs, now, before = False, new[row], old[row]
        for index in range(len(now)):  # with no branch in it, this is vectorised
            differs |= now[index] != before[index]
        if not differs:
            continue
        for col in range(width):
            changed = False
            for c in range(channels):
                if frame[row, col, c] != last[row, col, c]:
                    changed, last[row, col, c] = True, frame[row, col, c]
                    source[row + margin, col + margin, c] = frame[row, col, c] * INPUT_SCALE
            if changed:
                cells[count, 0], cells[count, 1] = row + margin, col + margin
                count += 1
    return cells[:count]


@compiled
def _convolve(
    source: np.ndarray,
    changed: np.ndarray,
    output: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    geometry: tuple[int, int, int],
    leak: float,
) -> np.ndarray:
    """Recompute the cells of `output` whose windows span any of the (n, 2) `changed` cells of
    `source`; list them.

    Both are (H, W, C). `weights` is (kernel * kernel * C in, C out).
    """
    kernel, stride, dilation = geometry
    height, width, channels = output.shape
    stale = np.zeros((height, width), np.bool_)
    cells, count = np.empty((height * width, 2), np.intp), 0
    reach, done = (kernel - 1) * dilation, (-1, -1, -1)
    for n in range(len(changed)):
        left, right = -((reach - changed[n, 1]) // stride), changed[n, 1] // stride
        if (changed[n, 0], left, right) == done:
            continue
        top, bottom = -((reach - changed[n, 0]) // stride), changed[n, 0] // stride
        done = changed[n, 0], left, right
        for row in range(max(top, 0), min(bottom + 1, height)):
            for col in range(max(left, 0), min(right + 1, width)):
                if not stale[row, col]:
                    stale[row, col] = True
                    cells[count, 0], cells[count, 1] = row, col
                    count += 1
    inputs, depth = source.ravel(), source.shape[2]
    windows = np.empty(count * len(weights), np.float32)
    for n in range(count):
        for i in range(kernel):
            for j in range(kernel):
                row, col = cells[n, 0] * stride + i * dilation, cells[n, 1] * stride + j * dilation
                # Unsigned indices cannot wrap around, so this copy is vectorised.
                read = np.uintp((row * source.shape[1] + col) * depth)
                write = np.uintp(((n * kernel + i) * kernel + j) * depth)
                for c in range(np.uintp(depth)):
                    windows[write + c] = inputs[read + c]
    values = np.dot(windows.reshape((count, len(weights))), weights)
    for n in range(count):
        row, col = cells[n, 0], cells[n, 1]
        for c in range(channels):
            value = values[n, c] + bias[c]
            output[row, col, c] = max(value, leak * value)
    return cells[:count]


class IncrementalFocus:
    """Scores one frame at a time, with the weights that a `ModelFocusCNN` has now."""

    def __init__(self, model: ModelFocusCNN) -> None:
        self.model = model
        self.frame = np.zeros(model.image_shape, np.uint8)
        self.maps = [np.zeros(model.padded_shape, np.float32)]
        self.layers = []
        convs = [module for module in model.net if isinstance(module, nn.Conv2d)]
        for conv in convs:
            kernel, stride, dilation = conv.kernel_size[0], conv.stride[0], conv.dilation[0]
            weights, bias = (p.detach().cpu().numpy().copy() for p in conv.parameters())
            weights = weights.transpose(2, 3, 1, 0).reshape(-1, len(bias)).copy()
            leak = 1.0 if conv is convs[-1] else LEAK
            self.layers.append((weights, bias, (kernel, stride, dilation), leak))
            span = (kernel - 1) * dilation + 1
            rows, cols = ((side - span) // stride + 1 for side in self.maps[-1].shape[:2])
            self.maps.append(np.zeros((rows, cols, len(bias)), np.float32))
        self._update(np.argwhere(np.ones(model.padded_shape[:2])).copy())

    def scores(self, frame: np.ndarray) -> np.ndarray:
        """The (cells, 3) `score_frames` of one uint8 (H, W, C) frame. The next call overwrites
        them."""
        if frame.shape != self.frame.shape or frame.dtype != np.uint8:
            frame = self.model.check_frames(frame[None])[0]
        self._update(_copy_changes(plain(frame), self.frame, self.maps[0], self.model.margin))
        return self.maps[-1].reshape(-1, 3)

    def _update(self, changed: np.ndarray) -> None:
        for (source, output), layer in zip(pairwise(self.maps), self.layers, strict=True):
            changed = _convolve(source, changed, output, *layer)

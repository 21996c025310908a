"""`ModelFocusCNN`: a small convolutional net that finds one object in a frame."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import nn

from object_recognition.focus.appearances import KnownAppearances
from object_recognition.proposals.singles import Region
from rollouts.envs.pictures import check_frame_size
from rollouts.errors import UsageError, unknown
from rollouts.storage.files import PathLike, blaming, check_version, parse_json
from rollouts.util.compiled import compiled

INPUT_SCALE = 1 / 64
"""The factor from grey levels to the net's inputs. Stored weights assume it."""
LEAK = 0.1
"""The slope of the activation below zero. Stored weights assume it."""
PREFERENCE = 1000.0
"""Added to the logit of a detection in the usual region, so that it beats any other."""
FRAMES_AT_ONCE = 8
"""A longer batch is scored in pieces of this many frames, which fit the processor's cache."""
MAX_LAYERS = 32
"""The most layers that `net_params` may ask for."""
MAX_CHANNELS = 1024
"""The most channels in one layer."""
MAX_WEIGHTS = 20_000_000
"""The most weights in all layers together."""
MAX_RECEPTIVE_FIELD = 1024
"""The most pixels across what one cell sees."""
_LAYER_DEFAULTS = {"channels": 16, "kernel": 3, "stride": 1, "dilation": 1}
_HYPE_KEYS = {"channel": "channels", "kernel_size": "kernel", "stride": "stride"} | dict.fromkeys(
    ("filter", "padding", "activation_fn"), ""
)


@dataclass(frozen=True)
class Focus:
    """Where an object is in each of N frames."""

    positions: np.ndarray
    """(N, 2): row and column of its centre, in pixels; NaN where it is absent."""
    confidence: np.ndarray
    """(N,) probabilities that the object is at the best cell."""

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.positions[:, 0])


def default_net_params(object_size: Sequence[int] = (16, 16)) -> dict[str, Any]:
    """Three layers that together see all of an object of that height and width, and its edges."""
    dilation = max(math.ceil((max(object_size) - 4) / 8), 1)
    return {
        "layers": [
            {"channels": 16, "kernel": 4, "stride": 4},
            {"channels": 16, "kernel": 3},
            {"channels": 16, "kernel": 3, "dilation": dilation},
        ],
        "threshold": 0.5,
    }


class ModelFocusCNN(nn.Module):
    """Scores each cell of a grid over the frame, and says where in its cell the object lies.

    The best cell gives the position and the confidence. Under the threshold, the object is absent.
    Of several detections, one in the `usual_region` goes first.

    Args:
        image_shape: (H, W) or (H, W, C) of the frames.
        net_params: `layers`, a list of convolutions with `channels`, `kernel`, `stride` and
            `dilation`, and the `threshold`; as a mapping or the path of a JSON file. HyPE's layout
            is read too.
        region: top, left, bottom and right limits of the search. By default, the whole frame.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        net_params: Mapping[str, Any] | PathLike | None = None,
        region: Region | None = None,
    ) -> None:
        super().__init__()
        if len(image_shape) not in (2, 3):
            raise UsageError(f"image_shape must be (H, W) or (H, W, C), not {tuple(image_shape)}.")
        check_frame_size(*image_shape[:2])
        self.image_shape = (*image_shape, 1)[:3]
        self.net_params = check_net_params(net_params)
        self.region = region
        height, width, channels = self.image_shape
        self.stride, self.receptive_field = 1, 1
        layers: list[nn.Module] = []
        for layer in self.net_params["layers"]:
            kernel, stride, dilation = layer["kernel"], layer["stride"], layer["dilation"]
            layers += [nn.Conv2d(channels, layer["channels"], kernel, stride, 0, dilation)]
            layers += [nn.LeakyReLU(LEAK, inplace=True)]
            self.receptive_field += (kernel - 1) * dilation * self.stride
            self.stride *= stride
            channels = layer["channels"]
        self.net = nn.Sequential(*layers, nn.Conv2d(channels, 3, 1))
        # The frame is padded once, so that a patch cut from it gives the very same scores.
        self.margin = (self.receptive_field - self.stride) // 2
        rows, cols = math.ceil(height / self.stride), math.ceil(width / self.stride)
        self.padded_shape = (self.patch_side(rows), self.patch_side(cols), self.image_shape[2])
        self.centres = self.cell_centres(rows, cols).reshape(-1, 2)
        self.logit_mask = np.where(self.in_region(self.centres), 0, -np.inf).astype(np.float32)
        self.usual_region: Region | None = None
        """Where proposals have shown the object."""
        self.appearances = KnownAppearances()
        """What the object has looked like. It is empty before version 4 of `objects.json`."""
        self.blink = 0
        """For how many steps at a time the object is not drawn, if it keeps blinking."""
        self.moves = np.zeros((0, 2))
        """The (actions, 2) usual move, in pixels, that follows each action; if those are known."""
        self.box_size: tuple[int, int] | None = None
        """The object's height and width in a frame that is not pooled, if it is a sharp box."""
        self.preference = np.zeros(len(self.centres), np.float32)
        """(cells,) bonus that each cell's logit gets if it is above `sure_logit`."""
        self.sure_logit = float(logit(max(self.net_params["threshold"], 0.5)))

    def widen_usual_region(self, corners: np.ndarray) -> None:
        """Widen the usual region so that it holds (N, 2) positions too."""
        corners = np.vstack([corners, np.reshape(self.usual_region or (), (-1, 2))])
        low, high = corners.min(axis=0), corners.max(axis=0)
        self.usual_region = float(low[0]), float(low[1]), float(high[0]), float(high[1])
        self.preference[:] = PREFERENCE * self.is_usual(self.centres)

    def is_usual(self, positions: np.ndarray) -> np.ndarray:
        """Whether each of (N, 2) positions is within a cell of the usual region."""
        if self.usual_region is None:
            return np.zeros(len(positions), bool)
        low, high = np.reshape(self.usual_region, (2, 2))
        return ((positions >= low - self.stride) & (positions <= high + self.stride)).all(axis=1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def patch_side(self, cells: int) -> int:
        """Pixels that the net must see to score so many cells in a line."""
        return self.receptive_field + (cells - 1) * self.stride

    def cell_centres(self, rows: int, cols: int) -> np.ndarray:
        """The (rows, cols, 2) centre of each cell, in pixels from the first cell's corner."""
        return np.indices((rows, cols)).transpose(1, 2, 0) * self.stride + (self.stride - 1) / 2

    def in_region(self, positions: np.ndarray) -> np.ndarray:
        """Whether each of (..., 2) positions is searched."""
        if self.region is None:
            return np.ones(positions.shape[:-1], bool)
        return np.asarray(((positions >= self.region[:2]) & (positions < self.region[2:])).all(-1))

    def check_frames(self, frames: np.ndarray) -> np.ndarray:
        """View one frame or a batch as (N, H, W, C), refusing any that this model cannot read."""
        frames = np.asarray(frames)
        single = frames.shape in (self.image_shape, self.image_shape[:2])
        batch = frames[None] if single else frames
        batch = batch[..., None] if batch.ndim == 3 else batch
        if batch.shape[1:] != self.image_shape or batch.dtype != np.uint8:
            raise UsageError(
                f"This focus model reads uint8 frames of shape {self.image_shape}, "
                f"not {frames.dtype} of shape {frames.shape}."
            )
        return batch

    def score_cells(self, pixels: np.ndarray) -> torch.Tensor:
        """Score uint8 (N, h, w, C) pixels, without padding.

        The result is (N, rows, columns, 3): a logit, and the offset to the object in cells.
        """
        planes = np.multiply(pixels.transpose(0, 3, 1, 2), np.float32(INPUT_SCALE), order="C")
        return self.net(torch.from_numpy(planes).to(self.device)).permute(0, 2, 3, 1)

    @torch.inference_mode()
    def score_frames(self, frames: np.ndarray) -> np.ndarray:
        """`score_cells` for whole frames."""
        batch = self.check_frames(frames)
        height, width, _ = self.image_shape
        padded = np.zeros((len(batch), *self.padded_shape), np.uint8)
        padded[:, self.margin : self.margin + height, self.margin : self.margin + width] = batch
        return self.score_cells(padded).cpu().numpy()

    def forward(self, frames: np.ndarray) -> Focus:
        """Find the object in uint8 frames, (N, H, W, C) or (N, H, W). One frame is a batch of 1."""
        batch = self.check_frames(frames)
        found = [
            self.locate(scores.reshape(-1, 3).copy())[:3]
            for start in range(0, len(batch), FRAMES_AT_ONCE)
            for scores in self.score_frames(batch[start : start + FRAMES_AT_ONCE])
        ]
        table = np.reshape(found, (-1, 3))
        return Focus(table[:, :2], table[:, 2])

    def locate(self, scores: np.ndarray) -> tuple[float, float, float, bool]:
        """Read one frame's (cells, 3) scores.

        Returns the object's row and column, or NaN where it is absent; the confidence; and whether
        the model detects the object in places far apart.
        """
        row, col, confidence, is_in_doubt = _decode(
            scores, self.logit_mask, self.preference, self.sure_logit, self.centres, self.stride
        )
        if confidence >= self.net_params["threshold"]:
            return row, col, confidence, is_in_doubt
        return math.nan, math.nan, confidence, is_in_doubt

    def detections(self, scores: np.ndarray) -> np.ndarray:
        """The (n, 3) row, column and logit of each place at which one frame's (cells, 3) scores
        detect the object."""
        return _peaks(scores, self.logit_mask, self.sure_logit, self.centres, self.stride)

    def get_parameters(self) -> np.ndarray:
        """All weights as one vector."""
        return torch.cat([p.detach().flatten() for p in self.parameters()]).cpu().numpy()

    def set_parameters(self, vector: np.ndarray) -> None:
        """Replace all weights with a copy of a vector laid out like `get_parameters`."""
        expected = self.get_parameters().shape
        if np.shape(vector) != expected:
            raise UsageError(f"This model has {expected[0]} parameters, not {np.shape(vector)}.")
        values = torch.tensor(np.asarray(vector), dtype=torch.float32, device=self.device)
        nn.utils.vector_to_parameters(values, self.parameters())


@compiled
def _decode(
    scores: np.ndarray,
    logit_mask: np.ndarray,
    preference: np.ndarray,
    sure_logit: float,
    centres: np.ndarray,
    stride: int,
) -> tuple[float, float, float, bool]:
    """The loop of `ModelFocusCNN.locate`, before the threshold is applied."""
    best, highest = 0, -math.inf
    top, left, bottom, right = math.inf, math.inf, -math.inf, -math.inf
    for cell in range(len(scores)):
        logit = np.float64(scores[cell, 0] + logit_mask[cell])
        if logit > sure_logit:
            logit += preference[cell]
        if logit > 0:
            top, bottom = min(top, centres[cell, 0]), max(bottom, centres[cell, 0])
            left, right = min(left, centres[cell, 1]), max(right, centres[cell, 1])
        if logit > highest:
            best, highest = cell, logit
    return (
        centres[best, 0] + np.float64(scores[best, 1]) * stride,
        centres[best, 1] + np.float64(scores[best, 2]) * stride,
        1 / (1 + math.exp(-np.float64(scores[best, 0]))),
        max(bottom - top, right - left) > 2 * stride,
    )


@compiled
def _peaks(
    scores: np.ndarray, logit_mask: np.ndarray, least: float, centres: np.ndarray, stride: int
) -> np.ndarray:
    """The loop of `ModelFocusCNN.detections`. A cell counts if none within two is higher."""
    cells = np.flatnonzero(scores[:, 0] + logit_mask > least)
    peaks, count = np.empty((len(cells), 3)), 0
    for cell in cells:
        for other in cells:
            rows, cols = centres[other, 0] - centres[cell, 0], centres[other, 1] - centres[cell, 1]
            if max(abs(rows), abs(cols)) <= 2 * stride and scores[other, 0] > scores[cell, 0]:
                break
        else:
            for axis in range(2):
                peaks[count, axis] = (
                    centres[cell, axis] + np.float64(scores[cell, 1 + axis]) * stride
                )
            peaks[count, 2] = scores[cell, 0]
            count += 1
    return peaks[:count]


def check_net_params(net_params: Mapping[str, Any] | PathLike | None) -> dict[str, Any]:
    """Read `net_params` if it is a path, check it, and fill in what it leaves out."""
    if not isinstance(net_params, str | os.PathLike):
        return _checked(net_params)
    path = Path(net_params)
    given = parse_json(path)
    if isinstance(given, dict) and "format_version" in given:
        del check_version(given, path)["format_version"]
    with blaming(path):
        return _checked(given)


def _checked(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping) and not given.keys().isdisjoint(_HYPE_KEYS):
        given = _from_hype(given)
    params = _with_defaults({} if given is None else given, default_net_params(), "net_params")
    layers, threshold = params["layers"], params["threshold"]
    if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
        raise UsageError(f"net_params: threshold must be from 0 to 1, not {threshold!r}.")
    if not isinstance(layers, list) or not layers:
        raise UsageError(f"net_params: layers must be a list of one or more, not {layers!r}.")
    checked = []
    for number, layer in enumerate(layers, start=1):
        where = f"net_params, layer {number}"
        settings = _with_defaults(layer, _LAYER_DEFAULTS, where)
        for key, value in settings.items():
            if not isinstance(value, int | float) or value < 1 or value % 1:
                raise UsageError(f"{where}: {key} must be a whole number from 1, not {value!r}.")
        if settings["stride"] > settings["kernel"]:
            raise UsageError(f"{where}: a stride above the kernel size would skip pixels.")
        checked.append({key: int(value) for key, value in settings.items()})
    _check_size(checked)
    return {"layers": checked, "threshold": float(threshold)}


def _from_hype(given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert HyPE's layout, which has the number of layers as `filter`, and a list for each size.

    HyPE's last layer is a heat map of one channel. Here a head follows that also gives an offset,
    so that layer becomes as wide as the widest. HyPE's padding and activations are ignored.
    """
    given = _with_defaults(given, dict.fromkeys((*_HYPE_KEYS, "threshold")), "net_params")
    columns = {ours: given[key] for key, ours in _HYPE_KEYS.items() if ours and given[key]}
    lengths = {len(column) if isinstance(column, list) else 0 for column in columns.values()}
    if len(lengths) != 1 or 0 in lengths or given["filter"] not in (None, *lengths):
        raise UsageError(
            "net_params: channel, kernel_size and stride must be lists with one value for each "
            f"of the layers, of which filter says that there are {given['filter']}."
        )
    layers = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if layers[-1].get("channels") == 1:
        layers[-1]["channels"] = max(n for n in (3, *columns["channels"]) if isinstance(n, int))
    if given["threshold"] is None:
        return {"layers": layers}
    return {"layers": layers, "threshold": given["threshold"]}


def _check_size(layers: list[dict[str, int]]) -> None:
    """Refuse a net past the limits, before any memory is set aside for it."""
    weights, channels, view, stride = 0, 3, 1, 1
    for layer in layers[:MAX_LAYERS]:
        weights += channels * layer["kernel"] ** 2 * layer["channels"]
        view += (layer["kernel"] - 1) * layer["dilation"] * stride
        channels, stride = layer["channels"], stride * layer["stride"]
    for what, size, limit in (
        ("layers", len(layers), MAX_LAYERS),
        ("channels in a layer", max(layer["channels"] for layer in layers), MAX_CHANNELS),
        ("weights", weights, MAX_WEIGHTS),
        ("pixels across what one cell sees", view, MAX_RECEPTIVE_FIELD),
    ):
        if size > limit:
            raise UsageError(f"net_params: the net has {size:,} {what}; the limit is {limit:,}.")


def _with_defaults(given: Any, defaults: Mapping[str, Any], where: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UsageError(f"{where} must be a JSON object with {', '.join(defaults)}.")
    for key in given:
        if key not in defaults:
            raise unknown(f"setting in {where}:", key, defaults)
    return {**defaults, **given}

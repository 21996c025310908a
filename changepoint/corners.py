"""Placing a changepoint exactly, where the path turns a corner without jumping."""

import numpy as np

WINDOWS = ((8, 2), (4, 1), (2, 1))
"""Samples used on each side of a changepoint, and how far it may then move."""


def sharpen_corners(
    samples: np.ndarray, starts: np.ndarray, stops: np.ndarray, inner: np.ndarray, shortest: int
) -> None:
    """Move the borders before the segments `inner`, in place, to just after the best corner.

    The search fits neighbouring segments apart, so the sample on a corner suits both, and noise
    decides where it goes. Two lines that must meet say more. Where they fit about as well, the
    corner ends the old segment. `samples` is (N, D), in units of the noise. No segment is left
    with fewer than `shortest` samples.
    """
    for width, slack in WINDOWS:
        lengths = stops - starts
        fits = np.minimum(lengths[inner - 1], lengths[inner]) >= max(
            width + 1, 2 * slack + shortest
        )
        chosen, inner = inner[fits], inner[~fits]
        t = np.arange(-width - 1.0, width + 1)
        windows = samples.take(starts[chosen, None] + t.astype(int), axis=0)
        windows = (windows - windows[:, :1]).transpose(0, 2, 1).copy()
        shifts = np.arange(-slack, slack + 1)
        joined = np.array([_explained(windows, t, np.maximum(t + 1 - s, 0)) for s in shifts])
        apart = _explained(windows, t, t >= 0, np.maximum(t, 0))
        continuous = joined.max(axis=0) >= apart - 4 - 2 * samples.shape[1]
        starts[chosen] += shifts[joined.argmax(axis=0)] * continuous
        stops[chosen - 1] = starts[chosen]


def _explained(windows: np.ndarray, *functions: np.ndarray) -> np.ndarray:
    """The sum of squares of each (D, T) window that a constant and the (T,) functions explain."""
    basis, _ = np.linalg.qr(np.column_stack([np.ones(windows.shape[2]), *functions]))
    parts = windows.reshape(-1, len(basis)) @ basis
    parts = parts.reshape(len(windows), windows.shape[1] * basis.shape[1])
    return np.einsum("ij,ij->i", parts, parts)

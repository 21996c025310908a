"""The camera's motion, by block matching at corners that are spread over the frame."""

import numpy as np

from object_recognition.proposals.regions import channels
from rollouts.util.compiled import compiled

CELLS = 12
"""Along each side of the frame. Each gives one corner at most."""
RADIUS = 3
"""Of a block, in pixels."""
MAX_MISMATCHES = 5
"""Of a block's pixels. Frame pooling smears an edge differently from one step to the next."""


@compiled
def camera_move(
    pixels: np.ndarray,
    before: np.ndarray,
    runs: np.ndarray,
    tolerance: int,
    reach: int,
    min_corners: int,
    min_spread: float,
) -> tuple[int, int]:
    """The rows and columns by which the view has moved from one packed frame to the next.

    That is the shift, of up to `reach` pixels, which explains the most corners. They must spread
    over the frame in its direction, and outnumber the corners among them that stood still or moved
    otherwise. A display beside the view, which stands still, so does no harm.
    """
    corners = _corners(pixels, runs, tolerance)
    stood = np.zeros(len(corners), np.bool_)
    _explain(pixels, before, corners, 0, 0, tolerance, stood)
    moved = corners[~stood]
    if len(moved) < min_corners or max(_spread(moved, pixels.shape)) < min_spread:
        return 0, 0
    best, explained, now = (0, 0), np.zeros(len(moved), np.bool_), np.zeros(len(moved), np.bool_)
    most = min_corners - 1
    # First along each axis, which is how most views move, and then around the best of those.
    for shifts in range(2):
        centre = best
        for size in range(1, reach + 1):
            for rows, cols in ((0, size), (0, -size), (size, 0), (-size, 0)):
                rows, cols = rows + centre[0], cols + centre[1]
                count = _explain(pixels, before, moved, rows, cols, tolerance, now)
                if count > most:
                    most, best = count, (rows, cols)
                    explained[:] = now
        if shifts == 0 and 3 * most > 2 * len(moved):
            break
    if best == (0, 0):
        return 0, 0
    voters = moved[explained]
    top, bottom = voters[:, 0].min(), voters[:, 0].max()
    left, right = voters[:, 1].min(), voters[:, 1].max()
    among = (corners[:, 0] >= top) & (corners[:, 0] <= bottom)
    among &= (corners[:, 1] >= left) & (corners[:, 1] <= right)
    spread = _spread(voters, pixels.shape)[int(abs(best[1]) > abs(best[0]))]
    return best if spread >= min_spread and 2 * most > among.sum() else (0, 0)


@compiled
def _corners(pixels: np.ndarray, runs: np.ndarray, tolerance: int) -> np.ndarray:
    """(n, 2): in each cell, the first pixel that differs from those to its left and above it."""
    height, width = pixels.shape
    corners = np.zeros((CELLS * CELLS, 2), np.intp)
    for run in runs:
        row, col = run["row"], run["start"]
        if RADIUS <= row < height - RADIUS and RADIUS <= col < width - RADIUS:
            corner = corners[row * CELLS // height * CELLS + col * CELLS // width]
            if not corner[0] and _differ(pixels[row, col], pixels[row - 1, col], 2 * tolerance):
                corner[0], corner[1] = row, col
    return corners[corners[:, 0] > 0]


@compiled
def _spread(corners: np.ndarray, shape: tuple[int, int]) -> tuple[float, float]:
    return np.ptp(corners[:, 0]) / shape[0], np.ptp(corners[:, 1]) / shape[1]


@compiled
def _explain(
    pixels: np.ndarray,
    before: np.ndarray,
    corners: np.ndarray,
    rows: int,
    cols: int,
    tolerance: int,
    explained: np.ndarray,
) -> int:
    for index, corner in enumerate(corners):
        explained[index] = _matches(pixels, before, corner[0], corner[1], rows, cols, tolerance)
    return explained.sum()


@compiled
def _matches(
    pixels: np.ndarray, before: np.ndarray, row: int, col: int, rows: int, cols: int, tolerance: int
) -> bool:
    """Whether the block at a corner was so many rows and columns further on in the frame before."""
    height, width = pixels.shape
    if not (RADIUS <= row + rows < height - RADIUS and RADIUS <= col + cols < width - RADIUS):
        return False
    for r, c in ((row, col), (row, col - 1), (row - 1, col)):
        if _differ(pixels[r, c], before[r + rows, c + cols], 2 * tolerance):
            return False
    mismatches = 0
    for r in range(row - RADIUS, row + RADIUS + 1):
        for c in range(col - RADIUS, col + RADIUS + 1):
            mismatches += _differ(pixels[r, c], before[r + rows, c + cols], 2 * tolerance)
        if mismatches > MAX_MISMATCHES:
            return False
    return True


@compiled
def _differ(a: np.uint32, b: np.uint32, tolerance: int) -> bool:
    if a == b:
        return False
    (red, green, blue), (other_red, other_green, other_blue) = channels(a), channels(b)
    return max(abs(red - other_red), abs(green - other_green), abs(blue - other_blue)) > tolerance

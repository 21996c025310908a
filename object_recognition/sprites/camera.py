"""The camera's motion, by block matching at corners that are spread over the frame."""

from functools import cache

import numpy as np

from object_recognition.sprites.regions import differ
from rollouts.settings import Settings, StoredConstant
from rollouts.util.compiled import compiled

CELLS = 12
"""The frame is cut into so many cells along each side. Each cell gives one corner at most."""
RADIUS = 3
"""The radius of the block that is matched at a corner, in pixels."""
MAX_MISMATCHES = 5
"""The most pixels in which matching blocks differ, since frame pooling smears edges unevenly."""
MAJORITY = 0.75
"""The share of the corners that the camera's move must explain. Rows of floes that drift in turn to
the left and to the right come near it."""
MAX_SCROLL = StoredConstant("proposals.max_scroll", 0.08)
"""The camera's longest move in one step, as a share of the frame's longer side."""
MIN_CORNERS = StoredConstant("proposals.min_corners", 8)
"""The fewest corners that must move together for their move to be the camera's."""
MIN_SCROLL_SPREAD = StoredConstant("proposals.min_scroll_spread", 0.6)
"""The share of the frame over which the corners that move with the camera must spread."""


def camera_move(
    pixels: np.ndarray,
    before: np.ndarray,
    runs: np.ndarray,
    tolerance: int,
    settings: Settings,
    majority: float = MAJORITY,
) -> tuple[int, int]:
    """The rows and columns by which the view has moved from one packed frame to the next.

    The move is the shift that explains the most corners. Those must spread over the frame in its
    direction, and be over a `majority` share of all the corners among them. So a display that
    stands still beside the view does no harm. Colours count as one within `tolerance`.
    """
    constant = settings.constant
    reach = max(int(constant(MAX_SCROLL) * max(pixels.shape)), 1)
    shifts = _shifts(reach, False), _shifts(reach, True)
    needs = constant(MIN_CORNERS), constant(MIN_SCROLL_SPREAD), majority
    return _voted_move(pixels, before, runs, tolerance, *shifts, *needs)


@compiled
def _voted_move(
    pixels: np.ndarray,
    before: np.ndarray,
    runs: np.ndarray,
    tolerance: int,
    straight: np.ndarray,
    all_shifts: np.ndarray,
    min_corners: int,
    min_spread: float,
    majority: float,
) -> tuple[int, int]:
    """`camera_move`, given the (n, 2) shifts to try: the `straight` ones, and all."""
    corners, count = _corners(pixels, before, runs, tolerance)
    if count < min_corners:
        return 0, 0
    moved = corners[corners[:, 2] == 1]
    rows, cols, most = _best_shift(pixels, before, moved, straight, tolerance)
    if 2 * most < count and 2 * count > len(corners):  # most views move along one axis
        sample = moved[:: max(count // 12, 1)].copy()
        rows, cols, _ = _best_shift(pixels, before, sample, all_shifts, tolerance)
    is_explained = [_matches(pixels, before, c[0], c[1], rows, cols, tolerance) for c in moved]
    voters = moved[np.array(is_explained)]
    if len(voters) < min_corners:
        return 0, 0
    is_among = np.ones(len(corners), np.bool_)
    for axis in range(2):
        is_among &= corners[:, axis] >= voters[:, axis].min()
        is_among &= corners[:, axis] <= voters[:, axis].max()
    axis = int(abs(cols) > abs(rows))
    spreads = np.ptp(voters[:, axis]) >= min_spread * pixels.shape[axis]
    return (rows, cols) if spreads and len(voters) > majority * is_among.sum() else (0, 0)


@compiled
def _corners(
    pixels: np.ndarray, before: np.ndarray, runs: np.ndarray, tolerance: int
) -> tuple[np.ndarray, int]:
    """Find corners, and count those whose block has changed.

    Each of the (n, 3) corners is a row, a column, and whether its block has changed. A cell's
    corner is its first pixel that differs from those to its left and above it.
    """
    height, width = pixels.shape
    corners, is_done = np.empty((CELLS**2, 3), np.intp), np.zeros(CELLS**2, np.intp)
    count = changed = 0
    for run in runs:
        row, col = np.intp(run["row"]), np.intp(run["start"])
        if not (RADIUS <= row < height - RADIUS and RADIUS <= col < width - RADIUS):
            continue
        if differ(pixels[row, col], pixels[row - 1, col], 2 * tolerance):
            cell = row * CELLS // height * CELLS + col * CELLS // width
            if not is_done[cell]:
                stood = _matches(pixels, before, row, col, np.intp(0), np.intp(0), tolerance)
                corners[count, 0], corners[count, 1], corners[count, 2] = row, col, not stood
                is_done[cell] = 1
                count += 1
                changed += not stood
    return corners[:count], changed


@cache
def _shifts(reach: int, diagonal: bool) -> np.ndarray:
    """The (n, 2) shifts to try, the shortest first."""
    shifts = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    shifts = shifts[shifts.any(axis=1) & (diagonal | ~shifts.all(axis=1))]
    return shifts[np.abs(shifts).sum(axis=1).argsort(kind="stable")]


@compiled
def _best_shift(
    pixels: np.ndarray, before: np.ndarray, corners: np.ndarray, shifts: np.ndarray, tolerance: int
) -> tuple[int, int, int]:
    """The rows and columns of the shift that explains the most corners, and how many it
    explains."""
    (height, width), votes = pixels.shape, np.zeros(len(shifts), np.intp)
    for n in range(len(corners)):
        row, col = corners[n, 0], corners[n, 1]
        for k in range(len(shifts)):
            rows, cols = shifts[k, 0], shifts[k, 1]
            r, c = row + rows, col + cols
            if not (0 < r < height and 0 < c < width):
                continue
            # Most shifts fail on these two pixels, which is far quicker than a call.
            if differ(pixels[row, col], before[r, c], 2 * tolerance):
                continue
            if not differ(pixels[row, col - 1], before[r, c - 1], 2 * tolerance):
                votes[k] += _matches(pixels, before, row, col, rows, cols, tolerance)
    best = votes.argmax()
    return shifts[best, 0], shifts[best, 1], votes[best]


@compiled
def _matches(
    pixels: np.ndarray, before: np.ndarray, row: int, col: int, rows: int, cols: int, tolerance: int
) -> bool:
    """Whether the block at a corner was so many rows and columns further on in the frame before."""
    height, width = pixels.shape
    if not (RADIUS <= row + rows < height - RADIUS and RADIUS <= col + cols < width - RADIUS):
        return False
    for k in range(3):  # the corner itself, and the pixels to its left and above it
        r, c = row - k // 2, col - k % 2
        if differ(pixels[r, c], before[r + rows, c + cols], 2 * tolerance):
            return False
    mismatches = 0
    for r in range(row - RADIUS, row + RADIUS + 1):
        for c in range(col - RADIUS, col + RADIUS + 1):
            mismatches += differ(pixels[r, c], before[r + rows, c + cols], 2 * tolerance)
        if mismatches > MAX_MISMATCHES:
            return False
    return True

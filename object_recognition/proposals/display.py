"""The display: margins of the frame that show the score, lives and gauges, and no game."""

import numpy as np

from object_recognition.proposals.sightings import MIN_REST_STEPS, Sightings, crowds_of

MAX_DISPLAY = 0.25
"""The greatest share of the frame that a display takes at one edge."""
MAX_ALIKE = 12
"""More things of one size than this are no digits or icons, but such as pellets."""
MIN_SPAN = 0.1
"""The share of the frame's longer side that a track must cover to show where the game is. The
digits of a score seem to move a little."""


def view_after(view: np.ndarray, seen: Sightings) -> np.ndarray:
    """A (2, 2) view, less each margin in which something changes in its place and nothing travels.

    It widens again to where things have now travelled.
    """
    moving = seen.keeps_moving & (seen.spans >= MIN_SPAN * max(seen.frame_size))
    if not moving.any():
        return view
    lows, highs = seen.positions - seen.sizes / 2, seen.positions + seen.sizes / 2
    share = 0.003  # a flash or a wipe may travel anywhere
    least, most = np.quantile(lows[moving], share, 0), np.quantile(highs[moving], 1 - share, 0)
    is_last = np.append(np.diff(seen.tracks) > 0, True)
    vanishes = is_last & seen.rests & np.isin(seen.steps + 1, seen.steps[seen.instances["age"] > 0])
    events = ~moving & (seen.lengths >= MIN_REST_STEPS) & (seen.changed | vanishes)
    events &= crowds_of(seen.steps, *seen.sizes.T)[1] <= MAX_ALIKE
    view, size = view.copy(), np.array(seen.frame_size)
    # Each event belongs to the nearest edge of the frame, if it lies beyond all travel that way.
    depths = np.hstack([highs[events], size - lows[events]])
    clear = np.hstack([highs[events] <= least, lows[events] >= most])
    depths = np.where(clear & (depths < MAX_DISPLAY * np.tile(size, 2)), depths, np.inf)
    for side in range(4):
        found = depths[(depths.argmin(axis=1) == side) & np.isfinite(depths[:, side]), side]
        if len(found) and side < 2:
            view[0, side] = max(view[0, side], found.max())
        elif len(found):
            view[1, side - 2] = min(view[1, side - 2], size[side - 2] - found.max())
    least, most = np.quantile(seen.positions[moving], [share, 1 - share], axis=0)
    return np.array([np.minimum(view[0], least - 1), np.maximum(view[1], most + 1)])

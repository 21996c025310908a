"""Crowds: how runs of format 1 see alike objects that move. One focus model finds them all.

A crowd is only ever loaded. Runs of other formats see such objects as classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from object_recognition.focus.incremental import IncrementalFocus
from object_recognition.focus.model import ModelFocusCNN
from rollouts.settings import Settings
from rollouts.storage.keys import array

SUPPRESSION_DISTANCE = 0.75
"""Object sizes within which non-maximum suppression merges two detections."""
MAX_JUMP = 10.0
"""Usual moves along an axis beyond which a match in data association costs no more."""


@dataclass(frozen=True)
class Crowd:
    """K numbered instances."""

    model: ModelFocusCNN
    initial_positions: np.ndarray = array("homes")
    """(K, 2): where each instance is first looked for, in pixels."""
    usual_move: np.ndarray = array("strides")
    """(2,): the rows and the columns that an instance usually moves in a step, plus noise."""


class DataAssociation:
    """Hungarian matching of a crowd's detections to where its instances are expected next.

    A jump of over `max_jump` usual moves along an axis costs no more, so a car can wrap around.
    """

    def __init__(self, crowd: Crowd, max_jump: float) -> None:
        self._max_jump = max_jump
        self._last, self._usual_move = crowd.initial_positions.copy(), crowd.usual_move
        self._moves = np.zeros_like(self._last)

    def __call__(self, peaks: np.ndarray) -> np.ndarray:
        """Put (n, 2) positions into the (K, 2) order of the instances, with NaN for those
        absent."""
        from scipy.optimize import linear_sum_assignment  # slow, and most runs have no crowd

        gaps = np.abs((self._last + self._moves)[:, None] - peaks) / self._usual_move
        instances, detections = linear_sum_assignment(np.minimum(gaps, self._max_jump).sum(axis=2))
        found = np.full(self._last.shape, np.nan)
        found[instances] = peaks[detections]
        moves = found - self._last
        self._moves = np.where(np.abs(moves) < self._max_jump * self._usual_move, moves, 0)
        self._last[instances] = peaks[detections]
        return found


class CrowdDetector:
    """Follows the K instances of a crowd, each of a height and width of `size` pixels."""

    def __init__(self, crowd: Crowd, size: tuple[int, int], settings: Settings) -> None:
        self._model, self._focus = crowd.model, IncrementalFocus(crowd.model)
        stored = settings.values.get("crowd", {})
        self._radius = stored.get("suppression_distance", SUPPRESSION_DISTANCE) * np.array(size)
        self._associate = DataAssociation(crowd, stored.get("max_jump", MAX_JUMP))
        self._found = crowd.initial_positions

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Find the (K, 2) positions in a uint8 (H, W, C) frame; NaN where absent."""
        model, cells, count = self._model, self._focus.scores(frame), len(self._found)
        best = np.flatnonzero(cells[:, 0] > logit(model.net_params["threshold"]))
        best = best[np.argsort(-cells[best, 0])[: 8 * count]]
        places = model.centres[best] + cells[best, 1:] * model.stride
        same = (np.abs(places[:, None] - places) < self._radius).all(axis=2)
        self._found = self._associate(places[~np.tril(same, -1).any(axis=1)][:count])
        return self._found

    def confidences(self) -> np.ndarray:
        """The (K,) confidence of the surest cell that points to each instance in the last frame.

        An absent one gets that of the surest cell that points to none.
        """
        cells = self._focus.maps[-1].reshape(-1, 3)
        places = self._model.centres + cells[:, 1:] * self._model.stride
        rows, cols = (np.abs(self._found[:, a, None] - places[:, a]) for a in (0, 1))
        points = (rows < self._radius[0]) & (cols < self._radius[1])
        points[np.isnan(self._found[:, 0])] = ~points.any(axis=0)
        return expit(np.where(points, cells[:, 0], -np.inf).max(axis=1).astype(float))

"""Following the player by three cues: its focus model, its known appearances and its last place."""

import math

import numpy as np
from scipy.special import expit

from object_recognition.catalogue import Catalogue
from object_recognition.focus.model import ModelFocusCNN
from object_recognition.proposals.classes import nearest_prototype
from object_recognition.sprites.regions import packed
from rollouts.util.compiled import compiled

# Stored agents play with these numbers, so they are no settings.
MAX_LOGIT = 4.0
"""The focus model is overconfident, so its logit x counts as MAX_LOGIT * tanh(x / MAX_LOGIT)."""
UNDETECTED = -2.0
"""The log-odds of a place at which the focus model detects nothing."""
NEAR = 2.0
"""The log-odds of the predicted place. They fall to minus as much far from it."""
SPREAD = 1.5
"""The standard deviation of the player's place about the predicted one, in its own longer sides."""
RESTING = 0.25
"""The spread grows by its own size for each step unseen, and by this share for each step at rest.
So a still look-alike that was once taken for the player does not keep that lead."""
MEMORY = 100
"""The steps of a path from which the filter can be resumed."""
SURE = 0.9
"""A lone detection of this confidence, near the predicted place, is taken without more ado."""
MIN_TWIN = 3.0
"""The log-odds, by the model and by appearance, from which a candidate is just like the player."""
MIN_LEAPER = -NEAR
"""The log-odds, by the model and by appearance, that a candidate needs at the end of a leap."""
MAX_GROWTH = 1.25
"""A blob that is so many times as high or as wide as the player does not tell its centre."""
BORDER = 0.15
"""The share of the frame's width, at either side, from which a player may wrap round."""


class PlayerFilter:
    """Chooses the player among its focus model's detections and the blobs that look like it.

    A candidate's log-odds are the sum of three: the model's logit, the log-odds of the appearance
    of the blob there, and those of its distance from the place that the last move predicts. So the
    player does not jump to a look-alike, and is still found where the model misses it. One that
    keeps blinking goes on as predicted while it is not drawn.
    """

    def __init__(self, model: ModelFocusCNN, catalogue: Catalogue, size: tuple[int, int]) -> None:
        self._model, self._catalogue, self._size = model, catalogue, size
        self.refresh()
        self.reset()

    def refresh(self) -> None:
        """Use the appearances that the model and the catalogue have now."""
        known, segmenter = self._model.appearances, self._catalogue.segmenter
        self._appearances = known.prototypes, known.log_odds, segmenter.slack, segmenter.size_slack

    def reset(self) -> None:
        """Prepare for a game's first frame."""
        self._last, self._move = (math.nan, math.nan), (0.0, 0.0)
        self._unseen = self._resting = self._blinking = 0
        self._twins = np.zeros((0, 3))
        """The other candidates of the last frame that were sure to look like the player."""

    def resume(self, path: np.ndarray, starts: np.ndarray) -> None:
        """Go on from the last of N steps, given their (N, 2) places and (N,) starts of games."""
        self.reset()
        for (row, col), is_start in zip(path[-MEMORY:].tolist(), starts[-MEMORY:], strict=True):
            if is_start:
                self.reset()
            self._note(row, col)

    def locate(
        self,
        frame: np.ndarray,
        scores: np.ndarray,
        blobs: np.ndarray | None,
        action: int | None = None,
    ) -> tuple[float, float, float, bool]:
        """`ModelFocusCNN.locate` for the next frame, with the other two cues.

        The frame's `INSTANCE` (n,) `blobs` may be given. If not, they are found only when needed.
        `action` is the one that has led to the frame, if that is known.
        """
        row, col, confidence, is_in_doubt = self._model.locate(scores)
        spread = SPREAD * max(self._size) * (1 + self._unseen + RESTING * self._resting)
        move = self._usual_move(action)
        aim = self._last[0] + move[0], self._last[1] + move[1]
        prediction = *self._last, *self._move, *self._across(), *aim, spread
        is_clear = confidence >= SURE and _motion_log_odds(row, col, prediction) >= NEAR / 2
        twins, self._twins = self._twins, np.zeros((0, 3))
        if is_in_doubt or not is_clear:
            if blobs is None:
                blobs = self._catalogue.segmenter(packed(frame)).blobs
            by_model = row, col
            row, col, confidence = self._choose(scores, blobs, prediction, twins, move)
            is_absent = math.isnan(row) and math.isnan(by_model[0])
            is_in_doubt |= not (is_absent or math.dist((row, col), by_model) < 1e-3)
        self._blinking = self._blinking + 1 if math.isnan(row) else 0
        if 0 < self._blinking <= self._model.blink and not self._unseen:
            row, col = self._last[0] + self._move[0], self._last[1] + self._move[1]
            confidence = 0.0 if math.isnan(row) else 0.5
        self._note(row, col)
        return row, col, confidence, is_in_doubt

    def _usual_move(self, action: int | None) -> tuple[float, float]:
        """The rows and columns by which the action usually moves the player."""
        if action is None or action >= len(self._model.moves):
            return 0.0, 0.0
        rows, cols = self._model.moves[action].tolist()
        return rows, cols

    def _across(self) -> tuple[float, float]:
        """Where the player would come in again by the far side, if its last place is near one."""
        (row, col), width = self._last, self._catalogue.frame_size[1]
        if self._catalogue.segmenter.finds_sprites and min(col, width - 1 - col) < BORDER * width:
            return row, width - 1 - col
        return row, col

    def _note(self, row: float, col: float) -> None:
        """Take the player's place in the newest step, or NaN if it was absent."""
        move, self._move = (row - self._last[0], col - self._last[1]), (0.0, 0.0)
        if math.isnan(row):
            self._unseen += 1
            return
        if not (self._unseen or math.isnan(move[0])):
            self._move = move
        self._resting = min(self._resting + 1, MEMORY - 1) if math.hypot(*move) < 0.5 else 0
        self._last, self._unseen = (row, col), 0

    def _choose(
        self,
        scores: np.ndarray,
        blobs: np.ndarray,
        prediction: tuple[float, ...],
        twins: np.ndarray,
        move: tuple[float, float],
    ) -> tuple[float, float, float]:
        """The best candidate's row and column, or NaN if it is unlikely; and its probability."""
        detections, view = self._model.detections(scores), self._catalogue.classifier.view
        found = _candidates(detections, blobs, self._size, view, *self._appearances)
        if not len(found):
            return math.nan, math.nan, 0.0
        if len(found) > 1:  # as for the model alone, a good one in the usual region goes first
            is_usual = self._model.is_usual(found[:, :2])
            if (found[is_usual, 2] >= NEAR).any():
                found = found[is_usual]
        totals = [odds + _motion_log_odds(row, col, prediction) for row, col, odds in found]
        best = int(np.argmax(totals))
        if len(found) > 1 and self._catalogue.segmenter.finds_sprites:
            best = self._newer_image(found, best, twins, move)
        row, col, _ = found[best].tolist()
        if max(totals) < 0:
            row = col = math.nan
        return row, col, float(expit(max(totals)))

    def _newer_image(
        self, found: np.ndarray, best: int, twins: np.ndarray, move: tuple[float, float]
    ) -> int:
        """Which of the (n, 3) candidates is the player in the newer of two pooled frames.

        Those show a player that leaps both where it was and where it is. So the player is a likely
        candidate that is ahead of the `best` by the (2,) usual `move` of its action. Or else, if
        the best has stayed, it is a twin within one move or across the frame. Neither may be one of
        the last frame's `twins`.
        """
        places, size = found[:, :2], np.array(self._size)
        has_stayed = (np.abs(places - self._last) <= size).all(axis=1)
        is_new = ~(np.abs(places[:, None] - twins[:, :2]) <= size).all(axis=2).any(axis=1)
        is_sure = (found[:, 2] >= MIN_TWIN) & (np.arange(len(found)) != best)
        is_twin = is_sure & ~(has_stayed & is_new)  # which would be the player's own older image
        others, self._twins = np.flatnonzero(is_sure), found[is_twin]
        is_ahead = (np.abs(places - places[best] - move) <= size).all(axis=1)
        is_apart = (np.abs(places - places[best]) > size).any(axis=1)
        has_leapt = is_ahead & is_apart & is_new & (found[:, 2] > MIN_LEAPER)
        if (np.abs(move) > size).any() and has_leapt.any():
            self._twins = found[is_twin & ~has_leapt]
            return int(np.where(has_leapt, found[:, 2], -np.inf).argmax())
        if not has_stayed[best]:
            return best
        if len(others) != 1 or not is_new[others[0]]:
            return best
        place = places[others[0]]
        reach = self._catalogue.segmenter.limits.max_move
        is_near = np.abs(place - places[best]).max() <= reach
        if not (is_near or (np.abs(place - self._across()) <= size).all()):
            return best
        self._twins = self._twins[:0]
        return int(others[0])


@compiled
def _motion_log_odds(row: float, col: float, prediction: tuple[float, ...]) -> float:
    """The log-odds of a place, given the last row and column, the last move, the place across the
    frame, the action's aim, and the spread.

    The player may have kept its velocity, stopped, wrapped round, or obeyed the action.
    """
    last_row, last_col, rows, cols, far_row, far_col, aim_row, aim_col, spread = prediction
    if math.isnan(last_row):
        return NEAR
    stopped = (row - last_row) ** 2 + (col - last_col) ** 2
    went_on = (row - last_row - rows) ** 2 + (col - last_col - cols) ** 2
    wrapped = (row - far_row) ** 2 + (col - far_col) ** 2
    obeyed = (row - aim_row) ** 2 + (col - aim_col) ** 2
    return NEAR * (2 * math.exp(-0.5 * min(stopped, went_on, wrapped, obeyed) / spread**2) - 1)


@compiled
def _candidates(
    detections: np.ndarray,
    blobs: np.ndarray,
    size: tuple[int, int],
    view: np.ndarray,
    prototypes: np.ndarray,
    log_odds: np.ndarray,
    slack: int,
    size_slack: float,
) -> np.ndarray:
    """The (n, 3) row, column and log-odds of each place that may be the player, whatever its moves.

    First come the (d, 3) `detections` with their logits, and then the blobs that look like it.
    """
    found, count = np.empty((len(detections) + len(blobs), 3)), len(detections)
    found[:count] = detections
    own_blobs, least = np.full(count, -1), np.full(count, np.inf)
    likely = prototypes[log_odds > 0]
    for index, blob in enumerate(blobs):
        row, col, height, width = blob["row"], blob["col"], blob["height"], blob["width"]
        if blob["unseen"] or not (view[0, 0] < row < view[1, 0] and view[0, 1] < col < view[1, 1]):
            continue
        is_candidate = height <= MAX_GROWTH * size[0] + 2 and width <= MAX_GROWTH * size[1] + 2
        for k in range(len(detections)):
            rows, cols = abs(detections[k, 0] - row), abs(detections[k, 1] - col)
            if rows <= height / 2 + 1 and cols <= width / 2 + 1 and rows + cols < least[k]:
                own_blobs[k], least[k] = index, rows + cols
            if rows <= size[0] / 2 + 1 and cols <= size[1] / 2 + 1:
                is_candidate = False
        if is_candidate and nearest_prototype(blob, likely, slack, size_slack) >= 0:
            odds = log_odds[nearest_prototype(blob, prototypes, slack, size_slack)]
            if odds > 0:
                found[count, 0], found[count, 1], found[count, 2] = row, col, UNDETECTED + odds
                count += 1
    for k, index in enumerate(own_blobs):
        found[k, 2] = MAX_LOGIT * math.tanh(found[k, 2] / MAX_LOGIT)
        shown = nearest_prototype(blobs[index], prototypes, slack, size_slack) if index >= 0 else -1
        if shown >= 0:
            found[k, 2] += log_odds[shown]
    return found[:count]

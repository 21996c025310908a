"""Why no player was found, as far as the frames of random play can tell."""

from itertools import islice, pairwise

import cv2
import numpy as np

from changepoint.interaction import permutation_test
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts

STEPS = 2500
SIDE, CELLS = 96, 4
"""Frames are shrunk to so many pixels a side, and their changes summed in so many cells a side."""
WIDE_CHANGE = 0.6
"""The share of the cells that change at once, when a view scrolls."""


def likely_cause(rollouts: Rollouts, settings: Settings) -> str:
    """A sentence or two. The test needs no objects: it asks whether the optical flow, or the amount
    of change, anywhere in the frame depends on the action."""
    frames = map(_shrunk, islice(rollouts.frames(), STEPS))
    changes = np.array([_changes(*pair) for pair in pairwise(frames)])
    goes_on = np.flatnonzero(~rollouts.starts[1 : len(changes) + 1])
    if not len(goes_on) or not changes[goes_on].any():
        return "The picture never changes. Check that the observation, or render, shows the game."
    changes, actions = changes[goes_on], rollouts.actions[goes_on]
    features = changes.reshape(len(changes), -1)
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-6)
    choices = np.unique(actions, return_inverse=True)[1]

    def explained(shifted: np.ndarray) -> float:
        """The variance between the actions' means."""
        sums = np.eye(choices.max() + 1, dtype=np.float32)[shifted].T @ features
        return float((np.square(sums).T / np.bincount(choices)).sum() / features.size)

    if not permutation_test(explained, choices, 1e-3, settings).significant:
        return "The picture changes alike whatever is done: the game seems to ignore its actions."
    if np.mean((changes[:, 0] > 0).mean(axis=(1, 2)) > WIDE_CHANGE) > 0.2:
        return (
            "The actions do move the whole view, so the game probably scrolls, and its player is "
            "not drawn or keeps its place. If it is drawn, edit_objects can --add it as the "
            "--player."
        )
    return (
        "The picture does respond to the actions, so vision has probably missed the player. It may "
        "be joined to the scenery, one of several alike, or over proposals.max_side or max_area. "
        "edit_objects can --add it as the --player, and --objects can supply it."
    )


def _shrunk(frame: np.ndarray) -> np.ndarray:
    small = cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA).reshape(SIDE, SIDE, -1)
    return np.asarray(small.mean(axis=2, dtype=np.float32))


def _changes(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(3, CELLS, CELLS): the amount of change, and its product with the gradient on each axis."""
    change = after - before
    maps = np.array([np.abs(change), *(change * slope for slope in np.gradient(before + after))])
    return np.asarray(maps.reshape(3, CELLS, -1, CELLS, SIDE // CELLS).sum(axis=(2, 4)))

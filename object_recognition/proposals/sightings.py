"""Every sighting of every instance in a stretch of play, and what their tracks did."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from object_recognition.sprites.segmentation import Segmenter
from rollouts.scenes import SCENERY, concatenate, positions_of, sizes_of
from rollouts.storage.steps import Rollouts

MAX_AREA_JUMP = 2.0
"""The factor by which an instance's area may change in one step of a track."""
MIN_TRAVEL = 0.03
"""The distance that a track must cover to travel, as a share of the frame's longer side."""
MIN_REST_STEPS = 10
"""Steps that an instance must stay in a place to rest there."""
MAX_RING_CONTRAST = 32
"""Grey levels within which the pixels around a box are of one colour, whatever the noise."""


@dataclass(frozen=True)
class Sightings:
    """S sightings in N steps, track by track and then in order of time."""

    instances: np.ndarray
    """The `INSTANCE` (S,) that were seen."""
    steps: np.ndarray
    """(S,) indices of the sightings' steps, among the steps examined."""
    camera: np.ndarray
    """(N, 2) moves of the camera into each step."""
    rollouts: Rollouts
    examined: np.ndarray
    """The (N,) steps of the rollouts that were examined."""
    dropped: int
    """How many blobs the frames had no room for."""

    @classmethod
    def of(cls, rollouts: Rollouts, steps: np.ndarray, segmenter: Segmenter) -> "Sightings":
        """Follow all instances through the given steps, which rise and come in consecutive runs."""
        tracker, found, camera = segmenter.tracker(), [], []
        is_first = rollouts.starts[steps] | (np.diff(steps, prepend=-2) > 1)
        for first, frame in zip(is_first, rollouts.frames_at(steps), strict=True):
            if first:
                tracker.reset()
            found.append(tracker.see(frame))
            camera.append(tracker.camera)
        return cls.of_tracked(found, np.array(camera, float), rollouts, steps, tracker.dropped)

    @classmethod
    def of_tracked(
        cls,
        found: list[np.ndarray],
        camera: np.ndarray,
        rollouts: Rollouts,
        steps: np.ndarray,
        dropped: int,
    ) -> "Sightings":
        """Gather the `INSTANCE` (n,) that a tracker has found in each of those N steps.

        An instance that lasts from one run of steps to the next gets a new identity there. Tiles
        have their class already, and are left out.
        """
        instances = concatenate(found)
        places = np.repeat(np.arange(len(steps)), list(map(len, found)))
        runs = np.cumsum(np.diff(steps, prepend=-2) > 1)[places]
        identities = np.unique(runs << 32 | instances["identity"], return_inverse=True)[1]
        instances["identity"], instances["label"] = identities, SCENERY
        order = np.argsort(identities, kind="stable")
        order = order[(instances["unseen"] == 0)[order] & ~instances["is_tile"][order]]
        return cls(instances[order], places[order], camera, rollouts, steps, dropped)

    @property
    def frame_size(self) -> tuple[int, ...]:
        return self.rollouts.spaces.frame_shape[:2]

    def stand_free(self, rows: np.ndarray) -> np.ndarray:
        """bool (n,): which of the resting sightings in n `rows` have one colour all around their
        box. Each rest is judged by its first frame."""
        rests = crowds_of(self.tracks[rows], *self.positions[rows].T, *self.sizes[rows].T)[0]
        firsts = rows[np.unique(rests, return_index=True)[1]]
        is_free = np.zeros(len(firsts), bool)
        for rest, row in enumerate(firsts):
            (frame,) = self.rollouts.frames_at(self.examined[self.steps[[row]]])
            height, width = self.sizes[row].astype(int) + 2
            top, left = np.round(self.positions[row] - (self.sizes[row] + 1) / 2).astype(int)
            box = frame[max(top, 0) : top + height, max(left, 0) : left + width]
            ring = np.concatenate([box[0], box[-1], box[:, 0], box[:, -1]])
            is_inside = box.shape[:2] == (height, width)
            is_free[rest] = is_inside and np.ptp(ring, axis=0).max() <= MAX_RING_CONTRAST
        return is_free[rests]

    @cached_property
    def positions(self) -> np.ndarray:
        return positions_of(self.instances)

    @cached_property
    def sizes(self) -> np.ndarray:
        return sizes_of(self.instances)

    @cached_property
    def tracks(self) -> np.ndarray:
        """The (S,) number of each sighting's track, from 0. A track is cut where its area jumps,
        since two things that become one blob may swap their identities."""
        areas = np.log(self.sizes.prod(axis=1) * self.instances["fill"] + 4)
        jumps = np.abs(np.diff(areas, prepend=0)) > np.log(MAX_AREA_JUMP)
        return np.cumsum(jumps | (np.diff(self.instances["identity"], prepend=-1) != 0)) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """The (S,) length of each sighting's track."""
        return np.bincount(self.tracks)[self.tracks]

    @cached_property
    def changed(self) -> np.ndarray:
        """Whether each sighting has just moved or changed, other than with the scenery."""
        return have_changed(self.instances)

    @cached_property
    def moved(self) -> np.ndarray:
        """Whether each sighting has just moved as a whole, with little change of size."""
        moves = np.abs(np.diff(self.positions, axis=0, prepend=0))
        growth = np.abs(np.diff(self.sizes, axis=0, prepend=0))
        keeps_size = (growth <= 1 + self.sizes / 4).all(axis=1)
        return self.changed & keeps_size & (2 * moves > growth).any(axis=1) & (self.lengths > 3)

    @cached_property
    def spans(self) -> np.ndarray:
        """The (S,) pixels that each sighting's track covers on the screen. Both ends of the box
        must cover them, since one end alone moves as a gauge grows, or as something passes in
        front."""
        firsts = np.flatnonzero(np.diff(self.tracks, prepend=-1))
        spans = [
            np.maximum.reduceat(ends, firsts) - np.minimum.reduceat(ends, firsts)
            for ends in (self.positions - self.sizes / 2, self.positions + self.sizes / 2)
        ]
        return np.minimum(*spans).max(axis=1)[self.tracks]

    @property
    def min_span(self) -> float:
        return max(MIN_TRAVEL * max(self.frame_size), 2)

    @cached_property
    def travels(self) -> np.ndarray:
        """Whether each sighting's track goes somewhere by itself, and not just with the camera."""
        changes = np.bincount(self.tracks, self.changed)[self.tracks]
        scrolling = np.bincount(self.tracks, self.camera[self.steps].any(axis=1))[self.tracks]
        return (self.spans >= self.min_span) & (changes >= np.maximum(scrolling / 2, 2))

    @cached_property
    def keeps_moving(self) -> np.ndarray:
        """Whether each sighting's track travels and moves often, unlike the digits of a score."""
        moves = np.bincount(self.tracks, self.moved)[self.tracks]
        return self.travels & (moves >= np.maximum(self.lengths / 10, 3))

    @cached_property
    def rests(self) -> np.ndarray:
        """Whether each sighting has stood in its place on the screen for a while."""
        return (self.instances["still"] >= MIN_REST_STEPS) & (self.spans < 2)


def have_changed(instances: np.ndarray) -> np.ndarray:
    """Which of n instances have just moved or changed their pose. A first sighting has not."""
    return np.asarray((instances["still"] == 0) & (instances["age"] > 0))


def crowds_of(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the n rows that agree in all (n,) columns. Gives each row's crowd, and its size."""
    crowds = np.zeros(len(columns[0]), int)
    for column in columns:
        values = np.unique(column, return_inverse=True)[1]
        crowds = np.unique(crowds * len(column) + values, return_inverse=True)[1]
    return crowds, np.bincount(crowds)[crowds]

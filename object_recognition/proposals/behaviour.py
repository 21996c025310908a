"""Telling objects from the map by what they do.

An object travels by itself, or else goes or changes in its place. What only stands, scrolls, or
comes and goes with the whole room, is the map.
"""

from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from object_recognition.proposals.shapes import signatures
from object_recognition.proposals.sightings import MIN_REST_STEPS, Sightings, crowds_of
from object_recognition.sprites.tracker import SETTLING

MIN_MOVES = 8
"""The fewest moves by itself that make a class of moving objects."""
MIN_MOVE_SHARE = 0.02
"""The least share of its sightings in which a class of moving objects must move."""
SCROLL_STEPS = 5
"""The window of steps around a move of the scenery in which other scenery may move too."""
MIN_LOCKSTEP = 9
"""So many things that make one move, over half of the frame, are a layer of scrolling scenery."""
MIN_EVENTS, MIN_BLENDING_EVENTS = 2, 4
"""How often a still class must go or change; and how often if it has a colour of the scenery."""
MIN_SHAPE_SHARE = 0.15
"""A thing in a colour of the scenery is no scrap if this share of its class has its very shape."""
MIN_PLACES = 4
"""The fewest places in which a single thing must stand, if it is never seen to move or to go."""
MIN_ANIMATED_STEPS = 20
"""The fewest steps of a track, and the fewest changes, that show a class to be animated."""
ROOM_SHARE = 0.15
"""If this share of the still things goes within three steps, the whole room has changed."""


class Behaviour:
    """What each of n groups of alike sightings does.

    `groups`, (S,), has each sighting's group, or -1. `slack` is in grey levels.
    """

    def __init__(self, seen: Sightings, groups: np.ndarray, count: int, slack: int) -> None:
        self._seen, self._groups, self._count, self._slack = seen, groups, count, slack
        self._moves = np.diff(seen.positions, axis=0, prepend=0)
        self._total = self._tally(groups >= 0)
        self._blends = 2 * self._tally(seen.instances["blends"]) > self._total

    @cached_property
    def is_object(self) -> np.ndarray:
        """bool (n,): which groups are classes of objects."""
        is_active = self._travels() | self._goes_or_changes() | self._animates()
        return np.asarray(is_active | self._stands_anywhere())

    @cached_property
    def is_map(self) -> np.ndarray:
        """bool (n,): which of the other groups blend with the scenery, or scroll as a layer."""
        return np.asarray((self._blends | self._is_layer) & ~self.is_object)

    def _tally(self, chosen: np.ndarray) -> np.ndarray:
        """Count the bool (S,) `chosen` sightings of each group."""
        return np.bincount(self._groups[chosen & (self._groups >= 0)], minlength=self._count)

    def _travels(self) -> np.ndarray:
        """bool (n,): which groups move by themselves. Scraps of scenery seem to, but their size
        keeps changing."""
        alone = self._moved_alone & (self._is_calm | ~self._seen.instances["blends"])
        own, moved = self._tally(alone), self._tally(self._moved)
        keeps_size = np.abs(np.diff(self._seen.sizes, axis=0, prepend=0)).sum(axis=1) <= 1
        is_rigid = self._tally(alone & keeps_size) > 0.75 * own
        is_often = (own >= np.maximum(MIN_MOVES, MIN_MOVE_SHARE * self._total)) & (4 * own > moved)
        return np.asarray(is_often & ~self._is_layer & (is_rigid | ~self._blends))

    @cached_property
    def _moved(self) -> np.ndarray:
        """bool (S,): which sightings have just moved, in a track that gets somewhere."""
        seen, groups = self._seen, self._groups
        goes_on = (np.diff(seen.tracks, prepend=-1) == 0) & (np.roll(groups, 1) == groups)
        return np.asarray(seen.moved & goes_on & (seen.spans >= seen.min_span) & (groups >= 0))

    @cached_property
    def _moved_alone(self) -> np.ndarray:
        """bool (S,): the moves that are not the scenery's way at its speed, or slower, as the
        moves of a distant layer are."""
        camera, moves, steps = self._seen.camera, self._moves, self._seen.steps
        drift = -uniform_filter1d(camera, SCROLL_STEPS, axis=0).round(6)[steps]
        fastest = maximum_filter1d(np.abs(camera), SCROLL_STEPS, axis=0)[steps]
        across = np.abs(moves[:, 0] * drift[:, 1] - moves[:, 1] * drift[:, 0])
        is_along = ((moves * drift).sum(axis=1) > 0) & (2 * across <= np.abs(drift).sum(axis=1))
        return np.asarray(self._moved & ~(is_along & (np.abs(moves) <= fastest + 1.5).all(axis=1)))

    @cached_property
    def _in_lockstep(self) -> np.ndarray:
        """bool (S,): the moves that many things make at once, as stars do, though too few for the
        camera. Only a group that moves as one takes part, and only with several or if it blends."""
        seen, rows = self._seen, np.flatnonzero(self._moved_alone)
        steps, groups, moves = seen.steps[rows], self._groups[rows], self._moves[rows].round()
        alike, moving = crowds_of(steps, groups, *moves.T)[1], crowds_of(steps, groups)[1]
        joins = ((alike >= 4) | seen.instances["blends"][rows]) & (alike >= 0.7 * moving)
        rows, moves = rows[joins], moves[joins]
        crowds, sizes = crowds_of(seen.steps[rows], *moves.T)
        axes = np.abs(moves).argmax(axis=1)
        places = seen.positions[rows, axes] / np.array(seen.frame_size)[axes]
        least, most = np.ones(len(rows)), np.zeros(len(rows))
        np.minimum.at(least, crowds, places)
        np.maximum.at(most, crowds, places)
        in_lockstep = np.zeros(len(seen.steps), bool)
        in_lockstep[rows] = (sizes >= MIN_LOCKSTEP) & ((most - least)[crowds] >= 0.5)
        return in_lockstep

    @cached_property
    def _is_layer(self) -> np.ndarray:
        return np.asarray(3 * self._tally(self._in_lockstep) > self._tally(self._moved_alone))

    @cached_property
    def _is_calm(self) -> np.ndarray:
        """bool (S,): the sightings around whose step no scenery scrolls."""
        seen = self._seen
        scrolls = np.array(seen.camera.any(axis=1))
        scrolls[seen.steps[self._in_lockstep]] = True
        return np.asarray(~maximum_filter1d(scrolls, SCROLL_STEPS)[seen.steps])

    def _animates(self) -> np.ndarray:
        """bool (n,): which groups keep changing their pose or colour in one place."""
        seen = self._seen
        in_place = (seen.spans < seen.min_span) & (seen.lengths >= MIN_ANIMATED_STEPS)
        changes = self._tally(in_place & seen.changed & self._is_calm)
        is_often = changes >= np.maximum(MIN_ANIMATED_STEPS, 0.1 * self._total)
        return np.asarray(is_often & ~self._blends)

    def _stands_anywhere(self) -> np.ndarray:
        """bool (n,): which groups show singly in most steps, and stand in one place after another,
        as a goal does. Such a thing keeps its size."""
        seen = self._seen
        rests = (seen.instances["still"] >= MIN_REST_STEPS) & (self._groups >= 0)
        rests &= 4 * crowds_of(self._groups, *seen.sizes.T)[1] >= 3 * self._total[self._groups]
        groups, (rows, cols) = self._groups[rests], seen.positions[rests].round().T
        places = np.bincount(groups, 1 / crowds_of(groups, rows, cols)[1], self._count).round()
        is_single = np.abs(self._total / len(seen.camera) - 0.8) < 0.3
        return np.asarray((places >= MIN_PLACES) & is_single & ~self._blends)

    def _goes_or_changes(self) -> np.ndarray:
        """bool (n,): which groups often vanish, or change their colour, where they stand."""
        seen, found = self._seen, self._seen.instances
        shapes, rests = signatures(found), found["still"] >= SETTLING
        is_last = np.append(np.diff(found["identity"]) != 0, True)
        is_watched = np.isin(seen.steps + 2 * SETTLING, seen.steps[found["age"] >= 2 * SETTLING])
        colours = np.column_stack([found[name] for name in ("red", "green", "blue")]).astype(int)
        is_recoloured = np.abs(np.roll(colours, -1, axis=0) - colours).max(axis=1) > self._slack
        ends = np.where(is_last, is_watched, is_recoloured & (np.roll(shapes, -1) == shapes))

        gone, still = (
            np.bincount(seen.steps[chosen], minlength=len(seen.camera))
            for chosen in (ends & rests, rests)
        )
        is_new_room = 3 * uniform_filter1d(1.0 * gone, 3) > np.maximum(ROOM_SHARE * still, 4.5)
        ends &= ~is_new_room[seen.steps] & (found["age"] >= SETTLING)

        is_calm = self._is_calm
        from_middle = np.abs(seen.positions - np.divide(seen.frame_size, 2)) + seen.sizes / 2
        is_inside = (from_middle < 0.4 * np.array(seen.frame_size)).all(axis=1)
        is_usual = crowds_of(self._groups, shapes)[1] >= MIN_SHAPE_SHARE * self._total[self._groups]
        counts = np.where(found["blends"], is_calm & is_usual, is_calm | is_inside)
        events = self._tally(ends & rests & counts)
        least = np.where(self._blends, MIN_BLENDING_EVENTS, MIN_EVENTS)
        return np.asarray((events >= least) & (3 * events >= self._tally(ends)))

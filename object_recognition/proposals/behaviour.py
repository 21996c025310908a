"""Telling objects from the map by what they do.

An object travels by itself, or else goes or changes in its place. What only stands, scrolls, or
comes and goes with the whole room, is the map. The evidence is a few counts, which add up over
all of a run's surveys, so that one odd stretch of play decides nothing for good.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.spatial import KDTree

from object_recognition.proposals.shapes import has_telling_shape, signatures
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
MAX_SPRITE = 0.1
"""The longest side of a sprite, as a share of the frame's."""
MAX_STANDING = 5
"""The most alike things at once that are objects by their looks alone."""
MIN_ANIMATED_STEPS = 20
"""The fewest steps of a track, and the fewest changes, that show a class to be animated."""
MAX_REACH = 0.08
"""The distance within which a mover may make a thing go, as a share of the frame's longer side."""
MAX_ABSENCE = 40
"""A thing that shows again within so many steps has not gone."""
LAST_MOMENT = 3
"""A thing that vanishes is judged by how it was so many sightings before."""
ROOM_SHARE = 0.15
"""If this share of the still things goes within three steps, the whole room has changed."""


class Tally(NamedTuple):
    """Counts of the sightings of one appearance or class that showed each kind of behaviour."""

    sightings: int
    blends: int
    """Sightings in a colour of the scenery."""
    carried: int
    """Sightings that moved as the scenery did."""
    own_moves: int
    rigid_moves: int
    """The own moves in which the thing kept its size."""
    lockstep_moves: int
    """The own moves that many other things made too."""
    poses: int
    """Sightings in place that blinked, or that changed pose or colour without blending."""
    ends: int
    """Sightings that vanished, other than with the whole room, or that had one of the `events`."""
    events: int
    """Still sightings in plain view that vanished, or changed colour for good, beside a mover."""
    stands: int
    """Sightings of a single thing that stands in one place after another, or of a still sprite."""

    @classmethod
    def of(cls, rows: np.ndarray) -> "Tally":
        """The sum of (n, fields) tallies."""
        return cls(*rows.sum(axis=0).tolist())

    @property
    def is_object(self) -> bool:
        if self._travels or self._goes_or_changes:
            return True
        animates = self.poses >= max(MIN_ANIMATED_STEPS, 0.1 * self.sightings)
        return animates or 2 * self.stands > self.sightings

    @property
    def is_map(self) -> bool:
        """Whether it blends with the scenery or is a layer of it, if it is no object."""
        return self._blends or self._is_layer

    @property
    def is_scenery(self) -> bool:
        """Whether it `is_map`, or nearly all of its moves are with the scenery."""
        return self.is_map or self._is_carried

    @property
    def _blends(self) -> bool:
        return 2 * self.blends > self.sightings

    @property
    def _is_layer(self) -> bool:
        return self.lockstep_moves > max(self.own_moves / 3, MIN_MOVES)

    @property
    def _is_carried(self) -> bool:
        return self.carried > 8 * max(self.own_moves, 1)

    @property
    def _travels(self) -> bool:
        """Whether it moves by itself. Scraps of scenery seem to, but their size keeps changing."""
        is_often = self.own_moves >= max(MIN_MOVES, MIN_MOVE_SHARE * self.sightings)
        is_rigid = self.rigid_moves > 0.75 * self.own_moves
        return (
            is_often and not (self._is_layer or self._is_carried) and (is_rigid or not self._blends)
        )

    @property
    def _goes_or_changes(self) -> bool:
        least = MIN_BLENDING_EVENTS if self._blends else MIN_EVENTS
        return self.events >= least and 3 * self.events >= self.ends


class Behaviour:
    """What each of S sightings does.

    `groups`, (S,), has the number of each one's group of alike sightings, or -1. `slack` is in grey
    levels.
    """

    def __init__(self, seen: Sightings, groups: np.ndarray, slack: int) -> None:
        self._seen, self._groups, self._slack = seen, groups, slack
        self._moves = np.diff(seen.positions, axis=0, prepend=0)
        self._group_sizes = np.bincount(groups + 1)[groups + 1]

    def tallies(self, shown: np.ndarray, count: int) -> np.ndarray:
        """The (count, fields) `Tally` of each appearance, given the (S,) ones `shown`, or -1."""
        seen, blends = self._seen, self._seen.instances["blends"]
        own = self._moved_alone & (self._is_calm | ~blends)
        scrolled = seen.camera[seen.steps].any(axis=1) & self._moves.any(axis=1)
        keeps_size = np.abs(np.diff(seen.sizes, axis=0, prepend=0)).sum(axis=1) <= 1
        poses = seen.changed & ~seen.moved & self._is_calm & (seen.lengths >= MIN_ANIMATED_STEPS)
        ends, events, blinks = self._ends_and_events()
        columns: tuple[np.ndarray, ...] = (
            *(shown >= 0, blends),
            (self._moved & ~self._moved_alone) | (scrolled & (seen.instances["still"] > 0)),
            *(own, own & keeps_size, own & self._in_lockstep, (poses & ~blends) | blinks),
            *(ends, events, self._stands_anywhere() | self._is_standing_sprite()),
        )
        counts = [np.bincount(shown[chosen] + 1, minlength=count + 1)[1:] for chosen in columns]
        return np.column_stack(counts)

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
        camera. Only a group that moves as one takes part, and only with several or if it blends.
        Sprites that march in formation take no part."""
        seen, rows = self._seen, np.flatnonzero(self._moved_alone & ~self._is_sprite)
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
    def _is_calm(self) -> np.ndarray:
        """bool (S,): the sightings around whose step no scenery scrolls."""
        seen = self._seen
        scrolls = np.array(seen.camera.any(axis=1))
        scrolls[seen.steps[self._in_lockstep]] = True
        return np.asarray(~maximum_filter1d(scrolls, SCROLL_STEPS)[seen.steps])

    def _stands_anywhere(self) -> np.ndarray:
        """bool (S,): the sightings of groups that show singly in most steps, and stand in one place
        after another, as a goal does. Such a thing keeps its size."""
        seen = self._seen
        is_single = np.abs(self._group_sizes / len(seen.camera) - 0.8) < 0.3
        rows = np.flatnonzero(is_single & (seen.instances["still"] >= MIN_REST_STEPS))
        alike = crowds_of(self._groups[rows], *seen.sizes[rows].T)[1]
        rows = rows[2 * alike >= self._group_sizes[rows]]
        places = np.column_stack([self._groups[rows], seen.positions[rows].round()])
        groups, counts = np.unique(np.unique(places, axis=0)[:, 0], return_counts=True)
        return np.isin(self._groups, groups[counts >= MIN_PLACES])

    @cached_property
    def _is_sprite(self) -> np.ndarray:
        """bool (S,): the sightings that are small, and neither a plain box nor a speck."""
        seen = self._seen
        is_small = seen.sizes.max(axis=1) <= MAX_SPRITE * max(seen.frame_size)
        return np.asarray(is_small & has_telling_shape(seen.instances))

    def _is_standing_sprite(self) -> np.ndarray:
        """bool (S,): the sprites at rest that are few and have a colour of their own. So a key has
        a name before it is first taken, and a ladder's rungs get none."""
        seen = self._seen
        is_few = self._group_sizes <= MAX_STANDING * len(seen.camera)
        return np.asarray(seen.rests & is_few & self._is_sprite & ~seen.instances["blends"])

    def _ends_and_events(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """bool (S,): the sightings that count as the `Tally.ends`; as its `events`; and those that
        blink, which is to go and come back with no mover near."""
        seen, found = self._seen, self._seen.instances
        shapes, rests = signatures(found), found["still"] >= SETTLING
        # What is taken or hit may be cut into, or pushed, in its last moment.
        is_final = np.roll(found["identity"], -LAST_MOMENT) != found["identity"]
        is_last = is_final & ~np.roll(is_final, 1)
        is_watched = np.isin(
            seen.steps + LAST_MOMENT + 2 * SETTLING, seen.steps[found["age"] >= 2 * SETTLING]
        )
        colours = np.column_stack([found[name] for name in ("red", "green", "blue")]).astype(int)
        is_recoloured = np.abs(np.roll(colours, -1, axis=0) - colours).max(axis=1) > self._slack
        ends = np.where(is_last, is_watched, is_recoloured & (np.roll(shapes, -1) == shapes))

        gone, still = (
            np.bincount(seen.steps[chosen], minlength=len(seen.camera))
            for chosen in (ends & rests, rests)
        )
        is_new_room = 5 * uniform_filter1d(1.0 * gone, 5) > np.maximum(ROOM_SHARE * still, 4.5)
        ends &= ~is_new_room[seen.steps] & (found["age"] >= SETTLING)

        is_calm = self._is_calm
        from_middle = np.abs(seen.positions - np.divide(seen.frame_size, 2)) + seen.sizes / 2
        is_inside = (from_middle < 0.4 * np.array(seen.frame_size)).all(axis=1)
        is_usual = crowds_of(self._groups, shapes)[1] >= MIN_SHAPE_SHARE * self._group_sizes
        counts = np.where(found["blends"], is_calm & is_usual, is_calm | is_inside)
        events = np.flatnonzero(ends & rests & counts)
        # What comes back after a mover has passed was only covered. A scrap of the scenery may go
        # by itself, so it must have been taken.
        is_met, returns = self._is_beside_mover(events), self._comes_back(events, colours)
        is_event, blinks = np.zeros((2, len(ends)), bool)
        is_event[events] = ~returns & (is_met | ~found["blends"][events])
        blinks[events] = returns & ~is_met
        was_missed = (np.diff(seen.steps, prepend=0) > 1) & (np.diff(seen.tracks, prepend=-1) == 0)
        gaps = np.flatnonzero(was_missed & rests & counts)
        blinks[gaps] = ~self._is_beside_mover(gaps)
        return (ends & is_last) | is_event, is_event, blinks

    def _is_beside_mover(self, rows: np.ndarray) -> np.ndarray:
        """bool (n,): which of the sightings in n `rows` have something near that has just moved."""
        seen, side = self._seen, max(self._seen.frame_size)
        points = np.column_stack([seen.positions, seen.steps * MAX_REACH * side / 2])
        movers = points[self._moved_alone & (seen.instances["still"] == 0)]
        gaps = KDTree(movers, balanced_tree=False).query(points[rows], p=np.inf)[0]
        return np.asarray(gaps <= MAX_REACH * side + seen.sizes[rows].min(axis=1) / 2)

    def _comes_back(self, rows: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """bool (n,): which of the sightings in n `rows` soon have their like in their place again.
        They were only covered, or the screen has flashed. `colours` is (S, 3)."""
        seen = self._seen
        keys = np.column_stack([seen.positions, seen.sizes, colours // self._slack]).astype(int)
        keys = keys @ 64 ** np.arange(6, -1, -1)
        among = np.flatnonzero(np.isin(keys, keys[rows]))
        among = among[np.lexsort((seen.steps[among], keys[among]))]
        same, gaps = np.diff(keys[among]) == 0, np.diff(seen.steps[among])
        is_new_stay = np.diff(among, prepend=-2) != 1
        is_new_stay[1:] |= ~same
        stays = np.cumsum(is_new_stay)
        returns = stays[:-1][same & is_new_stay[1:] & (gaps <= MAX_ABSENCE)]
        return np.isin(rows, among[np.isin(stays, returns)])

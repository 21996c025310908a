"""Finding the rewards of events in recorded play: each is one use of `coincidence_test`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from changepoint.coincidence import Coincidence, best_of, coincidence_test
from changepoint.interaction import Evidence
from changepoint.settings import EvidenceSettings
from rewards.event_rewards import (
    AvoidReward,
    EventReward,
    HitReward,
    Participant,
    RideReward,
    SpawnReward,
    TouchReward,
)
from rewards.events import MIN_SPEED, SPAN, Change, Events
from rewards.scale import gains
from rewards.settings import EventSettings
from rollouts.moves import clear_directions, mean_directions
from rollouts.scenes import HIDDEN, positions_of, sizes_of
from rollouts.settings import Settings
from rollouts.tracks import Tracks

WINDOW = 4
"""Steps by which the delay from a cause to its effect may vary."""
MAX_LIFE_DELAY = 64
"""Maximum steps from a fatal contact to the fall of the game's counter of lives."""
MAX_DRIFT = 0.15
"""If a larger share of the player's moves was not asked for by its actions, as when it hops or
falls, then an unasked turn is no evidence that it was thrown back."""
MIN_SPAWN_Z = 6.0
"""The z-score needed to accept that the player fires a class. No trials test that again, so it is
stricter than the setting `evidence.min_z`."""
MAX_HIDDEN = 20
"""An instance that shows again within this many steps was only covered, and did not vanish."""


class Finding(NamedTuple):
    evidence: Evidence
    reward: EventReward
    """The reward, with the change and the delay for which the evidence is strongest."""
    contacts: int = 0
    """The contacts that could have brought the event; 0 for a spawn."""


def lost_lives(lives: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """bool (N,): the steps at which the (N,) counter of lives falls within a game."""
    return np.asarray((np.diff(lives, prepend=0) < 0) & ~starts)


class EventFinder:
    """Tests for events in tracks that have scenes, rewards and lives."""

    def __init__(self, tracks: Tracks, player: Participant, settings: Settings) -> None:
        self.settings = settings
        self._delays = range(settings[EventSettings].max_delay)
        self._min_z = settings[EvidenceSettings].min_z
        self.tracks = tracks
        assert tracks.scenes
        self._scenes = tracks.scenes
        self.events = Events(tracks.scenes.instances, tracks.starts, np.array(player.size))
        self._player = player

    def touch(self, head: Participant) -> Finding:
        """Test whether the head vanishes or changes colour after the player touches it.

        A change of shape does not count, since anything that the player covers changes shape.
        """
        return self._change(TouchReward(self._player, head), (Change.VANISHES, Change.COLOUR))

    def hit(self, head: Participant, tail: Participant) -> Finding:
        """Test whether the head changes in any way after the tail, a shot, touches it."""
        return self._change(HitReward(self._player, head, tail), tuple(Change))

    def avoid(self, head: Participant) -> Finding:
        """Test whether touching the head costs a life, or throws the player back.

        The counter of lives falls well after the fatal moment, so long delays are tried.
        """
        fatal = self._harm(head, "costs a life", self._lost_lives, MAX_LIFE_DELAY)
        thrown = self.throw(head)
        best = max(fatal, thrown, key=lambda one: (one.evidence.significant, one.evidence.z))
        if fatal.evidence.significant:  # after which the player is put back too
            best = fatal
        modes = [fatal.evidence, thrown.evidence]
        return best._replace(evidence=best_of(best.evidence, modes, self._min_z))

    def throw(self, head: Participant) -> Finding:
        """Test whether touching the head throws the player back."""
        return self._harm(head, "throws it back", self._thrown_back, 1)

    def _harm(self, head: Participant, change: str, harms: np.ndarray, longest: int) -> Finding:
        """Test whether bool (N,) `harms` follow a touch of the head, at a delay below `longest`."""
        reward = AvoidReward(self._player, head, change=change)
        contacts = reward.steps_in(self.events)
        found = self._test(contacts, harms, range(0, longest, 2), 2 * WINDOW)
        return Finding(found.evidence, reward, int(contacts.sum()))

    def spawn(self, head: Participant) -> Finding:
        """Test whether some actions make the head appear at the player and leave it.

        The actions that fire are chosen on every other event, and tested on the rest.
        """
        reward, actions = SpawnReward(self._player, head), self.tracks.actions
        steps = np.flatnonzero(reward.steps_in(self.events))
        held_out, usual = np.isin(np.arange(len(actions)), steps[1::2]), np.bincount(actions)
        tests = []
        for delay in range(3, 3 + WINDOW):  # it shows after a step, and leaves in two
            before = np.bincount(
                actions.take(steps[::2] - delay, mode="wrap"), minlength=len(usual)
            )
            fires = before * len(actions) > usual * before.sum()
            tests.append(self._test(held_out, fires[actions], range(-delay, 1 - delay), 1).evidence)
        best = max(tests, key=lambda test: (test.significant, test.z))
        return Finding(best_of(best, tests, MIN_SPAWN_Z), reward)

    def spawn_share(self, head: Participant) -> float:
        """The share of the head's appearances in which it starts at the player and leaves it."""
        instances = self.events.instances
        is_new = (instances["age"] == 2) & (instances["unseen"] == 0)  # when a departure shows
        appears = (is_new & self.events.of_class(head.labels)).any(axis=1)
        fired = SpawnReward(self._player, head).steps_in(self.events)
        return float(np.count_nonzero(fired) / max(appears.sum(), 1))

    def ride(self, head: Participant) -> Finding:
        """Test whether the player moves with the head while it touches it.

        Only steps in which the actions ask for no move count, or a chase would pass for a ride.
        """
        events, is_idle = self.events, np.abs(self._asked).sum(axis=(0, 2)) == 0
        order = events.along_tracks(events.of_class(head.labels) & is_idle[:, None])
        series = events.at_player.ravel()[order], events.with_player.ravel()[order]
        found = self._test(*series, range(1), 1)
        return Finding(found.evidence, RideReward(self._player, head), int(series[0].sum()))

    def pays(self, reward: EventReward) -> bool:
        """Whether the game's reward comes with the events of `reward` more often than by chance."""
        assert self.tracks.rewards is not None
        steps, width = reward.steps_in(self.events), WINDOW
        delays = range(-reward.within - width, 1)
        paid = gains(self.tracks.rewards, self.tracks.actions)
        return self._test(steps, paid, delays, width).evidence.significant

    def _change(self, reward: TouchReward, changes: Sequence[Change]) -> Finding:
        events = self.events
        members, contacts = events.of_class(reward.head.labels), reward.contacts_in(events)
        order, tests = events.along_tracks(members), {}
        for change in changes:
            effects = reward.changes_of(events, change) & members
            if change is Change.VANISHES:
                effects = (effects & ~self._hidden(effects, members, contacts)).ravel()[order]
            else:
                effects = effects.ravel()[order] & self._lasting(order, change)
            causes = contacts.ravel()[order]
            tests[change] = self._test(causes, effects, self._delays, WINDOW)
            if change is Change.COLOUR and not tests[change].evidence.significant:
                tests[change] = self._backwards(causes, effects, tests[change])
        change = max(tests, key=lambda c: (tests[c].evidence.significant, tests[c].evidence.z))
        evidence = best_of(
            tests[change].evidence, [test.evidence for test in tests.values()], self._min_z
        )
        within = tests[change].delay + WINDOW
        reward = replace(reward, change=change.value, within=within)
        return Finding(evidence, reward, int(contacts.sum()))

    def _backwards(self, causes: np.ndarray, effects: np.ndarray, test: Coincidence) -> Coincidence:
        """Test whether the `effects` come after `causes`, both bool (S,), once `test` has failed.

        Few contacts change what has changed colour already, so the forward test may miss it.
        """
        back = self._test(effects[::-1], causes[::-1], self._delays, WINDOW)
        if back.evidence.significant:
            return back
        is_rejected = test.evidence.decided and back.evidence.decided
        return test._replace(evidence=replace(test.evidence, decided=is_rejected))

    def _hidden(
        self, vanishings: np.ndarray, members: np.ndarray, contacts: np.ndarray
    ) -> np.ndarray:
        """bool (N, K): the vanishings in which an instance was only covered.

        These follow a contact, and another instance of the class soon appears on the same course.
        """
        instances = self.events.instances
        hidden = self.events.first_after(contacts, vanishings, len(self._delays) + WINDOW)
        born, columns = np.nonzero(members & (instances["age"] == 0))
        places = positions_of(instances[born, columns])
        for step, column in np.argwhere(hidden):
            one, last = instances[step, column], step - HIDDEN
            soon = slice(*np.searchsorted(born, (last + 1, step + MAX_HIDDEN)))
            velocity = np.array([one["row_velocity"], one["col_velocity"]])
            travel = (born[soon, None] - last) * velocity
            misses = np.abs(places[soon] - positions_of(one) - travel) - np.abs(travel) / 2
            hidden[step, column] = (misses <= sizes_of(one) / 2 + 1).all(axis=1).any()
        return hidden

    def _lasting(self, order: np.ndarray, change: Change) -> np.ndarray:
        """bool (S,), along tracks: the instance is soon gone, or looks otherwise than it did a
        while ago. What is covered for a moment does neither."""
        instances, span = self.events.instances.ravel(), 2 * WINDOW
        fields = ("red", "green", "blue") if change is Change.COLOUR else ("height", "width")
        features = np.column_stack([instances[name][order].astype(int) for name in fields])
        identities = instances["identity"][order]
        differs = (
            np.abs(np.roll(features, span, axis=0) - np.roll(features, -span, axis=0)).max(axis=1)
            > 1
        )
        is_known = np.roll(identities, span) == identities
        return (differs & is_known) | (np.roll(identities, -span) != identities)

    def _test(
        self, causes: np.ndarray, effects: np.ndarray, delays: range, width: int
    ) -> Coincidence:
        return coincidence_test(causes, effects, delays, width, self.settings)

    @cached_property
    def _lost_lives(self) -> np.ndarray:
        assert self.tracks.lives is not None
        return lost_lives(self.tracks.lives, self.tracks.starts)

    @cached_property
    def _moves(self) -> np.ndarray:
        """(N, 2): the player's move into each step, with the camera's move added."""
        player = self._scenes.instances[:, 0]
        return (
            np.column_stack([player["row_velocity"], player["col_velocity"]]) + self._scenes.camera
        )

    @cached_property
    def _asked(self) -> np.ndarray:
        """(SPAN + 1, N, 2): the direction in which each of the last actions moves the player."""
        actions = self.tracks.actions
        effects = clear_directions(mean_directions(actions, self._moves, actions.max() + 1))
        return np.array([np.roll(effects[actions], 1 + lag, axis=0) for lag in range(SPAN + 1)])

    @cached_property
    def _thrown_back(self) -> np.ndarray:
        """bool (N,): the player turns back, though none of the last actions asked for that.

        This is never true of a player that often drifts, as one does that hops or falls.
        """
        moved = sum(np.roll(self._moves, lag, axis=0) for lag in range(SPAN))
        directions = np.where(np.abs(moved) >= SPAN * MIN_SPEED, np.sign(moved), 0)
        unasked = (directions != 0) & (self._asked != directions).all(axis=0)
        turns = (unasked & (directions * np.roll(directions, SPAN, axis=0) < 0)).any(axis=1)
        obeys = unasked.any(axis=1).sum() <= MAX_DRIFT * directions.any(axis=1).sum()
        return turns & ~np.roll(turns, 1) & obeys

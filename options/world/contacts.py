"""`Contacts`: the player's shots, and all contacts of the player and of its shots with the rest."""

from collections.abc import Collection, Sequence

import numpy as np

from changepoint.coincidence import control_false_discoveries
from changepoint.settings import EvidenceSettings
from object_recognition.objects import Objects
from options.world.consequences import Cause, Pair, causes_by_colour
from options.world.participants import participant
from rewards.event_evidence import EventFinder, Finding
from rewards.event_rewards import HitReward, TouchReward
from rewards.events import Change
from rewards.settings import EventSettings
from rollouts.settings import Settings
from rollouts.tracks import Tracks

MIN_FIRED_SHARE = 0.03
"""A class may be a shot if this share of its appearances is at the player. One that flies fast is
mostly first seen far off."""
MIN_STILL_RATE = 0.5
"""The least share of the contacts with a still thing that must remove it, if no reward bears that
out. Such a thing may be covered for so long that it seems to have gone."""
MAX_SCROLLING = 0.1
"""If the view scrolls in a larger share of the steps, a ride cannot be told from standing still."""


class Contacts:
    """Finds the contacts with the named classes, in tracks that have scenes."""

    def __init__(
        self, tracks: Tracks, objects: Objects, names: Sequence[str], settings: Settings
    ) -> None:
        assert tracks.scenes and objects.player
        self._player, self._settings = objects.player, settings
        self._scrolls = tracks.scenes.camera.any(axis=1).mean() > MAX_SCROLLING
        self._classes = {name: participant(objects, name) for name in names}
        self._still = [name for name in names if not any(objects.all_classes[name].motion)]
        self._finder = EventFinder(tracks, participant(objects, self._player), settings)
        self.shares = {name: self._finder.spawn_share(one) for name, one in self._classes.items()}
        """For each class, the share of its appearances in which it leaves the player."""
        self.fired = {name: count for name in names if (count := self._times_fired(name))}
        """How often each class was fired, if some actions clearly fire it."""
        self.causes = self._causes()
        self.pairs = list(dict.fromkeys(cause.pair for cause in self.causes))

    def _times_fired(self, name: str) -> int:
        if self.shares[name] < self._settings[EventSettings].min_spawn_share:
            return 0
        found = self._finder.spawn(self._classes[name])
        if not found.evidence.significant:
            return 0
        return int(found.reward.steps_in(self._finder.events).sum())

    def _causes(self) -> list[Cause]:
        """All contacts. The tail of two classes is the one that leaves the player more often."""
        events, causes = self._finder.events, []
        members = {name: events.of_class(one.labels) for name, one in self._classes.items()}
        likely = [name for name, share in self.shares.items() if share >= MIN_FIRED_SHARE]
        # A lost track that comes back in another shape has passed to another thing, such as a shot.
        unseen_before = np.roll(events.instances["unseen"], 1, axis=0)
        was_lost = np.take_along_axis(unseen_before, events.previous, axis=1) > 0
        is_itself = ~(was_lost & events.changes(Change.SHAPE))
        for head in (name for name in members if name not in self.fired):
            tails = {self._player: None} | {
                shot: members[shot] for shot in likely if self.shares[shot] > self.shares[head]
            }
            for tail, instances in tails.items():
                contacts = events.contacts(members[head], instances) & is_itself
                causes += causes_by_colour((tail, head), events, contacts)
        return causes

    def shots(self, rewarded: Collection[Pair]) -> set[str]:
        """The classes that are fired, or that are the tail in one of the `rewarded` pairs."""
        return {*self.fired, *(tail for tail, _ in rewarded)} & self._classes.keys()

    def changes(self, rewarded: Collection[Pair]) -> dict[tuple[Pair, str], Finding]:
        """By pair and by form: what the player and its shots do to a head, and how a head carries
        the player or throws it back. The contacts of the `rewarded` pairs are known to pay."""
        shots = self.shots(rewarded)
        finder, tests = self._finder, []
        of_player = [finder.touch, finder.throw] + ([] if self._scrolls else [finder.ride])
        for pair in self.pairs:
            tail, head = pair[0], self._classes[pair[1]]
            count = sum(cause.counts.sum() for cause in self.causes if cause.pair == pair)
            if count < self._settings[EvidenceSettings].min_contacts:
                continue
            if tail == self._player:
                tests += [(pair, test(head)) for test in of_player]
            elif tail in shots:
                tests.append((pair, finder.hit(head, self._classes[tail])))
        if not tests:
            return {}
        verdicts = control_false_discoveries([one.evidence for _, one in tests], self._settings)
        found = {}
        for (pair, one), verdict in zip(tests, verdicts, strict=True):
            is_gone = one.reward.change == Change.VANISHES
            may_be_covered = is_gone and pair[1] in self._still and pair not in rewarded
            is_seldom = verdict.observed < MIN_STILL_RATE * one.contacts
            if verdict.significant and not (may_be_covered and is_seldom):
                found[pair, one.reward.form] = one
        # A shot that hits at once is not seen, and its target seems to go at the player's touch.
        for pair in [(self._player, head) for (_, head), form in found if form == HitReward.form]:
            found.pop((pair, TouchReward.form), None)
        return found

"""The kinds of edge whose one option brings about, or avoids, an event in the scene."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from changepoint.interaction import Evidence
from object_recognition.objects import Objects
from options.budget import SharedAllowance
from options.edge import Edge, EventEdge, Hypothesis
from options.kind import FAILED, EdgeKind, kind_of
from options.kinds.events.monitor import EventMonitor
from options.kinds.events.settings import EventOptionSettings
from options.record import OptionStats
from options.state import LAST_ACTION, Parts
from options.training.shared import CONTROL, SharedEdge
from options.training.task import EdgeTask
from options.world.participants import other_classes, participant
from rewards import ChangepointReward, HopReward, Reward
from rewards.event_evidence import EventFinder, Finding
from rewards.event_rewards import (
    AvoidReward,
    HitReward,
    Participant,
    RideReward,
    SpawnReward,
    TouchReward,
)
from rewards.settings import EventSettings
from rollouts.edges import ACTION
from rollouts.tracks import Tracks

LATEST_STEPS = 30_000
"""Only this many of the latest recorded steps are searched for edges of events."""
_finders = WeakKeyDictionary[Tracks, EventFinder]()
"""One `EventFinder` for each `Tracks`, so that the candidates of a search share its work."""


class EventKind(EdgeKind):
    """The base of the kinds whose head is a class of objects. A candidate needs a player, and uses
    the motion edge into the player if there is one."""

    stands_on: ClassVar[tuple[str, ...]] = (ChangepointReward.form, HopReward.form)
    single_head = False
    edge_type = EventEdge
    default_learner = "values"
    planner_stack = 2
    monitor = EventMonitor
    allowance = SharedAllowance
    section = EventOptionSettings

    @abstractmethod
    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding: ...

    def heads(self, objects: Objects) -> list[str]:
        return other_classes(objects)

    def accepts(self, tails: Sequence[str]) -> bool:
        return ACTION not in tails

    def candidates(self, objects: Objects, kept: Sequence[Edge]) -> Iterator[Hypothesis]:
        player = str(objects.player)
        uses = tuple(edge for edge in kept if edge.head == player)
        for head in self._free_heads(objects, kept):
            yield Hypothesis(head, (player,), uses)

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        return self._finding(tracks, objects, hypothesis).evidence

    def useful_random_steps(self) -> int:
        return self.budget.max_random_steps

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        reward = self._finding(tracks, objects, hypothesis).reward
        return [replace(reward, pays=self._finder(tracks, objects).pays(reward))]

    def network_state(self, hypothesis: Hypothesis, objects: Sequence[str], model: str) -> Parts:
        return [(ACTION, "set"), LAST_ACTION]

    def measure(self, task: EdgeTask, steps: int) -> None:
        """Give half of the steps to random play, which is the control for a single option."""
        task.play(task.edge.trained_options, steps - steps // 2)
        task.trials += [trial._replace(option=CONTROL) for trial in task.play_at_random(steps // 2)]

    def option_stats(self, task: EdgeTask, since: int) -> list[OptionStats]:
        return [SharedEdge(task.edge, trials=task.trials[since:]).stats()]

    def _free_heads(self, objects: Objects, kept: Sequence[Edge]) -> list[str]:
        """List the classes that could still be a head of this kind.

        A class that is moved, bounced or fired is explained already. Any other may have one edge
        from the player, and another from the player's shots.
        """
        alike = (edge for edge in kept if kind_of(edge).stands_on == self.stands_on)
        explained = (
            e for e in kept if not isinstance(e, EventEdge) or isinstance(e.kind, SpawnKind)
        )
        taken = {edge.head for edge in (*alike, *explained)}
        return [name for name in self.heads(objects) if name not in taken]

    def _finding(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Finding:
        """Find the evidence and the reward. Shots of several classes count as one tail."""
        tail = participant(objects, hypothesis.tail)
        shots = (
            participant(objects, e.head) for e in hypothesis.uses if e.kind.form in self.stands_on
        )
        labels = {*tail.labels, *(label for shot in shots for label in shot.labels)}
        head = participant(objects, hypothesis.head)
        tail = replace(tail, labels=tuple(sorted(labels)))
        return self.find(self._finder(tracks, objects), head, tail)

    def _finder(self, tracks: Tracks, objects: Objects) -> EventFinder:
        if tracks not in _finders or _finders[tracks].settings is not self.settings:
            player = participant(objects, str(objects.player))
            _finders[tracks] = EventFinder(tracks[-LATEST_STEPS:], player, self.settings)
        return _finders[tracks]


class TouchKind(EventKind):
    form = TouchReward.form
    statistic = "contacts that the head's change follows"

    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding:
        return finder.touch(head)


class AvoidKind(EventKind):
    form = AvoidReward.form
    supersedes = (TouchReward.form,)  # what kills the player often vanishes with it
    statistic = "contacts that a lost life or a penalty follows"

    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding:
        return finder.avoid(head)

    def outcomes(self, edge: Edge, tracks: Tracks) -> np.ndarray:
        """Count a step without a contact as a success, and a step with one as a failure."""
        return np.where(edge.rewards[0].changes_in(tracks) < 0, 0, FAILED)


class RideKind(EventKind):
    form = RideReward.form
    statistic = "contacts after which the player is carried"

    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding:
        return finder.ride(head)


class SpawnKind(EventKind):
    form = SpawnReward.form
    supersedes = (TouchReward.form, AvoidReward.form, RideReward.form)
    statistic = "appearances after the actions that fire"

    def accepts(self, tails: Sequence[str]) -> bool:
        return ACTION in tails

    def candidates(self, objects: Objects, kept: Sequence[Edge]) -> Iterator[Hypothesis]:
        for hypothesis in super().candidates(objects, kept):
            yield replace(hypothesis, tails=(ACTION, hypothesis.tail))

    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding:
        return finder.spawn(head)

    def objection(
        self,
        tracks: Tracks,
        objects: Objects,
        hypothesis: Hypothesis,
        evidence: Evidence,
        siblings: Sequence[tuple[Edge, Evidence]],
    ) -> str | None:
        """Reject a class that mostly appears away from the player, as scrolling scenery does."""
        share = self._finder(tracks, objects).spawn_share(participant(objects, hypothesis.head))
        if share < self.settings[EventSettings].min_spawn_share:
            return f"only {share:.0%} of it comes from the player (events.min_spawn_share)"
        return None


class HitKind(EventKind):
    form = HitReward.form
    stands_on = (SpawnReward.form,)
    statistic = TouchKind.statistic

    def candidates(self, objects: Objects, kept: Sequence[Edge]) -> Iterator[Hypothesis]:
        for head in self._free_heads(objects, kept):
            for edge in kept:
                if edge.kind.form in self.stands_on:
                    yield Hypothesis(head, (edge.head,), (edge,))

    def find(self, finder: EventFinder, head: Participant, tail: Participant) -> Finding:
        return finder.hit(head, tail)

"""The rewards of events between the player and classes of instances, as scenes show them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rewards.base import Reward, as_tracks
from rewards.events import SPAN, Change, Events
from rollouts.errors import UsageError
from rollouts.scenes import HIDDEN, INSTANCE
from rollouts.storage.files import PathLike
from rollouts.storage.keys import as_json, key, restored
from rollouts.tracks import Tracks


@dataclass(frozen=True)
class Participant:
    """An object or a class that takes part in an event."""

    name: str = key("name")
    labels: tuple[int, ...] = key("labels", read=tuple)
    """The labels that the participant's instances have in a scene."""
    size: tuple[int, int] = key("size", read=tuple)
    """The usual height and width, in pixels."""


@dataclass(eq=False)
class EventReward(Reward):
    """Gives `sign` at each step with an event. Its trajectories are `INSTANCE` (N, K)."""

    reads_scenes = True

    player: Participant = key("player")
    head: Participant = key("head")
    tail: Participant | None = key("tail", None)
    """What acts on the head, if the player does not itself."""
    change: str = key("change", "")
    """The mode that the data showed: a `Change` of the head, or what befalls the player."""
    within: int = key("within", 0)
    """The most steps from a contact to that change."""
    pays: bool = key("pays", False)
    """Whether the game's reward comes with the event more often than by chance."""

    @property
    def window(self) -> int:  # type: ignore[override]
        return self.within + SPAN + 2

    @property
    def lag(self) -> int:
        return self.within

    @property
    def names(self) -> list[str]:
        return [self.head.name, (self.tail or self.player).name]

    @abstractmethod
    def instances_in(self, events: Events) -> np.ndarray:
        """bool (N, K): the instances to which the event happens."""

    def steps_in(self, events: Events) -> np.ndarray:
        """bool (N,): the steps at which the event happens to any instance."""
        return np.asarray(self.instances_in(events).any(axis=1))

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        instances = np.asarray(trajectories)
        if instances.dtype != INSTANCE or instances.ndim != 2:
            raise UsageError("Expected (N, K) records of instances, as get_trajectories gives.")
        starts = np.zeros(len(instances), bool) if starts is None else np.array(starts, bool)
        events = Events(np.ascontiguousarray(instances), starts, np.array(self.player.size))
        return np.where(self.steps_in(events), 0, -1)

    def can_begin(self, trajectories: np.ndarray) -> bool:
        """Whether the player and the head are both in sight."""
        player, others = trajectories[-1, 0], trajectories[-1, 1:]
        is_head = np.isin(others["label"], self.head.labels) & (others["height"] > 0)
        return bool(is_head.any() and not player["unseen"])

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """The scenes' `INSTANCE` (N, K). Those of a dump show no change of colour or of shape."""
        tracks = as_tracks(source)
        if tracks.scenes:
            return tracks.scenes.instances
        participants = filter(None, (self.player, self.head, self.tail))
        instances = np.hstack(
            [_from_positions(tracks, participant) for participant in participants]
        )
        instances["identity"] = np.arange(instances.shape[1])
        return instances.astype(INSTANCE)

    def to_json(self) -> dict[str, Any]:
        return {"form": self.form, **as_json(self)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        roles = (role for role in ("player", "head", "tail") if content[role])
        return restored(
            cls, content | {role: restored(Participant, content[role]) for role in roles}
        )

    def _paying(self, words: str) -> str:
        return f"{words}, which is rewarded" if self.pays else words


class TouchReward(EventReward):
    """The head vanishes or changes after the player has come to touch it."""

    form = "touch"

    def contacts_in(self, events: Events) -> np.ndarray:
        """bool (N, K): where a contact with an instance of the head begins."""
        return events.contacts(events.of_class(self.head.labels))

    def changes_of(self, events: Events, change: Change) -> np.ndarray:
        """bool (N, K): the instances that undergo `change`."""
        return events.changes(change)

    def instances_in(self, events: Events) -> np.ndarray:
        changes = self.changes_of(events, Change(self.change))
        return events.first_after(self.contacts_in(events), changes, self.within)

    def describe(self) -> str:
        return self._paying(f"{self.head.name} {self.change} when {self.player.name} touches it")


class HitReward(TouchReward):
    """The head vanishes or changes after something that the player has fired touches it."""

    form = "hit"

    def contacts_in(self, events: Events) -> np.ndarray:
        assert self.tail
        return events.contacts(events.of_class(self.head.labels), events.of_class(self.tail.labels))

    def changes_of(self, events: Events, change: Change) -> np.ndarray:
        """Leave out changes at the player, which the player caused and not its shot."""
        return events.changes(change) & ~events.at_player

    def describe(self) -> str:
        return self._paying(f"{self.head.name} {self.change} when {self.names[1]} hits it")


class AvoidReward(EventReward):
    """Gives -1 when the player comes to touch the head.

    The contact is punished in place of the lost life, which play cannot see and which comes late.
    """

    form = "avoid"
    sign = -1

    def instances_in(self, events: Events) -> np.ndarray:
        return events.contacts(events.of_class(self.head.labels))

    def describe(self) -> str:
        return f"{self.player.name} avoids {self.head.name}, whose touch {self.change}"


class SpawnReward(EventReward):
    """The head appears at the player, and leaves it."""

    form = "spawn"

    def can_begin(self, trajectories: np.ndarray) -> bool:
        return True

    def instances_in(self, events: Events) -> np.ndarray:
        return events.departures & events.of_class(self.head.labels)

    def describe(self) -> str:
        return f"{self.player.name} fires {self.head.name}"


class RideReward(EventReward):
    """Gives 1 for each step in which the player touches the head and moves along with it."""

    form = "ride"

    def instances_in(self, events: Events) -> np.ndarray:
        return events.with_player & events.at_player & events.of_class(self.head.labels)

    def describe(self) -> str:
        return self._paying(f"{self.player.name} rides on {self.head.name}")


def _from_positions(tracks: Tracks, participant: Participant) -> np.ndarray:
    """Build `INSTANCE` (N, instances) from positions. An absent one lingers, as in a tracker."""
    columns, steps = tracks.instances(participant.name), np.arange(len(tracks))[:, None]
    present = tracks.attributes[:, columns] != 0
    unseen = steps - np.maximum.accumulate(np.where(present, steps, -1 - HIDDEN))
    age = steps - 1 - np.maximum.accumulate(np.where(present, -1, steps))
    return tracks.as_instances(
        columns,
        height=np.where(unseen <= HIDDEN, participant.size[0], 0),
        width=participant.size[1],
        label=participant.labels[0] if participant.labels else -1,
        age=age.clip(0, 1000),
        unseen=unseen.clip(0, 1000),
    )

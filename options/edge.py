"""An edge of the chain: first as a hypothesis, and then with what was learned for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from object_recognition.objects import Objects
from object_recognition.tracker import Tracker
from options.approximators.base import OptionModel
from options.multi_option import MultiOption
from options.objective import Objective
from options.record import EdgeRecord, OptionStats
from options.state import EdgeState
from rewards.base import GoalReward, Reward
from rewards.modes import Modes
from rollouts.edges import ACTION, REWARD, edge_name
from rollouts.settings import Settings
from rollouts.storage.keys import key
from rollouts.tracks import Tracks


@dataclass(eq=False)
class Hypothesis:
    """The claim that the `tails` affect the `head`."""

    head: str
    tails: tuple[str, ...]
    """The edge's options see all the tails, and act through the last."""
    uses: tuple["Edge", ...] = ()
    """The edges whose options it may call. Retraining any of them makes it stale."""

    @property
    def tail(self) -> str:
        return self.tails[-1]

    @cached_property
    def name(self) -> str:
        return edge_name(self.head, self.tails)

    @cached_property
    def below(self) -> "Edge | None":
        """The edge into `tail`; None if that is `Action`."""
        lower = (edge for used in reversed(self.uses) for edge in reversed(used.stack()))
        return next((edge for edge in lower if edge.head == self.tail), None)

    @property
    def depth(self) -> int:
        """The number of edges on the way from `Action` to its head."""
        return 1 + self.below.depth if self.below else 1

    def lower_edges(self) -> list["Edge"]:
        """All the edges that this one uses, directly or not. Each comes after those that it uses
        itself, and those on the way to `tail` come first."""
        first = [self.below] if self.below else []
        return list(dict.fromkeys(edge for used in (*first, *self.uses) for edge in used.stack()))


@dataclass(frozen=True)
class Serve:
    """What the chain does, for every option, while an edge's head is out of play."""

    action: int | None = key("action")
    """The game's action that brings the head into play; None if none is known."""
    patience: int = key("patience")
    """Steps out of play after which random actions are tried."""


@dataclass(eq=False, kw_only=True)
class Edge(Hypothesis):
    kind: Objective
    state: EdgeState
    rewards: list[Reward]
    """One reward for each option."""
    record: EdgeRecord
    serve: Serve | None = None
    options: MultiOption | None = None
    """The edge's options; None until a learner has trained them."""
    stats: list[OptionStats] = field(default_factory=list)
    reward_unit: float = 1.0
    """The usual size of the game's rewards, by which a network's are divided. It is not stored."""

    @property
    def settings(self) -> Settings:
        """The settings that the edge was trained with, and plays with."""
        return self.kind.settings

    @property
    def trained_options(self) -> MultiOption:
        assert self.options, f"{self.name} is still being trained"
        return self.options

    @property
    def model(self) -> OptionModel:
        return self.trained_options.model

    @property
    def modes(self) -> Modes:
        assert self.rewards[0].modes, f"{self.name} has no modes"
        return self.rewards[0].modes

    @property
    def goals(self) -> GoalReward | None:
        """The reward of the edge's one option, if that takes a goal: an instance of the head."""
        reward = self.rewards[0]
        return reward if isinstance(reward, GoalReward) else None

    @property
    def through(self) -> "Edge | None":
        """The edge whose options are its actions; None if those are the game's own."""
        return self.lower(self.options.model.through if self.options else None)

    def lower(self, name: str | None) -> "Edge | None":
        """The edge that an `OptionModel.through` stands for."""
        return self.below if name is None else self._lower_by_name[name]

    @cached_property
    def _lower_by_name(self) -> dict[str, "Edge | None"]:
        return {ACTION: None, **{edge.name: edge for edge in self.lower_edges()}}

    @property
    def num_choices(self) -> int:
        """The number of choices that the edge offers to one above it: its options, or its goals if
        it takes any."""
        return len(self.goals.places if self.goals else self.rewards)

    @property
    def num_actions(self) -> int:
        return self.through.num_choices if self.through else self.state.num_actions

    def stack(self) -> list["Edge"]:
        """The `lower_edges`, and then this edge. The first is the one that the action drives."""
        return [*self.lower_edges(), self]

    @property
    def objects(self) -> list[str]:
        """The objects that must be tracked to play it."""
        seen = {name for edge in self.stack() for name in edge.state.objects}
        by_name = (edge for edge in self.stack() if not edge.rewards[0].reads_scenes)
        watched = {name for edge in by_name for name in (edge.head, *edge.rewards[0].names)}
        return sorted((seen | watched) - {ACTION, REWARD})

    @property
    def reads_scenes(self) -> bool:
        return any(e.state.reads_scenes or e.rewards[0].reads_scenes for e in self.stack())

    @property
    def reads_map(self) -> bool:
        return any(edge.state.reads_map for edge in self.stack())

    def tracker(self, objects: Objects) -> Tracker:
        """A tracker of all the objects that the edge needs in play."""
        return objects.tracker(self.objects, self.reads_scenes, self.reads_map)

    def losses(self, tracks: Tracks) -> np.ndarray:
        """bool (N,): the steps at which it, or an edge that it uses, loses its head."""
        return np.any([edge.rewards[0].losses(tracks) for edge in self.stack()], axis=0)

    def choices_in(self, tracks: Tracks, frames: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
        """(N,): an option of this edge that would have taken each step's action, or -1.

        `frames` gives those steps' frames, which are read only by an edge that sees them.
        """
        taken = self.through.choices_in(tracks, frames) if self.through else tracks.actions
        batches = self.state.batches(tracks, frames())
        actions = [self.trained_options.determine_action(*batch).actions for batch in batches]
        matches = np.hstack(actions) == taken
        return np.where(matches.any(axis=0), matches.argmax(axis=0), -1)


class EventEdge(Edge):
    """An edge whose one option brings about or avoids an event, by the game's own actions.

    The value net learns that option beside the score.
    """

    def lower(self, name: str | None) -> Edge | None:
        return None if name is None else super().lower(name)


class Agent(Edge):
    """The top of a chain, which plays whole games for the score with the edges that it uses.

    It is named, trained and stored as an edge into `Reward`. But it is no hypothesis about the
    game: it has no `EdgeKind`, no evidence and no intervention.
    """


def topmost(edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """The `edges` that none of the others uses. Using these is using them all."""
    used = {lower for edge in edges for lower in edge.lower_edges()}
    return tuple(edge for edge in dict.fromkeys(edges) if edge not in used)

"""`BlockReward`: rewards a hit by how near to a chosen block it lands."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from rewards.base import GoalReward, as_tracks
from rewards.contact import ContactLine
from rollouts.errors import UsageError
from rollouts.storage.files import PathLike
from rollouts.storage.keys import as_json, restored
from rollouts.tracks import Tracks, instance_names


def span_of(places: np.ndarray) -> float:
    """The greatest distance between two of (K, 2) places, and at least 1."""
    return max(float(np.linalg.norm(places[:, None] - places, axis=2).max()), 1)


class BlockReward(GoalReward):
    """Rewards a hit near a target block, whose (row, col) is the parameter.

    A hit gives (D - distance from the target to the block hit) / D, where D is the `span` of the
    blocks. Losing `tail` gives -1.

    Args:
        head: the name that the blocks share: `Block` for `Block0`, `Block1`, ...
        tail: what hits them.
        places: (K, 2) centres of the blocks, in pixels.
        contact: the line past which `tail` is lost.
    """

    form: ClassVar[str] = "block"
    sentence = "{head} vanishes when {tail} hits it"
    window = 10
    max_at_once = 4
    """If more blocks vanish in one step, the picture has changed and none was hit."""

    def __init__(self, head: str, tail: str, places: np.ndarray, contact: ContactLine) -> None:
        self.head, self.tail, self.contact = head, tail, contact
        self.places = np.asarray(places, float)
        self.window = max(self.window, contact.lost_after + 2)
        self.parameter_minmax = np.stack([self.places.min(axis=0), self.places.max(axis=0)])
        self.span = span_of(self.places)

    @property
    def names(self) -> list[str]:
        return [self.tail, self.head]

    def describe(self) -> str:
        return f"{self.tail} hits the chosen one of the {len(self.places)} {self.head} instances"

    def get_trajectories(self, source: Tracks | PathLike) -> np.ndarray:
        """(N, 2 + K): the tail's position, NaN where absent, and then each block's presence."""
        tracks = as_tracks(source)
        return np.hstack(
            [tracks.path(self.tail), tracks.attributes[:, tracks.instances(self.head)]]
        )

    def get_possible_parameters(
        self, state: np.ndarray | Mapping[str, Sequence[float]] | None = None
    ) -> np.ndarray:
        """(standing, 2): the centres of the blocks that stand; without a `state`, of all.

        `state` is a line of a dump, or a vector that ends in the blocks' `bin` form, as a row of
        `get_trajectories` and a state of the edge do.
        """
        count = len(self.places)
        if state is None:
            return self.places.copy()
        if isinstance(state, Mapping):
            state = np.array([state.get(n, (0, 0, 0))[2] for n in instance_names(self.head, count)])
        if np.ndim(state) != 1 or len(state) < count:
            raise UsageError(f"Expected a vector that ends in the presence of {count} blocks.")
        return self.places[np.asarray(state)[-count:] != 0]

    def determine_changed(
        self, trajectories: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """(N,): the block that is hit at each step, or -1."""
        paths, starts = self._checked(trajectories, starts, 2 + len(self.places))
        gone = paths[:-1, 2:] > paths[1:, 2:]
        count, hits = gone.sum(axis=1), np.full(len(paths), -1)
        hits[1:] = np.where((count > 0) & (count <= self.max_at_once), gone.argmax(axis=1), -1)
        hits[starts] = -1
        return hits

    def may_have_changed(self, recent: Tracks) -> bool:
        """Whether anything has just vanished."""
        return len(recent) > 1 and bool((recent.attributes[-2] > recent.attributes[-1]).any())

    def closeness(self, targets: np.ndarray, hits: np.ndarray) -> np.ndarray:
        """The rewards of hits on the blocks numbered `hits`, (...), for (..., 2) targets."""
        return 1 - np.linalg.norm(targets - self.places[hits], axis=-1) / self.span

    def compute_reward(
        self,
        trajectories: np.ndarray,
        starts: np.ndarray | None = None,
        parameters: np.ndarray | Sequence[float] | None = None,
    ) -> np.ndarray:
        """The (N,) rewards for a (2,) target, or (N, 2). By default the block hit is the target."""
        paths, starts = self._checked(trajectories, starts, 2 + len(self.places))
        hits = self.determine_changed(paths, starts)
        targets = self.places[hits] if parameters is None else np.asarray(parameters, float)
        if targets.shape not in ((2,), (len(paths), 2)):
            raise UsageError(f"A target is (row, col), or one for each step, not {targets.shape}.")
        lost = self.contact.losses(paths[:, :2], starts)
        return np.where(hits >= 0, self.closeness(targets, hits), np.where(lost, -1.0, 0.0))

    def to_json(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "head": self.head,
            "tail": self.tail,
            "places": self.places.tolist(),
            "contact": as_json(self.contact),
            "max_at_once": self.max_at_once,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        contact = restored(ContactLine, content["contact"])
        reward = cls(content["head"], content["tail"], content["places"], contact)
        reward.max_at_once = content.get("max_at_once", cls.max_at_once)
        return reward

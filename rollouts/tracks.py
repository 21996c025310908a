"""Objects' positions over time: what every layer above the focus models works on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rollouts.edges import ACTION
from rollouts.errors import UsageError, unknown
from rollouts.scenes import Scenes, make_instances


@dataclass(frozen=True, eq=False)
class Tracks:
    """K objects over N steps. Row t is the state before action t."""

    names: tuple[str, ...]
    positions: np.ndarray
    """(N, K, 2): row and column of each centre, in pixels. An absent object keeps its last."""
    attributes: np.ndarray
    """(N, K): 1 present, 0 absent."""
    actions: np.ndarray
    """(N,): the action about to be taken, from 0, or -1 where it is not known."""
    starts: np.ndarray
    """(N,): True at the first step of each game."""
    rewards: np.ndarray | None = None
    """(N,): what each action earned. Only recorded steps have this, and play has not."""
    lives: np.ndarray | None = None
    """(N,): the lives left after each action. Only recorded steps have this."""
    scenes: Scenes | None = None
    """Instances with their velocities, sizes and poses, and the camera, if they were tracked."""

    @classmethod
    def from_sightings(
        cls, names: Sequence[str], sightings: np.ndarray, actions: np.ndarray, starts: np.ndarray
    ) -> "Tracks":
        """Build tracks from (N, K, 2) positions that are NaN where an object is absent."""
        present = ~np.isnan(sightings[:, :, 0])
        last_seen = np.maximum.accumulate(np.where(present, np.arange(len(present))[:, None], 0))
        held = sightings[last_seen, np.arange(len(names))]
        positions = np.where(np.isnan(held), 0, held)
        return cls(tuple(names), positions, present.astype(float), actions, starts)

    def extended(self, more: "Tracks") -> "Tracks":
        """Append the next steps of the same objects. These tracks must have a step already."""
        has_shown = np.maximum.accumulate(more.attributes != 0)[..., None]
        more = replace(more, positions=np.where(has_shown, more.positions, self.positions[-1]))
        pairs = zip(self._arrays, more._arrays, strict=True)
        arrays: list[Any] = [None if a is None else np.concatenate([a, b]) for a, b in pairs]
        scenes = Scenes.joined([self.scenes, more.scenes]) if self.scenes and more.scenes else None
        return replace(Tracks(self.names, *arrays), scenes=scenes)

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self.positions, self.attributes, self.actions, self.starts, self.rewards, self.lives

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, steps: slice) -> "Tracks":
        parts: list[Any] = [None if a is None else a[steps] for a in (*self._arrays, self.scenes)]
        return Tracks(self.names, *parts)

    def position(self, name: str) -> np.ndarray:
        """An object's (N, 2) positions, in pixels. `Action` sits at (0, 0)."""
        return np.zeros((len(self), 2)) if name == ACTION else self.positions[:, self.index(name)]

    def attribute(self, name: str) -> np.ndarray:
        """An object's presence, (N,); or for `Action`, the action about to be taken."""
        if name != ACTION:
            return self.attributes[:, self.index(name)]
        if (self.actions < 0).any():
            raise UsageError(f'These states hold no "{ACTION}" entry.')
        return self.actions

    def path(self, name: str) -> np.ndarray:
        """An object's (N, 2) positions, with NaN where it is absent."""
        return np.where(self.attribute(name)[:, None] != 0, self.position(name), np.nan)

    def instances(self, name: str) -> np.ndarray:
        """The columns of the objects `name0`, `name1`, ... in numeric order, or else of `name`."""
        numbered = _numbered(self.names, name)
        return numbered if len(numbered) else np.array([self.index(name)])

    def as_instances(self, columns: np.ndarray, **fields: ArrayLike) -> np.ndarray:
        """Describe the objects of (k,) `columns` as `INSTANCE` (N, k).

        Each has its position, its last move as its velocity, and any other `fields` that are given.
        """
        places, present = self.positions[:, columns], self.attributes[:, columns, None] != 0
        moves = np.nan_to_num(differences(np.where(present, places, np.nan), self.starts))
        return make_instances(
            places.shape[:2],
            row=places[..., 0],
            col=places[..., 1],
            row_velocity=moves[..., 0],
            col_velocity=moves[..., 1],
            **fields,
        )

    def index(self, name: str) -> int:
        """The column of an object in `positions` and `attributes`."""
        if name in self.names:
            return self.names.index(name)
        if len(_numbered(self.names, name)):
            raise UsageError(f'"{name}" is a group, so it needs a form such as "multifull".')
        raise unknown("object", name, [*self.names, ACTION])


def instance_names(name: str, count: int) -> list[str]:
    """The names of `count` instances of a class: `name0`, `name1`, ..."""
    return [f"{name}{number}" for number in range(count)]


@lru_cache(maxsize=64)
def _numbered(names: tuple[str, ...], name: str) -> np.ndarray:
    pattern = re.compile(re.escape(name) + r"(\d+)")
    found = [(int(m[1]), i) for i, other in enumerate(names) if (m := pattern.fullmatch(other))]
    return np.array([column for _, column in sorted(found)], int)


def differences(path: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each row of (N, D) `path` minus the row before it; NaN at a game's start or by a gap."""
    moves = np.full(path.shape, np.nan)
    moves[1:] = path[1:] - path[:-1]
    moves[starts] = np.nan
    return moves


def look_ahead(values: np.ndarray, starts: np.ndarray, steps: int) -> np.ndarray:
    """Row t of the result is row t + `steps` of `values`; NaN if that lies in another game."""
    games = np.cumsum(starts)
    later = np.full(values.shape, np.nan)
    kept = np.flatnonzero(games[: max(len(games) - steps, 0)] == games[steps:])
    later[kept] = values[kept + steps]
    return later

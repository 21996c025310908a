"""Objects' positions over time: what every layer above the focus models works on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError, unknown
from rollouts.scenes import Scenes


@dataclass(frozen=True, eq=False)
class Tracks:
    """K objects over N steps. Row t is the state before action t."""

    names: tuple[str, ...]
    positions: np.ndarray
    """(N, K, 2): row and column of each centre, in pixels. Absent objects keep their last."""
    attributes: np.ndarray
    """(N, K): 1 present, 0 absent."""
    actions: np.ndarray
    """(N,): the action about to be taken, from 0, or -1 where it is not known."""
    starts: np.ndarray
    """(N,): True at the first step of each game."""
    rewards: np.ndarray | None = None
    """(N,): what each action earned. Known of recorded steps, and not in play."""
    lives: np.ndarray | None = None
    """(N,): those left after each action. The same holds."""
    scenes: Scenes | None = None
    """Instances with their velocities, sizes and poses, and the camera, if they were tracked."""

    @classmethod
    def from_sightings(
        cls, names: Sequence[str], sightings: np.ndarray, actions: np.ndarray, starts: np.ndarray
    ) -> "Tracks":
        """Build tracks from (N, K, 2) positions that are NaN where an object is absent."""
        present = ~np.isnan(sightings[:, :, 0])
        last_seen = np.maximum.accumulate(present * np.arange(len(present))[:, None])
        held = sightings[last_seen, np.arange(len(names))]
        return cls(tuple(names), np.where(np.isnan(held), 0, held), 1.0 * present, actions, starts)

    def extended(self, more: "Tracks") -> "Tracks":
        """These tracks, one step or more, and then those of the same objects in the next steps."""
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
        """(N, 2) pixels. `Action` sits at 0 0."""
        return np.zeros((len(self), 2)) if name == ACTION else self.positions[:, self._index(name)]

    def attribute(self, name: str) -> np.ndarray:
        """(N,): presence or, for `Action`, the action about to be taken."""
        if name != ACTION:
            return self.attributes[:, self._index(name)]
        if (self.actions < 0).any():
            raise UsageError(f'These states hold no "{ACTION}" entry.')
        return self.actions

    def path(self, name: str) -> np.ndarray:
        """(N, 2) pixels, NaN where the object is absent."""
        return np.where(self.attribute(name)[:, None] != 0, self.position(name), np.nan)

    def instances(self, name: str) -> np.ndarray:
        """The columns of the objects `name0`, `name1`, ... in numeric order, or else of `name`."""
        numbered = _numbered(self.names, name)
        return numbered if len(numbered) else np.array([self._index(name)])

    def _index(self, name: str) -> int:
        if name not in self.names:
            raise unknown("object", name, [*self.names, ACTION])
        return self.names.index(name)


def instance_names(name: str, count: int) -> list[str]:
    """What `count` alike objects are called."""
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

"""Short stretches of a run's stored rollouts, tracked again, and the moments in them to show."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from object_recognition.objects import Objects
from rewards.base import Reward
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks, differences

HOLD = 5
"""An example of a reward is preferred if the reward was also given in this many steps before."""


@dataclass(frozen=True)
class Footage:
    """A stretch of N stored steps, as the run's present vision tracks them."""

    rollouts: Rollouts
    first: int
    """The index of the stretch's first step in `rollouts`."""
    tracks: Tracks
    objects: Objects

    @classmethod
    def ending_at(cls, stop: int, steps: int, rollouts: Rollouts, objects: Objects) -> "Footage":
        """Track the `steps` steps before `stop`, or as many as there are."""
        stop = min(max(stop, steps), len(rollouts))
        first = max(stop - steps, 0)
        frames = islice(rollouts.frames(first), stop - first)
        return cls(
            rollouts,
            first,
            objects.tracker(scenes=bool(objects.catalogue)).follow(rollouts, first, frames),
            objects,
        )

    def __len__(self) -> int:
        return len(self.tracks)

    def __getitem__(self, steps: slice) -> "Footage":
        first = self.first + steps.indices(len(self))[0]
        return replace(self, first=first, tracks=self.tracks[steps])

    @property
    def last(self) -> int:
        return self.first + len(self) - 1

    def frames(self) -> list[np.ndarray]:
        """Read the uint8 (H, W, C) frames from disk. Call this only on a short stretch."""
        tracks = self.tracks
        positions = np.where(tracks.attributes[..., None] != 0, tracks.positions, np.nan)
        steps = zip(positions, self.rollouts.frames(self.first), strict=False)
        return [self.objects.picture(frame, tracks.names, places) for places, frame in steps]

    def rewarded(self, reward: Reward) -> np.ndarray:
        """Mark, as bool (N,), the steps that show the reward's mode.

        For a reward that takes a target, every hit counts.
        """
        shown = reward.changes_in(self.tracks)
        return shown >= 0 if len(reward.get_possible_parameters()) else shown == reward.mode

    def best_example(self, reward: Reward, before: int, after: int) -> slice | None:
        """The steps around a reward, within its game. None if the reward never comes.

        The best example has the reward's first object in sight longest, and then follows the most
        other rewards.
        """
        rewarded, games = self.rewarded(reward), np.cumsum(self.tracks.starts)
        seen = self.tracks.attributes[:, self.tracks.instances(reward.names[0])].max(axis=1)

        def around(step: int) -> slice:
            game = np.flatnonzero(games == games[step])
            return slice(max(step - before, game[0]), min(step + after, game[-1]) + 1)

        def merit(step: int) -> tuple[float, float, int]:
            return seen[around(step)].sum(), rewarded[max(step - HOLD, 0) : step].sum(), step

        return around(max(np.flatnonzero(rewarded).tolist(), key=merit)) if rewarded.any() else None

    def liveliest(self, name: str, steps: int) -> "Footage":
        """The piece, `steps` long, in which the object is most often seen to move."""
        moved = np.linalg.norm(differences(self.tracks.path(name), self.tracks.starts), axis=1) > 1
        stop = busiest(moved + 0.1 * self.tracks.attribute(name), steps)
        return self[max(stop - steps, 0) : stop]


def busiest(values: np.ndarray, steps: int) -> int:
    """The end of the window, `steps` long, with the highest sum of `values`; the last if tied."""
    sums = np.convolve(values, np.ones(min(steps, len(values))), "valid")
    return len(values) - int(sums[::-1].argmax())

"""Tracking a run's objects, single or alike, from frame to frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from object_recognition.detectors.crowd import CrowdDetector
from object_recognition.detectors.scene import Numbering, SceneDetector
from object_recognition.detectors.single import SingleDetector
from object_recognition.settings import ClassSettings
from rollouts.scenes import Scenes
from rollouts.storage.steps import Rollouts
from rollouts.supplied import Supplied
from rollouts.tracks import Tracks, instance_names

if TYPE_CHECKING:
    from object_recognition.objects import Objects

_NOWHERE = np.full(2, np.nan)


class Sighting(NamedTuple):
    """Of one frame."""

    positions: np.ndarray
    """(names, 2); NaN where absent."""
    scene: Scenes | None


class Tracker:
    """Follows the `wanted` objects and groups, by default all, with the objects' own settings.

    `names` lists the single objects that have focus models, then the instances of the crowds, of
    the classes and of the grids. With `scenes`, each frame also gives a `scene`.
    """

    def __init__(
        self, objects: "Objects", wanted: Sequence[str] | None = None, scenes: bool = False
    ) -> None:
        wanted = objects.names if wanted is None else wanted
        self.objects, self._player = objects, objects.player if scenes else None
        singles = [name for name in objects.singles if name in wanted or name == self._player]
        boxes = {n: (*objects.sizes[n], level) for n, level in objects.levels.items()}
        self.singles = SingleDetector(objects.models, singles, boxes)
        crowds = {name: crowd for name, crowd in objects.crowds.items() if name in wanted}
        classes = {name: known for name, known in objects.classes.items() if name in wanted}
        grids = {name: grid for name, grid in objects.grids.items() if name in wanted}
        self.names, counts = list(singles), objects.counts
        for name in (*crowds, *classes, *grids):
            self.names += instance_names(name, counts[name]) if name in counts else [name]
        self._crowds = [
            CrowdDetector(c, objects.sizes[n], objects.settings) for n, c in crowds.items()
        ]
        self._grids = list(grids.values())
        self._instances, self._numbering = None, None
        if objects.catalogue and (classes or scenes):
            self._instances = SceneDetector(objects.catalogue, objects.settings[ClassSettings])
        if objects.catalogue and classes:
            self._numbering = Numbering(classes, objects.catalogue.frame_size)
        self._with_scenes, self._numbered = scenes, np.empty((0, 2))
        self.scene: Scenes | None = None

    @property
    def dropped(self) -> int:
        """The sightings so far that a frame had no room for, or their class no number."""
        unnumbered = self._numbering.dropped if self._numbering else 0
        return unnumbered + (self._instances.tracker.dropped if self._instances else 0)

    @property
    def instances(self) -> np.ndarray:
        """`INSTANCE` (n,): all that the last frame showed. It must follow scenes or a class."""
        assert self._instances
        return self._instances.tracker.instances

    @property
    def focused(self) -> Sequence[str]:
        """The objects that it finds with focus models."""
        return self.singles.names

    def doubts(self) -> list[bool]:
        """For each of those, whether its model saw two candidates in the last frame."""
        return self.singles.doubts()

    def reset(self) -> None:
        """The next frame is a game's first."""
        if self._instances:
            self._instances.reset()

    def refresh(self) -> None:
        """See with the weights and the classes that the objects have now."""
        self.singles.refresh()
        if self._instances:
            self._instances.refresh()

    def see(self, frame: np.ndarray, supplied: Supplied | None = None) -> np.ndarray:
        """(names, 2) positions in a uint8 (H, W, C) frame; NaN where absent. Vision never reads
        what is `supplied`."""
        found = [self.singles.see(frame), *(crowd.see(frame) for crowd in self._crowds)]
        if self._instances:
            instances = self._instances.see(frame)
            if self._numbering:
                self._numbered = self._numbering(instances)
                found.append(self._numbered)
            if self._with_scenes:
                self._look_from_player(found[0])
        for grid in self._grids:
            found.append(
                np.where(grid.standing(frame, self.objects.settings)[:, None], grid.places, np.nan)
            )
        return np.concatenate(found)

    def _look_from_player(self, positions: np.ndarray) -> None:
        """Make the `scene`, given the (singles, 2) positions."""
        assert self._instances
        player = positions[self.names.index(self._player)] if self._player else _NOWHERE
        size = self.objects.own_sizes[self._player] if self._player else (0, 0)
        self.scene = self._instances.scene(player, size)

    def see_with_confidences(
        self, frame: np.ndarray, supplied: Supplied | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`see`, and (names,) confidences from 0 to 1 that the objects are there."""
        positions = self.see(frame)
        found = [self.singles.confidences(), *(crowd.confidences() for crowd in self._crowds)]
        found.append(1.0 * ~np.isnan(self._numbered[:, 0]))
        return positions, np.concatenate(found + [grid.confidences(frame) for grid in self._grids])

    def supplied_in(self, rollouts: Rollouts, first: int) -> Iterator[Supplied | None]:
        """What `see` needs beside each of their frames, from step `first` on."""
        return repeat(None)

    def sight(
        self, frame: np.ndarray, is_start: bool, supplied: Supplied | None = None
    ) -> Sighting:
        """Of a recorded frame."""
        if is_start:
            self.reset()
        return Sighting(self.see(frame, supplied), self.scene)

    def sightings(
        self, rollouts: Rollouts, first: int, frames: Iterable[np.ndarray]
    ) -> Iterator[Sighting]:
        """Of `frames`, which are the rollouts' from step `first` on."""
        return map(self.sight, frames, rollouts.starts[first:], self.supplied_in(rollouts, first))

    def follow(self, rollouts: Rollouts, first: int, frames: Iterable[np.ndarray]) -> Tracks:
        """`sightings`, as tracks."""
        return self.tracks_of(list(self.sightings(rollouts, first, frames)), rollouts, first)

    def tracks_of(self, seen: Sequence[Sighting], rollouts: Rollouts, first: int) -> Tracks:
        """Of the rollouts' steps from `first` on."""
        steps = slice(first, first + len(seen))
        tracks = self.joined(seen, rollouts.actions[steps], rollouts.starts[steps])
        return replace(tracks, rewards=rollouts.rewards[steps], lives=rollouts.lives[steps])

    def joined(self, seen: Sequence[Sighting], actions: np.ndarray, starts: np.ndarray) -> Tracks:
        """Of N sightings, with their (N,) actions and starts of games."""
        positions = np.reshape([one.positions for one in seen], (len(seen), len(self.names), 2))
        scenes = [one.scene for one in seen if one.scene]
        tracks = Tracks.from_sightings(self.names, positions, actions, starts)
        return replace(tracks, scenes=Scenes.joined(scenes) if scenes else None)

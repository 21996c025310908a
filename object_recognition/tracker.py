"""Tracking a run's objects, single or alike, from frame to frame."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from object_recognition.detectors.instance_log import InstanceLog
from object_recognition.detectors.numbering import Numbering
from object_recognition.detectors.player import PlayerFilter
from object_recognition.detectors.scene import SceneDetector
from object_recognition.detectors.single import SingleDetector
from object_recognition.sprites.tiles import Tiles
from rollouts.scenes import INSTANCE, KEPT, Scenes
from rollouts.storage.steps import Rollouts
from rollouts.supplied import Supplied
from rollouts.tracks import Tracks, instance_names

if TYPE_CHECKING:
    from object_recognition.objects import Objects

_NOWHERE = np.full(2, np.nan)


class Sighting(NamedTuple):
    """What a tracker saw in one frame."""

    positions: np.ndarray
    """(names, 2) positions; NaN where absent."""
    scene: Scenes | None


class Tracker:
    """Follows the `wanted` objects and groups, by default all, with the objects' stored settings.

    `names` lists the single objects that have focus models, the gauges, and then the instances of
    the classes, with the tiles last. With `scenes`, each frame also gives a `scene`, which
    with `maps` holds its view of the map.
    """

    def __init__(
        self,
        objects: "Objects",
        wanted: Sequence[str] | None = None,
        scenes: bool = False,
        maps: bool = False,
    ) -> None:
        self.objects, self._with_scenes, self._with_maps = objects, scenes, maps
        self._player = objects.player if scenes else None
        wanted = objects.names if wanted is None else wanted
        # Look-alikes are told apart from the single object that they resemble, by its place.
        resembled = [single for name in wanted for single in objects.resembled_by(name)]
        followed = [n for n in objects.names if n in (*wanted, *resembled, self._player)]
        counts = objects.counts
        self.names: list[str] = []
        for name in followed:
            self.names += instance_names(name, counts[name]) if name in counts else [name]
        focused = [name for name in objects.singles if name in followed and not objects.supply]
        boxes = {n: (*objects.sizes[n], level) for n, level in objects.levels.items()}
        self.singles = SingleDetector(objects.models, focused, boxes, self._filters(focused))
        self._gauges = [gauge for name, gauge in objects.gauges.items() if name in followed]
        self._tiles: list[Tiles] = []
        self._instances: SceneDetector | None = None
        self._numbering: Numbering | None = None
        self.scene: Scenes | None = None
        self._add_detectors(followed)

    def _filters(self, focused: Collection[str]) -> dict[str, PlayerFilter]:
        """The player's filter, unless its model has no appearances, or the user has set it a
        threshold below a half, which asks for its best cell however unlikely."""
        objects, player = self.objects, str(self.objects.player)
        if player not in focused or not objects.catalogue:
            return {}
        model = objects.models[player]
        if not model.appearances or model.net_params["threshold"] < 0.5:
            return {}
        return {player: PlayerFilter(model, objects.catalogue, objects.sizes[player])}

    def _add_detectors(self, followed: Collection[str]) -> None:
        """Set up what finds the tiles and the classes among those names, and the scenes."""
        objects = self.objects
        self._tiles = [tiles for name, tiles in objects.grids.items() if name in followed]
        classes = {name: known for name, known in objects.classes.items() if name in followed}
        if objects.catalogue and (classes or self._with_scenes):
            self._instances = SceneDetector(objects.catalogue)
        if objects.catalogue and classes:
            singles = {n: list(map(self.names.index, objects.resembled_by(n))) for n in classes}
            self._numbering = Numbering(classes, objects.catalogue.frame_size, singles)

    @property
    def dropped(self) -> int:
        """The sightings so far that a frame had no room for, or their class no number."""
        return self.dropped_blobs + (self._numbering.dropped if self._numbering else 0)

    @property
    def dropped_blobs(self) -> int:
        """The blobs so far that a frame had no room for."""
        return self._instances.tracker.dropped if self._instances else 0

    @property
    def labels_instances(self) -> bool:
        """Whether the tracker follows scenes or a class, and so has `instances`."""
        return self._instances is not None

    @property
    def instances(self) -> np.ndarray:
        """The `INSTANCE` (n,) of all that the last frame showed, if it `labels_instances`."""
        assert self._instances
        return self._instances.tracker.instances

    @property
    def focused(self) -> Sequence[str]:
        """The names of the objects that are found with focus models."""
        return self.singles.names

    def doubts(self) -> list[bool]:
        """For each `focused` object, whether its model saw two candidates in the last frame."""
        return list(self.singles.doubts)

    def reset(self) -> None:
        """Prepare for a game's first frame."""
        self.singles.reset()
        if self._instances:
            self._instances.reset()
        self._reset_numbers()

    def _reset_numbers(self) -> None:
        if self._numbering and self.objects.catalogue and self.objects.catalogue.resets_numbers:
            self._numbering.reset()

    def refresh(self) -> None:
        """See with the weights and the classes that the objects have now."""
        self.singles.refresh()
        if self._instances:
            self._instances.refresh()

    def see(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> np.ndarray:
        """Find the (names, 2) positions in a uint8 (H, W, C) frame; NaN where absent. Vision never
        reads what is `supplied`. The `action` that led to the frame helps to find the player."""
        instances = self._instances.see(frame) if self._instances else None
        found = [self.singles.see(frame, instances, action)]
        if self._gauges and (catalogue := self.objects.catalogue):
            tolerance = catalogue.segmenter.slack
            found.append(np.array([gauge.position(frame, tolerance) for gauge in self._gauges]))
        if instances is not None:
            if self._numbering:
                found.append(self._numbering(instances, found[0]))
            if self._with_scenes:
                self._make_scene(found[0])
        for tiles in self._tiles:
            standing = tiles.standing(frame, self.objects.settings)
            found.append(np.where(standing[:, None], tiles.places, np.nan))
        return np.concatenate(found)

    def _make_scene(self, positions: np.ndarray) -> None:
        """Make the `scene`, given the (singles, 2) positions."""
        assert self._instances
        player = positions[self.names.index(self._player)] if self._player else _NOWHERE
        self.scene = self._instances.scene(player, self._player_size)
        if self._with_maps:
            self.scene = replace(self.scene, maps=[self._instances.map_view()])

    @property
    def _player_size(self) -> tuple[int, int]:
        return self.objects.measured_sizes[self._player] if self._player else (0, 0)

    def see_again(self, tracks: Tracks, name: str, steps: np.ndarray, rollouts: Rollouts) -> Tracks:
        """Find a `focused` object anew in some `steps` of the tracks. A player's surroundings move
        with it, and `relabel` must then remake the rest of the scenes."""
        detector, path = self.objects.tracker([name]).singles, tracks.path(name)
        last = -1
        for step, frame in zip(steps, rollouts.frames_at(steps), strict=True):
            if tracks.starts[step]:
                detector.reset()
            elif step != last + 1:
                detector.resume(name, path[:step], tracks.starts[:step])
            last = step
            (path[step],) = detector.see(frame, action=int(tracks.actions[step - 1]))
            if name == self._player and not np.isnan(path[step, 0]):
                assert self._instances and tracks.scenes
                self._instances.sample_around(frame, path[step], tracks.scenes.surroundings[step])
        return _with_sightings(tracks, [self.names.index(name)], path[:, None])

    def relabel(self, tracks: Tracks, log: InstanceLog) -> Tracks:
        """Remake this tracker's tracks, as the classes of its last `refresh` would have made them.

        `log` has those steps' `instances`. Afterwards it goes on from the last step.
        """
        assert self._instances
        player = tracks.path(self._player) if self._player else np.full((len(tracks), 2), np.nan)
        kept, numbered = np.zeros((len(tracks), KEPT), INSTANCE), []
        if self._numbering:
            self._numbering.reset()
        for name, each in self.singles.filters.items():
            each.resume(tracks.path(name), tracks.starts)
        singles = _sightings_of(tracks, slice(len(self.focused)))
        given = log, tracks.starts, player, self._player_size
        for steps, each_step, chosen in self._instances.replay(*given):
            kept[steps] = chosen
            if self._numbering:
                for step, instances in enumerate(each_step, steps.start):
                    if tracks.starts[step]:
                        self._reset_numbers()
                    numbered.append(self._numbering(instances, singles[step]))
        if numbered:
            stop = len(self.names) - sum(len(tiles.places) for tiles in self._tiles)
            tracks = _with_sightings(
                tracks, range(stop - len(numbered[0]), stop), np.array(numbered)
            )
        if tracks.scenes:
            tracks = replace(tracks, scenes=replace(tracks.scenes, instances=kept))
        return tracks

    def see_with_confidences(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`see`, and (names,) confidences from 0 to 1 that the objects are there."""
        positions = self.see(frame, supplied, action)
        confidences = (~np.isnan(positions[:, 0])).astype(float)
        confidences[: len(self.focused)] = self.singles.confidences
        of_tiles = [value for tiles in self._tiles for value in tiles.confidences(frame)]
        confidences[len(confidences) - len(of_tiles) :] = of_tiles
        return positions, confidences

    def supplied_in(self, rollouts: Rollouts, first: int) -> Iterator[Supplied | None]:
        """What `see` needs beside each of the rollouts' frames, from step `first` on."""
        supply = self.objects.supply
        return rollouts.objects(supply.source, first) if supply else repeat(None)

    def sight(
        self,
        frame: np.ndarray,
        is_start: bool,
        supplied: Supplied | None = None,
        action: int | None = None,
    ) -> Sighting:
        """See a recorded frame, after a reset if it is a game's first."""
        if is_start:
            self.reset()
        return Sighting(self.see(frame, supplied, action), self.scene)

    def sightings(
        self, rollouts: Rollouts, first: int, frames: Iterable[np.ndarray]
    ) -> Iterator[Sighting]:
        """See each of `frames`, which are the rollouts' from step `first` on."""
        supplied, actions = self.supplied_in(rollouts, first), np.roll(rollouts.actions, 1)[first:]
        return map(self.sight, frames, rollouts.starts[first:], supplied, map(int, actions))

    def follow(self, rollouts: Rollouts, first: int, frames: Iterable[np.ndarray]) -> Tracks:
        """Make tracks of `frames`, which are the rollouts' from step `first` on."""
        return self.tracks_of(list(self.sightings(rollouts, first, frames)), rollouts, first)

    def tracks_of(self, seen: Sequence[Sighting], rollouts: Rollouts, first: int) -> Tracks:
        """Make tracks, with rewards and lives, of sightings of the rollouts' steps from `first`
        on."""
        steps = slice(first, first + len(seen))
        tracks = self.joined(seen, rollouts.actions[steps], rollouts.starts[steps])
        return replace(tracks, rewards=rollouts.rewards[steps], lives=rollouts.lives[steps])

    def joined(self, seen: Sequence[Sighting], actions: np.ndarray, starts: np.ndarray) -> Tracks:
        """Make tracks of N sightings, with their (N,) actions and starts of games."""
        positions = np.reshape([one.positions for one in seen], (len(seen), len(self.names), 2))
        scenes = [one.scene for one in seen if one.scene]
        tracks = Tracks.from_sightings(self.names, positions, actions, starts)
        return replace(tracks, scenes=Scenes.joined(scenes) if scenes else None)


def _sightings_of(tracks: Tracks, columns: slice) -> np.ndarray:
    """The (N, columns, 2) positions of some objects, which are NaN where absent."""
    return np.where(tracks.attributes[:, columns, None] != 0, tracks.positions[:, columns], np.nan)


def _with_sightings(tracks: Tracks, columns: Sequence[int], found: np.ndarray) -> Tracks:
    """Replace some objects in tracks by (N, columns, 2) positions, which are NaN where absent."""
    sightings = _sightings_of(tracks, slice(None))
    sightings[:, columns] = found
    anew = Tracks.from_sightings(tracks.names, sightings, tracks.actions, tracks.starts)
    return replace(tracks, positions=anew.positions, attributes=anew.attributes)

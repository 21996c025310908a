"""Following a run's objects through its rollouts as they grow, and learning from what they show."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from object_recognition.catalogue import Catalogue
from object_recognition.detectors.instance_log import InstanceLog
from object_recognition.focus.trainer import Detections, FocusTrainer
from object_recognition.objects import Objects
from object_recognition.proposals.gauges import find_gauges
from object_recognition.proposals.sightings import Sightings
from object_recognition.proposals.survey import survey
from object_recognition.proposals.tiles import find_tiles
from object_recognition.sprites.tiles import Tiles
from object_recognition.tracker import Sighting
from optionchain.run.display import say
from optionchain.run.run import Run
from options.edge import Edge
from options.storage import load_edge
from rollouts.edges import REWARD, group_name
from rollouts.scenes import Scenes
from rollouts.storage.steps import Rollouts
from rollouts.supplied import Supplied
from rollouts.tracks import Tracks

MAX_STEPS_SEEN_AGAIN = 10_000
"""The most frames that are looked at again when a focus model changes. A longer run's scenes are
not made anew, which would take a sixth of its time: only the steps that the model doubted are."""


class _NextFrame(NamedTuple):
    """A frame that has been seen, and that the game has yet to act on."""

    step: int
    frame: np.ndarray
    supplied: Supplied | None
    action: int | None


class Perception:
    """Tracks the objects in the game as it is played, and keeps the tracks of all the run's steps.

    A class can have hundreds of instances, so only those that are asked for are followed by name.
    """

    def __init__(self, run: Run, objects: Objects, trainer: FocusTrainer) -> None:
        self._run = run
        self.objects = objects
        self._trainer = trainer
        self._followed: tuple[set[str], bool, bool] | None = None
        self._reviewed = 0
        self.watched: set[str] = set()
        """Objects of undecided edges, which are followed whatever is trained."""
        self.reserved: set[str] = set()
        """Names in edges that are not saved yet."""
        self.is_fixed = False
        """Whether learners are being compared: their own play then adds no object and no mode."""
        self._common_steps: int | None = None
        self._next: _NextFrame | None = None
        self.follow(self.usual)

    @property
    def usual(self) -> list[str]:
        """The objects that a kind of edge may ask about. A user's own may ask about any."""
        unasked = {*self.objects.classes, *self.objects.gauges}
        if self._run.configuration.user_kinds:
            unasked = set()
        return [name for name in self.objects.names if name not in unasked]

    def follow(self, names: Sequence[str], scenes: bool = False, maps: bool = False) -> None:
        """Track these objects from now on. If they are others, all steps are looked at again."""
        if scenes:
            self._catalogue()
        if self._followed != (set(names), scenes, maps):
            self._followed, self._next = (set(names), scenes, maps), None
            self._forget_tracks()

    def _forget_tracks(self) -> None:
        """Start over with a new tracker. `tracks` will then look at every step again."""
        assert self._followed
        self._tracker = self.objects.tracker(list(self._followed[0]), *self._followed[1:])
        self.names = self._tracker.names
        self._tracks = self._tracker.tracks_of([], self.rollouts(), 0)
        self._doubts: list[list[bool]] = []
        self._seen: dict[int, tuple[Sighting, list[bool]]] = {}
        self._log = InstanceLog()
        self._seen_again: dict[str, int] = {}
        """For each object, the number of steps whose doubtful ones have been looked at again."""

    def follow_scenes(self) -> None:
        assert self._followed
        self.follow(list(self._followed[0]), scenes=True, maps=self._followed[2])

    @property
    def scene(self) -> Scenes | None:
        return self._tracker.scene

    def reset(self) -> None:
        """Prepare for a task's first frame. Within a game that it has been following, the tracker
        keeps its history, as it would in the rollouts."""
        if not (self._waiting and self._run.game.steps):
            self._tracker.reset()
            self._next = None

    @property
    def _waiting(self) -> _NextFrame | None:
        """The frame that the game shows now, if it has been seen."""
        return self._next if self._next and self._next.step == self._run.recorder.steps else None

    def see(
        self, frame: np.ndarray, supplied: Supplied | None = None, action: int | None = None
    ) -> np.ndarray:
        """See the frame that the game will act on next, and keep the result for `tracks`."""
        step = self._run.recorder.steps
        if not self._waiting:
            self._next = _NextFrame(step, frame, supplied, action)
            self._note(step, self._tracker.sight(frame, False, supplied, action))
        return self._seen[step][0].positions

    def _note(self, step: int, sighting: Sighting) -> None:
        """Keep what the tracker has just seen. The log gets no step that follows a gap."""
        self._seen[step] = sighting, self._tracker.doubts()
        if self._tracker.labels_instances and not self.objects.supply and step <= len(self._log):
            self._log.put(step, self._tracker.instances)

    def rollouts(self) -> Rollouts:
        return self._run.recorder.read()

    def tracks(self) -> Tracks:
        """Where the objects were in all the rollouts so far."""
        steps = range(len(self._tracks), self._run.recorder.steps)
        if steps:
            rollouts = self.rollouts()
            if not all(step in self._seen for step in steps):
                self._see_recorded(rollouts, steps.start)
            new = [self._seen.pop(step) for step in steps]
            self._doubts += [doubts for _, doubts in new]
            more = self._tracker.tracks_of([seen for seen, _ in new], rollouts, steps.start)
            self._tracks = self._tracks.extended(more) if steps.start else more
        return self._tracks

    def common_tracks(self) -> Tracks:
        """The tracks of the steps that the run had at the first call, before any learner played."""
        self._common_steps = self._common_steps or self._run.recorder.steps
        return self.tracks()[: self._common_steps]

    def review(self) -> None:
        """Survey the steps since the last review: name new classes, and refit models that erred.

        The tracks so far then get the new labels, and the corrections of the refitted models.
        """
        start, singles = self._reviewed, self._tracker.focused
        tracks, rollouts = self.tracks()[start:], self.rollouts()
        self._reviewed = len(self._tracks)
        if not len(tracks):
            return
        catalogue = self._catalogue()
        paths = np.reshape([tracks.path(name) for name in singles], (len(singles), len(tracks), 2))
        seen = Detections(singles, paths.transpose(1, 0, 2), np.array(self._doubts[start:], bool))
        steps = self._trainer.choose_steps(seen)
        settings, known = self.objects.settings, (catalogue.segmenter, catalogue.classifier)
        preferences = self._preferences()
        in_use, is_final = self._in_use(), self._has_final_classes
        kept = None if is_final else catalogue.labels_of(in_use)
        sightings = self._sightings(start + steps)
        found = survey(rollouts, start + steps, settings, *known, sightings, kept, start > 0)
        taken = [*self._run.folder.names, *self.objects.measured_sizes, *self.objects.grids]
        growing = self.objects.counts.keys() - self._in_states()
        # A wall that is not lifted off the frames leaves scraps, which stand still.
        has_wall = bool(self.objects.grids or self.objects.has_dropped_tiles)
        names_still = not has_wall or bool(catalogue.segmenter.lifted_tiles)
        naming = found, taken, in_use, self.objects.is_edited, growing, names_still
        if not self.is_fixed and (new := catalogue.name_new(*naming)):
            say(f"New play showed something new: {', '.join(new)}.")
        if not is_final:
            catalogue.name_look_alikes(found, self.objects.singles, taken, in_use)
            catalogue.name_gauges(find_gauges(found, rollouts, catalogue.gauges.values()), taken)
        seen = Detections(singles, seen.positions[steps], seen.doubts[steps])
        if refitted := self._trainer.review(rollouts, found, seen):
            say(f"New play showed something new: refitted the focus on {', '.join(refitted)}.")
        self.objects.save(self._run.folder.objects)
        self._tracker.refresh()
        changed = [n for n in singles if n in refitted or preferences[n] != self._preferences()[n]]
        if tracks.scenes and changed and self._reviewed <= MAX_STEPS_SEEN_AGAIN:
            self._track_again()
            return
        for name in changed:
            self._see_doubtful_steps(name)
        has_new_labels = catalogue.classifier.differs_from(known[1])
        if self._tracker.labels_instances and (changed or has_new_labels):
            self._tracks = self._tracker.relabel(self._tracks, self._log)
            self._return_to_game()

    @property
    def _has_final_classes(self) -> bool:
        """Whether no class may lose its name."""
        return self.is_fixed or self.objects.is_edited or self._catalogue().is_closed

    def _sightings(self, steps: np.ndarray) -> Sightings | None:
        """What the tracker saw in those steps as they were played, if it followed scenes."""
        if not self._tracks.scenes or len(self._log) < len(self._tracks):
            return None
        camera = self._tracks.scenes.camera[steps].astype(float)
        dropped = math.ceil(self._tracker.dropped_blobs * len(steps) / len(self._tracks))
        return Sightings.of_tracked(self._log.at(steps), camera, self.rollouts(), steps, dropped)

    def _see_doubtful_steps(self, name: str) -> None:
        """Look again for an object where its model, before it changed, found nothing or two things.

        Nearly all that a refit corrects lies in those steps. Each is looked at again only once.
        """
        first, column = self._seen_again.get(name, 0), self._tracker.focused.index(name)
        self._seen_again[name] = len(self._tracks)
        is_absent = self._tracks.attribute(name)[first:] == 0
        is_doubtful = is_absent | np.array(self._doubts[first:], bool)[:, column]
        steps = first + np.flatnonzero(is_doubtful)[-MAX_STEPS_SEEN_AGAIN:]
        if len(steps) and not self.is_fixed:
            self._tracks = self._tracker.see_again(self._tracks, name, steps, self.rollouts())

    def _preferences(self) -> dict[str, list[float]]:
        """Where each focus model that is in use prefers to find its object. A review may widen
        that, even if it refits nothing."""
        return {n: self.objects.models[n].preference.tolist() for n in self._tracker.focused}

    def _track_again(self) -> None:
        """Track every step from its frame, as a resumed run does."""
        self._forget_tracks()
        self.tracks()

    def tiles_name(self, has_role: bool) -> str:
        """The name for the map's tiles: the run's third role if they have one, and a group's name
        otherwise."""
        names, others = self._run.folder.names, set(self.objects.names) - set(self.objects.grids)
        return names[2] if has_role and names[2:] else group_name([*names, *others])

    def find_tiles(self, name: str) -> None:
        """Look for alike pieces of the map that vanish.

        More play shows more of them, so an earlier find is replaced, unless an edge rests on it.
        If an edge reads scenes already, those stay as they are, without the tiles.
        """
        objects, old = self.objects, next(iter(self.objects.grids), None)
        edges = self._saved_edges()
        reads_scenes = any(edge.reads_scenes or edge.state.may_read_scenes for edge in edges)
        if old and (reads_scenes or any(edge.head in (REWARD, old) for edge in edges)):
            return
        is_taken = name != old and name in objects.names
        if objects.has_dropped_tiles or not objects.singles or is_taken:
            return
        self.follow(self.usual)
        tracks = self.tracks()
        movers = np.stack([tracks.path(single) for single in objects.singles], axis=1)
        sizes = np.array([objects.sizes[single] for single in objects.singles])
        tolerance = objects.catalogue.segmenter.tolerance if objects.catalogue else 0
        settings = self._run.configuration.settings
        if not (tiles := find_tiles(self.rollouts(), movers, sizes, settings, tolerance)):
            return
        name = old if old and objects.is_edited else name
        if name == old and np.array_equal(tiles.places, objects.grids[name].places):
            return
        if old:
            objects.rename({old: name})
        say(f"Found {len(tiles.places)} of {name}.")
        objects.set_tiles(name, replace(tiles, are_lifted=not reads_scenes))
        self._add_to_tracks(tiles)
        if self._catalogue().segmenter.lifted_tiles and not self._has_final_classes:
            self._name_still_classes_anew()
        objects.save(self._run.folder.objects)

    def _add_to_tracks(self, tiles: Tiles) -> None:
        """Follow new tiles too. The other objects' tracks are kept, if they are of no class."""
        tracks, doubts, self._followed = self._tracks, self._doubts, None
        self.follow(self.usual)
        others = slice(len(self.names) - len(tiles.places))
        if tracks.names[others] != tuple(self.names[others]) or self._tracker.labels_instances:
            return
        frames, settings = self.rollouts().frames(), self.objects.settings
        standing = np.array([tiles.standing(frame, settings) for frame in frames])
        places = np.broadcast_to(tiles.places, (*standing.shape, 2))
        self._doubts = doubts
        self._tracks = replace(
            tracks,
            names=tuple(self.names),
            positions=np.concatenate([tracks.positions[:, others], places], axis=1),
            attributes=np.concatenate([tracks.attributes[:, others], standing], axis=1),
        )

    def _name_still_classes_anew(self) -> None:
        """Review all steps again, now that the map has tiles. What was left of their wall may have
        been taken for still classes, which no longer show and so lose their names."""
        in_use = self._in_use()
        for name, known in self.objects.classes.items():
            if not any(known.motion) and name not in in_use:
                self.objects.forget(name)
        self._reviewed = 0
        self.review()

    def _catalogue(self) -> Catalogue:
        """The objects' catalogue, which those of format 1 get when it is first needed."""
        if not self.objects.catalogue:
            if not self._run.recorder.steps:
                self._run.explore_first()
            steps = np.arange(min(self._run.recorder.steps, self._run.budget.max_control_steps))
            self.objects.catalogue = self.objects.catalogue_for(self.rollouts(), steps)
            self.objects.save(self._run.folder.objects)
        return self.objects.catalogue

    def _in_states(self) -> set[str]:
        """The names whose instances must stay as they are, since states have columns for them."""
        followed = self._followed[0] if self._followed else ()
        read = (name for edge in self._saved_edges() for name in edge.objects)
        return {*self.objects.measured_sizes, *self.objects.grids, *followed, *self.reserved, *read}

    def _in_use(self) -> set[str]:
        """The names that must keep their classes, since a state, an edge or the user knows them."""
        named = (name for edge in self._saved_edges() for name in (edge.head, *edge.tails))
        single = self.objects.classes.keys() - self.objects.counts  # which keep a user's names
        chosen = single if self.objects.is_edited else ()
        return {*chosen, *named, *self._in_states()}

    def _saved_edges(self) -> list[Edge]:
        folder = self._run.folder
        return [load_edge(folder.edge(name)) for name in folder.saved_edges()]

    def _see_recorded(self, rollouts: Rollouts, first: int) -> None:
        """See the recorded steps from `first` on."""
        self._tracker.reset()
        sightings = self._tracker.sightings(rollouts, first, rollouts.frames(first))
        for step, sighting in enumerate(sightings, first):
            self._note(step, sighting)
        self._return_to_game()

    def _return_to_game(self) -> None:
        """Bring the tracker from the last recorded step to the frame that the game shows now."""
        if waiting := self._waiting:
            is_start = not self._run.game.steps
            step, frame, supplied, action = waiting
            self._note(step, self._tracker.sight(frame, is_start, supplied, action))
        else:
            self.reset()

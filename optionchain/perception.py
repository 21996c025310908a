"""The focus stage of a run: its objects, their tracks, and their further training."""

from dataclasses import replace

import numpy as np

from object_recognition.detectors.crowd import Crowd
from object_recognition.detectors.grid import find_grid
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN, check_net_params, default_net_params
from object_recognition.focus.trainer import FocusTrainer, Sightings
from object_recognition.objects import Objects, new_model
from object_recognition.proposals.blobs import Region
from object_recognition.tracker import Tracker
from optionchain.display import progress, say
from optionchain.naming import group_name
from optionchain.roles import ENOUGH_FOR_CONTROL, Cast, name_objects, throng_size
from optionchain.run import NotFound, NotYetFound, Run
from rollouts.edges import REWARD, get_edge
from rollouts.errors import UsageError
from rollouts.formats.folders import Rollouts
from rollouts.storage.stages import digest
from rollouts.tracks import Tracks


class Perception:
    """Follows a run's rollouts as they grow. This is the `Watcher` of its edges' tasks.

    It loads the run's objects, and finds them afresh if there are none or if `need_contact` asks
    for a second one that they lack. `hope_for_contact` searches too, but can do without.
    """

    def __init__(self, run: Run, need_contact: bool, hope_for_contact: bool = False) -> None:
        self._run = run
        self._reviewed = 0
        needed = set(run.folder.names[: 1 + need_contact])
        saved = Objects.load(run.folder.objects) if run.folder.objects.exists() else None
        if saved and needed <= set(saved.names):
            self._adopt(saved)
            self._check_net_params()
        else:
            self._teach(self._find_cast(need_contact, hope_for_contact))
        self._watch = Tracker(self.objects)
        self._tracks = self._tracks_of([], run.recorder.read(), None)
        self._doubts: list[list[bool]] = []
        self._watched: dict[int, tuple[np.ndarray, list[bool]]] = {}

    @property
    def names(self) -> list[str]:
        """Of the single objects, and of every instance."""
        return self._watch.names

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        return self.objects.sizes

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Look at the frame that the game will act on next, and spare `tracks` a second look."""
        sighting = self._watched[self._run.recorder.steps] = self._look(frame)
        return sighting[0]

    def rollouts(self) -> Rollouts:
        return self._run.recorder.read()

    def tracks(self) -> Tracks:
        """Where the objects were in all the rollouts so far."""
        steps = range(len(self._tracks), self._run.recorder.steps)
        if steps:
            rollouts = self.rollouts()
            if all(step in self._watched for step in steps):
                new = [self._watched.pop(step) for step in steps]
            else:
                new = [self._look(frame) for frame in rollouts.frames(steps.start)]
            self._doubts += [doubts for _, doubts in new]
            self._tracks = self._tracks_of([seen for seen, _ in new], rollouts, self._tracks)
        return self._tracks

    def review(self) -> None:
        """Check the focus models on the steps since the last review, and refit those that erred."""
        start, singles = self._reviewed, self.objects.models.names
        tracks = self.tracks()[start:]
        paths = np.stack([tracks.path(name) for name in singles], axis=1)
        recent = Sightings(paths, np.array(self._doubts[start:], bool))
        if refitted := self._teacher.review(self.rollouts(), start, recent):
            say(f"New play showed something new: refitted the focus on {', '.join(refitted)}.")
            self.objects.save(self._run.folder.objects)
            self._watch.singles.refresh()
        self._reviewed = len(self._tracks)

    def grid_name(self, has_role: bool) -> str:
        """The third name for blocks that a bounced object removes, and a group's name otherwise."""
        names = self._run.folder.names
        return names[2] if has_role and names[2:] else group_name([*names, *self.objects.crowds])

    def find_grid(self, name: str) -> bool:
        """Look for alike things that vanish. Returns whether the run then has a grid.

        More play shows more of one, so an earlier find is replaced, unless an edge rests on it.
        """
        grids = self.objects.grids
        heads = {get_edge(edge)[0] for edge in self._run.folder.saved_edges()}
        if grids and heads & {REWARD, *grids}:
            return True
        tracks, rollouts, singles = self.tracks(), self.rollouts(), self.objects.models.names
        movers = np.stack([tracks.path(single) for single in singles], axis=1)
        sizes = np.array([self.sizes[single] for single in singles])
        if not (grid := find_grid(rollouts, movers, sizes, self.objects.settings)):
            return bool(grids)
        for old in list(grids):
            del grids[old], self.sizes[old]
        say(f"Found {len(grid.places)} of {name}.")
        self.objects.grids[name], self.sizes[name] = grid, (int(grid.size[0]), int(grid.size[1]))
        self.objects.save(self._run.folder.objects)
        self._watch, self._watched = Tracker(self.objects), {}
        standing = np.array(
            [grid.standing(frame, self.objects.settings) for frame in rollouts.frames()]
        )
        places = np.broadcast_to(grid.places, (*standing.shape, 2))
        others = slice(len(self.names) - len(grid.places))
        self._tracks = replace(
            tracks,
            names=tuple(self.names),
            positions=np.concatenate([tracks.positions[:, others], places], axis=1),
            attributes=np.concatenate([tracks.attributes[:, others], standing], axis=1),
        )
        return True

    def _look(self, frame: np.ndarray) -> tuple[np.ndarray, list[bool]]:
        return self._watch.see(frame), self._watch.singles.doubts()

    def _tracks_of(
        self, seen: list[np.ndarray], rollouts: Rollouts, earlier: Tracks | None
    ) -> Tracks:
        """The `earlier` tracks, followed by (names, 2) sightings."""
        sightings = np.reshape(seen, (len(seen), len(self.names), 2))
        if earlier:
            return earlier.extended(sightings, rollouts.actions, rollouts.starts)
        steps = slice(len(seen))
        return Tracks.from_sightings(
            self.names, sightings, rollouts.actions[steps], rollouts.starts[steps]
        )

    def _adopt(self, objects: Objects) -> None:
        self.objects = objects
        for name in objects.models.names:
            objects.models[name].to(self._run.settings.device)
        minor = set(objects.names) - set(self._run.folder.names)
        self._teacher = FocusTrainer(objects.models, self._run.rng, minor, objects.settings)

    def _find_cast(self, need_contact: bool, hope_for_contact: bool) -> Cast:
        run, cast = self._run, None

        def attempt() -> Cast:
            nonlocal cast
            cast = name_objects(run.recorder.read(), run.folder.names)
            if cast.doubt and (need_contact or (hope_for_contact and cast.promising)):
                raise cast.doubt
            if cast.doubt and hope_for_contact:
                raise NotYetFound(str(cast.doubt), ENOUGH_FOR_CONTROL)
            return cast

        try:
            return run.explore_until(attempt)
        except NotFound:
            if cast is None or need_contact:
                raise
            return cast

    def _teach(self, cast: Cast) -> None:
        run, models = self._run, ModelCollectionDAG()
        say(f"Found {', '.join([*cast.singles, *cast.crowds])}.")
        sizes = {name: proposal.size for name, proposal in cast.singles.items()}
        for name, proposal in cast.singles.items():
            models.add_model(name, self._new_model(sizes[name], proposal.region))
        crowds = {}
        for name, throng in cast.crowds.items():
            sizes[name] = throng_size(throng)
            crowds[name] = Crowd.of(self._new_model(sizes[name], None), throng)
        levels = {name: level for name, p in cast.singles.items() if (level := p.level) is not None}
        self._adopt(Objects(models, sizes, digest(run.rng.bytes(16)), crowds, levels=levels))
        rounds = sum(map(self._teacher.rounds, sizes))
        with progress("Training focus models", rounds) as advance:
            self._teacher.fit(self.rollouts(), cast.singles, advance)
            for name, crowd in crowds.items():
                crowd.model.to(run.settings.device)
                self._teacher.fit_crowd(self.rollouts(), crowd.model, cast.crowds[name], advance)
        self.objects.save(run.folder.objects)

    def _new_model(self, size: tuple[int, int], region: Region | None) -> ModelFocusCNN:
        run = self._run
        net_params = run.settings.net_params or default_net_params(size)
        return new_model(
            run.folder.spaces.frame_shape, net_params, region, int(run.rng.integers(1 << 31))
        )

    def _check_net_params(self) -> None:
        path = self._run.settings.net_params
        if path and self.objects.models[self.objects.names[0]].net_params != check_net_params(path):
            raise UsageError(
                f"The run in {self._run.folder.path} has focus models with other layers than "
                f"{path}. Leave out --net-params, or choose another --run-dir."
            )

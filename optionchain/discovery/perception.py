"""Following a run's objects through its rollouts as they grow, and refitting their focus models."""

from dataclasses import replace

import numpy as np

from object_recognition.detectors.grid import find_grid
from object_recognition.focus.trainer import FocusTrainer, Sightings
from object_recognition.objects import Objects
from optionchain.run.display import say
from optionchain.run.run import Run
from rollouts.edges import REWARD, get_edge, group_name
from rollouts.storage.steps import Rollouts
from rollouts.tracks import Tracks


class Perception:
    """To an edge's task, this is both the tracker of its game and the data of its run."""

    def __init__(self, run: Run, objects: Objects, trainer: FocusTrainer) -> None:
        self._run, self.objects, self._trainer = run, objects, trainer
        self._tracker, self._reviewed = objects.tracker(), 0
        self.names = self._tracker.names
        self._tracks = self._tracks_of([], run.recorder.read(), None)
        self._doubts: list[list[bool]] = []
        self._seen: dict[int, tuple[np.ndarray, list[bool]]] = {}

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Look at the frame that the game will act on next, and spare `tracks` a second look."""
        sighting = self._seen[self._run.recorder.steps] = self._look(frame)
        return sighting[0]

    def rollouts(self) -> Rollouts:
        return self._run.recorder.read()

    def tracks(self) -> Tracks:
        """Where the objects were in all the rollouts so far."""
        steps = range(len(self._tracks), self._run.recorder.steps)
        if steps:
            rollouts = self.rollouts()
            if all(step in self._seen for step in steps):
                new = [self._seen.pop(step) for step in steps]
            else:
                new = [self._look(frame) for frame in rollouts.frames(steps.start)]
            self._doubts += [doubts for _, doubts in new]
            self._tracks = self._tracks_of([seen for seen, _ in new], rollouts, self._tracks)
        return self._tracks

    def review(self) -> None:
        """Check the focus models on the steps since the last review, and refit those that erred."""
        start, singles = self._reviewed, self.objects.singles
        tracks = self.tracks()[start:]
        paths = np.stack([tracks.path(name) for name in singles], axis=1)
        recent = Sightings(paths, np.array(self._doubts[start:], bool))
        if refitted := self._trainer.review(self.rollouts(), start, recent):
            say(f"New play showed something new: refitted the focus on {', '.join(refitted)}.")
            self.objects.save(self._run.folder.objects)
            self._tracker.singles.refresh()
        self._reviewed = len(self._tracks)

    def grid_name(self, has_role: bool) -> str:
        """The third name for a grid that an edge may lead to, and a group's name otherwise."""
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
        tracks, rollouts, singles = self.tracks(), self.rollouts(), self.objects.singles
        movers = np.stack([tracks.path(single) for single in singles], axis=1)
        sizes = np.array([self.objects.sizes[single] for single in singles])
        if not (grid := find_grid(rollouts, movers, sizes, self._run.configuration.settings)):
            return bool(grids)
        for old in list(grids):
            del grids[old], self.objects.sizes[old]
        say(f"Found {len(grid.places)} of {name}.")
        self.objects.grids[name] = grid
        self.objects.sizes[name] = (int(grid.size[0]), int(grid.size[1]))
        self.objects.save(self._run.folder.objects)
        self._tracker, self._seen = self.objects.tracker(), {}
        self.names = self._tracker.names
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
        return self._tracker.see(frame), self._tracker.singles.doubts()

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

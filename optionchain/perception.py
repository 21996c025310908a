"""The focus stage of a run: its objects, their tracks, and their further training."""

import numpy as np

from object_recognition.collection import ModelCollectionDAG
from object_recognition.focus import check_net_params, default_net_params
from object_recognition.objects import Objects, new_model
from object_recognition.teacher import FIRST_ROUNDS, FocusTeacher
from object_recognition.tracking import Sightings, Tracker
from optionchain.display import progress, say
from optionchain.roles import name_objects
from optionchain.run import Run
from rollouts.errors import UsageError
from rollouts.stages import digest
from rollouts.tracks import Tracks


class Perception:
    """Follows a run's rollouts as they grow. This is the `Watcher` of its edges' tasks.

    It loads the run's objects, and finds them afresh if there are none or if `need_contact` asks
    for a second one that they lack.
    """

    def __init__(self, run: Run, need_contact: bool) -> None:
        self._run = run
        self._reviewed = 0
        needed = set(run.folder.names[: 1 + need_contact])
        saved = Objects.load(run.folder.objects) if run.folder.objects.exists() else None
        if saved and needed <= set(saved.names):
            self._adopt(saved)
            self._check_net_params()
        else:
            self._discover(need_contact)
        self._tracker = Tracker(self.objects.models, self.names)
        self._seen = self._tracker.gather([])
        self._watched: dict[int, tuple[np.ndarray, list[bool]]] = {}

    @property
    def names(self) -> list[str]:
        return self.objects.names

    def see(self, frame: np.ndarray) -> np.ndarray:
        """Look at the frame that the game will act on next, and spare `tracks` a second look."""
        positions = self._tracker.see(frame)
        self._watched[self._run.recorder.steps] = positions, self._tracker.doubts()
        return positions

    def tracks(self) -> Tracks:
        """Where the objects were in all the rollouts so far."""
        rollouts, known = self._run.recorder.read(), len(self._seen.doubts)
        steps = range(known, len(rollouts))
        if all(step in self._watched for step in steps):
            new = self._tracker.gather(self._watched.pop(step) for step in steps)
        else:
            new = self._tracker.see_all(rollouts.frames(known))
        self._seen = Sightings(*map(np.concatenate, zip(self._seen, new, strict=True)))
        return Tracks.from_sightings(
            self.names, self._seen.positions, rollouts.actions, rollouts.starts
        )

    def review(self) -> None:
        """Check the focus models on the steps since the last review, and refit those that erred."""
        self.tracks()
        rollouts, start = self._run.recorder.read(), self._reviewed
        recent = Sightings(*(values[start:] for values in self._seen))
        if refitted := self._teacher.review(rollouts, start, recent):
            say(f"New play showed something new: refitted the focus on {', '.join(refitted)}.")
            self.objects.save(self._run.folder.objects)
            self._tracker.refresh()
        self._reviewed = len(rollouts)

    def _adopt(self, objects: Objects) -> None:
        self.objects = objects
        for name in objects.names:
            objects.models[name].to(self._run.settings.device)
        self._teacher = FocusTeacher(objects.models, self._run.rng)

    def _discover(self, need_contact: bool) -> None:
        run, models = self._run, ModelCollectionDAG()
        proposals = run.explore_until(
            lambda: name_objects(run.recorder.read(), run.folder.names, need_contact)
        )
        say(f"Found {', '.join(proposals)}.")
        for name, proposal in proposals.items():
            net_params = run.settings.net_params or default_net_params(proposal.size)
            seed = int(run.rng.integers(1 << 31))
            shape = run.folder.spaces.frame_shape
            models.add_model(name, new_model(shape, net_params, proposal.region, seed))
        sizes = {name: proposal.size for name, proposal in proposals.items()}
        self._adopt(Objects(models, sizes, identity=digest(run.rng.bytes(16))))
        with progress("Training focus models", FIRST_ROUNDS * len(proposals)) as advance:
            self._teacher.teach(run.recorder.read(), proposals, advance)
        self.objects.save(run.folder.objects)

    def _check_net_params(self) -> None:
        path = self._run.settings.net_params
        if path and self.objects.models[self.names[0]].net_params != check_net_params(path):
            raise UsageError(
                f"The run in {self._run.folder.path} has focus models with other layers than "
                f"{path}. Leave out --net-params, or choose another --run-dir."
            )

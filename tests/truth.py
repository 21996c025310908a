"""True positions in place of focus models, so that a kind can be tested with no CNN.

Each object of these games has a colour of its own. That also serves stored frames, which no longer
come with their `info`.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import toy

from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.objects import Objects, new_model
from object_recognition.tracker import Tracker
from optionchain.discovery.perception import Perception
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from rollouts.envs.domains import MINI_BREAKOUT, PUSHING

RALLY = {"Paddle": (200, (2, toy.BAT_WIDTH)), "Ball": (250, (2, 2))}
FROGS = {"Paddle": (200, (4, 4)), "Ball": (250, (4, 4))}
OBJECTS = {
    "toy:Frog-v0": FROGS,
    "toy:FrogDeaf-v0": FROGS,
    "toy:Rally-v0": RALLY,
    "Door-v0": RALLY,
    "toy:RallyLagging-v0": RALLY,
    "toy:RallyShadowed-v0": RALLY | {"Object1": (60, (2, 6))},
    MINI_BREAKOUT: {"Paddle": (190, (2, 7)), "Ball": (255, (2, 2))},
    PUSHING: {"Paddle": (255, (8, 8)), "Ball": (170, (6, 6)), "Object1": (90, (10, 10))},
}
"""Each one's level of green or of grey, and its size."""


class TrueDetector:
    def __init__(self, names, known):
        self.names, self._levels = names, [known[name][0] for name in names]
        self.doubts, self.filters = [False] * len(names), {}

    def reset(self):
        pass

    def see(self, frame, blobs=None, action=None):
        picture = frame[..., frame.shape[2] // 2]
        positions = np.full((len(self.names), 2), np.nan)
        for position, level in zip(positions, self._levels, strict=True):
            rows, cols = np.divmod(np.flatnonzero(picture == level), picture.shape[1])
            if len(rows):
                position[:] = (rows[0] + rows[-1]) / 2, (cols.min() + cols.max()) / 2
        return positions


@contextmanager
def true_positions(env):
    """Within this, any run on that environment sees the truth, and refits no focus model."""

    def tracker(objects, wanted=None, scenes=False, maps=False):
        found = Tracker(objects, wanted, scenes, maps)
        found.singles = TrueDetector(found.singles.names, OBJECTS[env])
        return found

    with patch.object(Objects, "tracker", tracker), patch.object(Perception, "review"):
        yield


def start_run(folder, env, random_steps=2500):
    """A run that has its random play and its objects, whose models are never trained or asked."""
    request = RunRequest(folder, env, set=(f"budget.first_random_steps={random_steps}",))
    with open_run(request, "tests") as run:
        run.explore_first()
        models, layers = (
            ModelCollectionDAG(),
            {"layers": [{"channels": 1, "kernel": 4, "stride": 4}]},
        )
        for name in OBJECTS[env]:
            models.add_model(name, new_model(run.folder.spaces.frame_shape, layers, None, 0))
        sizes = {name: size for name, (_, size) in OBJECTS[env].items()}
        Objects(models, sizes, "true", player="Paddle").save(run.folder.objects)
    return folder

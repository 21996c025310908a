"""Writing HyPE's rollout folders: a PNG file per step, and a dump of actions and true positions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from rollouts.edges import ACTION
from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.formats.dumps import OBJECT_DUMPS, writing_dump
from rollouts.formats.folders import png_path
from rollouts.storage.steps import Step


class TruePositions(gym.Wrapper):
    """Keeps `info["objects"]`, which `Game` hides from all that learns, for the dump alone."""

    before: Mapping[str, Any]
    """Each name's (row, col, attribute) before the latest step, or after the latest reset."""
    _names: set[str] | None = None

    def check_names(self, env_id: str, step: int) -> None:
        """Refuse an object that was not there when this was first called."""
        self._names = set(self.before) if self._names is None else self._names
        if late := self.before.keys() - self._names:
            raise UsageError(
                f'{env_id} lists {min(late)} in info["objects"] at step {step}, but not at first. '
                "A dump needs every object from the start, with attribute 0 while absent."
            )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.before = self._now = _objects_in(info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self.before, self._now = self._now, _objects_in(outcome[4])
        return outcome


def _objects_in(info: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The entries that have a dump's form. An environment may use the key for something else."""
    try:
        objects = {str(name): _entry(v) for name, v in info["objects"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
    return {name: v for name, v in objects.items() if name != ACTION}


def _entry(given: Any) -> np.ndarray:
    """An object's (3,) row, column and attribute, without any height and width."""
    numbers = np.array((0, 0, 0) if given is None else given, float).ravel()
    return numbers[:3] if len(numbers) == 5 else numbers.reshape(3)


@contextmanager
def writing_hype(
    folder: Path, env_id: str, spaces: Spaces, positions: Iterator[Mapping[str, Any]] | None = None
) -> Iterator[Callable[[Step], None]]:
    """Give a function that appends a step. The steps are kept, however the block ends.

    `positions` gives each step's true objects.
    """
    first = next(positions, {}) if positions else {}
    names, truths = list(first), chain([first], positions or repeat({}))
    objects = np.zeros((len(names), 3))

    def add(step: Step) -> None:
        known = next(truths)
        objects[:, 2] = 0
        for index, name in enumerate(names):
            if name in known and np.isfinite(known[name]).all():
                objects[index] = known[name]
        path = png_path(folder, dump.steps)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(cv2.imencode(".png", step.frame[:, :, ::-1])[1].tobytes())
        dump.add(objects, step.action, step.reward, step.start, step.terminated)

    with ExitStack() as stack:
        dump = stack.enter_context(
            writing_dump(folder / OBJECT_DUMPS, names, spaces.num_actions, env_id)
        )
        try:
            yield add
        finally:
            png_path(folder, dump.steps).unlink(missing_ok=True)  # a frame that got no line
            stack.close()

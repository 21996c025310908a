"""A short sample of an environment's play, by which a sweep tells whether it has changed.

What an environment takes from files, variables or libraries shows in the files that it opens, in
its attributes once it is made, or in what it does. Nothing learns from this play.
"""

import hashlib
import os
import random
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, time
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from optionchain.sweeps.user_code import PACKAGES, file_digest, is_installed
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame
from rollouts.envs.layouts import layers_of
from rollouts.envs.recipe import SCRIPT
from rollouts.util.digests import ValueReader, digest_of

STEPS = 1000


@dataclass(frozen=True)
class Sample:
    play: str = ""
    """The digest of the frames, objects, rewards, lives and endings of seeded random play."""
    state: dict[str, str] = field(default_factory=dict)
    """The digests, after the first reset, of each attribute of the environment and its wrappers,
    and of the user's modules and their classes. Also those of the files that were read."""
    modules: list[str] = field(default_factory=list)
    """The user's modules that were loaded by the end of the play."""


def sample_alone(pickled_recipe: bytes) -> Sample | None:
    """Sample an `EnvRecipe` in a new process. None if such a process cannot make the environment.

    The process's sources of chance are seeded, for a game that uses them in place of its seed.
    """
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    vars(np.random.bit_generator)["randbits"] = random.getrandbits  # for `default_rng()`
    opened = _OpenedFiles()
    sys.addaudithook(opened.note)
    try:
        recipe = cloudpickle.loads(pickled_recipe)
        recipe.register()
        taken = sample(recipe.settings, is_alone=True)
    except Exception:
        return None
    return replace(taken, state=taken.state | opened.digests())


def sample(settings: EnvSettings, is_alone: bool) -> Sample:
    """Make and play an environment. Modules count only if it `is_alone` in this process."""
    play, state = hashlib.sha256(), {}
    env = make_env(settings)
    with suppress(Exception), env:  # training will meet any fault, and report it
        joint = JointGame.around(Game(env, seed=0), settings)
        modules = list(_users_modules().values()) if is_alone else []
        classes = [each for one in modules for each in vars(one).values() if isinstance(each, type)]
        state = _attributes([*(layer.env for layer in layers_of(env)), *modules, *classes])
        games, rng = joint.games, np.random.default_rng(0)
        actors = {name: random_policy(game.spaces.num_actions, rng) for name, game in games.items()}
        for _ in collect(joint, lambda seen: {name: actors[name](None) for name in seen}, STEPS):
            for game in games.values():
                objects = game.objects and (game.objects.names, game.objects.values.tolist())
                outcome = game.reward, game.lives, game.terminated, game.truncated, objects
                play.update(game.frame.tobytes() + repr(outcome).encode())
    return Sample(play.hexdigest(), state, list(_users_modules()) if is_alone else [])


def is_data(path: Path) -> bool:
    """Whether a path is of a readable file, other than the system's state or compiled code."""
    is_system = path.as_posix().startswith(("/proc/", "/sys/")) or "__pycache__" in path.parts
    return not is_system and os.access(path, os.R_OK) and path.is_file()


class _OpenedFiles:
    """The files that the user's code opens through Python, itself or by calling a library."""

    def __init__(self) -> None:
        self._read: dict[Path, None] = {}
        self._written: set[Path] = set()

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Take in one of Python's audit events."""
        if event != "open" or isinstance(arguments[0], int) or not _is_called_by_user():
            return
        name, _, flags = arguments
        path = Path(os.fsdecode(name)).absolute()
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        else:
            self._read[path] = None

    def digests(self) -> dict[str, str]:
        """Digest the files that were only read. Each is known by its turn, so that it may move."""
        inputs = [path for path in self._read if path not in self._written]
        paths = [path for path in inputs if is_data(path) and not is_installed(path)]
        return {f"file {turn}": file_digest(path) for turn, path in enumerate(paths)}


def _is_called_by_user() -> bool:
    """Whether the user's code led here, other than by an import or by showing a line of source."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if file.startswith("<frozen importlib") or module.split(".")[0] in ("linecache", *PACKAGES):
            return False
        if not file.startswith("<frozen") and not is_installed(file):
            return True
    return False


class _TimelessReader(ValueReader):
    """Leaves out dates, and texts such as "logs/0102-1830", on which two samples may well agree."""

    def describe(self, value: object) -> object:
        is_stamp = isinstance(value, str) and re.search(r"\d\d", value)
        if is_stamp or isinstance(value, date | time):
            return None
        return super().describe(value)


def _users_modules() -> dict[str, Any]:
    # Not `module.__file__`, since a module that loads lazily runs code on any attribute.
    return {
        name: module
        for name, module in sorted(sys.modules.copy().items())
        if name.partition(".")[0] not in (*SCRIPT, *PACKAGES)
        and (file := getattr(module, "__dict__", {}).get("__file__"))
        and not is_installed(file)
    }


def _attributes(holders: list[Any]) -> dict[str, str]:
    """Digest each attribute apart, so that one such as a clock's reading can be left out."""
    digests = {}
    for index, holder in enumerate(holders):
        for name, value in list(vars(holder).items()):
            if not name.startswith("__"):
                with suppress(Exception):  # it is nested too deeply, say
                    described = _TimelessReader(lambda module: False).describe(value)
                    digests[f"{index}.{name}"] = digest_of(described)
    return digests

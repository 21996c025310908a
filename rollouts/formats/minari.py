"""Minari datasets in HDF5, written and read a frame at a time.

Minari's own classes hold whole episodes in memory, store pictures either raw or as JPEG, and may
build an environment from a dataset's metadata. So they only lay the dataset out, and h5py does the
rest, with its lossless compression.
"""

import importlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.environments import Spaces, game_of, game_slug
from rollouts.envs.pictures import MAX_FRAME_SIDE, blank, picture_in, picture_key
from rollouts.errors import UsageError
from rollouts.storage.files import FORMAT_VERSION, blaming, check_version, damaged, parse_json
from rollouts.storage.steps import Rollouts, Step, decode_picture

METADATA = "metadata.json"
EPISODES = "main_data.hdf5"


def dataset_id(env_id: str) -> str:
    """What a recording is called in Minari: `breakout-v0` for `ALE/Breakout-v5`."""
    return f"{game_slug(env_id)}-v0"


def find_dataset(folder: Path) -> Path | None:
    """The `data` folder of the one dataset that `folder` is, or holds up to three levels down."""
    for pattern in ("", "data/", "*/data/", "*/*/data/", "*/*/*/data/"):
        found = sorted(path.parent for path in folder.glob(pattern + METADATA))
        if len(found) > 1:
            listed = ", ".join(str(data.parent) for data in found[:5])
            raise UsageError(f"{folder} holds {len(found)} Minari datasets. Name one: {listed}.")
        if found:
            return found[0]
    return None


@contextmanager
def writing_minari(root: Path, env_id: str, spaces: Spaces) -> Iterator[Callable[[Step], None]]:
    """Give a function that appends a step to the dataset `dataset_id(env_id)` under `root`.

    The steps that it took are kept, however the block ends.
    """
    minari, h5py = _extra("minari"), _extra("h5py")
    shape = spaces.frame_shape if spaces.frame_shape[2] > 1 else spaces.frame_shape[:2]
    data = root.resolve() / dataset_id(env_id) / "data"  # Minari mishandles a relative path
    data.parent.mkdir(parents=True)
    storage = _extra("minari.dataset.minari_storage").MinariStorage.new(
        data,
        gym.spaces.Box(0, 255, shape, np.uint8),
        gym.spaces.Discrete(spaces.num_actions, start=spaces.first_action),
        jpeg_encoding=False,
    )
    with h5py.File(data / EPISODES, "w", track_order=True) as file:
        episodes = _Episodes(file, shape, spaces.first_action)
        try:
            yield episodes.add
        finally:
            episodes.finish()
            file.flush()
            about = {
                "dataset_id": dataset_id(env_id),
                "minari_version": minari.__version__,
                "total_episodes": len(file),
                "total_steps": episodes.steps,
                "dataset_size": storage.get_size(),
                "optionchain": {"format_version": FORMAT_VERSION, "env_id": env_id},
            }
            storage.update_metadata(about)


class _Episodes:
    """Frames go to the file at once, and an episode's other columns when it is finished."""

    def __init__(self, file: Any, shape: tuple[int, ...], first_action: int) -> None:
        self.steps = 0
        self._file, self._shape, self._first_action = file, shape, first_action
        self._rows: list[tuple[int, float, bool]] = []
        self._frames: Any = None
        self._final = np.empty(0)

    def add(self, step: Step) -> None:
        if step.start or self._frames is None:
            self.finish()
            self._frames = self._file.create_dataset(
                f"episode_{len(self._file)}/observations",
                (0, *self._shape),
                np.uint8,
                maxshape=(None, *self._shape),
                chunks=(1, *self._shape),
                compression="gzip",
            )
        self._append(step.frame)
        self._final = step.frame if step.next_frame is None else step.next_frame
        self._rows.append((step.action + self._first_action, step.reward, step.terminated))

    def finish(self) -> None:
        if self._frames is None:
            return
        group, rows = self._frames.parent, self._rows
        if not rows:  # it was interrupted in its first step
            del self._file[group.name]
            return
        self._append(self._final)
        actions, rewards, ended = (np.array(column) for column in zip(*rows, strict=True))
        group["actions"], group["rewards"], group["terminations"] = actions, rewards, ended
        group["truncations"] = (np.arange(len(rows)) == len(rows) - 1) & ~ended
        group.create_group("infos")
        group.attrs.update(id=len(self._file) - 1, total_steps=len(rows))
        self.steps += len(rows)
        self._frames, self._rows = None, []

    def _append(self, frame: np.ndarray) -> None:
        self._frames.resize(len(self._rows) + 1, axis=0)
        self._frames[-1] = frame.reshape(self._shape)


class MinariRollouts(Rollouts):
    """A dataset with a picture in each observation, raw or JPEG. Its `infos` are never read."""

    def __init__(self, folder: Path, data: Path) -> None:
        self.folder, self._path = folder, data / EPISODES
        metadata = parse_json(data / METADATA)
        with blaming(data / METADATA):
            if (kind := metadata.get("data_format", "hdf5")) != "hdf5":
                raise UsageError(f'The data_format is "{kind}", and only "hdf5" is read.')
            ours = metadata.get("optionchain")
            self.env_id = ours and check_version(ours, data / METADATA)["env_id"]
            self._spec_id = json.loads(metadata.get("env_spec") or "{}").get("id")
            space = json.loads(metadata.get("action_space", '{"type": "Discrete"}'))
            if space["type"] != "Discrete":
                raise UsageError(f"The actions are a {space['type']}; only discrete actions work.")
            first, count = int(space.get("start", 0)), int(space.get("n", 0))
            self._key = _picture_path(metadata.get("observation_space", '{"type": "Box"}'))
            episodes = int(metadata["total_episodes"])
        with self._reading() as file:
            parts = [self._columns(file[f"episode_{number}"]) for number in range(episodes)]
        self._lengths = [len(part[0]) for part in parts]
        if not sum(self._lengths):
            raise UsageError(f"{data} holds no steps.")
        actions, self.rewards, self.terminated = map(np.concatenate, zip(*parts, strict=True))
        self.actions = actions - first
        if self.actions.min() < 0:
            raise UsageError(f"{self._path} holds action {actions.min()}; the first is {first}.")
        self.starts = np.concatenate([np.arange(length) == 0 for length in self._lengths])
        shape = next(self._pictures(0)).shape
        self.spaces = Spaces(shape, count or int(self.actions.max()) + 1, first)
        self.knows_actions = count > 0

    def match_to(self, env_id: str, spaces: Spaces) -> None:
        """Also check the game that the dataset names, which may be under another of its ids."""
        is_other = self._spec_id and game_of(self._spec_id).lower() != game_of(env_id).lower()
        if is_other and _is_one_game(env_id):
            raise UsageError(f"{self.folder} was recorded on {self._spec_id}, not on {env_id}.")
        super().match_to(env_id, spaces)

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        for step, frame in enumerate(self._pictures(start), start):
            if frame.shape != self.spaces.frame_shape:
                raise UsageError(
                    f"{self._path}: frame {step} has the shape {frame.shape}, but the first has "
                    f"{self.spaces.frame_shape}."
                )
            yield frame

    def _pictures(self, start: int) -> Iterator[np.ndarray]:
        with self._reading() as file:
            for number, length in enumerate(self._lengths):
                stored = file[f"episode_{number}/{self._key}"] if start < length else ()
                for step in range(start, length):
                    yield self._frame(stored[step], f"episode {number}, step {step}")
                start = max(start - length, 0)

    def _frame(self, observation: np.ndarray, where: str) -> np.ndarray:
        try:
            if observation.ndim == 1 and observation[:2].tobytes() == b"\xff\xd8":
                return decode_picture(observation.tobytes())
            return np.ascontiguousarray(picture_in(observation))
        except UsageError as error:
            raise UsageError(f"{self._path}, {where}: no usable picture. {error}") from None

    def _columns(self, episode: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An episode's actions, rewards and terminations, (steps,) each."""
        where = f"{self._path}, {episode.name[1:]}"
        if not hasattr(episode[self._key], "shape"):
            raise UsageError(f"{where}: the observations have several parts, not one picture.")
        actions, rewards, ended = (
            episode[key][()].ravel() for key in ("actions", "rewards", "terminations")
        )
        frames, *shape = episode[self._key].shape
        if len(shape) > 1 and max(shape) > MAX_FRAME_SIDE:
            raise UsageError(
                f"{where}: frames of {shape} are over the limit, {MAX_FRAME_SIDE} a side."
            )
        if not frames - 1 == len(actions) == len(rewards) == len(ended):
            raise UsageError(
                f"{where} has {frames} frames, {len(actions)} actions, {len(rewards)} rewards and "
                f"{len(ended)} terminations. There must be one of each per step, and a last frame."
            )
        return actions.astype(int, casting="same_kind"), rewards.astype(float), ended.astype(bool)

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        h5py = _extra("h5py")
        try:
            # Others' chunks span many frames, and would be read again for each without a cache.
            with blaming(self._path), h5py.File(self._path, "r", rdcc_nbytes=64 << 20) as file:
                yield file
        except (OSError, RuntimeError) as error:
            raise damaged(self._path, error) from None


def _picture_path(space: str) -> str:
    """Where an episode keeps its frames, given the JSON of the observation space."""
    if json.loads(space)["type"] != "Dict":
        return "observations"
    parts = blank(_extra("minari.serialization").deserialize_space(space))
    return f"observations/{picture_key(parts)}"


def _is_one_game(env_id: str) -> bool:
    """False for a function or a wrapper, which may be made of the game that a dataset names."""
    spec = gym.registry.get(env_id.rpartition(":")[2])
    maker = spec.entry_point if spec else None
    maker = resolve_name(maker) if isinstance(maker, str) else maker
    return isinstance(maker, type) and not issubclass(maker, gym.Wrapper)


def check_installed() -> None:
    _extra("minari"), _extra("h5py")


def _extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UsageError(
            f'Minari datasets need {module}. In a checkout: pip install ".[minari]"'
        ) from None

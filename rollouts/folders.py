"""Reading rollout folders: our own compressed chunks, and HyPE's PNG files."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import imageio.v3 as iio
import numpy as np

from rollouts.dumps import OBJECT_DUMPS, read_dump
from rollouts.edges import ACTION
from rollouts.environments import Spaces, as_frame
from rollouts.errors import UsageError
from rollouts.files import PathLike, read_arrays, read_json

INDEX = "rollouts.json"
PNGS_PER_FOLDER = 2000


def chunk_path(folder: Path, index: int) -> Path:
    return folder / f"chunk{index:06d}.npz"


class Rollouts(ABC):
    """N recorded steps. Step t is a frame, the action taken on it, and what that earned."""

    folder: Path
    env_id: str | None
    """Where they were recorded, if the folder says."""
    spaces: Spaces
    actions: np.ndarray
    """(N,), from 0."""
    rewards: np.ndarray
    """(N,)."""
    starts: np.ndarray
    """(N,): True at the first step of each game."""
    terminated: np.ndarray
    """(N,): True where the action ended the game. Other games were cut short."""

    def __len__(self) -> int:
        return len(self.actions)

    @abstractmethod
    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        """Each uint8 (H, W, C) frame from step `start` on, read as it is needed."""

    def frames_at(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        """The frames of one or more steps, given in rising order."""
        first, last = int(steps[0]), int(steps[-1])
        return compress(self.frames(first), np.isin(np.arange(first, last + 1), steps))

    def check_fits(self, env_id: str, spaces: Spaces) -> None:
        """Refuse rollouts that cannot have come from the given environment."""
        if self.env_id not in (None, env_id):
            raise UsageError(
                f"{self.folder} was recorded on {self.env_id}, not on {env_id}. Use --env "
                f"{self.env_id}, with a run made for it."
            )
        if self.spaces.frame_shape != spaces.frame_shape:
            raise UsageError(
                f"The frames in {self.folder} have the shape {self.spaces.frame_shape}, but those "
                f"of {env_id} have {spaces.frame_shape}."
            )
        if self.actions.max(initial=0) >= spaces.num_actions:
            raise UsageError(
                f"{self.folder} holds action {self.actions.max()}, but {env_id} has only "
                f"{spaces.num_actions} actions."
            )

    def fingerprint(self) -> str:
        """A digest of the content, which stays the same wherever the folder is moved."""
        digest = hashlib.sha256(self.actions.astype(np.int64).tobytes())
        for frame in self.frames():
            digest.update(frame.tobytes())
        return digest.hexdigest()


class ChunkRollouts(Rollouts):
    """A folder that `Recorder` wrote."""

    def __init__(self, folder: Path) -> None:
        index = read_json(folder / INDEX, "env_id", "spaces", "chunks")
        self.folder = folder
        self.env_id = index["env_id"]
        self.spaces = Spaces.from_json(index["spaces"])
        self.chunks: list[int] = [int(steps) for steps in index["chunks"]]
        types = {"actions": int, "rewards": float, "starts": bool, "terminated": bool}
        parts = [read_arrays(chunk_path(folder, i), *types) for i in range(len(self.chunks))]
        self.actions, self.rewards, self.starts, self.terminated = (
            np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])
            for name, dtype in types.items()
        )

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        step = 0
        for index, steps in enumerate(self.chunks):
            if step + steps > start:
                for offset, frame in enumerate(self._decode(index)):
                    if step + offset >= start:
                        yield frame.reshape(self.spaces.frame_shape).copy()
            step += steps

    def _decode(self, index: int) -> Iterator[np.ndarray]:
        """Replay a chunk's changes onto one flat buffer, yielding it after each step."""
        chunk = read_arrays(chunk_path(self.folder, index), "counts", "skips", "values")
        frame = np.zeros(np.prod(self.spaces.frame_shape), np.uint8)
        ends = np.cumsum(chunk["counts"])
        for begin, end in zip(ends - chunk["counts"], ends, strict=True):
            frame[np.cumsum(chunk["skips"][begin:end])] = chunk["values"][begin:end]
            yield frame


class PngRollouts(Rollouts):
    """A HyPE folder. Of its `object_dumps.txt` only the actions are used: never the positions."""

    def __init__(self, folder: Path) -> None:
        dump = read_dump(folder / OBJECT_DUMPS)
        if not dump.num_actions:
            raise UsageError(f'{folder / OBJECT_DUMPS} has no "{ACTION}" entries.')
        self.folder = folder
        self.env_id = None
        self.actions = dump.tracks.actions
        self.rewards = dump.rewards
        self.starts = dump.tracks.starts
        self.terminated = np.append(self.starts[1:], False)
        count = sum(1 for _ in folder.glob("[0-9]*/state[0-9]*.png"))
        if count != len(self):
            paths = (self._path(step) for step in range(len(self)))
            missing = next((f" {path} is missing." for path in paths if not path.exists()), "")
            raise UsageError(
                f"{folder} has {count} frames, but {OBJECT_DUMPS} has {len(self)} steps.{missing}"
            )
        self.spaces = Spaces(self._read(0).shape, dump.num_actions)

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        for step in range(start, len(self)):
            frame = self._read(step)
            if frame.shape != self.spaces.frame_shape:
                raise UsageError(
                    f"{self._path(step)} has the shape {frame.shape}, but the first frame has "
                    f"{self.spaces.frame_shape}."
                )
            yield frame

    def _path(self, step: int) -> Path:
        return self.folder / str(step // PNGS_PER_FOLDER) / f"state{step % PNGS_PER_FOLDER}.png"

    def _read(self, step: int) -> np.ndarray:
        try:
            picture = iio.imread(self._path(step), plugin="pillow")
            if picture.ndim == 3:  # drop any alpha channel
                picture = picture[..., : 3 if picture.shape[2] > 2 else 1]
            return as_frame(picture)
        except (OSError, SyntaxError, UsageError) as error:
            raise UsageError(f"{self._path(step)} is missing or damaged: {error}") from None


def open_rollouts(folder: PathLike) -> Rollouts:
    """Open a rollout folder of either kind."""
    path = Path(folder)
    if (path / INDEX).exists():
        return ChunkRollouts(path)
    if (path / OBJECT_DUMPS).exists():
        return PngRollouts(path)
    if not path.is_dir():
        raise UsageError(f"There is no rollout folder {path}. record_rollouts makes one.")
    raise UsageError(
        f"{path} holds no rollouts: it has neither {INDEX}, which record_rollouts writes, nor "
        f"{OBJECT_DUMPS} beside HyPE's PNG folders."
    )

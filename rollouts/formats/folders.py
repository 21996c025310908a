"""Reading rollout folders: our own compressed chunks, and HyPE's PNG files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice, repeat
from pathlib import Path

import numpy as np

from rollouts.edges import ACTION
from rollouts.envs.domains import MINI_BREAKOUT
from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.formats.dumps import OBJECT_DUMPS, notes_path, read_lines, with_notes
from rollouts.formats.minari import MinariRollouts, find_dataset
from rollouts.legacy.chunks import objects_of_version_3
from rollouts.storage.files import PathLike, blaming, damaged, read_arrays, read_json
from rollouts.storage.steps import Rollouts, Step, decode_picture
from rollouts.supplied import INFO, Supplied, SuppliedSteps
from rollouts.tracks import Tracks

INDEX = "rollouts.json"
VERSION = 4
"""The format version of the index. Chunks of version 1 have no lives, and those before 3 no options
or objects. Chunks of version 3 hold the objects as one table of steps by names."""
PNGS_PER_FOLDER = 2000
HYPE_BREAKOUT_ACTIONS = np.array([0, 0, 1, 2])
"""HyPE's Breakout has two no-ops, left and right. This maps them to MiniBreakout's actions."""


def chunk_path(folder: Path, index: int) -> Path:
    return folder / f"chunk{index:06d}.npz"


def png_path(folder: Path, step: int) -> Path:
    return folder / str(step // PNGS_PER_FOLDER) / f"state{step % PNGS_PER_FOLDER}.png"


class ChunkRollouts(Rollouts):
    """A folder that `Recorder` wrote. What an `earlier` reading of it holds is not read again."""

    def __init__(self, folder: Path, earlier: "ChunkRollouts | None" = None) -> None:
        index = read_json(folder / INDEX, "env_id", "spaces", "chunks", version=VERSION)
        self.folder = folder
        self.env_id = index["env_id"]
        with blaming(folder / INDEX):
            self.spaces = Spaces.from_json(index["spaces"])
            self.chunks: list[int] = [int(steps) for steps in index["chunks"]]
            self.without_lives = int(index.get("chunks_without_lives", len(self.chunks)))
        types = {"actions": int, "rewards": float, "starts": bool, "terminated": bool}
        parts = [vars(earlier)] if earlier else []
        known = len(earlier.chunks) if earlier else 0
        for number in range(known, len(self.chunks)):
            if number < self.without_lives:
                parts.append(
                    self._columns(number, *types) | {"lives": np.zeros(self.chunks[number], int)}
                )
            else:
                parts.append(self._columns(number, *types, "lives"))
        types["lives"] = int
        self.actions, self.rewards, self.starts, self.terminated, self.lives = (
            np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])
            for name, dtype in types.items()
        )

    def _columns(self, index: int, *names: str) -> dict[str, np.ndarray]:
        """Arrays of a chunk that have one value per step."""
        path, steps = chunk_path(self.folder, index), self.chunks[index]
        columns = read_arrays(path, *names)
        for name, column in columns.items():
            if column.shape != (steps,):
                raise UsageError(
                    f"{path} has {column.size} {name}, but {INDEX} lists {steps} steps."
                )
        return columns

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        return self.frames_at(np.arange(start, len(self)))

    def frames_at(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        wanted = np.zeros(len(self), bool)
        wanted[steps] = True
        for index, kept in enumerate(np.split(wanted, np.cumsum(self.chunks, dtype=int))):
            if kept.any():
                for frame in compress(self._decode(index), np.trim_zeros(kept, "b")):
                    yield frame.reshape(self.spaces.frame_shape).copy()

    def steps(self) -> Iterator[Step]:
        """Read every step, with the frame after it where that was stored."""
        frames, first = self.frames(), 0
        for index, count in enumerate(self.chunks):
            stored = read_arrays(chunk_path(self.folder, index), "final_steps", "final_frames")
            finals = dict(zip(first + stored["final_steps"], stored["final_frames"], strict=True))
            for t in range(first, first + count):
                given = int(self.actions[t]), float(self.rewards[t]), bool(self.starts[t])
                yield Step(
                    next(frames), *given, bool(self.terminated[t]), finals.get(t), self.lives[t]
                )
            first += count

    def options(self) -> Iterator[tuple[str, int] | None]:
        for index, count in enumerate(self.chunks):
            if not read_arrays(chunk_path(self.folder, index), "edges", optional=True):
                yield from repeat(None, count)
                continue
            edges, options = self._columns(index, "edges", "options").values()
            for edge, option in zip(edges.tolist(), options.tolist(), strict=True):
                yield (edge, option) if edge else None

    def _stored_objects(self, source: str, start: int) -> Iterator[Supplied] | None:
        if self.chunks:
            first = read_arrays(chunk_path(self.folder, 0), "object_source", optional=True)
            if str(first.get("object_source")) != source:
                return None
        return self._objects_from(source, start)

    def _objects_from(self, source: str, start: int) -> Iterator[Supplied]:
        first = 0
        for index, count in enumerate(self.chunks):
            if start < first + count:
                yield from islice(self._objects_in(index, source), max(start - first, 0), None)
            first += count

    def _objects_in(self, index: int, source: str) -> Iterator[Supplied]:
        """The objects of each step of one chunk."""
        path = chunk_path(self.folder, index)
        names = tuple(read_arrays(path, "object_names")["object_names"].ravel().tolist())
        if version_3 := objects_of_version_3(path, self.chunks[index], names, source):
            return version_3
        (counts,) = self._columns(index, "object_counts").values()
        indices, values = read_arrays(path, "object_indices", "object_values").values()
        are_whole = counts.dtype.kind == indices.dtype.kind == "i" and (counts >= 0).all()
        if not are_whole or (indices.shape, values.shape) != ((counts.sum(),), (counts.sum(), 5)):
            raise damaged(path, "its objects do not fit their counts.")
        if ((indices < 0) | (indices >= len(names))).any():
            raise damaged(path, "some of its objects have no name.")
        return SuppliedSteps(list(names), counts, indices, values).steps(source)

    def _decode(self, index: int) -> Iterator[np.ndarray]:
        """Replay a chunk's changes onto one flat buffer, yielding it after each step."""
        path = chunk_path(self.folder, index)
        chunk = read_arrays(path, "skips", "values") | self._columns(index, "counts")
        frame = np.zeros(np.prod(self.spaces.frame_shape), np.uint8)
        ends = np.cumsum(chunk["counts"])
        for begin, end in zip(ends - chunk["counts"], ends, strict=True):
            try:
                frame[np.cumsum(chunk["skips"][begin:end])] = chunk["values"][begin:end]
            except (IndexError, ValueError):
                shape = self.spaces.frame_shape
                raise damaged(
                    path, f"its frames do not fit the shape in {INDEX}, {shape}."
                ) from None
            yield frame


class PngRollouts(Rollouts):
    """A HyPE folder. The positions in its `object_dumps.txt` serve only `--objects info`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        dump = read_lines(folder / OBJECT_DUMPS, actions_only=True)
        if not dump.num_actions:
            raise UsageError(f'{folder / OBJECT_DUMPS} has no "{ACTION}" entries.')
        self.actions = dump.tracks.actions
        count = sum(1 for _ in folder.glob("[0-9]*/state[0-9]*.png"))
        if count != len(self):
            paths = (self._path(step) for step in range(len(self)))
            missing = next((f" {path} is missing." for path in paths if not path.exists()), "")
            raise UsageError(
                f"{folder} has {count} frames, but {OBJECT_DUMPS} has {len(self)} steps.{missing}"
            )
        dump = with_notes(dump, folder / OBJECT_DUMPS)
        self.env_id, self.rewards, self.starts = dump.env_id, dump.rewards, dump.tracks.starts
        ends = np.append(self.starts[1:], False)
        self.terminated = ends if dump.terminated is None else dump.terminated
        self.spaces = Spaces(self._read(0).shape, dump.num_actions)
        self.knows_actions = notes_path(folder / OBJECT_DUMPS).exists()

    def match_to(self, env_id: str, spaces: Spaces) -> None:
        """Also read all-grey colour frames as grey, and map the actions of HyPE's own Breakout."""
        first, is_theirs = self._read(0), not self.knows_actions
        if spaces.frame_shape[2] == 1 and _is_grey(first):
            self.spaces = replace(self.spaces, frame_shape=(*first.shape[:2], 1))
        if is_theirs and env_id == MINI_BREAKOUT and self.spaces.num_actions == 4:
            self.actions = HYPE_BREAKOUT_ACTIONS[self.actions]
            self.spaces = replace(self.spaces, num_actions=spaces.num_actions)
        super().match_to(env_id, spaces)

    @property
    def first_file(self) -> Path:
        return self._path(0)

    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        for step in range(start, len(self)):
            frame = self._read(step)
            *size, channels = self.spaces.frame_shape
            if frame.shape == (*size, 1 if channels == 3 else 3) and _is_grey(frame):
                frame = frame[:, :, :1].repeat(channels, axis=2)
            if frame.shape != self.spaces.frame_shape:
                raise UsageError(
                    f"{self._path(step)} has the shape {frame.shape}, but {self.first_file} has "
                    f"{self.spaces.frame_shape}."
                )
            yield frame

    def _stored_objects(self, source: str, start: int) -> Iterator[Supplied] | None:
        if source != INFO or not (tracks := self._true_tracks).names:
            return None
        steps = (
            np.column_stack([tracks.positions[t], tracks.attributes[t]])
            for t in range(start, len(self))
        )
        return (Supplied.of(INFO, dict(zip(tracks.names, step, strict=True))) for step in steps)

    @cached_property
    def _true_tracks(self) -> Tracks:
        return read_lines(self.folder / OBJECT_DUMPS).tracks

    def _path(self, step: int) -> Path:
        return png_path(self.folder, step)

    def _read(self, step: int) -> np.ndarray:
        try:
            return decode_picture(self._path(step).read_bytes())
        except (OSError, UsageError) as error:
            raise damaged(self._path(step), error) from None


def _is_grey(frame: np.ndarray) -> bool:
    return bool((frame == frame[:, :, :1]).all())


def holds_rollouts(folder: Path) -> bool:
    return (folder / INDEX).exists() or png_path(folder, 0).exists() or bool(find_dataset(folder))


def open_rollouts(folder: PathLike) -> Rollouts:
    """Open a rollout folder of any kind: our own, HyPE's, or a Minari dataset."""
    path = Path(folder)
    if (path / INDEX).exists():
        return ChunkRollouts(path)
    if (path / OBJECT_DUMPS).exists():
        return PngRollouts(path)
    if not path.is_dir():
        raise UsageError(f"There is no rollout folder {path}. record_rollouts makes one.")
    if data := find_dataset(path):
        return MinariRollouts(path, data)
    raise UsageError(
        f"{path} holds no rollouts: it has neither {INDEX}, which record_rollouts writes, nor "
        f"{OBJECT_DUMPS} beside HyPE's PNG folders, nor a Minari dataset."
    )

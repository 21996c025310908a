"""Writing rollouts without loss, as the bytes that change from each frame to the next."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.formats.folders import INDEX, VERSION, ChunkRollouts, chunk_path
from rollouts.storage.files import blaming, read_arrays, write_arrays, write_json
from rollouts.storage.journal import STEPS, committing
from rollouts.storage.keys import stored
from rollouts.storage.steps import Rollouts, Step
from rollouts.supplied import Supplied, SuppliedSteps

CHUNK_STEPS = 250
CHUNK_CHANGES = 30_000_000
"""Changed bytes after which a chunk ends early, as it may with large or noisy frames."""


@dataclass
class _Row:
    """One step of a chunk file; docs/formats.md describes the columns."""

    action: int
    reward: float
    start: bool
    terminated: bool
    lives: int
    objects: Supplied | None
    option: tuple[str, int] | None
    skips: np.ndarray
    values: np.ndarray
    final_frame: np.ndarray | None = None


class Recorder:
    """Appends steps to a rollout folder, a chunk at a time. Call `flush` at the end."""

    def __init__(self, folder: Path, env_id: str, spaces: Spaces) -> None:
        self.folder = folder
        self._env_id = env_id
        self._spaces = spaces
        self._read = ChunkRollouts(folder) if (folder / INDEX).exists() else None
        if self._read and self._read.spaces != spaces:
            raise UsageError(
                f"{folder} holds steps of {self._read.spaces}, but {env_id} now has {spaces}."
            )
        self._chunks = list(self._read.chunks) if self._read else []
        """The number of steps in each chunk on disk."""
        self._without_lives = self._read.without_lives if self._read else 0
        self._full: list[list[_Row]] = []
        """Whole chunks that wait for the other agents' steps."""
        self._rows: list[_Row] = []
        self._joint: JointRecorder | None = None
        self._changes = 0
        self._last: Step | None = None
        self.recovered = self._take_unlisted_chunks()
        """The number of steps that the folder held and its index lacked."""

    @property
    def steps(self) -> int:
        """The number of steps in the folder, with those that are not written yet."""
        return sum(self._chunks) + sum(map(len, self._full)) + len(self._rows)

    @property
    def _is_full(self) -> bool:
        return len(self._rows) == CHUNK_STEPS or self._changes > CHUNK_CHANGES

    def add(self, step: Step) -> None:
        if step.start:
            self._keep_final_frame()
        if self._is_full and self._joint:
            self._full.append(self._rows)
            self._begin_chunk()
        elif self._is_full:
            self._forget_written(self._write(self.folder))
        pixels = step.frame.ravel()
        changed = np.flatnonzero(pixels != (self._last.frame.ravel() if self._last else 0))
        skips = changed.astype(np.uint32)
        skips[1:] = changed[1:] - changed[:-1]
        self._rows.append(
            _Row(
                step.action,
                step.reward,
                step.start,
                step.terminated,
                step.lives,
                step.objects,
                step.option,
                skips,
                pixels[changed],
            )
        )
        self._last, self._changes = step, self._changes + len(changed)

    def flush(self) -> None:
        """Write the steps in hand, so that readers see them. Other agents' are written too."""
        if self._joint:
            self._joint.flush()
        self._keep_final_frame()
        self._forget_written(self._write(self.folder))

    def _write(self, folder: Path) -> list[int]:
        """Write the steps in hand and the index into `folder`, and give every chunk's length."""
        chunks = list(self._chunks)
        for rows in filter(None, [*self._full, self._rows]):
            write_arrays(chunk_path(folder, len(chunks)), self._arrays(rows))
            chunks.append(len(rows))
        spaces = stored(self._spaces)
        del spaces["layout"]  # the frames are cut out already
        index = {"env_id": self._env_id, "spaces": spaces, "chunks": chunks}
        write_json(folder / INDEX, {**index, "chunks_without_lives": self._without_lives}, VERSION)
        return chunks

    def _forget_written(self, chunks: list[int]) -> None:
        self._chunks, self._full = chunks, []
        self._begin_chunk()

    def _begin_chunk(self) -> None:
        self._rows = []
        self._last = None
        self._changes = 0

    def _arrays(self, rows: list[_Row]) -> dict[str, np.ndarray]:
        """The content of a chunk file."""
        final_steps = [t for t, row in enumerate(rows) if row.final_frame is not None]
        finals = np.array([rows[t].final_frame for t in final_steps], np.uint8)
        arrays = {
            "actions": np.array([row.action for row in rows], np.int32),
            "rewards": np.array([row.reward for row in rows], float),
            "starts": np.array([row.start for row in rows], bool),
            "terminated": np.array([row.terminated for row in rows], bool),
            "lives": np.array([row.lives for row in rows], np.int32),
            "counts": np.array([len(row.skips) for row in rows]),
            "skips": np.concatenate([row.skips for row in rows]),
            "values": np.concatenate([row.values for row in rows]),
            "final_steps": np.array(final_steps, int),
            "final_frames": finals.reshape(-1, *self._spaces.frame_shape),
            "edges": np.array([row.option[0] if row.option else "" for row in rows]),
            "options": np.array([row.option[1] if row.option else -1 for row in rows]),
        }
        if supplied := [row.objects for row in rows if row.objects]:
            listed = SuppliedSteps.of(supplied)
            arrays["object_names"] = np.array(listed.names, str)
            arrays["object_counts"], arrays["object_indices"] = listed.counts, listed.indices
            arrays["object_values"] = listed.values
            arrays["object_source"] = np.array(supplied[0].source)
        return arrays

    def read(self) -> Rollouts:
        """Everything recorded so far."""
        if self._read is None or len(self._read) != self.steps:
            self.flush()
            self._read = ChunkRollouts(self.folder, self._read)
        return self._read

    def _take_unlisted_chunks(self) -> int:
        """Add to the index any chunks on disk that it lacks, and count their steps.

        An index may be lost, or be older than the last chunk, which would then be written over.
        """
        listed = self.steps
        for path in sorted(self.folder.glob("chunk??????.npz"))[len(self._chunks) :]:
            if path != (expected := chunk_path(self.folder, len(self._chunks))):
                raise UsageError(f"{expected} is missing, and {path.name} comes after it.")
            arrays = read_arrays(path)
            with blaming(path):
                self._chunks.append(len(arrays["actions"]))
            if "lives" not in arrays:
                self._without_lives = len(self._chunks)
        if self.steps > listed:
            self.flush()
        return self.steps - listed

    def _keep_final_frame(self) -> None:
        if self._last:
            self._rows[-1].final_frame = self._last.next_frame


class JointRecorder:
    """Keeps the recorders of a game's agents in step, whenever the process is interrupted.

    A step is kept by all of them or by none, and their chunks reach the disk in one commit.
    """

    def __init__(self, recorders: Sequence[Recorder]) -> None:
        self._recorders = recorders
        self._root = Path(os.path.commonpath([one.folder.resolve() for one in recorders]))
        for recorder in recorders:
            recorder._joint = self

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wrap one step of the game. If that fails, whoever has recorded it forgets it."""
        if any(recorder._is_full or recorder._full for recorder in self._recorders):
            self.flush()
        before = [(len(recorder._rows), recorder._last) for recorder in self._recorders]
        try:
            yield
        except BaseException:
            for recorder, (count, last) in zip(self._recorders, before, strict=True):
                recorder._rows, recorder._last = recorder._rows[:count], last
            raise

    def flush(self) -> None:
        """Write every agent's steps in hand. Call this only between steps."""
        waiting = [one for one in self._recorders if one._rows or one._full]
        if not waiting:
            return
        with committing(self._root / STEPS) as draft:
            written = []
            for recorder in waiting:
                recorder._keep_final_frame()
                place = draft / recorder.folder.resolve().relative_to(self._root)
                written.append(recorder._write(place))
        for recorder, chunks in zip(waiting, written, strict=True):
            recorder._forget_written(chunks)

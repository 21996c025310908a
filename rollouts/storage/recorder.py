"""Writing rollouts without loss, as the bytes that change from each frame to the next."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.formats.folders import INDEX, VERSION, ChunkRollouts, chunk_path
from rollouts.storage.files import blaming, read_arrays, write_arrays, write_json
from rollouts.storage.keys import stored
from rollouts.storage.steps import Rollouts, Step
from rollouts.supplied import Supplied, stacked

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
        self._chunks = list(self._read.chunks) if self._read else []
        self._without_lives = self._read.without_lives if self._read else 0
        self._rows: list[_Row] = []
        self._changes = 0
        self._last: Step | None = None
        self.recovered = self._take_unlisted_chunks()
        """The steps that the folder held and its index lacked."""

    @property
    def steps(self) -> int:
        """How many the folder holds, with those in hand."""
        return sum(self._chunks) + len(self._rows)

    def add(self, step: Step) -> None:
        if len(self._rows) == CHUNK_STEPS or self._changes > CHUNK_CHANGES:
            self.flush(game_goes_on=not step.start)
        elif step.start:
            self._keep_final_frame()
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

    def flush(self, game_goes_on: bool = False) -> None:
        """Write the steps in hand, so that readers see them."""
        if not game_goes_on:
            self._keep_final_frame()
        rows = self._rows
        if rows:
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
                names, arrays["objects"] = stacked(supplied)
                arrays["object_names"] = np.array(names, str)
                arrays["object_source"] = np.array(supplied[0].source)
            write_arrays(chunk_path(self.folder, len(self._chunks)), arrays)
            self._chunks.append(len(rows))
        self._rows, self._last, self._changes = [], None, 0
        spaces = stored(self._spaces)
        del spaces["layout"]  # the frames are cut out already
        index: dict[str, object] = {
            "env_id": self._env_id,
            "spaces": spaces,
            "chunks": self._chunks,
        }
        index["chunks_without_lives"] = self._without_lives
        write_json(self.folder / INDEX, index, VERSION)

    def read(self) -> Rollouts:
        """Everything recorded so far."""
        if self._read is None or len(self._read) != self.steps:
            self.flush()
            self._read = ChunkRollouts(self.folder, self._read)
        return self._read

    def _take_unlisted_chunks(self) -> int:
        """They would be written over. An index may be lost, or older than the last chunk."""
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

"""Writing rollouts without loss, as the bytes that change from each frame to the next."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rollouts.envs.environments import Spaces
from rollouts.formats.folders import INDEX, ChunkRollouts, chunk_path
from rollouts.storage.files import write_arrays, write_json
from rollouts.storage.steps import Rollouts, Step

CHUNK_STEPS = 250


@dataclass
class _Chunk:
    """The columns of one chunk file; docs/formats.md describes them."""

    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    starts: list[bool] = field(default_factory=list)
    terminated: list[bool] = field(default_factory=list)
    skips: list[np.ndarray] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)
    final_frames: dict[int, np.ndarray] = field(default_factory=dict)


class Recorder:
    """Appends steps to a rollout folder, a chunk at a time. Call `flush` at the end."""

    def __init__(self, folder: Path, env_id: str, spaces: Spaces) -> None:
        self.folder = folder
        self._env_id = env_id
        self._spaces = spaces
        self._read = ChunkRollouts(folder) if (folder / INDEX).exists() else None
        self._chunks = list(self._read.chunks) if self._read else []
        self._chunk = _Chunk()
        self._last: Step | None = None

    @property
    def steps(self) -> int:
        """How many the folder holds, with those in hand."""
        return sum(self._chunks) + len(self._chunk.actions)

    def add(self, step: Step) -> None:
        if len(self._chunk.actions) == CHUNK_STEPS:
            self.flush(game_goes_on=not step.start)
        elif step.start:
            self._keep_final_frame()
        chunk, pixels = self._chunk, step.frame.ravel()
        changed = np.flatnonzero(pixels != (self._last.frame.ravel() if self._last else 0))
        skips = changed.astype(np.uint32)
        skips[1:] = changed[1:] - changed[:-1]
        chunk.skips.append(skips)
        chunk.values.append(pixels[changed])
        chunk.actions.append(step.action)
        chunk.rewards.append(step.reward)
        chunk.starts.append(step.start)
        chunk.terminated.append(step.terminated)
        self._last = step

    def flush(self, game_goes_on: bool = False) -> None:
        """Write the steps in hand, so that readers see them."""
        if not game_goes_on:
            self._keep_final_frame()
        chunk = self._chunk
        if chunk.actions:
            finals = np.array(list(chunk.final_frames.values()), np.uint8)
            arrays = {
                "actions": np.array(chunk.actions, np.int32),
                "rewards": np.array(chunk.rewards, float),
                "starts": np.array(chunk.starts, bool),
                "terminated": np.array(chunk.terminated, bool),
                "counts": np.array([len(skips) for skips in chunk.skips]),
                "skips": np.concatenate(chunk.skips),
                "values": np.concatenate(chunk.values),
                "final_steps": np.array(list(chunk.final_frames), int),
                "final_frames": finals.reshape(-1, *self._spaces.frame_shape),
            }
            write_arrays(chunk_path(self.folder, len(self._chunks)), arrays)
            self._chunks.append(len(chunk.actions))
        self._chunk, self._last = _Chunk(), None
        index = {"env_id": self._env_id, "spaces": self._spaces, "chunks": self._chunks}
        write_json(self.folder / INDEX, index)

    def read(self) -> Rollouts:
        """Everything recorded so far."""
        if self._read is None or len(self._read) != self.steps:
            self.flush()
            self._read = ChunkRollouts(self.folder, self._read)
        return self._read

    def _keep_final_frame(self) -> None:
        if self._last and self._last.next_frame is not None:
            self._chunk.final_frames[len(self._chunk.actions) - 1] = self._last.next_frame

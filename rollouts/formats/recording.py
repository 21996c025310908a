"""A recording that can be interrupted at any moment, and go on, in any of the three formats.

Steps always go to chunks first, since only those outlast a killed process. The other formats are
written from the chunks whenever recording stops.
"""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.formats.dumps import OBJECT_DUMPS, notes_path
from rollouts.formats.folders import ChunkRollouts
from rollouts.formats.hype import TruePositions
from rollouts.formats.minari import dataset_id
from rollouts.formats.writers import writing_rollouts
from rollouts.storage.files import (
    LOCK_FILE,
    PARTIAL,
    blaming,
    read_json,
    reading_text,
    replacing,
    write_json,
    writing_to,
)
from rollouts.storage.keys import as_json
from rollouts.storage.recorder import Recorder
from rollouts.storage.steps import Step

PENDING = "recording.json"
CHUNKS = "unfinished"
POSITIONS = "positions.jsonl"


def check_free(folder: Path, job: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but an unfinished recording of this very `job`."""
    if (folder / PENDING).exists():
        if (begun := read_json(folder / PENDING, "job")["job"]) == as_json(job):
            return
        if any(folder.rglob("chunk*.npz")):
            raise UsageError(
                f"{folder} holds an unfinished recording with other flags: {json.dumps(begun)}. "
                "Give the same command again, or choose another --out."
            )
    elif folder.is_file() or any(not _is_scrap(path) for path in folder.glob("*")):
        raise UsageError(f"{folder} exists and is not an empty folder. Choose another --out.")


def _is_scrap(path: Path) -> bool:
    return path.name == LOCK_FILE or path.name.startswith(PARTIAL)


class Recording:
    """Records into a folder: call `add` within `running`. Only "hype" stores the `truth`."""

    def __init__(
        self, folder: Path, form: str, env_id: str, spaces: Spaces, truth: TruePositions | None
    ) -> None:
        self._folder, self._form, self._truth = folder, form, truth
        self._env_id, self._spaces = env_id, spaces
        self._chunks = folder if form == "optionchain" else folder / CHUNKS
        self.recorder = Recorder(self._chunks, env_id, spaces)

    def add(self, step: Step) -> None:
        if self._truth:  # before the step, so that no step is ever stored without it
            self._truth.check_names(self._env_id, self.recorder.steps)
            path = self._chunks / POSITIONS
            with writing_to(path), path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(as_json(self._truth.before)) + "\n")
        self.recorder.add(step)

    @contextmanager
    def running(self, job: Mapping[str, Any]) -> Iterator[None]:
        """However the block ends, the steps so far can then be read in the chosen format."""
        write_json(self._folder / PENDING, {"job": job})
        if self._truth:
            with replacing(self._chunks / POSITIONS) as scratch:
                lines = (json.dumps(objects) + "\n" for objects in self._positions())
                with scratch.open("w", encoding="utf-8") as file:
                    file.writelines(lines)
        try:
            yield
        except BaseException:
            with suppress(OSError):  # the first error says more, and the chunks are safe
                self._write_out()
            raise
        self._write_out()
        (self._folder / PENDING).unlink()
        if self._chunks != self._folder:
            shutil.rmtree(self._chunks)

    def _positions(self) -> Iterator[dict[str, Any]]:
        """Read the true positions of the steps that are stored."""
        if self._truth and self.recorder.steps:
            path, count = self._chunks / POSITIONS, 0
            with reading_text(path) as file, blaming(path):
                for line in islice(file, self.recorder.steps):
                    count += 1
                    yield json.loads(line)
            if count < self.recorder.steps:
                raise UsageError(f"{path} is damaged: it ends after {count} steps.")

    def _write_out(self) -> None:
        self.recorder.flush()
        if self._chunks == self._folder or not self.recorder.steps:
            return
        shutil.rmtree(self._folder / dataset_id(self._env_id), ignore_errors=True)
        notes_path(self._folder / OBJECT_DUMPS).unlink(missing_ok=True)
        given = self._env_id, self._spaces, self._positions() if self._truth else None
        with writing_to(self._folder), writing_rollouts(self._form, self._folder, *given) as write:
            for step in ChunkRollouts(self._chunks).steps():
                write(step)

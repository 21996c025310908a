"""Each rollout format, written and read back."""

import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row, table_row
from rollouts.envs.collector import play_randomly
from rollouts.envs.environments import DEFAULT_ENV, EnvSettings, make_env
from rollouts.envs.game import Game
from rollouts.formats.folders import open_rollouts
from rollouts.formats.writers import FORMATS, writing_rollouts
from rollouts.storage.steps import Step

STEPS = 3000


def measure_formats(steps: int = STEPS, env_id: str = DEFAULT_ENV) -> list[Row]:
    """Check that random play comes back from each format unchanged, and give size and time."""
    rows = []
    for form in FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            played, writing = _write(form, folder, env_id, steps)
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            started = time.perf_counter()
            back = open_rollouts(folder)
            checksums = map(_checksum, back.frames())
            columns = back.actions, back.rewards, back.starts, back.terminated
            same = played == list(zip(checksums, *columns, strict=True))
            reading = time.perf_counter() - started
        what = f"Format {form}, {steps:,} steps"
        rows += [
            table_row(f"{what}: read back identical (1 is yes)", [float(same)], ".0f", least=1),
            table_row(f"{what}: MB", [size / 1e6], ".2f"),
            table_row(f"{what}: seconds to write, and to read", [writing, reading], ".1f"),
        ]
    return rows


def _write(form: str, folder: Path, env_id: str, steps: int) -> tuple[list[tuple], float]:
    """Record random play. Gives what was played, and the seconds spent on writing it."""
    played, seconds = [], 0.0
    with make_env(EnvSettings(env_id)) as env:
        game = Game(env, seed=0)
        with writing_rollouts(form, folder, env_id, game.spaces) as write:

            def note(step: Step) -> None:
                nonlocal seconds
                facts = step.action, step.reward, step.start, step.terminated
                played.append((_checksum(step.frame), *facts))
                started = time.perf_counter()
                write(step)
                seconds += time.perf_counter() - started

            game.listeners.append(note)
            play_randomly(game, steps, np.random.default_rng(0))
            closing = time.perf_counter()
    return played, seconds + time.perf_counter() - closing


def _checksum(frame: np.ndarray) -> tuple[tuple[int, ...], int]:
    return frame.shape, zlib.crc32(frame.tobytes())

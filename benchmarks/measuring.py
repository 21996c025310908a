"""Helpers for the parts: running and timing commands, and making rows of the table."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from optionchain import evaluate
from rollouts.errors import UsageError
from rollouts.storage.run_folder import RUN_FILE, RunFolder

ROOT = Path(__file__).resolve().parents[1]
GAME_STEPS = 3000
"""Some parts cut games here, as training does, so that a loop cannot take up the measurement."""

Row = dict[str, Any]
"""The figures of a run, or a line of the table."""


def table_row(
    what: str,
    values: Iterable[float],
    style: str,
    least: float | None = None,
    most: float | None = None,
) -> Row:
    """A line of the table. Every value must meet the target, if there is one."""
    values = list(values)
    line = {"what": what, "measured": ", ".join(format(value, style) for value in values)}
    if least is not None:
        return line | {"target": f"{least:{style}} or more", "met": bool(min(values) >= least)}
    if most is not None:
        return line | {"target": f"{most:{style}} or less", "met": bool(max(values) <= most)}
    return line | {"target": "", "met": None}


def timed_training(
    name: str, env_id: str, seed: int, steps: int, run_dir: Path, more: Sequence[str] = ()
) -> Row:
    flags = "--env", env_id, "--seed", seed, "--max-steps", steps, "--run-dir", run_dir
    return timed(name, *flags, *more)


def find_run(env_id: str, seed: int, runs: Path, any_seed: bool = False) -> Path:
    """Find the environment's run with that seed in `runs`.

    With `any_seed`, an environment's only run is accepted whatever its seed.
    """
    folders = [RunFolder.open(path.parent) for path in sorted(runs.rglob(RUN_FILE))]
    found = [folder for folder in folders if folder.env.env_id == env_id]
    if len(found) > 1 or not any_seed:
        found = [folder for folder in found if folder.seed == seed]
    if len(found) != 1:
        raise UsageError(
            f"{runs} must hold one run of {env_id} with seed {seed}, and holds {len(found)}."
        )
    return found[0].path


def timed(name: str, *flags: object) -> Row:
    """Run a command in a new process. Returns its JSON result, with its time and memory."""
    if not hasattr(os, "wait4"):
        raise UsageError("The benchmark measures memory in a way that needs Linux or macOS.")
    words, started = [name, "--json", *map(str, flags)], time.perf_counter()
    command = [sys.executable, "-m", "optionchain", *words]
    # The command must be able to import the environments that benchmarks.variants registers.
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise UsageError(f"optionchain {shlex.join(words)} failed: see its message above.")
    return json.loads(output) | {
        "seconds": time.perf_counter() - started,
        "peak_gib": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
    }


def evaluation(run_dir: Path, seed: int, episodes: int, **more: Any) -> Row:
    return asdict(evaluate(run_dir=run_dir, seed=seed, episodes=episodes, **more))

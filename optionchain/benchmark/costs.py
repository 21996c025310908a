"""What training costs, against the floor that the emulator sets."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from rollouts.environments import make_env
from rollouts.errors import UsageError
from rollouts.folders import open_rollouts
from rollouts.run_folder import RunFolder


def timed_training(env_id: str, seed: int, steps: int, run_dir: Path) -> dict[str, Any]:
    """Run `train_edge` as a process of its own, start-up included."""
    if not hasattr(os, "wait4"):
        raise UsageError("The benchmark measures memory in a way that needs Linux or macOS.")
    flags = {"--env": env_id, "--seed": seed, "--max-steps": steps, "--run-dir": run_dir}
    command = [sys.executable, "-m", "optionchain", "train-edge", "--json"]
    started = time.perf_counter()
    with subprocess.Popen(
        command + [f"{flag}={value}" for flag, value in flags.items()], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise UsageError(f"Training on {env_id} with seed {seed} failed: see its message above.")
    return {
        "env_steps": json.loads(output)["env_steps"],
        "seconds": time.perf_counter() - started,
        "peak_gib": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
    }


def emulation_seconds(run_dir: Path) -> float:
    """How long the run's own actions take in its environment, with no agent."""
    folder = RunFolder.open(run_dir)
    rollouts = open_rollouts(folder.rollouts)
    with make_env(folder.env) as env:
        env.reset(seed=0)
        started, over = time.perf_counter(), False
        for action, start in zip(rollouts.actions.tolist(), rollouts.starts, strict=True):
            if start or over:
                env.reset()
            over = any(env.step(action)[2:4])
    return time.perf_counter() - started

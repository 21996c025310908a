"""What a run costs: CPU time, memory, and the emulation that no method could avoid."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from options import OptionChain
from rollouts.envs.environments import make_env
from rollouts.formats.folders import open_rollouts
from rollouts.storage.files import blaming, read_json, write_json

SAVE_EVERY = 10
"""Seconds between saves of the costs, which is the most that a killed process loses."""
REPLAYED_STEPS = 3000
"""Recorded actions that are played again to time the emulator."""


@dataclass(frozen=True)
class Costs:
    """The costs of a run's training, over all the processes that have worked on it."""

    cpu_seconds: float = 0.0
    peak_gib: float = 0.0

    @classmethod
    def read(cls, path: Path) -> "Costs":
        if not path.exists():
            return cls()
        content = read_json(path, "cpu_seconds", "peak_gib")
        with blaming(path):
            return cls(float(content["cpu_seconds"]), float(content["peak_gib"]))


@contextmanager
def metering(path: Path, measures_memory: bool) -> Iterator[None]:
    """Add the costs of a `with` block to those in a file.

    Set `measures_memory` only in a process that does nothing but this run.
    """
    before = Costs.read(path)
    started = time.process_time()
    done = threading.Event()

    def save() -> None:
        seconds = before.cpu_seconds + time.process_time() - started
        peak = max(before.peak_gib, peak_gib() if measures_memory else 0)
        write_json(path, asdict(Costs(seconds, peak)))

    def keep_saving() -> None:
        while not done.wait(SAVE_EVERY):
            save()

    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        yield
    finally:
        done.set()
        saver.join()
        save()


def peak_gib() -> float:
    """The most memory that this process has held; 0 where the system does not say."""
    status = Path("/proc/self/status")  # on Linux, `ru_maxrss` starts from the parent's
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(found[1]) / 2**20
    if sys.platform == "win32":
        return 0.0
    import resource

    unit = 2**30 if sys.platform == "darwin" else 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def emulation_seconds(run_dir: Path, env_steps: int) -> float:
    """The CPU time of so many steps with no agent, from a replay of the run's first actions."""
    folder = OptionChain.load(run_dir).folder
    actions = open_rollouts(folder.rollouts).actions[:REPLAYED_STEPS].tolist()
    with make_env(folder.env) as env:
        env.reset(seed=0)
        started = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action + folder.spaces.first_action)
            if terminated or truncated:
                env.reset()
        seconds = time.process_time() - started
    return seconds * env_steps / len(actions)

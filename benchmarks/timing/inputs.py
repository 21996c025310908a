"""The run and the recordings that calls are timed on, the baselines, and the clock."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import optionchain
from benchmarks.measuring import Row
from optionchain.sweeps.costs import emulation_seconds
from rollouts import open_rollouts

FACTOR = 10
"""The larger input's size over the smaller's."""
RECORDED_STEPS = (500, 500 * FACTOR)
RUN_STEPS = 8000
"""The training of the run that is timed: enough for a planner that returns the ball."""
EDGE = "Paddle->Ball"
EMULATION, READING = "bare emulation", "reading the frames"
"""The baselines: stepping the game with no agent, and decoding a recording's frames."""


@dataclass(frozen=True)
class Inputs:
    folder: Path
    seed: int
    run: Path
    """A run on Breakout, trained up to `EDGE`."""
    recordings: dict[int, Path]
    """Folders of that run's play, each with a focus dump, by their number of steps."""
    baselines: dict[str, float]
    """The CPU seconds that each baseline takes for one step."""

    @classmethod
    def make(cls, seed: int, folder: Path) -> "Inputs":
        run = folder / "run"
        optionchain.train_edge(EDGE, run_dir=run, seed=seed, max_steps=RUN_STEPS)
        recordings = {steps: folder / f"recording{steps}" for steps in RECORDED_STEPS}
        for steps, recording in recordings.items():
            optionchain.record_rollouts(EDGE, run_dir=run, max_steps=steps, out=recording)
            optionchain.dump_focus(run_dir=run, record_rollouts=recording)
        most = RECORDED_STEPS[-1]
        reading = cpu_seconds(lambda: sum(1 for _ in open_rollouts(recordings[most]).frames()))
        baselines = {EMULATION: emulation_seconds(run, 1), READING: reading / most}
        return cls(folder, seed, run, recordings, baselines)

    def timing(
        self, call: str, sizes: Sequence[int], seconds: list[float], baseline: str | None
    ) -> Row:
        """One call's figures. `sizes` is empty for a call whose input has no size."""
        return {
            "call": call,
            "sizes": list(sizes),
            "seconds": seconds,
            "baseline": baseline,
            "baseline_seconds": self.baselines[baseline] * sizes[-1] if baseline else None,
        }


def cpu_seconds(call: Callable[[], object]) -> float:
    """The CPU time of one call, with that of the processes that it starts and waits for."""

    def clock() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    started = clock()
    call()
    return clock() - started

"""Timing each command, as a function in this process and from the command line."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import optionchain
from benchmarks.measuring import Row, timed
from benchmarks.timing.inputs import (
    EDGE,
    EMULATION,
    FACTOR,
    READING,
    RECORDED_STEPS,
    RUN_STEPS,
    Inputs,
    cpu_seconds,
)
from rollouts.envs.domains import PUSHING

TRAINED_STEPS = (300, 300 * FACTOR)
"""The budgets of the commands that train. Longer ones would take the part over five minutes."""


class Command(NamedTuple):
    sizes: tuple[int, ...]
    baseline: str | None
    keywords: Callable[[int, Path], dict[str, Any]]
    """Given a size and a folder that does not exist yet, prepares the input and names it."""


def commands(inputs: Inputs) -> dict[str, Command]:
    """The commands that have a function, by their names on the command line."""

    def new_run(steps: int, folder: Path) -> dict[str, Any]:
        return {"run_dir": folder, "seed": inputs.seed, "max_steps": steps}

    def further_training(steps: int, folder: Path) -> dict[str, Any]:
        shutil.copytree(inputs.run, folder)
        shutil.rmtree(folder / "edges" / "Paddle-to-Ball")  # or the steps would go to a match
        return {"train_edge": EDGE, "run_dir": folder, "max_steps": RUN_STEPS + steps}

    def imported(steps: int, folder: Path) -> dict[str, Any]:
        """A copy of the run, and a recording for it to take in."""
        shutil.copytree(inputs.run, folder)
        return {"run_dir": folder, "record_rollouts": inputs.recordings[steps]}

    def recorded(steps: int, folder: Path) -> dict[str, Any]:
        return {"run_dir": inputs.run, "record_rollouts": inputs.recordings[steps]}

    def longer_run(steps: int, folder: Path) -> dict[str, Any]:
        """A copy of the run whose stored steps are those of a recording."""
        shutil.copytree(inputs.run, folder, ignore=shutil.ignore_patterns("rollouts"))
        shutil.copytree(inputs.recordings[steps], folder / "rollouts")
        return {"run_dir": folder}

    def edit(steps: int, folder: Path) -> dict[str, Any]:
        return longer_run(steps, folder) | {"rename": ["Ball", "Puck"]}

    def play(steps: int, folder: Path) -> dict[str, Any]:
        return {
            "run_dir": inputs.run,
            "episodes": steps // RECORDED_STEPS[0],
            "max_steps": RECORDED_STEPS[0],
        }

    def record(steps: int, folder: Path) -> dict[str, Any]:
        return {"max_steps": steps, "out": folder}

    def label(steps: int, folder: Path) -> dict[str, Any]:
        folder.mkdir()
        return recorded(steps, folder) | {"out": folder / "soft.npz"}

    def distill(steps: int, folder: Path) -> dict[str, Any]:
        return recorded(steps, folder) | {"method": "soft", "out": folder}

    def sweep(steps: int, folder: Path) -> dict[str, Any]:
        """Pushing's games are short, so the evaluation does not hide the training."""
        return {"env": PUSHING, "max_steps": steps, "episodes": 1, "out": folder}

    return {
        "discover-chain": Command(TRAINED_STEPS, EMULATION, new_run),
        "train-edge": Command(TRAINED_STEPS, EMULATION, further_training),
        "train-focus": Command(TRAINED_STEPS, EMULATION, new_run),
        "sweep": Command(TRAINED_STEPS, None, sweep),
        "evaluate": Command(RECORDED_STEPS, EMULATION, play),
        "record-rollouts": Command(RECORDED_STEPS, EMULATION, record),
        "get-reward": Command(RECORDED_STEPS, READING, imported),
        "dump-focus": Command(RECORDED_STEPS, READING, recorded),
        "generate-soft-dataset": Command(RECORDED_STEPS, READING, label),
        "distill": Command(RECORDED_STEPS, READING, distill),
        "edit-objects": Command(RECORDED_STEPS, None, edit),
        "report": Command(RECORDED_STEPS, None, longer_run),
    }


def time_commands(inputs: Inputs) -> Iterator[Row]:
    for name, command in commands(inputs).items():
        yield time_command(name, command, inputs)
    start_up = timed("settings")["cpu_seconds"]
    yield inputs.timing("settings, from the command line", (), [start_up], None)


def time_command(name: str, command: Command, inputs: Inputs) -> Row:
    """The command line's times include start-up. The function's are with its module imported.

    To save time, a command that trains gets its larger budget only as a function.
    """
    function = getattr(optionchain, "write_report" if name == "report" else name.replace("-", "_"))
    in_python, on_command_line = [], []
    for size in command.sizes:
        if size != TRAINED_STEPS[-1]:
            keywords = command.keywords(size, inputs.folder / f"{name}-{size}-command-line")
            on_command_line.append(timed(name, *_flags(keywords))["cpu_seconds"])
        keywords = command.keywords(size, inputs.folder / f"{name}-{size}-python")
        in_python.append(cpu_seconds(partial(function, **keywords)))
    timing = inputs.timing(function.__name__, command.sizes, in_python, command.baseline)
    return timing | {"command_line": on_command_line}


def _flags(keywords: dict[str, Any]) -> list[object]:
    flags: list[object] = []
    for keyword, value in keywords.items():
        flags.append(f"--{keyword.replace('_', '-')}")
        flags += value if isinstance(value, list) else [value]
    return flags

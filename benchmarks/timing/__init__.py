"""The CPU time of every command, and of every function in docs/python.md, at two sizes of input.

The larger input is ten times the smaller, so a call that takes more than ten times as long on it
scales worse than its input.
"""

from pathlib import Path

from benchmarks.measuring import Row, table_row
from benchmarks.timing.commands import time_commands
from benchmarks.timing.functions import time_functions
from benchmarks.timing.inputs import FACTOR, Inputs
from optionchain.run.display import say

MAX_GROWTH = 1.5 * FACTOR
"""The target for the larger input's time over the smaller's. It allows for noise and for caches."""


def measure_timing(seed: int, folder: Path) -> list[Row]:
    inputs, timings = Inputs.make(seed, folder), []
    for source in time_commands, time_functions:
        for timing in source(inputs):
            say(f"Timed {timing['call']}.")
            timings.append(timing)
    return timings


def timing_rows(jobs: list[list[Row]]) -> list[Row]:
    rows = []
    for timing in jobs[0]:
        call, seconds = timing["call"], timing["seconds"]
        if sizes := timing["sizes"]:
            call += f", {sizes[0]:,} and {sizes[1]:,} steps"
        rows.append(table_row(f"{call}: CPU seconds", seconds, ".3g"))
        if "command_line" in timing:
            rows.append(table_row("... from the command line", timing["command_line"], ".3g"))
        if sizes:
            growth = seconds[1] / seconds[0]
            rows.append(table_row("... larger over smaller", [growth], ".1f", most=MAX_GROWTH))
        if baseline := timing["baseline"]:
            ratio = seconds[-1] / timing["baseline_seconds"]
            rows.append(table_row(f"... larger over {baseline}", [ratio], ".1f"))
    return rows

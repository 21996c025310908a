"""A process for each pair, so that its memory is measured alone and its crash ends no other.

This module imports nothing heavy, so that a worker which only waits for a pair stays small.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import cloudpickle
from filelock import FileLock

from optionchain.sweeps.pair import Pair
from optionchain.sweeps.results import RESULTS_FILE, Row, add_row
from rollouts.errors import UsageError

GRACE = 3
"""Seconds that an interrupted process has to put its run in order."""
_QUESTION, _ANSWER, _PARENT_LOCK = "question", "answer", "parent.lock"
"""Files in the temporary folder through which the two processes talk."""

Result = TypeVar("Result")


def run_pair(pair: Pair) -> Row | str:
    """Do one pair on a worker, and add its row at once, without waiting for earlier pairs."""
    try:
        outcome = in_new_process(partial(_attempt, pair)) if pair.env.recipe else _attempt(pair)
    except ChildProcessError as error:
        return str(error)
    return recorded(pair, outcome)


def recorded(pair: Pair, outcome: Row | str) -> Row | str:
    """Add a pair's row to the table, or return why it is not there."""
    try:
        if isinstance(outcome, Row):
            add_row(Path(pair.out, RESULTS_FILE), outcome)
    except (UsageError, OSError) as error:
        return f"Its row could not be added, but its run is kept for the next sweep. {error}"
    return outcome


def _attempt(pair: Pair) -> Row | str:
    from optionchain.sweeps.training import attempt

    if pair.env.recipe:
        cloudpickle.loads(pair.env.recipe).register()
    return attempt(pair, measures_memory=bool(pair.env.recipe))


def in_new_process(call: Callable[[], Result]) -> Result:
    """Return what `call` returns in a new Python process, or raise `ChildProcessError`."""
    search_path = os.pathsep.join([str(Path(__file__).parents[2]), *map(str, sys.path)])
    with TemporaryDirectory() as scratch, FileLock(Path(scratch, _PARENT_LOCK)):
        Path(scratch, _QUESTION).write_bytes(cloudpickle.dumps(call))
        # -P: the working folder may hold another copy of the source than the one that runs here.
        program = f"import {__name__}; {__name__}._main()"
        command = [sys.executable, "-P", "-c", program, scratch]
        variables = os.environ | {"PYTHONPATH": search_path}
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=variables) as process:
            try:
                process.wait()
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
                process.kill()
        if not Path(scratch, _ANSWER).exists():
            hint = " Is memory short?" if process.returncode == -9 else ""
            raise ChildProcessError(f"Its process ended with status {process.returncode}.{hint}")
        return cloudpickle.loads(Path(scratch, _ANSWER).read_bytes())


def _end_with_parent(scratch: Path) -> None:
    """End this process once the parent's lock is free. An orphan would keep the run locked.

    To wait on a pipe instead would hang the import of SciPy on Windows.
    """
    with FileLock(scratch / _PARENT_LOCK).acquire(poll_interval=0.5):
        os._exit(1)


def _main() -> None:
    scratch = Path(sys.argv.pop())
    threading.Thread(target=_end_with_parent, args=[scratch], daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is for the sweep's result
    with suppress(KeyboardInterrupt):
        result = cloudpickle.loads((scratch / _QUESTION).read_bytes())()
        (scratch / _ANSWER).write_bytes(cloudpickle.dumps(result))

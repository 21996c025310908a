"""A process for each pair, so that its memory is measured alone and its crash ends no other.

Run as a module, this is that process. It imports nothing heavy until then, so that a worker which
only waits for it stays small.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from optionchain.sweeps.pair import Pair
from optionchain.sweeps.results import RESULTS_FILE, Row, add_row

GRACE = 3
"""Seconds that an interrupted process has to put its run in order."""


def run_pair(pair: Pair) -> Row | str:
    """A worker's job. It adds the row itself, which thus need not wait for earlier pairs."""
    outcome = _in_new_process(pair)
    if isinstance(outcome, Row):
        add_row(Path(pair.out, RESULTS_FILE), outcome)
    return outcome


def _in_new_process(pair: Pair) -> Row | str:
    search_path = os.pathsep.join([str(Path(__file__).parents[2]), *map(str, sys.path)])
    with TemporaryDirectory() as scratch:
        question, answer = Path(scratch, "pair.json"), Path(scratch, "outcome.json")
        question.write_text(json.dumps(asdict(pair)))
        # -P: the working folder may hold another copy of the source than the one that runs here.
        command = [sys.executable, "-P", "-m", __name__, str(question), str(answer)]
        variables = os.environ | {"PYTHONPATH": search_path}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=variables) as process:
            try:
                process.wait()
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
        if not answer.exists():
            hint = " Is memory short?" if process.returncode == -9 else ""
            return f"Its process ended with status {process.returncode}.{hint}"
        outcome = json.loads(answer.read_text())
    return outcome if isinstance(outcome, str) else Row(**outcome)


def _end_with_parent() -> None:
    """The pipe closes however the parent ends. An orphan would keep the run locked."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(question: Path, answer: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout is for the sweep's result
    from optionchain.sweeps.training import attempt

    outcome = attempt(Pair(**json.loads(question.read_text())), own_process=True)
    answer.write_text(json.dumps(outcome if isinstance(outcome, str) else asdict(outcome)))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _main(*map(Path, sys.argv[1:]))

"""Jobs for workers. This imports nothing heavy."""

import os
import signal
from pathlib import Path


def square_or_die(job):
    """The first to be given 3 is killed."""
    number, witness = job
    if number == 3 and not Path(witness).exists():
        Path(witness).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number, os.getpid()

"""Messages and progress bars, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

# Names and paths come from users, so nothing here is read as markup.
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    console=_console,
    refresh_per_second=4,
    redirect_stdout=False,
)


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar while the block runs, and give the function that advances it. Bars may nest."""
    outermost = not _bars.task_ids
    task = _bars.add_task(description, total=total)
    done, due = 0, 0.0

    def advance() -> None:
        nonlocal done, due
        done += 1
        if (now := time.monotonic()) >= due:  # telling the bar takes as long as a small game's step
            _bars.update(task, completed=done)
            due = now + 0.1

    if outermost:
        _bars.start()
    try:
        yield advance
    finally:
        _bars.update(task, completed=done)
        if outermost:
            _bars.stop()
        _bars.remove_task(task)

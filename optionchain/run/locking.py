"""One training process at a time in a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rollouts.errors import UsageError

LOCK_FILE = ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees the lock however the process ends. A folder that stays empty is removed."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(
            f"The run in {path} is in use by another process. Wait for that, or choose another "
            "--run-dir."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes the file itself, and only after the release
            (path / LOCK_FILE).unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()

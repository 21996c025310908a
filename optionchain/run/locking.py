"""One process at a time in a run folder, or in a recording's."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rollouts.errors import UsageError
from rollouts.storage.files import LOCK_FILE


def check_folder(flag: str, path: Path) -> None:
    """Refuse a path that cannot be a folder, since it is a file or lies under one."""
    for place in (path, *path.parents):
        if place.is_file():
            raise UsageError(f"{flag} {path} cannot be a folder: {place} is a file.")


@contextmanager
def locked(path: Path, flag: str = "--run-dir") -> Iterator[None]:
    """The system frees the lock however the process ends. A folder that stays empty is removed.

    If a lock file is removed while one process holds it or is about to, another can lock a new
    file of that name. So it is removed only after its release, and only under a second lock, on
    the folder itself. Where a folder cannot be locked, as on NFS, the file stays.
    """
    check_folder(flag, path)
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            holds_folder = stack.enter_context(_folder_lock(path))
            lock = FileLock(path / LOCK_FILE, blocking=False)
            lock.acquire()
        except (BlockingIOError, Timeout):
            raise UsageError(
                f"{path} is in use by another process. Wait for that, or choose another {flag}."
            ) from None
        try:
            yield
        finally:
            lock.release()
            if holds_folder:
                (path / LOCK_FILE).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in made:
                    folder.rmdir()


@contextmanager
def _folder_lock(path: Path) -> Iterator[bool]:
    """Lock a folder itself, and give whether that is possible on this system."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor, holds = os.open(path, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            holds = False
        yield holds
    finally:
        os.close(descriptor)

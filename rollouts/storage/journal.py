"""Changing several files of a run together, or not at all.

The new files are written apart. One rename then commits them, and they are moved into place. If
that is interrupted, whoever next opens the run moves the rest.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

DRAFT, COMMITTED, LOCK = ".edit-draft", ".edit", ".edit.lock"
_OLD = ".old"


@contextmanager
def editing(run: Path) -> Iterator[Path]:
    """Give an empty folder. Once the block has succeeded, each file or folder in it takes the
    place of the run's own. The caller must hold the run's lock."""
    draft = run / DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    (draft / _OLD).mkdir(parents=True)
    try:
        yield draft
        draft.rename(run / COMMITTED)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    finish_edit(run)


def finish_edit(run: Path) -> None:
    """Any that was committed."""
    if not (journal := run / COMMITTED).exists():
        return
    with FileLock(run / LOCK):
        for new in sorted(journal.glob("[!.]*")):
            if (place := run / new.name).is_dir():
                place.rename(journal / _OLD / new.name)
            new.replace(place)
        shutil.rmtree(journal, ignore_errors=True)
    (run / LOCK).unlink(missing_ok=True)

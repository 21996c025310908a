"""Changing several files together, or not at all.

The new files are written apart. One rename then commits them as a journal, and they are moved into
the folder that holds it. If that is interrupted, whoever next opens the run moves the rest.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

EDIT = ".edit"
"""The journal in a run folder. Each file or whole folder in it takes the place of the run's own."""
STEPS = ".optionchain-steps"
"""The journal beside the folders of several agents. Each file in it, at any depth, joins those."""


@contextmanager
def committing(journal: Path) -> Iterator[Path]:
    """Give an empty folder, whose content is moved into place once the block has succeeded.

    The caller must hold the lock of every run that changes.
    """
    finish(journal)
    draft = journal.with_name(f"{journal.name}-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(journal)
        finish(journal)
    except KeyboardInterrupt:  # so that readers who do not open the run see whole changes too
        finish(journal)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def finish(journal: Path) -> None:
    """Move into place whatever a journal still holds."""
    if not journal.exists():
        return
    with FileLock(lock := journal.with_name(f"{journal.name}.lock")):
        files = filter(Path.is_file, journal.rglob("*"))
        entries = journal.glob("[!.]*") if journal.name == EDIT else files
        # By name, so that every chunk is in place before any index lists it.
        for new in sorted(entries, key=lambda path: path.name):
            place = journal.parent / new.relative_to(journal)
            if place.is_dir():
                place.rename(journal / f".old-{new.name}")
            place.parent.mkdir(parents=True, exist_ok=True)
            new.replace(place)
        shutil.rmtree(journal, ignore_errors=True)
    lock.unlink(missing_ok=True)

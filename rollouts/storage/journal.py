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
STEPS = ".optionchain-steps"
STEPS_DRAFT, STEPS_LOCK = f"{STEPS}-draft", f"{STEPS}.lock"
_OLD = ".old"


@contextmanager
def editing(run: Path) -> Iterator[Path]:
    """Give an empty folder. Once the block has succeeded, each file or folder in it takes the
    place of the run's own. The caller must hold the run's lock."""
    with _committing(run / DRAFT, run / COMMITTED) as draft:
        (draft / _OLD).mkdir()
        yield draft
    finish_edit(run)


@contextmanager
def adding_steps(agents: Path) -> Iterator[Path]:
    """Give an empty folder. Once the block has succeeded, each file in it, at any depth, goes to
    the same place under `agents`, the folder that holds a folder for each agent."""
    finish_adding_steps(agents)
    try:
        with _committing(agents / STEPS_DRAFT, agents / STEPS) as draft:
            yield draft
        finish_adding_steps(agents)
    except KeyboardInterrupt:  # so that readers who do not open the run see whole steps too
        finish_adding_steps(agents)
        raise


@contextmanager
def _committing(draft: Path, committed: Path) -> Iterator[Path]:
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(committed)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def finish_adding_steps(agents: Path) -> None:
    """Move into place whatever `adding_steps` has committed."""
    if not (journal := agents / STEPS).exists():
        return
    with FileLock(agents / STEPS_LOCK):
        if journal.exists():  # or another process has just finished it
            # By name, so that every chunk is in place before any index lists it.
            for new in sorted(journal.rglob("*"), key=lambda path: path.name):
                if new.is_file():
                    place = agents / new.relative_to(journal)
                    place.parent.mkdir(parents=True, exist_ok=True)
                    new.replace(place)
            shutil.rmtree(journal)
    (agents / STEPS_LOCK).unlink(missing_ok=True)


def finish_edit(run: Path) -> None:
    """Complete any edit of the run that was committed, and any steps that it shares with others."""
    finish_adding_steps(run.resolve().parent)
    if not (journal := run / COMMITTED).exists():
        return
    with FileLock(run / LOCK):
        for new in sorted(journal.glob("[!.]*")):
            if (place := run / new.name).is_dir():
                place.rename(journal / _OLD / new.name)
            new.replace(place)
        shutil.rmtree(journal, ignore_errors=True)
    (run / LOCK).unlink(missing_ok=True)

"""The parts of a run folder that may not be there yet, and copies of those that it plays with."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from object_recognition.objects import Objects
from optionchain.run.locking import locked
from rollouts.errors import UsageError
from rollouts.formats.folders import holds_rollouts, open_rollouts
from rollouts.storage.files import parse_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import LATEST, RUN_FILE, TRAINING, RunFolder, stored_env
from rollouts.storage.stages import digest
from rollouts.storage.steps import Rollouts


def saved_objects(folder: RunFolder) -> Objects | None:
    return Objects.load(folder.objects) if folder.objects.exists() else None


def saved_rollouts(folder: RunFolder) -> Rollouts | None:
    return open_rollouts(folder.rollouts) if holds_rollouts(folder.rollouts) else None


def run_digest(folder: RunFolder) -> str:
    """A digest of a run's environment, objects and edges, whose files name their weights.

    A copy of the run has the same digest. Identities would not do: runs of one seed share them.
    """
    env = stored_env(folder.env)
    stages = map(parse_json, (folder.objects, *map(folder.edge, folder.saved_edges())))
    content = [env.env_id, env.kwargs, env.sticky, env.max_pool, *stages]
    return digest(json.dumps(content, sort_keys=True).encode())


def copy_stages(folder: RunFolder, edges: Iterable[str], target: Path) -> None:
    """Copy the objects and those edges into another run folder, without curves and checkpoints."""
    skipped = shutil.ignore_patterns(TRAINING, LATEST, "*.csv")
    for stage in (folder.objects, *map(folder.edge, edges)):
        copy = target / stage.parent.relative_to(folder.path)
        shutil.copytree(stage.parent, copy, ignore=skipped, dirs_exist_ok=True)


@contextmanager
def new_run(path: Path, copy: Callable[[], object]) -> Iterator[None]:
    """Call `copy`, which makes a run from another's stages unless `path` holds it already.

    Some flags can be checked only against those stages. So if the block is refused before the new
    run has taken a step, the run and the folders that were made for it are removed again.
    """
    is_new = not (path / RUN_FILE).exists()
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    copy()
    try:
        yield
    except UsageError:
        if is_new:
            with suppress(UsageError, OSError):  # as when another process has taken the run up
                _remove_unless_begun(RunFolder.open(path))
                for folder in made:
                    folder.rmdir()
        raise


def _remove_unless_begun(folder: RunFolder) -> None:
    with locked(folder.path):
        if StepLedger(folder.ledger).spent:
            return
        for part in filter(folder.owns, list(folder.path.iterdir())):
            if part.is_dir():
                shutil.rmtree(part)
            else:
                part.unlink()

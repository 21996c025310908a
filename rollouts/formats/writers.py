"""Writing rollouts in any of the three formats."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from rollouts.envs.environments import Spaces
from rollouts.errors import unknown
from rollouts.formats.hype import writing_hype
from rollouts.formats.minari import writing_minari
from rollouts.storage.recorder import Recorder
from rollouts.storage.steps import Step

FORMATS = ("optionchain", "hype", "minari")


def format_named(name: str) -> str:
    """One of `FORMATS`, from its name in any letter case. "png" means "hype"."""
    chosen = "hype" if name.lower() == "png" else name.lower()
    if chosen not in FORMATS:
        raise unknown("format", name, FORMATS)
    return chosen


def writing_rollouts(
    form: str,
    folder: Path,
    env_id: str,
    spaces: Spaces,
    positions: Iterator[Mapping[str, Any]] | None = None,
) -> AbstractContextManager[Callable[[Step], None]]:
    """Give a function that appends a step to a new folder. Only "hype" stores `positions`."""
    match format_named(form):
        case "hype":
            return writing_hype(folder, env_id, spaces, positions)
        case "minari":
            return writing_minari(folder, env_id, spaces)
        case _:
            return _writing_chunks(folder, env_id, spaces)


@contextmanager
def _writing_chunks(folder: Path, env_id: str, spaces: Spaces) -> Iterator[Callable[[Step], None]]:
    recorder = Recorder(folder, env_id, spaces)
    try:
        yield recorder.add
    finally:
        recorder.flush()

"""The command `dump_focus`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from object_recognition.watching import Watch
from optionchain.display import progress
from optionchain.naming import required_run
from optionchain.settings import RunSettings
from options.chain import load_objects
from rollouts.dumps import OBJECT_DUMPS, Dump, write_dump
from rollouts.errors import UsageError
from rollouts.folders import INDEX, Rollouts, open_rollouts
from rollouts.tracks import Tracks


def dump_focus(settings: RunSettings, filename: str) -> dict[str, Any]:
    """Write the focus models' positions into the rollout folder: by default, the run's own."""
    name = Path(filename)
    taken = name.stem.lower() in (Path(OBJECT_DUMPS).stem, Path(INDEX).stem)
    if name.name != filename or not name.stem or taken or name.suffix.lower() in (".json", ".npz"):
        raise UsageError(
            f'"{filename}" cannot name a focus dump: it must be a plain file name that cannot '
            "replace the rollouts' own files, such as focus_dumps.txt."
        )
    folder = required_run(settings)
    watch = Watch(load_objects(folder))
    rollouts = open_rollouts(settings.record_rollouts or folder.rollouts)
    rollouts.check_fits(folder.env.env_id, folder.spaces)
    sightings = np.fromiter(
        map(watch.see, _frames_with_progress(rollouts)), (float, (len(watch.names), 2))
    )
    tracks = Tracks.from_sightings(watch.names, sightings, rollouts.actions, rollouts.starts)
    write_dump(rollouts.folder / name, Dump(tracks, rollouts.rewards, folder.spaces.num_actions))
    return {
        "dump": str(rollouts.folder / name),
        "steps": len(tracks),
        "steps_present": {name: int(tracks.attribute(name).sum()) for name in tracks.names},
    }


def _frames_with_progress(rollouts: Rollouts) -> Iterator[np.ndarray]:
    with progress("Frames", len(rollouts)) as advance:
        for frame in rollouts.frames():
            yield frame
            advance()

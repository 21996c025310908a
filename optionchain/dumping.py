"""The command `dump_focus`."""

from pathlib import Path
from typing import Any

import numpy as np

from object_recognition.tracker import Tracker
from optionchain.display import progress
from optionchain.naming import required_run
from optionchain.settings import RunSettings
from optionchain.video import Clip
from options.chain import load_objects
from rollouts.errors import UsageError
from rollouts.formats.dumps import OBJECT_DUMPS, writing_dump
from rollouts.formats.folders import INDEX, open_rollouts
from rollouts.formats.minari import METADATA
from rollouts.formats.table import writing_table
from rollouts.storage.steps import Rollouts

_TAKEN_STEMS = [Path(name).stem for name in (OBJECT_DUMPS, INDEX, METADATA)]
_TAKEN_SUFFIXES = (".json", ".npz", ".hdf5", ".csv", ".gif")


def dump_focus(
    settings: RunSettings, filename: str, csv: Path | None = None, video: Path | None = None
) -> dict[str, Any]:
    """Write the focus models' positions into the rollout folder: by default, the run's own.

    The tidy table `csv` and the GIF `video` go beside the dump, unless they are given.
    """
    name = Path(filename)
    taken = name.stem.lower() in _TAKEN_STEMS or name.suffix.lower() in _TAKEN_SUFFIXES
    if name.name != filename or not name.stem.strip(".") or taken:
        raise UsageError(
            f'"{filename}" cannot name a focus dump: it must be a plain file name that cannot '
            "replace the rollouts' own files, the table or the video, such as focus_dumps.txt."
        )
    if csv and csv.suffix.lower() != ".csv":
        raise UsageError(f"--csv writes a CSV file, so {csv} must end in .csv.")
    folder = required_run(settings)
    objects = load_objects(folder)
    rollouts = open_rollouts(settings.record_rollouts or folder.rollouts)
    rollouts.check_fits(folder.env.env_id, folder.spaces)
    if not len(rollouts):
        raise UsageError(f"{rollouts.folder} holds no steps.")
    dump = rollouts.folder / name
    csv = csv or dump.with_suffix(".csv")
    watch, clip = Tracker(objects), Clip(video or dump.with_suffix(".gif"), objects)
    present = _write(rollouts, watch, folder.spaces.num_actions, dump, csv, clip)
    clip.save()
    return {
        "dump": str(dump),
        "csv": str(csv),
        "video": str(clip.path),
        "steps": len(rollouts),
        "steps_present": dict(zip(watch.names, present.tolist(), strict=True)),
    }


def _write(
    rollouts: Rollouts, watch: Tracker, num_actions: int, dump: Path, csv: Path, clip: Clip
) -> np.ndarray:
    """Take the frames one at a time. Gives (names,): in how many each object was present."""
    held, counts, game = np.zeros((len(watch.names), 3)), np.zeros(len(watch.names), int), -1
    with (
        writing_dump(dump, watch.names, num_actions, rollouts.env_id) as lines,
        writing_table(csv, watch.names) as add_rows,
        progress("Frames", len(rollouts)) as advance,
    ):
        for t, frame in enumerate(rollouts.frames()):
            positions, confidences = watch.see_with_confidences(frame)
            present, start = ~np.isnan(positions[:, 0]), bool(rollouts.starts[t])
            held[present, :2], held[:, 2] = positions[present], present
            counts += present
            game += start
            lines.add(held, rollouts.actions[t], rollouts.rewards[t], start, rollouts.terminated[t])
            add_rows(t, game, positions, confidences)
            clip.add(frame, positions)
            advance()
    return counts

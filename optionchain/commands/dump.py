"""The command `dump_focus`."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from object_recognition.attributes import Describer
from object_recognition.rooms import Rooms
from object_recognition.tracker import Tracker
from optionchain.agents.commands import for_agents, one_by_one
from optionchain.commands.command import command
from optionchain.commands.results import ByAgent
from optionchain.commands.video import Clip
from optionchain.flags import DumpFocusFlags
from optionchain.run.display import progress
from optionchain.run.request import RunRequest
from options.storage import load_objects
from rollouts.errors import UsageError
from rollouts.formats.dumps import OBJECT_DUMPS, writing_dump
from rollouts.formats.folders import INDEX, open_rollouts
from rollouts.formats.minari import METADATA
from rollouts.formats.table import Whereabouts, writing_table
from rollouts.storage.steps import Rollouts

_TAKEN_STEMS = [Path(name).stem for name in (OBJECT_DUMPS, INDEX, METADATA)]
_TAKEN_SUFFIXES = (".json", ".npz", ".hdf5", ".csv", ".gif")


@dataclass(frozen=True)
class DumpResult(ByAgent):
    dump: str
    csv: str
    video: str
    maps: str | None
    """None if the objects have no map: they are supplied, or were stored before version 5."""
    steps: int
    steps_present: dict[str, int]
    """For each object, the number of steps in which it was seen."""
    dropped: list[str]
    """What the dump leaves out."""


@command(DumpFocusFlags)
@for_agents(one_by_one)
def dump_focus(flags: DumpFocusFlags) -> DumpResult:
    """Write the focus models' positions into the rollout folder: by default, the run's own.

    The tidy table `csv` and the GIF `video` go beside the dump, unless they are given. The
    maps of the rooms always do.
    """
    request, name = RunRequest.of(vars(flags)), Path(flags.focus_dumps_name)
    taken = name.stem.lower() in _TAKEN_STEMS or name.suffix.lower() in _TAKEN_SUFFIXES
    if name.name != flags.focus_dumps_name or not name.stem.strip(".") or taken:
        raise UsageError(
            f'"{flags.focus_dumps_name}" cannot name a focus dump: it must be a plain file name, '
            "such as focus_dumps.txt, that cannot replace the rollouts' files, the table or the "
            "video."
        )
    if flags.csv and Path(flags.csv).suffix.lower() != ".csv":
        raise UsageError(f"--csv writes a CSV file, so {flags.csv} must end in .csv.")
    folder = request.required_run()
    found = load_objects(folder)
    rollouts = open_rollouts(request.record_rollouts or folder.rollouts)
    rollouts.match_to(folder.env.env_id, folder.spaces)
    if not len(rollouts):
        raise UsageError(f"{rollouts.folder} holds no steps.")
    dump = rollouts.folder / name
    csv = Path(flags.csv or dump.with_suffix(".csv"))
    catalogue, rooms = found.catalogue, None
    if catalogue and catalogue.segmenter.finds_sprites and not found.supply:
        rooms = Rooms(catalogue.classifier.view)
    tracker = found.tracker(scenes=bool(catalogue), maps=bool(rooms))
    clip = Clip(Path(flags.video or dump.with_suffix(".gif")), found)
    present = _write(rollouts, tracker, folder.spaces.num_actions, dump, csv, clip, rooms)
    clip.save()
    maps = None
    if rooms:
        maps = str(dump.with_name(f"{dump.stem}_maps.npz"))
        rooms.save(Path(maps))
    counts = dict(zip(tracker.names, present.tolist(), strict=True))
    dropped = catalogue.dropped() if catalogue else []
    if tracker.dropped:
        dropped.append(
            f"{tracker.dropped:,} sightings found no free number in their class or frame."
        )
    return DumpResult(str(dump), str(csv), str(clip.path), maps, len(rollouts), counts, dropped)


def _write(
    rollouts: Rollouts,
    tracker: Tracker,
    num_actions: int,
    dump: Path,
    csv: Path,
    clip: Clip,
    rooms: Rooms | None,
) -> np.ndarray:
    """Track the objects frame by frame, and return in how many frames each was present."""
    held = np.zeros((len(tracker.names), 3))  # each object's last row and column, and its presence
    counts = np.zeros(len(tracker.names), int)
    units, classes = tracker.objects.units, tracker.objects.class_names
    supplied, describe = tracker.supplied_in(rollouts, 0), Describer(tracker)
    # The steps whose room is not known yet.
    waiting: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque()
    with (
        writing_dump(dump, tracker.names, num_actions, rollouts.env_id, units) as lines,
        writing_table(csv, {n: classes[n] for n in tracker.names}, rollouts, units) as table,
        progress("Frames", len(rollouts)) as advance,
    ):
        for t, frame in enumerate(rollouts.frames()):
            if start := bool(rollouts.starts[t]):
                tracker.reset()
            action = int(rollouts.actions[t - 1])
            positions, confidences = tracker.see_with_confidences(frame, next(supplied), action)
            present = ~np.isnan(positions[:, 0])
            held[present, :2] = positions[present]
            held[:, 2] = present
            counts += present
            lines.add(held, rollouts.actions[t], rollouts.rewards[t], start, rollouts.terminated[t])
            waiting.append((positions, confidences, describe(positions, start)))
            decided: Sequence[Whereabouts | None] = [None]
            if rooms and (scene := tracker.scene) and scene.maps:
                decided = rooms.see(scene.maps[0], scene.camera[0], start)
            for whereabouts in decided:
                table.add(*waiting.popleft(), whereabouts)
            clip.add(frame, positions)
            advance()
        if rooms:
            for whereabouts in rooms.end_game():
                table.add(*waiting.popleft(), whereabouts)
    return counts

"""What vision proposes in a few frames, named or not, and why it may have found little."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL.ImageColor import getrgb

from object_recognition.catalogue import colour_name
from object_recognition.objects import Objects
from object_recognition.proposals.survey import Survey, survey
from optionchain.discovery.roles import MIN_STEPS, NO_PLAYER_ADVICE
from optionchain.report import clips
from optionchain.report.saved_run import SavedRun
from rollouts.scenes import DISPLAY

SURVEYED_STEPS = 300
"""Candidates are looked for in this many of the run's first steps."""
FRAMES = 3
"""The number of frames that are shown."""
LISTED = 8
"""The most unnamed candidates that are listed."""
UNNAMED = "#aab2be"
"""The colour of the box around a candidate that is no named object."""


@dataclass(frozen=True)
class Unnamed:
    appearance: str
    step: int
    row: int
    col: int


@dataclass(frozen=True)
class Candidates:
    frames: dict[int, str]
    """Each shown frame as a `data:` address, by its step."""
    unnamed: list[Unnamed]
    """One unnamed candidate of each appearance in the shown frames, the moving ones first."""
    cause: str | None

    @classmethod
    def of(cls, run: SavedRun) -> "Candidates | None":
        """Survey the run's first steps. Returns None if it has no frames or uses no vision."""
        rollouts, objects = run.rollouts, run.objects
        if not rollouts or run.folder.env.objects:
            return None
        catalogue = objects.catalogue if objects else None
        known = (catalogue.segmenter, catalogue.classifier) if catalogue else ()
        steps = np.arange(min(len(rollouts), SURVEYED_STEPS))
        found = survey(rollouts, steps, objects.settings if objects else run.settings, *known)
        counts = np.bincount(found.seen.steps, found.seen.changed, len(steps))
        shown = [
            int(part[counts[part].argmax()]) for part in np.array_split(steps, FRAMES) if len(part)
        ]
        frames = dict(zip(shown, rollouts.frames_at(np.array(shown)), strict=True))
        colours = _colours(found, objects, frames)
        pictures = {step: _marked(frame, found, step, colours) for step, frame in frames.items()}
        return cls(pictures, _unnamed(found, colours), _cause(run))


def _colours(
    found: Survey, objects: Objects | None, frames: dict[int, np.ndarray]
) -> dict[int, str]:
    """The box colour of each sighting in `frames`, by its row in `found.seen`."""
    rows = np.flatnonzero(np.isin(found.seen.steps, list(frames)))
    colours = dict.fromkeys(rows.tolist(), UNNAMED)
    if not objects:
        return colours
    marks, tracker = clips.mark_colours(objects), objects.tracker(objects.singles)
    for name, known in (objects.catalogue.classes if objects.catalogue else {}).items():
        colours |= dict.fromkeys(
            rows[np.isin(found.labels[rows], known.labels)].tolist(), marks[name]
        )
    for step, frame in frames.items():
        here = rows[found.seen.steps[rows] == step]
        for name, position in zip(tracker.names, tracker.sight(frame, True).positions, strict=True):
            is_there = (np.abs(found.seen.positions[here] - position) <= 2).all(axis=1)
            colours |= dict.fromkeys(here[is_there].tolist(), marks[name])
    return colours


def _marked(frame: np.ndarray, found: Survey, step: int, colours: dict[int, str]) -> str:
    picture, zoom = clips.enlarged(frame)
    for row, colour in colours.items():
        if found.seen.steps[row] == step:
            centre = (found.seen.positions[row] + 0.5) * zoom
            half = found.seen.sizes[row] * zoom / 2
            corners = np.array([centre - half - 3, centre + half + 2], int)[:, ::-1].tolist()
            thickness = 1 if colour == UNNAMED else 2
            cv2.rectangle(picture, corners[0], corners[1], getrgb(colour), thickness)
    return clips.still(picture)


def _unnamed(found: Survey, colours: dict[int, str]) -> list[Unnamed]:
    seen, listed = found.seen, dict[str, Unnamed]()
    rows = [row for row in colours if colours[row] == UNNAMED and found.labels[row] != DISPLAY]
    for row in sorted(rows, key=lambda row: not seen.travels[row]):
        one = seen.instances[row]
        motion = "moves" if seen.travels[row] else "stays in its place"
        colour = colour_name(one[["red", "green", "blue"]].tolist())
        appearance = f"{colour}, {one['height']}x{one['width']}, {motion}"
        place = seen.positions[row].round().astype(int).tolist()
        listed.setdefault(appearance, Unnamed(appearance, int(seen.steps[row]), *place))
    return list(listed.values())[:LISTED]


def _cause(run: SavedRun) -> str | None:
    """The likely reason why the run has found few objects, or None if it has found enough."""
    assert run.rollouts
    if len(run.rollouts) < MIN_STEPS:
        return "The run has too few steps to find anything."
    if not run.objects:
        stopped = "The run has saved no objects: its command was interrupted, or ended in an error."
        return f"{stopped} {NO_PLAYER_ADVICE}"
    if not run.objects.player:
        return f"No player was found. {NO_PLAYER_ADVICE}"
    if len(run.objects.names) == 1:
        return (
            "Only the player was found. Random play may not have shown the other objects. An "
            "object that stands still is taken for scenery: edit_objects can --add it."
        )
    return None

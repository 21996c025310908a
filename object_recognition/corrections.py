"""A user's corrections to a run's objects. They take no environment step."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import default_net_params
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects, new_model
from object_recognition.proposals.singles import ObjectProposal, propose_one
from object_recognition.proposals.survey import Survey, survey
from object_recognition.sprites.regions import packed
from object_recognition.supplied.supply import split_name
from rollouts.edges import check_names
from rollouts.errors import UsageError, unknown
from rollouts.scenes import positions_of, sizes_of
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts

SURVEYED_STEPS = 2000
"""Steps that a correction surveys at the rollouts' start. It surveys half as many at their end, and
half as many around a step that the user points at."""


def no_objects(rollouts: Rollouts, settings: Settings) -> Objects:
    """Make empty `Objects` for a run that found none, so that the user can add some."""
    found = survey(rollouts, _first_steps(rollouts), settings)
    catalogue, identity = Catalogue(found.segmenter, found.classifier), secrets.token_hex(8)
    return Objects(ModelCollectionDAG(), {}, identity, settings=settings, catalogue=catalogue)


class Corrections:
    """The edits that a user can make. Each method changes `objects` in place, or refuses."""

    def __init__(self, objects: Objects, rollouts: Rollouts | None) -> None:
        self.objects = objects
        self._recorded = rollouts
        self._rng = np.random.default_rng(0)
        objects.is_edited = True

    def rename(self, names: dict[str, str]) -> None:
        """Replace old names by new ones, all at once, so that two objects may swap theirs."""
        objects = self.objects
        for old, new in names.items():
            self._check_known(old)
            if old in objects.counts and split_name(new)[1] is not None:
                raise UsageError(f'"{new}" cannot name a group: its instances\' numbers follow it.')
        _check_distinct([names.get(name, name) for name in objects.names], list(names.values()))
        objects.rename(names)

    def drop(self, name: str) -> None:
        """Take an object's name away. Scenes still show the object, as they show scenery."""
        self._check_known(name)
        objects = self.objects
        if objects.catalogue:
            objects.catalogue.ignored += tuple(objects.labels(name))
        objects.forget(name)
        objects.forget_lone_look_alikes()

    def merge(self, name: str, other: str) -> None:
        """Make `other` a part of `name`: another appearance of it, or more instances of its
        class."""
        catalogue, objects = self._catalogue("--merge"), self.objects
        for each in (name, other):
            self._check_known(each)
            if singles := objects.resembled_by(each):
                raise UsageError(f"{each} cannot be merged: it has the class of {singles[0]}.")
            if each in objects.grids or each not in catalogue.classes:
                raise UsageError(
                    f"{each} cannot be merged: it is found by its place, not its appearance."
                )
        if name == other:
            raise UsageError(f"--merge needs two objects, and was given {name} twice.")
        labels = tuple(
            dict.fromkeys(catalogue.classes[name].labels + catalogue.classes[other].labels)
        )
        found, known = self._survey(), catalogue.classes[name]
        now = ObjectClass.of(found, labels) if np.isin(found.labels, labels).any() else known
        count = max(now.count, known.count, catalogue.classes[other].count)
        has_focus, is_player = {name, other} & {*objects.singles}, objects.player in (name, other)
        proposal = propose_one(found.seen, found.labels, labels) if has_focus else None
        if not proposal and is_player:
            raise UsageError(f"{name} and {other} show together, so they are not one player.")
        if not proposal and count > 1 and split_name(name)[1] is not None:
            raise UsageError(
                f"{name} and {other} show together, so they make a group, whose name cannot end in "
                f"a number. Rename {name} first."
            )
        objects.forget(other)
        if not proposal:
            objects.forget(name)
        catalogue.classes[name] = replace(known, labels=labels, count=1 if proposal else count)
        if proposal:
            self._focus_on(name, proposal, found)
        objects.player = name if is_player else objects.player
        objects.forget_lone_look_alikes()

    def add(self, name: str, step: int, row: int, col: int) -> None:
        """Name the class of the thing at a pixel. A class that shows singly gets a focus model."""
        catalogue, objects = self._catalogue("--add"), self.objects
        _check_distinct([*objects.names, name], [name])
        blob = self._blob_at(step, row, col)
        slack, gap = catalogue.segmenter.slack, catalogue.segmenter.size_slack
        catalogue.classifier, label = catalogue.classifier.with_class_of(blob, slack, gap)
        owners = [other for other in catalogue.classes if label in objects.labels(other)]
        if owners := owners or self._singles_at(step, blob):
            raise UsageError(
                f"The thing at row {row}, column {col} of step {step} is {owners[0]} already. "
                "--rename gives it another name."
            )
        found = self._survey(step)
        if label not in found.labels:
            raise UsageError(f"The thing at row {row}, column {col} is part of the display.")
        known = ObjectClass.of(found, [label])
        if known.count > 1 and split_name(name)[1] is not None:
            raise UsageError(f"Several of {name} show at once, so its name cannot end in a number.")
        catalogue.classes[name] = known
        catalogue.ignored = tuple(other for other in catalogue.ignored if other != label)
        if known.count == 1 and (proposal := propose_one(found.seen, found.labels, [label])):
            self._focus_on(name, proposal, found)

    def add_again(self, name: str, earlier: Sequence[Objects]) -> None:
        """Undo the drop or the merge of an object, from the last `earlier` objects with it."""
        objects = self.objects
        _check_distinct([*objects.names, name], [name])
        then = next((each for each in reversed(earlier) if name in each.names), None)
        if not then:
            advice = "Change the objects that you supply" if objects.supply else "Give STEP ROW COL"
            raise UsageError(
                f'No object "{name}" was dropped or merged. {advice} to add a new one.'
            )
        if (singles := then.resembled_by(name)) and not any(
            then.labels(singles[0]) & objects.labels(single) for single in objects.singles
        ):
            raise UsageError(f"{name} has the class of {singles[0]}, so add that first.")
        owners = [other for other in objects.names if objects.labels(other) & then.labels(name)]
        if strangers := set(owners) - set(then.names):
            raise UsageError(f"{name} is {min(strangers)} now. --rename gives it another name.")
        for each in (*owners, name):
            objects.forget(each)
            objects.take(each, then)
        objects.forget_lone_look_alikes()
        if catalogue := objects.catalogue:
            catalogue.ignored = tuple(sorted(set(catalogue.ignored) - then.labels(name)))

    def set_player(self, name: str) -> None:
        self._check_known(name)
        objects = self.objects
        if name in objects.gauges:
            raise UsageError(f"{name} is a gauge of the display, and so cannot be the player.")
        if name in objects.counts:
            raise UsageError(f"{name} is a group of {objects.counts[name]}, and a player is one.")
        if singles := objects.resembled_by(name):
            raise UsageError(f"{name} cannot be the player: it looks just like {singles[0]}.")
        if name not in objects.singles and objects.supply:
            objects.measured_sizes[name] = objects.sizes[name]
        elif name not in objects.singles:
            found, labels = self._survey(), objects.classes[name].labels
            if not (proposal := propose_one(found.seen, found.labels, labels)):
                raise UsageError(f"{name} is too seldom seen alone to train a focus model on it.")
            self._focus_on(name, proposal, found)
        objects.player = name

    @cached_property
    def _rollouts(self) -> Rollouts:
        if not self._recorded:
            raise UsageError(
                "The run holds no recorded steps to learn the object's appearance from."
            )
        return self._recorded

    def _catalogue(self, flag: str) -> Catalogue:
        objects = self.objects
        if objects.supply:
            raise UsageError(f"{flag} corrects vision. Change the objects that you supply instead.")
        if not objects.catalogue:  # as in format 1
            steps = _first_steps(self._rollouts)
            objects.catalogue = objects.catalogue_for(self._rollouts, steps)
        return objects.catalogue

    def _check_known(self, name: str) -> None:
        if name not in self.objects.names:
            raise unknown("object", name, self.objects.names)

    def _survey(self, around: int = 0) -> Survey:
        """Survey some steps, and give the catalogue the new classifier, so that the labels hold."""
        catalogue, steps = self.objects.catalogue, np.arange(len(self._rollouts))
        assert catalogue
        is_near = np.abs(steps - around) < SURVEYED_STEPS // 4
        steps = steps[(steps < SURVEYED_STEPS) | (steps[::-1] < SURVEYED_STEPS // 2) | is_near]
        known = catalogue.segmenter, catalogue.classifier
        found = survey(self._rollouts, steps, self.objects.settings, *known)
        catalogue.classifier = found.classifier
        return found

    def _blob_at(self, step: int, row: int, col: int) -> np.ndarray:
        """The smallest blob whose box holds a pixel, or comes within one of it, as `INSTANCE`
        (1,)."""
        assert self.objects.catalogue
        (height, width), steps = self.objects.catalogue.frame_size, len(self._rollouts)
        if not (0 <= step < steps and 0 <= row < height and 0 <= col < width):
            raise UsageError(
                f"There is no row {row}, column {col} of step {step}. The steps are 0 to "
                f"{steps - 1}, the rows 0 to {height - 1}, and the columns 0 to {width - 1}."
            )
        frame = next(self._rollouts.frames(step))
        if self._is_on_tile(frame, row, col):
            advice = "Their name was dropped, and --add NAME gives it back."
            if self.objects.grids:
                advice = f"They are {next(iter(self.objects.grids))} already."
            raise UsageError(f"Row {row}, column {col} shows one of the map's tiles. {advice}")
        blobs = self.objects.catalogue.segmenter(packed(frame)).blobs
        gaps = (np.abs(positions_of(blobs) - (row, col)) - sizes_of(blobs) / 2).max(axis=1)
        order = np.lexsort((sizes_of(blobs).prod(axis=1), np.maximum(gaps, 0)))
        if not len(blobs) or gaps[order[0]] > 1:
            raise UsageError(
                f"Row {row}, column {col} of step {step} shows the ground, or something too large "
                "for an object (proposals.max_side and max_area). The report marks the candidates."
            )
        return blobs[order[:1]]

    def _is_on_tile(self, frame: np.ndarray, row: int, col: int) -> bool:
        """Whether a pixel of a frame is one of a standing tile that is lifted off it."""
        assert self.objects.catalogue
        if not (tiles := self.objects.catalogue.segmenter.lifted_tiles):
            return False
        rows, cols = (index[tiles.standing(frame, self.objects.settings)] for index in tiles.pixels)
        return bool(((rows == row) & (cols == col)).any())

    def _singles_at(self, step: int, blob: np.ndarray) -> list[str]:
        """The single objects whose focus models point at a blob. Some of those have no class."""
        tracker = self.objects.tracker(self.objects.singles)
        gaps = np.abs(tracker.see(next(self._rollouts.frames(step))) - positions_of(blob))
        return [name for name, gap in zip(tracker.names, gaps, strict=True) if gap.max() <= 1]

    def _focus_on(self, name: str, proposal: ObjectProposal, found: Survey) -> None:
        objects, layers = self.objects, default_net_params(proposal.size)
        shape = self._rollouts.spaces.frame_shape
        objects.set_single(name, proposal, new_model(shape, layers, proposal.region, 0))
        trainer = FocusTrainer(objects.models, self._rng, (), objects.settings)
        trainer.fit(self._rollouts, found, {name: proposal})


def _first_steps(rollouts: Rollouts) -> np.ndarray:
    return np.arange(min(len(rollouts), SURVEYED_STEPS))


def _check_distinct(names: list[str], new: list[str]) -> None:
    check_names(names)
    for name in names:
        stem, number = split_name(name)
        if number is not None and stem in names and {name, stem} & {*new}:
            raise UsageError(f'"{name}" would be taken for an instance of "{stem}".')

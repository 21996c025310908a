"""Giving a run the objects that its user supplies, and following those as the run grows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from changepoint.interaction import control_evidence, removal_evidence
from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.objects import Objects
from object_recognition.settings import (
    ClassSettings,
    GridSettings,
    ProposalSettings,
    SuppliedSettings,
)
from object_recognition.sprites.tiles import Tiles
from object_recognition.supplied.sample import Sample, choose_units
from object_recognition.supplied.sizes import Classes, SizeFinder
from object_recognition.supplied.supply import SuppliedClass, Supply, colour_of, split_name
from optionchain.discovery.perception import Perception
from optionchain.run.display import say
from optionchain.run.run import Run
from rollouts.edges import numbered_names
from rollouts.errors import unknown
from rollouts.scenes import SCENERY
from rollouts.storage.stages import digest
from rollouts.tracks import differences

JUMP_FACTOR = 3.0
"""An object may move so many times the fastest class's usual move, and keep its identity."""


def find_supplied(run: Run, source: str) -> Objects:
    """Set up supplied objects from random play, which goes on until it shows a player's contact."""
    run.explore_first()
    step_limit = run.budget.max_control_steps
    while True:
        sample = Sample.of(run.recorder.read(), source, slice(run.budget.max_random_steps))
        found = _objects_of(run, source, sample) if sample.names else None
        if (found and found[2]) or not run.explore(step_limit):
            break
    if not found:
        raise run.not_found(f"--objects {source} gave no object that was present.", step_limit)
    objects, roles, _ = found
    say(f"Found {', '.join(objects.names)}.")
    run.folder = replace(run.folder, names=roles)
    run.folder.save()
    objects.save(run.folder.objects)
    return objects


def _objects_of(run: Run, source: str, sample: Sample) -> tuple[Objects, tuple[str, ...], bool]:
    """The sample's objects, their names by role, and whether the player touched anything."""
    settings, frame_shape = run.configuration.settings, run.folder.spaces.frame_shape
    asked = run.request.names or ()
    units, canvas = choose_units(sample, frame_shape)
    sample, size = sample.in_pixels(units), canvas or frame_shape[:2]
    player = asked[0] if asked else _player(run, sample)
    classes = sample.classes(apart=[*asked[:2], *filter(None, [player])])
    for name in asked:
        if name not in classes:
            raise unknown("object in --names:", name, classes)
    fastest = max(map(sample.speed, classes.values()))
    max_move = max(settings[ProposalSettings].max_move * max(size), JUMP_FACTOR * fastest)
    objects = Objects(
        ModelCollectionDAG(),
        {},
        digest(run.rng.bytes(16)),
        settings=settings,
        catalogue=Catalogue.blank(size, settings),
        player=player,
        supply=Supply(source, units, not canvas, max_move, []),
    )
    # The player comes first, as it does in vision.
    classes = dict(sorted(classes.items(), key=lambda item: item[0] != player))
    finder = _add_classes(objects, sample, classes, has_singles=True)
    if not player:
        return objects, tuple(numbered_names(2, objects.names)), False
    others = {name: columns for name, columns in classes.items() if name != player}
    is_touched = any(finder.with_player(columns, classes[player]) for columns in others.values())
    return objects, _roles(objects, sample, classes, finder, asked or (player,)), is_touched


def _player(run: Run, sample: Sample) -> str | None:
    """The object that is mostly present, and whose motion tells most about the actions."""
    actions = run.recorder.read().actions[: len(sample.starts)]
    settings = run.configuration.settings
    presence, information = (sample.attributes != 0).mean(axis=0), {}
    candidates = (presence > 0.25) & sample.distances.any(axis=0) & ~sample.is_shared
    for column in np.flatnonzero(candidates):
        tests = (
            control_evidence(actions, series[:, column], sample.starts, settings)
            for series in (sample.paths, sample.moves)
        )
        if gains := [test.observed - test.chance for test in tests if test.significant]:
            information[sample.names[column]] = presence[column] * max(gains)
    return max(information, key=information.__getitem__, default=None)


def _roles(
    objects: Objects, sample: Sample, classes: Classes, finder: SizeFinder, asked: tuple[str, ...]
) -> tuple[str, ...]:
    """The names by role: those `asked` for, then what turns beside the player most clearly, and
    then the largest group that never moves."""

    def merit(name: str) -> tuple[float, float]:
        contact = finder.bounce(classes[name], classes[asked[0]])
        return contact.evidence if contact else 0, (sample.distances[:, classes[name]] > 0).sum()

    roles, others = list(asked), [name for name in objects.singles if name not in asked]
    if len(roles) == 1 and not others:
        return (*roles, *numbered_names(1, objects.names))
    if len(roles) == 1:
        roles.append(max(others, key=merit))
    fixed = [name for name in objects.counts if not sample.distances[:, classes[name]].any()]
    if len(roles) == 2 and fixed:
        roles.append(max(fixed, key=objects.counts.__getitem__))
    return tuple(roles)


def _add_classes(
    objects: Objects, sample: Sample, classes: Classes, has_singles: bool
) -> SizeFinder:
    """Add the classes that the run lacks. Only with `has_singles` can one be moved or bounced."""
    supply, catalogue, settings = objects.supply, objects.catalogue, objects.settings
    assert supply and catalogue
    finder = SizeFinder(
        sample, max(catalogue.frame_size), supply.max_move, settings[SuppliedSettings]
    )
    known = {each.name: each.size for each in supply.classes}
    player = objects.player
    if player in catalogue.classes:
        player = supply.classes[catalogue.classes[player].labels[0]].name
    sizes = finder.sizes(classes, player if player in classes else None, known)
    taken = {name.lower() for name in objects.names}
    for name, columns in classes.items():
        if name in known:
            continue
        is_group, label = name not in sample.names, len(supply.classes)
        highest = float(np.abs(sample.attributes[:, columns]).max())
        count, is_renumbered = _numbering(objects, sample, columns) if is_group else (1, False)
        # The instances of a group would get the names of any that stand apart from it.
        is_taken = name.lower() in taken or (is_group and _stands_apart(supply, name))
        supply.classes.append(SuppliedClass(name, is_group, sizes[name], highest, is_renumbered))
        if len(catalogue.classes) >= settings[ClassSettings].max_classes or is_taken:
            catalogue.unnamed += 1
            continue
        steady = sample.distances[:, columns, None] <= supply.max_move
        rows, cols = np.nansum(np.abs(sample.moves[:, columns]) * steady, axis=(0, 1))
        moves = bool(sample.speed(columns))
        motion = moves and bool(4 * rows > cols), moves and bool(4 * cols > rows)
        catalogue.classes[name] = ObjectClass((label,), count, sizes[name], colour_of(name), motion)
        if has_singles and not is_group:
            objects.measured_sizes[name] = sizes[name]
    return finder


def _stands_apart(supply: Supply, stem: str) -> bool:
    """Whether a name with that stem, such as `Coin7` for `Coin`, is a class of its own."""
    return any(split_name(known.name)[0] == stem for known in supply.classes)


def _numbering(
    objects: Objects, sample: Sample, columns: Sequence[int], is_renumbered: bool = False
) -> tuple[int, bool]:
    """How many numbers a group gets in tracks and dumps, and whether they replace the user's.

    They do if the user's are serial numbers or too high, or if the group `is_renumbered` already.
    """
    most = max(objects.settings[ProposalSettings].max_instances, 2)
    highest = max(split_name(sample.names[column])[1] or 0 for column in columns)
    present = sample.attributes[:, columns] != 0
    in_use = present.copy()
    in_use[1:] |= present[:-1] & ~sample.starts[1:, None]  # `Slots` rests a number for a step
    needed = max(int(in_use.sum(axis=1).max()), 2)
    is_unfit = highest >= most or sample.has_turnover(columns)
    if is_renumbered or (is_unfit and needed <= most):
        return min(needed, most), True
    return min(1 + highest, most), False


class SuppliedPerception(Perception):
    def review(self) -> None:
        """Take up the names that are new, and the higher numbers of a group that no edge reads."""
        objects, supply, catalogue = self.objects, self.objects.supply, self._catalogue()
        assert supply
        steps = self._run.recorder.steps
        first = max(self._reviewed, steps - self._run.budget.max_control_steps)
        self._reviewed, before = steps, set(objects.names)
        if first == steps or self.is_fixed:
            return
        sample = Sample.of(self.rollouts(), supply.source, slice(first, steps))
        sample, classes = sample.in_pixels(supply.units), dict[str, list[int]]()
        for stem, columns in sample.classes().items():
            # Without a class for all, each of a stream of serial numbers would get its own.
            is_one_class = sample.is_shared[columns].any() or not _stands_apart(supply, stem)
            for column in columns:
                label, _ = supply.identify(name := sample.names[column])
                if label != SCENERY:
                    name = supply.classes[label].name
                elif is_one_class:
                    name = stem
                classes.setdefault(name, []).append(column)
        known_classes = len(supply.classes)
        _add_classes(objects, sample, classes, has_singles=False)
        for name in objects.counts.keys() - self._in_states():
            known = catalogue.classes[name]
            group = supply.classes[known.labels[0]]
            if columns := classes.get(group.name, []):
                count, is_renumbered = _numbering(objects, sample, columns, group.is_renumbered)
                if is_renumbered == group.is_renumbered:
                    count = max(known.count, count)
                catalogue.classes[name] = replace(known, count=count)
                supply.classes[known.labels[0]] = replace(group, is_renumbered=is_renumbered)
        if new_names := [name for name in objects.names if name not in before]:
            say(f"New play showed something new: {', '.join(new_names)}.")
        objects.save(self._run.folder.objects)
        self._tracker.refresh()
        if self._tracker.labels_instances and len(supply.classes) > known_classes:
            self._track_again()  # a new class changes its instances' labels, sizes and colours

    def find_tiles(self, name: str) -> None:
        """Make tiles of a group that never moves, and vanishes beside a single object other than
        the player. They keep the group's name."""
        objects = self.objects
        movers = [single for single in objects.singles if single != objects.player]
        fixed = [n for n, c in objects.classes.items() if c.count > 1 and not any(c.motion)]
        if objects.grids or objects.has_dropped_tiles or not (movers and fixed):
            return
        rollouts = self.rollouts()
        tracks = objects.tracker([*movers, *fixed]).follow(rollouts, 0, rollouts.frames())
        for group in sorted(fixed, key=lambda group: group != name):
            columns = tracks.instances(group)
            standing, positions = tracks.attributes[:, columns], tracks.positions[:, columns]
            places, shown = positions[-1].copy(), standing.any(axis=0)
            stays = (positions == places)[standing != 0].all()
            if not stays or shown.sum() < objects.settings[GridSettings].min_instances:
                continue
            places[~shown] = places[shown].mean(axis=0) + 0.01  # numbers that are left out
            steps, gone = np.nonzero(differences(standing, tracks.starts) < 0)
            tests = (
                removal_evidence(steps, places[gone], tracks.path(m), 2 * objects.touch(group, m))
                for m in movers
            )
            if group == name or any(test.significant for test in tests):
                objects.set_tiles(group, Tiles.at(places, np.array(objects.sizes[group])))
                objects.save(self._run.folder.objects)
                self._followed = None
                self.follow(self.usual)
                return

"""Giving a run its objects: from its folder, or from random play."""

from object_recognition.detectors.crowd import Crowd
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN, check_net_params, default_net_params
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects, new_model
from object_recognition.proposals.blobs import Region
from optionchain.discovery.perception import Perception
from optionchain.discovery.roles import NamedProposals, group_size, name_objects
from optionchain.run.display import progress, say
from optionchain.run.run import Run
from rollouts.errors import UsageError
from rollouts.storage.stages import digest


def perceive(run: Run, need_contact: bool = False, hope_for_contact: bool = False) -> Perception:
    """Load the run's objects, or find them and train their focus models.

    With `need_contact` there must be a second object, which the first bounces or pushes. With
    `hope_for_contact` one is searched for too, but need not be found. A user's own kind needs the
    second object, but may relate it to the first in any way.
    """
    needed, given = run.folder.names[: 2 if need_contact else 1], run.request.net_params
    saved = Objects.load(run.folder.objects) if run.folder.objects.exists() else None
    if not saved or not set(needed) <= set(saved.names):
        return _train_focus(run, _search(run, need_contact, hope_for_contact))
    if given and saved.models[saved.singles[0]].net_params != check_net_params(given):
        raise UsageError(
            f"The run in {run.folder.path} has focus models with other layers than {given}. Leave "
            "out --net-params, or choose another --run-dir."
        )
    return Perception(run, saved, _trainer(run, saved))


def _search(run: Run, need_contact: bool, hope_for_contact: bool) -> NamedProposals:
    """Play at random, a stretch at a time, for as long as that may show what is missing."""
    run.explore_first()
    best = None
    while True:
        named = name_objects(run.recorder.read(), run.folder.names, run.configuration.settings)
        best = named if named.singles else best
        if not named.lack or (named.singles and not need_contact and not hope_for_contact):
            return named
        must_touch = need_contact and not run.configuration.own_kinds
        is_promising = named.singles and (must_touch or named.promising)
        worth = run.budget.max_random_steps if is_promising else run.budget.max_control_steps
        if run.explore(worth):
            continue
        may_suit = best and len(best.singles) > 1 and run.configuration.own_kinds
        if best is None or (need_contact and not may_suit):
            raise run.not_found(named.lack, worth)
        return best


def _train_focus(run: Run, named: NamedProposals) -> Perception:
    say(f"Found {', '.join([*named.singles, *named.crowds])}.")
    settings = run.configuration.settings
    models = ModelCollectionDAG()
    rollouts = run.recorder.read()
    sizes = {name: proposal.size for name, proposal in named.singles.items()}
    sizes |= {name: group_size(group) for name, group in named.crowds.items()}
    for name, proposal in named.singles.items():
        models.add_model(name, _new_model(run, sizes[name], proposal.region))
    crowds = {
        name: Crowd.of(_new_model(run, sizes[name], None), group, settings)
        for name, group in named.crowds.items()
    }
    levels = {name: level for name, p in named.singles.items() if (level := p.level) is not None}
    identity = digest(run.rng.bytes(16))
    objects = Objects(models, sizes, identity, crowds, levels=levels, settings=settings)
    trainer = _trainer(run, objects)
    with progress("Training focus models", sum(map(trainer.rounds, sizes))) as advance:
        trainer.fit(rollouts, named.singles, advance)
        for name, crowd in crowds.items():
            trainer.fit_crowd(
                rollouts, crowd.model.to(run.request.device), named.crowds[name], advance
            )
    objects.save(run.folder.objects)
    return Perception(run, objects, trainer)


def _trainer(run: Run, objects: Objects) -> FocusTrainer:
    for name in objects.singles:
        objects.models[name].to(run.request.device)
    without_role = set(objects.names) - set(run.folder.names)
    return FocusTrainer(objects.models, run.rng, without_role, run.configuration.settings)


def _new_model(run: Run, size: tuple[int, int], region: Region | None) -> ModelFocusCNN:
    net_params = (
        check_net_params(given) if (given := run.request.net_params) else default_net_params(size)
    )
    return new_model(
        run.folder.spaces.frame_shape, net_params, region, int(run.rng.integers(1 << 31))
    )

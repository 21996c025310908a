"""Giving a run its objects: from its folder, or from random play."""

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN, check_net_params, default_net_params
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects, new_model
from object_recognition.proposals.singles import Region
from optionchain.discovery.perception import Perception
from optionchain.discovery.roles import NamedProposals, name_objects
from optionchain.run.display import progress, say
from optionchain.run.run import Run
from rollouts.errors import UsageError
from rollouts.storage.stages import digest


def perceive(
    run: Run, roles: int = 1, hope_for_contact: bool = False, needs_steps: bool = True
) -> Perception:
    """Load the run's objects, or find them and train their focus models.

    So many `roles` must be filled: the player, and then an object that it bounces or pushes. A
    user's own kind may relate the two in any way. With `hope_for_contact` the second is searched
    for, but need not be found.
    """
    needed, given = run.folder.names[:roles], run.request.net_params
    saved = Objects.load(run.folder.objects) if run.folder.objects.exists() else None
    if not saved or not set(needed) <= set(saved.singles):
        return _train_focus(run, _search(run, roles, hope_for_contact))
    if given and saved.player and saved.models[saved.player].net_params != check_net_params(given):
        raise UsageError(
            f"The run in {run.folder.path} has focus models with other layers than {given}. Leave "
            "out --net-params, or choose another --run-dir."
        )
    if needs_steps and not run.recorder.steps:
        say(f"{run.folder.rollouts} holds no steps.")
        run.explore_first()
        if not run.recorder.steps and not run.explore(run.budget.first_random_steps):
            raise UsageError(
                f"{run.folder.rollouts} holds no steps, and the budget has none for random play. "
                "Raise --max-steps."
            )
    return Perception(run, saved, _trainer(run, saved))


def _search(run: Run, roles: int, hope_for_contact: bool) -> NamedProposals:
    """Play at random, a stretch at a time, for as long as that may show what is missing."""
    run.explore_first()
    best, has_own_kinds = None, bool(run.configuration.own_kinds)
    must_touch = roles > 1 and not has_own_kinds
    while True:
        given = run.folder.names, run.configuration.settings, roles > 1 or has_own_kinds
        named = name_objects(run.recorder.read(), *given)
        best = named if named.singles or not (best and best.singles) else best
        if not named.lack or (named.singles and roles < 2 and not hope_for_contact):
            return named
        is_promising = named.singles and (must_touch or named.promising)
        worth = run.budget.max_random_steps if is_promising else run.budget.max_control_steps
        if run.explore(worth):
            continue
        if must_touch or not best.found or len(best.singles) < roles:
            raise run.not_found(named.lack, worth)
        return best


def _train_focus(run: Run, named: NamedProposals) -> Perception:
    assert named.found
    settings, found, models = run.configuration.settings, named.found, ModelCollectionDAG()
    sizes = {name: proposal.size for name, proposal in named.singles.items()}
    catalogue = Catalogue(found.segmenter, found.classifier)
    for name, proposal in named.singles.items():
        models.add_model(name, _new_model(run, sizes[name], proposal.region))
        if proposal.labels:
            catalogue.classes[name] = ObjectClass.of(found, proposal.labels)
    catalogue.name_new(found, [*run.folder.names, *sizes], fixed=sizes)
    levels = {n: p.level for n, p in named.singles.items() if p.level is not None}
    objects = Objects(
        *(models, sizes, digest(run.rng.bytes(16))),
        levels=levels,
        settings=settings,
        catalogue=catalogue,
        player=next(iter(sizes), None),
    )
    say(f"Found {', '.join(objects.names) or 'no class of objects'}.")
    if not objects.player:
        say(f"{named.lack} Going on from the frame's centre.")
    trainer = _trainer(run, objects)
    with progress("Training focus models", sum(map(trainer.rounds, sizes))) as advance:
        trainer.fit(run.recorder.read(), found, named.singles, advance)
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

"""Giving a run its objects: from its folder, or from random play."""

from collections.abc import Mapping
from dataclasses import replace

from object_recognition.catalogue import Catalogue, ObjectClass
from object_recognition.focus.collection import ModelCollectionDAG
from object_recognition.focus.model import ModelFocusCNN, check_net_params, default_net_params
from object_recognition.focus.trainer import FocusTrainer
from object_recognition.objects import Objects, new_model, renamed
from object_recognition.proposals.singles import ObjectProposal, Region
from object_recognition.proposals.survey import Survey
from optionchain.defaults import DEFAULT_NAMES, DISCOVERY_NAMES
from optionchain.discovery.perception import Perception
from optionchain.discovery.roles import NamedProposals, name_objects
from optionchain.discovery.sharing import shared_models
from optionchain.discovery.supplied import SuppliedPerception, find_supplied
from optionchain.run.display import progress, say
from optionchain.run.run import NotFound, Run
from optionchain.run.saved import saved_objects
from rollouts.errors import UsageError
from rollouts.storage.run_folder import RunFolder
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
    saved = saved_objects(run.folder)
    if not saved and run.folder.env.objects:
        saved = find_supplied(run, run.folder.env.objects)
        needed = run.folder.names[:roles]
    lacking = [name for name in needed if not saved or name not in saved.singles]
    if saved and lacking and (saved.supply or saved.is_edited):
        role = "bounced or pushed by the player" if saved.player else "the player"
        raise NotFound(
            f"None of the run's single objects ({', '.join(saved.singles) or 'it has none'}) is "
            f"{role}. Name another edge, or correct the objects with edit_objects."
        )
    if not saved or lacking:
        named = _search(run, roles, hope_for_contact)
        if run.request.discovery and not run.request.names and run.folder.names == DISCOVERY_NAMES:
            _name_paddle(run, named)
        return _train_focus(run, named)
    layers = [saved.models[name].net_params for name in saved.models.names if name == saved.player]
    if given and layers and layers[0] != check_net_params(given):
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
    return (SuppliedPerception if saved.supply else Perception)(run, saved, _trainer(run, saved))


def _search(run: Run, roles: int, hope_for_contact: bool) -> NamedProposals:
    """Play at random, a stretch at a time, for as long as that may show what is missing."""
    run.explore_first()
    best, has_user_kinds = None, bool(run.configuration.user_kinds)
    must_touch = roles > 1 and not has_user_kinds
    while True:
        needs_second = roles > 1 or has_user_kinds
        named = name_objects(
            run.recorder.read(), run.folder.names, run.configuration.settings, needs_second
        )
        best = named if named.singles or not (best and best.singles) else best
        if not named.lack or (named.singles and roles < 2 and not hope_for_contact):
            return named
        is_promising = named.singles and (must_touch or named.promising)
        step_limit = run.budget.max_random_steps if is_promising else run.budget.max_control_steps
        if run.explore(step_limit):
            continue
        if must_touch or not best.found or len(best.singles) < roles:
            raise run.not_found(named.lack, step_limit)
        return best


def _name_paddle(run: Run, named: NamedProposals) -> None:
    """Give the run the `DEFAULT_NAMES` if its player bounces or pushes something. In a game of
    several agents, the first to find its objects decides for all."""
    earlier = [other.folder.path for other in run.others if other.folder.objects.exists()]
    is_paddle = RunFolder.open(earlier[0]).names == DEFAULT_NAMES if earlier else named.may_touch
    if is_paddle:
        run.folder = replace(run.folder, names=DEFAULT_NAMES)
        run.folder.save()
        named.singles = renamed(named.singles, {DISCOVERY_NAMES[0]: DEFAULT_NAMES[0]})


def _train_focus(run: Run, named: NamedProposals) -> Perception:
    assert named.found
    settings, found = run.configuration.settings, named.found
    catalogue = Catalogue(found.segmenter, found.classifier)
    for name, proposal in named.singles.items():
        if proposal.labels:
            catalogue.classes[name] = ObjectClass.of(found, proposal.labels)
    taken = [*run.folder.names, *named.singles]
    catalogue.name_new(found, taken, fixed=named.singles)
    catalogue.name_look_alikes(found, named.singles, taken, fixed=())
    player = next(iter(named.singles), None)
    names = dict.fromkeys([*named.singles, *catalogue.names])
    say(f"Found {', '.join(names) or 'no class of objects'}.")
    if not player:
        say(f"{named.lack} Going on from the frame's centre.")
    objects = Objects(
        ModelCollectionDAG(), {}, "", settings=settings, catalogue=catalogue, player=player
    )
    return train_focus_models(run, objects, found, named.singles)


def train_focus_models(
    run: Run, objects: Objects, found: Survey, singles: Mapping[str, ObjectProposal]
) -> Perception:
    """Train a new focus model on each of a survey's proposals, and save the objects."""
    for name, proposal in singles.items():
        objects.set_single(name, proposal, _new_model(run, proposal.size, proposal.region))
    objects.identity = objects.identity or digest(run.rng.bytes(16))
    if shared := shared_models(run, _trainer(run, objects), singles, found.steps):
        say(f"Another agent has focus models for {', '.join(shared)}, which are shared.")
        objects.models.update(shared)
    trainer = _trainer(run, objects)
    singles = {n: p for n, p in singles.items() if n not in shared}
    with progress("Training focus models", sum(map(trainer.rounds, singles))) as advance:
        trainer.fit(run.recorder.read(), found, singles, advance)
    objects.save(run.folder.objects)
    return Perception(run, objects, trainer)


def _trainer(run: Run, objects: Objects) -> FocusTrainer:
    for name in objects.models.names:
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

"""`--from-run`: beginning a run with copies of another's objects and edges."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from object_recognition.matching import Profile
from object_recognition.objects import Objects
from object_recognition.proposals.survey import survey
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.locking import locked
from optionchain.run.request import RunRequest
from optionchain.run.run import check_request
from optionchain.run.saved import new_run, run_digest, saved_rollouts
from options import OptionChain
from options.budget import Budget
from options.edge import Agent, Edge
from options.storage import load_edge, save_edge
from rollouts.errors import UsageError
from rollouts.storage.files import blaming, is_within, read_json, write_json
from rollouts.storage.keys import key, restored, stored
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RUN_FILE, RunFolder
from rollouts.util.masking import masked

CARRIED, RETRAINED, NEW, LOST = "carried over", "trained again", "new", "not carried over"


def _profiles(content: dict[str, list[list[int]]]) -> dict[str, Profile]:
    return {name: Profile(list(behaviour), colour) for name, (behaviour, colour) in content.items()}


@dataclass
class Transfer:
    """What a run took from another, and what has become of that."""

    env: str = key("env")
    """The title of the other run's environment, with secrets and paths masked."""
    env_steps: int = key("env_steps")
    objects: str = key("objects")
    """The identity of the other run's objects."""
    edges: dict[str, str] = key("edges")
    """The identity of each edge that was copied, by its name, the lowest first."""
    profiles: dict[str, Profile] = key("profiles", read=_profiles)
    """How each object behaved in the other run's random play, by its name."""
    looks: dict[str, list[str]] | None = key("looks", None)
    """The old and the new appearance of each object whose appearance differs. None until they are
    compared."""
    rates: dict[str, list[float]] | None = key("rates", None)
    """The success rate of each tried edge, in the other run and in this one. None until the
    trials."""

    @classmethod
    def read(cls, folder: RunFolder) -> "Transfer | None":
        if not folder.transfer.exists():
            return None
        content = read_json(folder.transfer)
        with blaming(folder.transfer):
            return restored(cls, content)

    def save(self, folder: RunFolder) -> None:
        write_json(folder.transfer, stored(self))

    def carries(self, edge: Edge) -> bool:
        return edge.record.identity in self.edges.values()

    def fates(self, fresh: list[Edge]) -> dict[str, str]:
        """What has become of each of the other run's edges, and where each of this run's came
        from."""
        fates = dict.fromkeys(self.edges, LOST)
        for edge in fresh:
            again = RETRAINED if edge.name in self.edges else NEW
            fates[edge.name] = CARRIED if self.carries(edge) else again
        return fates


@contextmanager
def starting(request: RunRequest) -> Iterator[RunRequest]:
    """`start_from_run`, for the length of a command: a refusal before any step undoes it.

    The request that it gives has the other run's environment, which decides the default folder.
    """
    if not request.from_run:
        yield request
        return
    request = replace(request, env=request.env or RunFolder.open(request.from_run).env.env_id)
    with new_run(request.path, lambda: start_from_run(request)):
        yield request


def start_from_run(request: RunRequest) -> None:
    """Make the run folder that `--from-run` asks for, unless that was done. It takes no step."""
    assert request.from_run
    check_request(request)
    source = OptionChain.load(RunFolder.open(request.from_run).path)
    if is_within(request.path, source.folder.path):
        raise UsageError(
            f"--from-run starts a new run, so give a --run-dir outside {request.path}."
        )
    with locked(request.path):
        if not (request.path / RUN_FILE).exists():
            _copy(source, request)
        elif not _came_from(RunFolder.open(request.path), source):
            raise UsageError(
                f"{request.path} holds a run that was not started from {request.from_run} as that "
                "is now. Choose another --run-dir, or leave out --from-run to go on with it."
            )


def _came_from(folder: RunFolder, source: OptionChain) -> bool:
    if not (transfer := Transfer.read(folder)):
        return False
    if folder.origin:
        return folder.origin == run_digest(source.folder)
    # Before version 5 of run.json, the transfer is all that is known of the source.
    identities = {source.edge(name).record.identity for name in source.edges}
    return (
        transfer.env == source.folder.env.title
        and transfer.env_steps == StepLedger(source.folder.ledger).spent
        and transfer.objects == source.objects.identity
        and set(transfer.edges.values()) <= identities
    )


def _copy(source: OptionChain, request: RunRequest) -> None:
    """Copy a run's objects and edges. The new run exists once its last file does, and until then
    this begins again."""
    old = source.folder
    if request.names and request.names != old.names[: len(request.names)]:
        raise UsageError("--from-run keeps that run's names. Leave out --names.")
    env, configuration = request.carried_environment(old), Configuration.of(request, old)
    folder = RunFolder(request.path, env, old.spaces, old.names, request.seed, run_digest(old))
    if not folder.transfer.exists() and any(folder.path.glob("[!.]*")):
        raise UsageError(f"{folder.path} is not empty, and no run. Choose another --run-dir.")
    edges = [source.edge(name) for name in source.edges]
    edges = [edge for edge in edges if not isinstance(edge, Agent) or edge is edges[-1]]
    say(f"Starting from the objects and the {len(edges)} edges of {old.path}.")
    identities = {edge.name: edge.record.identity for edge in edges}
    steps, profiles = StepLedger(old.ledger).spent, _behaviour(source.objects, old)
    title = masked(old.env.title)
    Transfer(title, steps, source.objects.identity, identities, profiles).save(folder)
    shutil.rmtree(folder.edges, ignore_errors=True)
    source.objects.save(folder.objects)
    for name in identities:
        edge = load_edge(old.edge(name))
        edge.record = replace(edge.record, seed=request.seed, env_steps=0, max_steps=0, race=())
        save_edge(edge, folder.edge(name))
        if old.rewards(name).exists():
            shutil.copyfile(old.rewards(name), folder.rewards(name))
    configuration.save(folder)
    folder.save()


def _behaviour(objects: Objects, folder: RunFolder) -> dict[str, Profile]:
    """How each of a run's objects behaved in the random play that the run began with."""
    if objects.supply:
        return {}
    rollouts = saved_rollouts(folder)
    if not rollouts:
        raise UsageError(
            f"{folder.rollouts} holds no steps, from which to learn how its objects behave."
        )
    steps = np.arange(min(len(rollouts), objects.settings[Budget].first_random_steps))
    catalogue = objects.catalogue_for(rollouts, steps)
    objects.catalogue = catalogue  # format 1 has none, and new looks need its background
    tracks = objects.tracker(objects.singles).follow(rollouts, 0, rollouts.frames_at(steps))
    known, profiles = catalogue.classes, {}
    for name in objects.singles:
        appearance = objects.sizes[name], known[name].colour if name in known else (0, 0, 0)
        size = folder.spaces.frame_shape[:2]
        profiles[name] = Profile.of_path(tracks.path(name), tracks.starts, *appearance, size)
    found = survey(rollouts, steps, objects.settings, catalogue.segmenter, catalogue.classifier)
    profiles |= {n: Profile.of_class(found, known[n].labels) for n in objects.classes if n in known}
    return {name: profile for name, profile in profiles.items() if profile}

"""Finding a command's run of several agents, and making a new one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from optionchain.run.importing import Import
from optionchain.run.locking import locked
from optionchain.run.request import RunRequest
from optionchain.run.run import check_request
from optionchain.run.transfer import start_from_run
from rollouts.envs.environments import Spaces, agents_of, make_env
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder, file_name
from rollouts.storage.files import read_json, write_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.recorder import Recorder
from rollouts.storage.run_folder import AGENTS, RUN_FILE, RunFolder


def agents_folder(request: RunRequest) -> AgentsFolder | None:
    """The one that a training command means, made or not. None for a game of one player."""
    source = AgentsFolder.find(request.from_run)
    path = replace(request, env=request.env or source.env.env_id).path if source else request.path
    if (path / RUN_FILE).exists():
        return AgentsFolder.find(path)
    if request.from_run:
        return replace(source, path=path) if source else None
    if not (agents := agents_of(request.named_environment)):
        return None
    return AgentsFolder(path, replace(request, record_rollouts=None).environment(None), agents)


def own_request(request: RunRequest, folder: AgentsFolder, agent: str) -> RunRequest:
    """Of a folder that is given for all agents, each has the subfolder of its name."""
    source, rollouts, board = request.from_run, request.record_rollouts, request.tensorboard
    return replace(
        request,
        run_dir=folder.path_of(agent),
        from_run=source and source / AGENTS / file_name(agent),
        record_rollouts=rollouts and rollouts / file_name(agent),
        tensorboard=board and board / file_name(agent),
    )


@contextmanager
def opened(folder: AgentsFolder, request: RunRequest) -> Iterator[None]:
    """Lock it, and make it if it is new. A refusal before any step leaves all as it was."""
    check_request(request)
    with locked(folder.path):
        is_new = not (folder.path / RUN_FILE).exists()
        if is_new and (folder.ledger.exists() or any(folder.path.glob(f"{AGENTS}/*/rollouts"))):
            raise UsageError(
                f"{folder.path} holds steps, but is no run: it has no {RUN_FILE}. Choose another "
                "--run-dir."
            )
        had_agents = (folder.path / AGENTS).exists()
        spent = StepLedger(folder.ledger).spent
        interrupted = read_json(folder.pending) if folder.pending.exists() else None
        try:
            _make(folder, request, is_new)
            yield
        except UsageError:
            folder.pending.unlink(missing_ok=True)
            if interrupted and StepLedger(folder.ledger).spent == spent:
                write_json(folder.pending, interrupted)
            if is_new and not had_agents and not folder.ledger.exists():
                (folder.path / RUN_FILE).unlink(missing_ok=True)
                shutil.rmtree(folder.path / AGENTS, ignore_errors=True)
            raise


def _make(folder: AgentsFolder, request: RunRequest, is_new: bool) -> None:
    """The run exists once its own file does, and until then this begins again."""
    for agent in folder.agents:
        own = start_from_run(own_request(request, folder, agent))
        if is_new and not request.from_run:
            with make_env(env := replace(folder.env, agent=agent)) as made:
                RunFolder(own.path, env, Spaces.of(made), request.role_names, request.seed).save()
        own.required_run()
    if is_new:
        replace(folder, env=replace(folder.of(folder.agents[0]).env, agent=None)).save()


class Imports:
    """Each agent's `--record-rollouts`. They are of the same steps, which are charged once."""

    def __init__(self, folder: AgentsFolder, request: RunRequest) -> None:
        self._ledger, self._owns = folder.ledger, [folder.of(agent) for agent in folder.agents]
        requests = (own_request(request, folder, agent) for agent in folder.agents)
        self._imports = list(map(Import.of, requests, self._owns))
        owed = [one.owed if one else 0 for one in self._imports]
        self.owed = max(owed) if all(owed) else 0  # or they were charged before an interruption

    def copy(self, cap: int) -> None:
        ledger = StepLedger(self._ledger)
        ledger.cap = cap
        ledger.charge(self.owed)
        ledger.settle()
        for own, imported in zip(self._owns, self._imports, strict=True):
            if imported:
                imported.copy_into(Recorder(own.rollouts, own.env.env_id, own.spaces))

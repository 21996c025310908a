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
    """Find the run of several agents that a training command means, which may not exist yet.

    Returns None for a game of one player.
    """
    source = AgentsFolder.find(request.from_run)
    path = replace(request, env=request.env or source.env.env_id).path if source else request.path
    if (path / RUN_FILE).exists():
        return AgentsFolder.find(path)
    if request.from_run:
        return replace(source, path=path) if source else None
    if not (agents := agents_of(request.named_environment)):
        return None
    return AgentsFolder(path, replace(request, record_rollouts=None).environment(None), agents)


def agent_request(request: RunRequest, folder: AgentsFolder, agent: str) -> RunRequest:
    """Narrow a request to one agent: each folder becomes the subfolder of that agent's name."""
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
    """Lock the run, and make it if it is new. A refusal before any step undoes all changes."""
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
    """Make each agent's folder. `run.json` is written last, so an interruption redoes this."""
    for agent in folder.agents:
        single = agent_request(request, folder, agent)
        if request.from_run:
            start_from_run(single)
        elif is_new:
            with make_env(env := replace(folder.env, agent=agent)) as made:
                spaces = Spaces.of(made)
            RunFolder(single.path, env, spaces, request.role_names, request.seed).save()
        single.required_run()
    if is_new:
        replace(folder, env=replace(folder.of(folder.agents[0]).env, agent=None)).save()


class Imports:
    """Each agent's `--record-rollouts`. All show the same steps, which are charged once."""

    def __init__(self, folder: AgentsFolder, request: RunRequest) -> None:
        self._ledger = folder.ledger
        self._folders = [folder.of(agent) for agent in folder.agents]
        requests = (agent_request(request, folder, agent) for agent in folder.agents)
        self._imports = list(map(Import.of, requests, self._folders))
        owed = [one.owed if one else 0 for one in self._imports]
        self.owed = max(owed) if all(owed) else 0  # or they were charged before an interruption

    def copy(self, cap: int) -> None:
        ledger = StepLedger(self._ledger)
        ledger.cap = cap
        ledger.charge(self.owed)
        ledger.settle()
        for folder, imported in zip(self._folders, self._imports, strict=True):
            if imported:
                imported.copy_into(Recorder(folder.rollouts, folder.env.env_id, folder.spaces))

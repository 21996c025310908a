"""Running a command that is written for one player on a game of several agents."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from optionchain.agents.folders import Imports, agent_request, agents_folder, opened
from optionchain.agents.joint import joint_config, train_jointly
from optionchain.agents.turns import Turns
from optionchain.commands.results import ByAgent, TrainingResult
from optionchain.defaults import DISCOVERY_STEPS
from optionchain.discovery.plan import discovery_plans, edge_flags
from optionchain.flags import Flags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.settings import AgentSettings
from options.edge import Agent
from options.record import EdgeConfig
from options.storage import load_edge
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder, file_name

F = TypeVar("F", bound=Flags)
R = TypeVar("R", bound=ByAgent)


def by_agent(results: Mapping[str, R], **whole: Any) -> R:
    """Join the agents' results: the first one, with all in `agents` and the fields in `whole`."""
    return replace(next(iter(results.values())), agents=dict(results), **whole)


def for_agents(
    several: Callable[[Callable[[F], R], AgentsFolder, F], R], trains: bool = False
) -> Callable[[Callable[[F], R]], Callable[[F], R]]:
    """Decorate a command so that, on a run of several agents, `several(command, folder, flags)`
    is called in its place. A command that `trains` may be about to make that run."""

    def decorate(command: Callable[[F], R]) -> Callable[[F], R]:
        @wraps(command)
        def dispatch(flags: F) -> R:
            request = RunRequest.of(vars(flags))
            folder = agents_folder(request) if trains else AgentsFolder.find(request.path)
            return several(command, folder, flags) if folder else command(flags)

        return dispatch

    return decorate


def _paths_of_agent(flags: Flags, folder: AgentsFolder, agent: str) -> dict[str, Any]:
    """Give the agent's subfolder for each flag that names a folder, and add the agent's name to
    that of each file to be written."""
    request = agent_request(RunRequest.of(vars(flags)), folder, agent)
    folders = ("run_dir", "from_run", "record_rollouts", "tensorboard")
    paths = {name: getattr(request, name) for name in folders if hasattr(flags, name)}
    for name in ("out", "video", "csv"):
        if given := getattr(flags, name, None):
            path = Path(given)
            if not path.name or folder.owns(path):
                raise UsageError(f"--{name} {path} is a name that the run needs. Choose another.")
            paths[name] = path.with_stem(f"{path.stem}-{file_name(agent)}")
    return paths


def for_agent(
    command: Callable[[F], R], folder: AgentsFolder, flags: F, agent: str, **changes: Any
) -> R:
    """Run a command on one agent's folder, with any `changes` to its flags."""
    flags = replace(flags, **_paths_of_agent(flags, folder, agent) | changes)
    try:
        return command(flags)
    except UsageError as error:
        raise UsageError(f"For the agent {agent}: {error}") from None


def one_by_one(command: Callable[[F], R], folder: AgentsFolder, flags: F) -> R:
    """Run a command that takes no step on each agent's folder."""
    return by_agent({a: for_agent(command, folder, flags, a) for a in folder.agents})


def in_turn(command: Callable[[F], R], folder: AgentsFolder, flags: F) -> R:
    """Train each agent for one turn. A turn that ended before an interruption gets no steps."""
    request, started = RunRequest.of(vars(flags)), time.perf_counter()
    results = {}
    with opened(folder, request):
        turns = _turns(command, folder, flags, request.max_steps)
        if config := joint_config(folder, vars(flags)):
            compared = train_jointly(folder, request, turns, vars(flags), config)
            return _concluded(_saved(folder, compared), folder, turns, started)
        for turn, cap in enumerate(turns.caps([1] * len(folder.agents))):
            agent = folder.agents[turn]
            if turn < turns.finished:
                cap = min(cap, turns.spent)
            results[agent] = _take_turn(command, folder, flags, agent, cap)
        return _concluded(results, folder, turns, started)


def in_rounds(command: Callable[[F], R], folder: AgentsFolder, flags: F) -> R:
    """Run `discover_chain` in rounds of turns, so that the agents meet as they improve."""
    request, started = RunRequest.of(vars(flags)), time.perf_counter()
    compared: dict[str, Any] = {}
    with opened(folder, request):
        turns = _turns(command, folder, flags, request.max_steps or DISCOVERY_STEPS)
        if not turns.resumed and _is_complete(folder, turns.cap):
            say("The chains are complete for this budget. Raise --max-steps to go on.")
        elif config := joint_config(folder, vars(flags)):
            compared = train_jointly(folder, request, turns, vars(flags), config)
        else:
            settings = Configuration.of(request, folder.of(folder.agents[0])).settings
            steps = turns.cap - turns.began_at
            order = folder.agents * settings[AgentSettings].rounds_for(steps, len(folder.agents))
            for turn, cap in enumerate(turns.caps([1] * len(order))):
                if turn >= turns.finished:
                    result: Any = _take_turn(command, folder, flags, order[turn], cap)
                    compared[order[turn]] = result.comparison
        return _concluded(_saved(folder, compared), folder, turns, started)


def _turns(
    command: Callable[[F], R], folder: AgentsFolder, flags: F, max_steps: int | None
) -> Turns:
    """Check the settings and the learner, plan the turns, and copy in any given rollouts."""
    request, given = RunRequest.of(vars(flags)), edge_flags(vars(flags))
    configuration = Configuration.of(request, folder.of(folder.agents[0]))
    learner = EdgeConfig(given.get("optimizer_form"), reward_form=given.get("reward_form"))
    discovery_plans(configuration.objectives, learner)
    choices = [getattr(flags, name, None) for name in ("train_edge", "no_options", "load_weights")]
    imports = Imports(folder, request)
    job = f"{command.__name__} {choices} {sorted(given.items())}"
    turns = Turns(folder, job, max_steps, imports.owed)
    imports.copy(turns.cap)
    return turns


def _take_turn(
    command: Callable[[F], R], folder: AgentsFolder, flags: F, agent: str, cap: int
) -> R:
    say(f"The turn of {agent}, up to step {cap:,}.")
    return for_agent(command, folder, flags, agent, max_steps=cap)


def _is_complete(folder: AgentsFolder, cap: int) -> bool:
    """Whether the last agent's edge into `Reward` was trained with that budget."""
    last = folder.of(folder.agents[-1])
    edges = (load_edge(last.edge(name)) for name in last.saved_edges())
    is_spent = any(isinstance(edge, Agent) and edge.record.max_steps >= cap for edge in edges)
    return is_spent and not any(result.stale_edges for result in _saved(folder, {}).values())


def _saved(folder: AgentsFolder, comparisons: Mapping[str, Any]) -> dict[str, Any]:
    """Each agent's result as its folder has it, with its `comparison` from this command."""
    return {
        agent: replace(TrainingResult.read(folder.of(agent)), comparison=comparisons.get(agent))
        for agent in folder.agents
    }


def _concluded(
    results: Mapping[str, Any], folder: AgentsFolder, turns: Turns, started: float
) -> Any:
    """Join the agents' results, each with the steps and the time of the whole command."""
    totals = {"env_steps": turns.spent, "seconds": round(time.perf_counter() - started, 1)}
    results = {agent: replace(result, **totals) for agent, result in results.items()}
    return by_agent(results, run_dir=str(folder.path))

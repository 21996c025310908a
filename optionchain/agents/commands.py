"""Decorators that give a command for one player its meaning on a game of several agents."""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from optionchain.agents.folders import Imports, agents_folder, opened, own_request
from optionchain.agents.joint import joint_config, train_jointly
from optionchain.agents.turns import Turns
from optionchain.commands.results import ByAgent, TrainingResult
from optionchain.defaults import DISCOVERY_STEPS
from optionchain.discovery.plan import discovery_plans, edge_flags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.settings import AgentSettings
from options.edge import Agent
from options.record import EdgeConfig
from options.storage import load_edge
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder, file_name

P = ParamSpec("P")
R = TypeVar("R", bound=ByAgent)
Keywords = dict[str, Any]


def by_agent(results: Mapping[str, R], **whole: Any) -> R:
    """The first agent's result, with all of them in `agents`, and what holds for the `whole`."""
    return replace(next(iter(results.values())), agents=dict(results), **whole)


def for_agents(
    several: Callable[[Callable[..., Any], AgentsFolder, Keywords], Any], trains: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """On a run of several agents, `several` is called in the command's place, and is given it."""

    def decorate(command: Callable[P, R]) -> Callable[P, R]:
        @wraps(command)
        def dispatch(*args: P.args, **kwargs: P.kwargs) -> R:
            bound = inspect.signature(command).bind(*args, **kwargs)
            bound.apply_defaults()
            request = RunRequest.of(bound.arguments)
            folder = agents_folder(request) if trains else AgentsFolder.find(request.path)
            if not folder:
                return command(*args, **kwargs)
            return several(command, folder, dict(bound.arguments))

        return dispatch

    return decorate


def own_keywords(keywords: Keywords, folder: AgentsFolder, agent: str) -> Keywords:
    """With the agent's own folders, and its name in that of each file to be written."""
    request = own_request(RunRequest.of(keywords), folder, agent)
    folders = ("run_dir", "from_run", "record_rollouts", "tensorboard")
    own = {flag: getattr(request, flag) for flag in folders if flag in keywords}
    for flag in ("out", "video", "csv"):
        if keywords.get(flag):
            if not (path := Path(keywords[flag])).name or folder.owns(path):
                raise UsageError(f"--{flag} {path} is a name that the run needs. Choose another.")
            own[flag] = path.with_stem(f"{path.stem}-{file_name(agent)}")
    return keywords | own


def for_agent(
    command: Callable[..., R], folder: AgentsFolder, keywords: Keywords, agent: str, **changes: Any
) -> R:
    own = own_keywords(keywords, folder, agent) | changes
    try:
        return command(**own)
    except UsageError as error:
        raise UsageError(f"For the agent {agent}: {error}") from None


def one_by_one(command: Callable[..., R], folder: AgentsFolder, keywords: Keywords) -> R:
    """For a command that takes no step."""
    return by_agent({a: for_agent(command, folder, keywords, a) for a in folder.agents})


def in_turn(command: Callable[..., R], folder: AgentsFolder, keywords: Keywords) -> R:
    """Each agent has one turn. One that was over before an interruption gets no more steps."""
    request, started, results = RunRequest.of(keywords), time.perf_counter(), {}
    with opened(folder, request):
        turns = _turns(command, folder, keywords, request.max_steps)
        if config := joint_config(folder, keywords):
            compared = train_jointly(folder, request, turns, keywords, config)
            return _concluded(_saved(folder, compared), folder, turns, started)
        for turn, cap in enumerate(turns.caps([1] * len(folder.agents))):
            agent, cap = (
                folder.agents[turn],
                min(cap, turns.spent) if turn < turns.finished else cap,
            )
            results[agent] = _take_turn(command, folder, keywords, agent, cap)
        return _concluded(results, folder, turns, started)


def in_rounds(command: Callable[..., R], folder: AgentsFolder, keywords: Keywords) -> R:
    """For `discover_chain`: independent learners, which meet each other as they improve."""
    request, started = RunRequest.of(keywords), time.perf_counter()
    compared: dict[str, Any] = {}
    with opened(folder, request):
        turns = _turns(command, folder, keywords, request.max_steps or DISCOVERY_STEPS)
        if not turns.resumed and _is_complete(folder, turns.cap):
            say("The chains are complete for this budget. Raise --max-steps to go on.")
        elif config := joint_config(folder, keywords):
            compared = train_jointly(folder, request, turns, keywords, config)
        else:
            own = Configuration.of(request, folder.of(folder.agents[0])).settings[AgentSettings]
            order = folder.agents * own.rounds_for(turns.cap - turns.began_at, len(folder.agents))
            for turn, cap in enumerate(turns.caps([1] * len(order))):
                if turn >= turns.finished:
                    result: Any = _take_turn(command, folder, keywords, order[turn], cap)
                    compared[order[turn]] = result.comparison
        return _concluded(_saved(folder, compared), folder, turns, started)


def _turns(
    command: Callable[..., Any], folder: AgentsFolder, keywords: Keywords, max_steps: int | None
) -> Turns:
    """What is wrong with the settings and the learner is refused first."""
    request, given = RunRequest.of(keywords), edge_flags(keywords)
    configuration = Configuration.of(request, folder.of(folder.agents[0]))
    learner = EdgeConfig(given.get("optimizer_form"), reward_form=given.get("reward_form"))
    discovery_plans(configuration.objectives, learner)
    flags = (keywords.get(flag) for flag in ("train_edge", "no_options", "load_weights"))
    imports = Imports(folder, request)
    job = f"{command.__name__} {[*flags]} {sorted(given.items())}"
    turns = Turns(folder, job, max_steps, imports.owed)
    imports.copy(turns.cap)
    return turns


def _take_turn(
    command: Callable[..., R], folder: AgentsFolder, keywords: Keywords, agent: str, cap: int
) -> R:
    say(f"The turn of {agent}, up to step {cap:,}.")
    return for_agent(command, folder, keywords, agent, max_steps=cap)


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
    totals = {"env_steps": turns.spent, "seconds": round(time.perf_counter() - started, 1)}
    results = {agent: replace(result, **totals) for agent, result in results.items()}
    return by_agent(results, run_dir=str(folder.path))

"""Training with a `JointLearner`: each agent's lower edges in turn, and then all tops at once."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from optionchain.agents.contests import contested_jointly
from optionchain.agents.folders import agent_request
from optionchain.agents.turns import Turns
from optionchain.discovery import build
from optionchain.discovery.carrying import take_over, try_carried_edges
from optionchain.discovery.comparison import Comparison, EarlierChains
from optionchain.discovery.contest import NO_EDGE, WHOLE_CHAIN, contested
from optionchain.discovery.finding import perceive
from optionchain.discovery.loop import Loop
from optionchain.discovery.names import EdgeNames, is_cut_off
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.plan import EdgePlan, carried_over, edge_flags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, open_run
from optionchain.run.settings import AgentSettings
from options import Hypothesis, learning_algorithms
from options.agent.objective import agent_on
from options.edge import Agent, Edge, EventEdge, topmost
from options.learners.joint.base import JointLearner
from options.record import EdgeConfig
from options.storage import fresh_edges, load_objects, saved_edge
from options.training.task import EdgeTask
from rollouts.edges import ACTION, REWARD, edge_name, get_edge
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.util.plugins import canonical, look_up


def joint_config(folder: AgentsFolder, keywords: Mapping[str, Any]) -> EdgeConfig | None:
    """The flags for the edges into `Reward`, if a command is to train those by a joint learner."""
    given, name = edge_flags(keywords), _named_edge(folder, keywords)
    if "optimizer_form" not in keywords or ("train_edge" in keywords and not name):
        return None
    old = saved_edge(folder.of(folder.agents[0]), name) if name else None
    config = carried_over(old, given)
    if not name:  # there, it is for the edges below
        config = replace(config, reward_form=None)
    if not config.optimizer_form:
        return None
    learner = look_up("optimizer form", canonical(config.optimizer_form), learning_algorithms)
    return config if issubclass(learner, JointLearner) else None


def train_jointly(
    folder: AgentsFolder,
    request: RunRequest,
    turns: Turns,
    keywords: Mapping[str, Any],
    config: EdgeConfig,
) -> dict[str, dict[str, Any]]:
    """Train every agent's edge into `Reward` at once, after discovery has found the edges below.

    Returns how the new edges did beside any old ones, by agent.
    """
    comparisons: dict[str, Comparison] = {}
    name, agents = _named_edge(folder, keywords), folder.agents
    tail = get_edge(name)[1][-1] if name else ACTION if keywords.get("no_options") else None
    first = agent_request(request, folder, agents[0])
    configuration, known = Configuration.of(request, folder.of(agents[0])), EdgeNames.of(first)
    (plan,) = known.plans(edge_name(REWARD, [ACTION]), config)
    lower = EdgeConfig(reward_form=None if name else edge_flags(keywords).get("reward_form"))
    share = configuration.settings[AgentSettings].lower_share
    for turn, cap in enumerate(turns.caps([*[share / len(agents)] * len(agents), 1 - share])):
        if turn == len(agents):
            with open_run(replace(first, max_steps=cap), f"jointly {name} {plan.config}") as run:
                for other in run.others:
                    other.request = agent_request(request, folder, str(other.folder.env.agent))
                comparisons = _replace_tops(folder, run, plan, name, tail, keywords)
        elif turn >= turns.finished:
            say(f"The turn of {agents[turn]}, up to step {cap:,}.")
            turn_request = replace(agent_request(request, folder, agents[turn]), max_steps=cap)
            with open_run(turn_request, "discover the lower edges") as run:
                _discover_below(run, tail, lower)
    return {agent: comparison.to_json() for agent, comparison in comparisons.items()}


def _named_edge(folder: AgentsFolder, keywords: Mapping[str, Any]) -> str | None:
    """The edge into `Reward` that a command names, if any. Supplied objects have no names before
    the first step, so until then any tail may be right."""
    edge, first = keywords.get("train_edge"), folder.of(folder.agents[0])
    if not edge:
        return None
    if first.env.objects and not first.objects.exists():
        name = None if is_cut_off(edge) else edge_name(*get_edge(edge))
    else:
        request = agent_request(RunRequest.of(keywords), folder, folder.agents[0])
        name = EdgeNames.of(request).resolve(edge)
    return name if name and get_edge(name)[0] == REWARD else None


def _discover_below(run: Run, tail: str | None, config: EdgeConfig) -> None:
    run.begin_discovery()
    perception = take_over(run)
    with contested(run, NO_EDGE) as contest:
        perception = try_carried_edges(run, perception)
        perception = perception or perceive(run, roles=0, hope_for_contact=True)
        heads = [edge.head for edge in fresh_edges(run.folder, perception.objects).values()]
        if tail not in (ACTION, *heads):
            Loop(run, perception, contest).grow(OpenSearch(run, perception, config))


def _replace_tops(
    folder: AgentsFolder,
    first: Run,
    plan: EdgePlan,
    name: str | None,
    tail: str | None,
    keywords: Mapping[str, Any],
) -> dict[str, Comparison]:
    """Train the edges into `Reward`. Unless their learner is another one, and named for the edge
    `name`, they must beat the old ones."""
    runs = {str(run.folder.env.agent): run for run in (first, *first.others)}
    load_weights, earlier = keywords.get("load_weights", False), EarlierChains(first)
    if (
        name
        and keywords["optimizer_form"]
        and not load_weights
        and earlier.had_other_learner(name, [plan])
    ):
        _train_tops(runs, plan, tail, load_weights)
        comparison = earlier.compare(name)
        return {str(first.folder.env.agent): comparison} if comparison else {}
    with contested_jointly(folder, runs, name or WHOLE_CHAIN, load_weights) as comparisons:
        _train_tops(runs, plan, tail, load_weights)
    return comparisons


def _train_tops(runs: dict[str, Run], plan: EdgePlan, tail: str | None, load_weights: bool) -> None:
    first, learner = next(iter(runs.values())), plan.learner
    assert isinstance(learner, JointLearner)
    made = {agent: _made_edges(run, plan, tail) for agent, run in runs.items()}
    least = learner.min_steps(first.configuration.settings)
    if first.ledger.cap - first.began_at < least:
        if not all(made.values()):
            raise UsageError(
                f"{plan.config.optimizer_form} needs {least:,} steps or more for the edges into "
                f"{REWARD}, and {first.ledger.remaining:,} are left. Raise --max-steps."
            )
        say(f"The edges into {REWARD} are trained, and the budget is spent.")
        return
    # Any that were saved before an interruption show that the learning was over.
    saved = [a for a in runs if any(e.record.env_steps > first.began_at for e in made[a])]
    with ExitStack() as stack:
        waiting = (agent for agent in runs if agent not in saved)
        tasks = {a: _open_task(stack, runs[a], plan, tail, load_weights) for a in waiting}
        if not saved:
            say(f"Training the edges into {REWARD} by {plan.config.optimizer_form}.")
            learner.learn_jointly(tasks, first.ledger.remaining)
        for task in tasks.values():
            task.use(task.edge.options or task.resumed)
            task.checkpoint(task.edge.trained_options)
    for agent, task in tasks.items():
        build.save(runs[agent], task, None)


def _made_edges(run: Run, plan: EdgePlan, tail: str | None) -> list[Edge]:
    """The run's fresh agents that were trained by this very plan, on that `tail`."""
    edges = fresh_edges(run.folder, load_objects(run.folder)).values()
    return [edge for edge in edges if plan.made(edge) and tail in (None, edge.tail)]


def _open_task(
    stack: ExitStack, run: Run, plan: EdgePlan, tail: str | None, load_weights: bool
) -> EdgeTask:
    perception = perceive(run, roles=0)
    ready = fresh_edges(run.folder, perception.objects)
    lower = [edge for edge in ready.values() if not isinstance(edge, Agent | EventEdge)]
    hypothesis = agent_on(lower)
    if tail:
        uses = topmost([edge for edge in lower if edge.head == tail])
        if tail != ACTION and not uses:
            raise UsageError(
                f"No edge {tail}->{REWARD} for {run.folder.env.agent}, since none into {tail} was "
                "found. Raise --max-steps, or name another edge."
            )
        hypothesis = Hypothesis(REWARD, (tail,), uses)
    run.begin_stage(hypothesis.name)
    rewards = build.find_rewards(perception, plan, hypothesis)
    edge = build.new_edge(run, perception, plan, hypothesis, rewards)
    old = ready.get(edge.name) if load_weights else None
    if load_weights and not (old and plan.made(old)):
        raise UsageError(f'--load-weights: "{edge.name}" was not trained so. Leave it out.')
    task = build.training_task(run, perception, edge, plan.config, old)
    return stack.enter_context(task)

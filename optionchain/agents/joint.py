"""Training with a `JointLearner`: each agent's lower edges in turn, and then all tops at once."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from optionchain.agents.folders import agent_request
from optionchain.agents.turns import Turns
from optionchain.discovery import build
from optionchain.discovery.comparison import Comparison
from optionchain.discovery.contest import WHOLE_CHAIN, Contest, Target
from optionchain.discovery.drafts import edges_of
from optionchain.discovery.finding import perceive
from optionchain.discovery.names import EdgeNames, is_cut_off
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.opening import training
from optionchain.discovery.plan import EdgePlan, carried_over, edge_flags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.others import play_beside, trained_chain
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, open_run
from optionchain.run.settings import AgentSettings
from options import Hypothesis, learning_algorithms
from options.agent.objective import agent_on
from options.edge import Agent, Edge, EventEdge, topmost
from options.learners.joint.base import JointLearner
from options.record import EdgeConfig
from options.storage import saved_edge
from options.training.task import EdgeTask
from rollouts.edges import ACTION, REWARD, edge_name, get_edge
from rollouts.envs.joint import JointGame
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
) -> dict[str, dict[str, Any] | None]:
    """Train every agent's edge into `Reward` at once, after discovery has found the edges below.

    Returns how the new edges did beside any old ones, by agent.
    """
    runs: dict[str, Run] = {}
    name, agents = _named_edge(folder, keywords), folder.agents
    tail = get_edge(name)[1][-1] if name else ACTION if keywords.get("no_options") else None
    first = agent_request(request, folder, agents[0])
    configuration, known = Configuration.of(request, folder.of(agents[0])), EdgeNames.of(first)
    (plan,) = known.plans(edge_name(REWARD, [ACTION]), config)
    lower = EdgeConfig(reward_form=None if name else edge_flags(keywords).get("reward_form"))
    learner = plan.config.optimizer_form if name and keywords["optimizer_form"] else None
    target = Target(name or WHOLE_CHAIN, learner, keywords.get("load_weights", False))
    share = configuration.settings[AgentSettings].lower_share
    for turn, cap in enumerate(turns.caps([*[share / len(agents)] * len(agents), 1 - share])):
        if turn == len(agents):
            with open_run(replace(first, max_steps=cap), f"jointly {name} {plan.config}") as run:
                runs = {str(one.folder.env.agent): one for one in (run, *run.others)}
                for agent, other in list(runs.items())[1:]:
                    other.request = agent_request(request, folder, agent)
                    other.others = [one for one in runs.values() if one is not other]
                _replace_tops(folder, runs, plan, tail, target)
        elif turn >= turns.finished:
            say(f"The turn of {agents[turn]}, up to step {cap:,}.")
            turn_request = replace(agent_request(request, folder, agents[turn]), max_steps=cap)
            with open_run(turn_request, "discover the lower edges") as run:
                _discover_below(run, tail, lower)
    return {agent: one.comparison for agent, one in runs.items()}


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
    with training(run, Target(), 0, {}, hope_for_contact=True) as (perception, loop):
        if tail not in (ACTION, *(edge.head for edge in edges_of(run.folder).values())):
            loop.grow(OpenSearch(run, perception, config))


def _replace_tops(
    folder: AgentsFolder, runs: dict[str, Run], plan: EdgePlan, tail: str | None, target: Target
) -> None:
    """Train the edges into `Reward` in a contest for each agent.

    Partners have learned to play together, so they are replaced together or not at all. The first
    of a team plays its match, beside its old and then its new partners, against the old opponents.
    """
    joint = JointGame({agent: run.game for agent, run in runs.items()})
    old = {agent: trained_chain(run.folder) for agent, run in runs.items()}
    names = {agent: _hypothesis(run, tail).name for agent, run in runs.items()}
    contests: dict[str, Contest] = {}
    leaders: dict[str, str] = {}
    for agent, run in runs.items():
        if contest := Contest.begin(run, target):
            contests[agent] = contest
            partners = (other for other in leaders.values() if not folder.are_opposed(other, agent))
            leaders[agent] = next(partners, agent)
            if leaders[agent] == agent:
                play_beside(joint, agent, old)
                contest.before_training(names[agent])
    _train_tops(runs, plan, tail, target.load_weights)
    comparisons: dict[str, Comparison] = {}
    for leader in reversed(dict.fromkeys(leaders.values())):  # each gives back the steps it held
        team = {a: trained_chain(runs[a].folder) for a in contests if leaders[a] == leader}
        play_beside(joint, leader, old | team)
        if comparison := contests[leader].judge():
            comparisons |= dict.fromkeys(team, comparison)
    for agent, contest in reversed(contests.items()):
        contest.conclude(comparisons.get(agent))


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
    edges = edges_of(run.folder).values()
    return [edge for edge in edges if plan.made(edge) and tail in (None, edge.tail)]


def _hypothesis(run: Run, tail: str | None) -> Hypothesis:
    """The agent on the edge into `tail`, or if that is None, on all of the run's lower edges."""
    lower = [e for e in edges_of(run.folder).values() if not isinstance(e, Agent | EventEdge)]
    if not tail:
        return agent_on(lower)
    uses = topmost([edge for edge in lower if edge.head == tail])
    if tail != ACTION and not uses:
        raise UsageError(
            f"No edge {tail}->{REWARD} for {run.folder.env.agent}, since none into {tail} was "
            "found. Raise --max-steps, or name another edge."
        )
    return Hypothesis(REWARD, (tail,), uses)


def _open_task(
    stack: ExitStack, run: Run, plan: EdgePlan, tail: str | None, load_weights: bool
) -> EdgeTask:
    perception, hypothesis = perceive(run, roles=0), _hypothesis(run, tail)
    run.begin_stage(hypothesis.name)
    rewards = build.find_rewards(perception, plan, hypothesis)
    edge = build.new_edge(run, perception, plan, hypothesis, rewards)
    old = edges_of(run.folder).get(edge.name) if load_weights else None
    if load_weights and not (old and plan.made(old)):
        raise UsageError(f'--load-weights: "{edge.name}" was not trained so. Leave it out.')
    task = build.training_task(run, perception, edge, plan.config, old)
    return stack.enter_context(task)

"""Training with a `JointLearner`: each agent's lower edges in turn, and then all tops at once."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from optionchain.agents.folders import own_request
from optionchain.agents.turns import Turns
from optionchain.discovery import build
from optionchain.discovery.carrying import take_over
from optionchain.discovery.finding import perceive
from optionchain.discovery.names import EdgeNames
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.plan import EdgePlan, carried_over, edge_flags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, open_run
from optionchain.run.settings import AgentSettings
from options import Hypothesis, learning_algorithms
from options.edge import topmost
from options.learners.joint.base import JointLearner
from options.record import EdgeConfig
from options.storage import fresh_edges, saved_edge
from options.training.task import EdgeTask
from rollouts.edges import ACTION, REWARD, edge_name, get_edge
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.util.plugins import canonical, look_up


def joint_config(folder: AgentsFolder, keywords: Mapping[str, Any]) -> EdgeConfig | None:
    """The flags for the edges into `Reward`, if a command is to train those by a joint learner."""
    if "train_edge" in keywords and REWARD not in (keywords["train_edge"] or ""):
        return None
    given, name = edge_flags(keywords), _named_edge(folder, keywords)
    if "optimizer_form" not in keywords or (name and get_edge(name)[0] != REWARD):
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
) -> None:
    """A named edge's tail is found by discovery, for any agent that has no edge into it."""
    name, agents = _named_edge(folder, keywords), folder.agents
    tail = get_edge(name)[1][-1] if name else ACTION if keywords.get("no_options") else None
    first = own_request(request, folder, agents[0])
    configuration, known = Configuration.of(request, folder.of(agents[0])), EdgeNames.of(first)
    (plan,) = known.plans(name or edge_name(REWARD, [ACTION]), config)
    lower = EdgeConfig(reward_form=None if name else edge_flags(keywords).get("reward_form"))
    share = configuration.settings[AgentSettings].lower_share
    for turn, cap in enumerate(turns.caps([*[share / len(agents)] * len(agents), 1 - share])):
        if turn == len(agents):
            with open_run(replace(first, max_steps=cap), f"jointly {name} {config}") as run:
                _train_tops(run, plan, tail, keywords.get("load_weights", False))
        elif turn >= turns.finished:
            say(f"The turn of {agents[turn]}, up to step {cap:,}.")
            own = replace(own_request(request, folder, agents[turn]), max_steps=cap)
            with open_run(own, "discover the lower edges") as run:
                _discover_below(run, tail, lower)


def _named_edge(folder: AgentsFolder, keywords: Mapping[str, Any]) -> str | None:
    """None for `discover_chain`."""
    if "train_edge" not in keywords:
        return None
    request = own_request(RunRequest.of(keywords), folder, folder.agents[0])
    return EdgeNames.of(request).resolve(keywords["train_edge"])


def _discover_below(run: Run, tail: str | None, config: EdgeConfig) -> None:
    run.budget = run.budget.for_discovery(run.ledger.cap)
    perception = take_over(run) or perceive(run, roles=0, hope_for_contact=True)
    heads = [edge.head for edge in fresh_edges(run.folder, perception.objects).values()]
    if tail not in (ACTION, *heads):
        OpenSearch(run, perception, config=config, with_top=False).grow()


def _train_tops(first: Run, plan: EdgePlan, tail: str | None, load_weights: bool) -> None:
    runs = {str(run.folder.env.agent): run for run in (first, *first.others)}
    if not first.ledger.remaining and not first.resumed:
        raise UsageError(f"No steps are left for the edges into {REWARD}. Raise --max-steps.")
    with ExitStack() as stack:
        tasks = {
            agent: _open_task(stack, run, plan, tail, load_weights) for agent, run in runs.items()
        }
        assert isinstance(plan.learner, JointLearner)
        say(f"Training the edges into {REWARD} by {plan.config.optimizer_form}.")
        plan.learner.learn_jointly(tasks, first.ledger.remaining)
    for agent, run in runs.items():
        build.save(run, tasks[agent], None)


def _open_task(
    stack: ExitStack, run: Run, plan: EdgePlan, tail: str | None, load_weights: bool
) -> EdgeTask:
    perception = perceive(run, roles=0)
    ready = fresh_edges(run.folder, perception.objects)
    lower = [edge for edge in ready.values() if not (edge.kind.final or edge.kind.shares_net)]
    hypothesis = next(iter(plan.kind.candidates(perception.objects, lower)))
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
    task = build.training_task(run, perception, edge, plan.config, old, load_weights)
    return stack.enter_context(task)[0]

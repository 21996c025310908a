"""The commands `get_reward` and `train_edge`, which work on one named edge."""

from dataclasses import replace
from typing import Any

from optionchain.agents.commands import for_agents, in_turn
from optionchain.commands.command import command
from optionchain.commands.results import RewardResult, TrainingResult
from optionchain.discovery import build
from optionchain.discovery.contest import Target
from optionchain.discovery.finding import perceive
from optionchain.discovery.named_search import NamedSearch
from optionchain.discovery.names import EdgeNames, is_cut_off
from optionchain.discovery.opening import training
from optionchain.discovery.plan import EdgePlan, carried_over, check_edge_flags, edge_flags
from optionchain.flags import GetRewardFlags, TrainEdgeFlags
from optionchain.run import checkpoints
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, open_run
from optionchain.run.transfer import starting
from options import OptionChain
from options.record import EdgeConfig
from options.storage import saved_edge
from rollouts.edges import REWARD, get_edge
from rollouts.errors import UsageError
from rollouts.storage.keys import stored
from rollouts.storage.run_folder import RunFolder


@command(GetRewardFlags)
@for_agents(in_turn, trains=True)
def get_reward(flags: GetRewardFlags) -> RewardResult:
    """Find an edge's modes and write its rewards. Options that are trained already keep theirs."""
    request, given = RunRequest.of(vars(flags)), edge_flags(vars(flags))
    with starting(request) as request:
        return _get_reward(_with_names(request, flags.train_edge, given), flags.train_edge, given)


def _get_reward(request: RunRequest, train_edge: str | None, given: dict[str, Any]) -> RewardResult:
    known = EdgeNames.of(request)
    name = known.resolve(train_edge)
    plans = known.plans(name, EdgeConfig(**given))
    if get_edge(name)[0] == REWARD:
        raise UsageError(f'The reward of "{name}" is the game\'s own: there is none to find.')
    with open_run(request, f"get-reward {name}") as run:
        with training(run, Target(), known.roles_needed(name), given) as (perception, loop):
            search = NamedSearch(run, perception, known)
            found = loop.find_named(search, name, plans, trains_below=False)
            rewards = build.find_rewards(perception, found.plan, found.hypothesis)
            build.write_rewards(run, name, found.evidence, rewards)
        return RewardResult(
            **vars(TrainingResult.of(run)),
            edge=name,
            evidence=stored(found.evidence),
            rewards=[reward.describe() for reward in rewards],
        )


@command(TrainEdgeFlags)
@for_agents(in_turn, trains=True)
def train_edge(flags: TrainEdgeFlags) -> TrainingResult:
    """Train an edge, after any below it that are missing or stale. A flag that is not given keeps
    the value that the edge was last trained with."""
    request, given = RunRequest.of(vars(flags)), edge_flags(vars(flags))
    with starting(request) as request:
        if flags.load_weights and not request.existing_run():
            raise UsageError("--load-weights: the edge has not been trained yet. Leave it out.")
        request = _with_names(request, flags.train_edge, given)
        return _train_edge(request, flags.train_edge, given, flags.load_weights)


def _train_edge(
    request: RunRequest, train_edge: str | None, given: dict[str, Any], load_weights: bool
) -> TrainingResult:
    known, folder = EdgeNames.of(request), request.existing_run()
    name = known.resolve(train_edge)
    plans = known.plans(name, carried_over(saved_edge(folder, name), given))
    if load_weights:
        plans = [_plan_to_go_on(folder, name, plans)]
    learner = plans[0].config.optimizer_form if "optimizer_form" in given else None
    with open_run(request, f"train-edge {name} {sorted(given.items())} {load_weights}") as run:
        target = Target(name, learner, load_weights)
        with training(run, target, known.roles_needed(name), given) as (perception, loop):
            search = NamedSearch(run, perception, known)
            old = search.ready.get(name)
            is_made = old and any(plan.made(old) for plan in plans)
            if old and is_made and run.resumed and old.record.env_steps > run.began_at:
                say(f"{name} was trained before the interruption.")
                checkpoints.finish(run.folder, name)
            elif is_made and not _can_learn(run, name, plans[0]):
                say(f"{name} is trained, and the budget is spent. Raise --max-steps to go on.")
            else:
                loop.train_named(search, name, plans, load_weights)
        return TrainingResult.of(run)


def _can_learn(run: Run, name: str, plan: EdgePlan) -> bool:
    """Whether an edge was begun, or the steps that are left would teach its learner anything."""
    steps, _ = plan.kind.allowance(run.budget).split(run.ledger.remaining)
    is_enough = steps >= plan.learner.min_steps(run.configuration.settings)
    return run.can_train(name, run.ledger.remaining if is_enough else 0)


def _with_names(request: RunRequest, edge: str | None, given: dict[str, Any]) -> RunRequest:
    """Find the names of a new run's supplied objects, without which no edge can be named.

    This takes the first random play from the command's budget, so the `given` edge flags are
    checked first. The request that is returned has that budget as its `max_steps`.
    """
    folder = request.existing_run()
    are_supplied = folder.env.objects if folder else request.objects
    if not are_supplied or (folder and folder.objects.exists()):
        return request
    kinds = Configuration.of(request, folder).objectives
    check_edge_flags(kinds, None if is_cut_off(edge) else edge, EdgeConfig(**given))
    with open_run(request, "find the supplied objects") as run:
        perceive(run, roles=0)
        return replace(request, max_steps=run.ledger.cap)


def _plan_to_go_on(folder: RunFolder | None, name: str, plans: list[EdgePlan]) -> EdgePlan:
    """Choose the plan for `--load-weights`, which needs the same learner and states as before."""
    if not folder or not folder.edge(name).exists():
        raise UsageError(f'--load-weights: "{name}" has not been trained yet. Leave it out.')
    old = OptionChain.load(folder.path).edge(name)
    plan = next((plan for plan in plans if type(plan.kind) is type(old.kind)), plans[0])
    had, wants = stored(old.record.config), stored(plan.config)
    for key in wants:
        if key not in ("behavior_policy", "hindsight") and (had[key] or 0) != (wants[key] or 0):
            raise UsageError(
                f'--load-weights: "{name}" was trained with --{key.replace("_", "-")} '
                f"{had[key]}, and not {wants[key]}. Leave out one of the two flags."
            )
    return plan

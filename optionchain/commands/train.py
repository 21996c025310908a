"""The commands that train. docs/commands.md describes their keywords, as flags."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from optionchain.agents.commands import for_agents, in_rounds, in_turn
from optionchain.commands.results import RewardResult, TrainingResult
from optionchain.defaults import DISCOVERY_STEPS
from optionchain.discovery import build
from optionchain.discovery.carrying import take_over, try_carried_edges
from optionchain.discovery.comparison import EarlierChains
from optionchain.discovery.contest import NO_EDGE, WHOLE_CHAIN, Contest, contested
from optionchain.discovery.finding import perceive
from optionchain.discovery.loop import Loop
from optionchain.discovery.named_search import NamedSearch
from optionchain.discovery.names import EdgeNames, is_cut_off
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import (
    EdgePlan,
    carried_over,
    check_edge_flags,
    discovery_plans,
    edge_flags,
)
from optionchain.discovery.verdicts import write_verdicts
from optionchain.run import checkpoints
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import (
    Keywords,
    Location,
    Part,
    RunRequest,
    SettingsGiven,
    command,
)
from optionchain.run.run import NotFound, Run, open_run
from optionchain.run.transfer import starting
from options import OptionChain
from options.edge import Edge
from options.record import EdgeConfig
from options.storage import saved_edge
from rollouts.edges import REWARD, get_edge
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keys import stored
from rollouts.storage.run_folder import RUN_FILE, Discovery, RunFolder


def _discover_in_rounds(
    discover: Callable[..., TrainingResult], whole: AgentsFolder, keywords: dict[str, Any]
) -> TrainingResult:
    """`in_rounds`, with the flags that the agents' runs remember."""
    folders = map(whole.of, whole.agents) if (whole.path / RUN_FILE).exists() else ()
    begun = next((folder for folder in folders if folder.discoveries), None)
    return in_rounds(discover, whole, keywords | stored(_discovery(RunRequest.of(keywords), begun)))


@command()
@for_agents(_discover_in_rounds, trains=True)
def discover_chain(
    *,
    run_dir: Location | None = None,
    env: Part | None = None,
    seed: int | None = None,
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    max_steps: int | None = DISCOVERY_STEPS,
    from_run: Location | None = None,
    record_rollouts: Location | None = None,
    net_params: Location | Mapping[str, Any] | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
    edge_kinds: Sequence[Part] = (),
    tensorboard: Location | None = None,
    no_options: bool = False,
    optimizer_form: Part | None = None,
    reward_form: Part | None = None,
) -> TrainingResult:
    """Find the objects and the edges, and train them all. A run that was begun goes on."""
    max_steps = DISCOVERY_STEPS if max_steps is None else max_steps
    with starting(RunRequest.of(locals())) as request:
        return _discover_chain(request)


def _discover_chain(request: RunRequest) -> TrainingResult:
    folder = request.existing_run()
    discovery = _discovery(request, folder)
    given, config = discovery.edge_flags, EdgeConfig(**discovery.edge_flags)
    plans = discovery_plans(Configuration.of(request, folder).objectives, config)
    job = "discover-chain --no-options" if discovery.no_options else "discover-chain"
    job += f" {sorted(given.items())}" if given else ""

    def replaces(edge: Edge) -> bool:
        """A learner that is named trains again what another made. A motion edge plays no game."""
        plan = plans.get(edge.kind.form)
        return bool(given and edge.uses and not (plan and plan.made(edge)))

    with open_run(request, job) as run:
        run.begin_discovery()
        perception = take_over(run)
        with contested(run, WHOLE_CHAIN, replaces) as contest:
            try:
                perception = _perceive(run, perception, 0, given, hope_for_contact=True)
            except NotFound as error:
                write_verdicts(run.folder, [], str(error))
            else:
                search = OpenSearch(run, perception, config, not discovery.no_options)
                Loop(run, perception, contest).discover(search)
        return TrainingResult.of(run, contest.comparison if contest else None)


def _discovery(request: RunRequest, folder: RunFolder | None) -> Discovery:
    """The flags that were given, and for the others those that the run remembers."""
    assert request.discovery
    return request.remembered_in(folder).discoveries[-1] if folder else request.discovery


@command()
@for_agents(in_turn, trains=True)
def train_focus(
    *,
    run_dir: Location | None = None,
    env: Part | None = None,
    seed: int | None = None,
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    max_steps: int | None = None,
    from_run: Location | None = None,
    record_rollouts: Location | None = None,
    net_params: Location | Mapping[str, Any] | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
) -> TrainingResult:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    with starting(RunRequest.of(locals())) as request, open_run(request, "train-focus") as run:
        perception = take_over(run)
        with contested(run, NO_EDGE) as contest:
            perception = _perceive(run, perception, 1, {})
            perception.review()
            has_role = run.folder.names[1] in perception.objects.names
            perception.find_grid(perception.grid_name(has_role))
        return TrainingResult.of(run, contest.comparison if contest else None)


@command()
@for_agents(in_turn, trains=True)
def get_reward(
    train_edge: str | None = None,
    *,
    run_dir: Location | None = None,
    env: Part | None = None,
    seed: int | None = None,
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    max_steps: int | None = None,
    from_run: Location | None = None,
    record_rollouts: Location | None = None,
    net_params: Location | Mapping[str, Any] | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
    edge_kinds: Sequence[Part] = (),
    reward_form: Part | None = None,
) -> RewardResult:
    """Find an edge's modes and write its rewards. Options that are trained already keep theirs."""
    request, given = RunRequest.of(locals()), edge_flags(locals())
    with starting(request) as request:
        return _get_reward(_with_names(request, train_edge, given), train_edge, given)


def _get_reward(request: RunRequest, train_edge: str | None, given: dict[str, Any]) -> RewardResult:
    known = EdgeNames.of(request)
    name = known.resolve(train_edge)
    plans = known.plans(name, EdgeConfig(**given))
    if get_edge(name)[0] == REWARD:
        raise UsageError(f'The reward of "{name}" is the game\'s own: there is none to find.')
    with open_run(request, f"get-reward {name}") as run:
        perception = take_over(run)
        with contested(run, NO_EDGE) as contest:
            perception = _perceive(run, perception, known.roles_needed(name), given)
            search, loop = NamedSearch(run, perception, known), Loop(run, perception, contest)
            found = loop.find_named(search, name, plans, trains_below=False)
            rewards = build.find_rewards(perception, found.plan, found.hypothesis)
            build.write_rewards(run, name, found.evidence, rewards)
        return RewardResult(
            **vars(TrainingResult.of(run, contest.comparison if contest else None)),
            edge=name,
            evidence=stored(found.evidence),
            rewards=[reward.describe() for reward in rewards],
        )


@command()
@for_agents(in_turn, trains=True)
def train_edge(
    train_edge: str | None = None,
    *,
    run_dir: Location | None = None,
    env: Part | None = None,
    seed: int | None = None,
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    max_steps: int | None = None,
    from_run: Location | None = None,
    record_rollouts: Location | None = None,
    net_params: Location | Mapping[str, Any] | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
    edge_kinds: Sequence[Part] = (),
    reward_form: Part | None = None,
    optimizer_form: Part | None = None,
    model_form: Part | None = None,
    behavior_policy: str | None = None,
    state_names: Sequence[str] | None = None,
    state_forms: Sequence[Part] | None = None,
    num_stack: int | None = None,
    normalize: str | bool | None = None,
    hindsight: bool | None = None,
    load_weights: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    tensorboard: Location | None = None,
) -> TrainingResult:
    """Train an edge, after any below it that are missing or stale. What is not given stays as the
    edge had it."""
    request, given = RunRequest.of(locals()), edge_flags(locals())
    with starting(request) as request:
        if load_weights and not request.existing_run():
            raise UsageError("--load-weights: the edge has not been trained yet. Leave it out.")
        return _train_edge(_with_names(request, train_edge, given), train_edge, given, load_weights)


def _train_edge(
    request: RunRequest, train_edge: str | None, given: dict[str, Any], load_weights: bool
) -> TrainingResult:
    known, folder = EdgeNames.of(request), request.existing_run()
    name = known.resolve(train_edge)
    plans = known.plans(name, carried_over(saved_edge(folder, name), given))
    if load_weights:
        plans = [_plan_to_go_on(folder, name, plans)]

    def train(run: Run, perception: Perception | None, contest: Contest | None) -> None:
        perception = _perceive(run, perception, known.roles_needed(name), given)
        search = NamedSearch(run, perception, known)
        old = search.ready.get(name)
        is_made = old and any(plan.made(old) for plan in plans)
        if old and is_made and run.resumed and old.record.env_steps > run.began_at:
            say(f"{name} was trained before the interruption.")
            checkpoints.finish(run.folder, name)
        elif is_made and not _can_learn(run, name, plans[0]):
            say(f"{name} is trained, and the budget is spent. Raise --max-steps to go on.")
        else:
            Loop(run, perception, contest).train_named(search, name, plans, load_weights)

    with open_run(request, f"train-edge {name} {sorted(given.items())} {load_weights}") as run:
        perception = take_over(run)
        names_learner = "optimizer_form" in given and not load_weights
        if names_learner and (earlier := EarlierChains(run)).had_other_learner(name, plans):
            train(run, perception, None)
            return TrainingResult.of(run, earlier.compare(name))
        with contested(run, name, lambda edge: edge.name == name, load_weights) as contest:
            train(run, perception, contest)
        return TrainingResult.of(run, contest.comparison if contest else None)


def _can_learn(run: Run, name: str, plan: EdgePlan) -> bool:
    """Whether an edge was begun, or the steps that are left would teach its learner anything."""
    steps, _ = plan.kind.allowance(run.budget).split(run.ledger.remaining)
    is_enough = steps >= plan.learner.min_steps(run.configuration.settings)
    return run.can_train(name, run.ledger.remaining if is_enough else 0)


def _with_names(request: RunRequest, edge: str | None, given: dict[str, Any]) -> RunRequest:
    """An edge can be named only once its objects have names. Those of `--objects` take the first
    random play, from the command's own budget, so the `given` edge flags are checked before it."""
    folder = request.existing_run()
    if not (folder.env.objects and not folder.objects.exists() if folder else request.objects):
        return request
    kinds = Configuration.of(request, folder).objectives
    check_edge_flags(kinds, None if is_cut_off(edge) else edge, EdgeConfig(**given))
    with open_run(request, "find the supplied objects") as run:
        perceive(run, roles=0)
        return replace(request, max_steps=run.ledger.cap)


def _perceive(
    run: Run,
    perception: Perception | None,
    roles: int,
    given: Mapping[str, Any],
    hope_for_contact: bool = False,
) -> Perception:
    """Give the run its objects, unless a `perception` has them, and try any carried edges.

    `given` are the `edge_flags`. A learner that is named is taken to be compared with others.
    """
    perception = try_carried_edges(run, perception)
    if not perception or not {*run.folder.names[:roles]} <= {*perception.objects.singles}:
        perception = perceive(run, roles, hope_for_contact)
    perception.is_fixed = "optimizer_form" in given
    return perception


def _plan_to_go_on(folder: RunFolder | None, name: str, plans: list[EdgePlan]) -> EdgePlan:
    """`--load-weights` needs a fresh edge that the same learner made, on the same states."""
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

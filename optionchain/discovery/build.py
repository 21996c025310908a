"""Training one edge, once its objects and the edges that it uses are there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from changepoint.interaction import Evidence
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan
from optionchain.run import checkpoints
from optionchain.run.board import Board
from optionchain.run.display import say
from optionchain.run.run import Run
from options import Hypothesis, MultiOption
from options.edge import Agent, Edge, EventEdge
from options.kind import EdgeKind, kind_of
from options.kinds import EventKind, kind_name
from options.play.executor import Executor, TrackedGame
from options.record import EdgeConfig, EdgeRecord
from options.state import EdgeState
from options.storage import VERSION, fresh_edges, save_edge, saved_edge
from options.training.curve import Curve, Point
from options.training.progress import Progress
from options.training.shared import SharedEdge
from options.training.task import EdgeTask
from rewards import Reward
from rewards.scale import RewardScale
from rewards.score_reward import ScoreReward
from rewards.table import reward_class, rewards_from_json, rewards_to_json
from rollouts.errors import TooLittleData, UsageError
from rollouts.storage.files import write_json
from rollouts.storage.stages import digest


def find_rewards(perception: Perception, plan: EdgePlan, hypothesis: Hypothesis) -> list[Reward]:
    """Find an edge's rewards, one for each option, in the play so far.

    A user's `--reward-form` is given the modes that its base class would have.
    """
    rewards: list[Reward] = [ScoreReward()]
    if isinstance(kind := plan.kind, EdgeKind):
        tracks, objects = perception.tracks(), perception.objects
        if perception.is_fixed and not isinstance(kind, EventKind):
            common = perception.common_tracks()
            if kind.evidence(common, objects, hypothesis).significant:
                tracks = common
        rewards = _as_saved(kind.find_rewards(tracks, objects, hypothesis), kind_name(kind))
    if plan.config.reward_form in (None, plan.kind.form):
        return rewards
    users_class = reward_class(str(plan.config.reward_form))
    return [users_class.from_json(reward.to_json()) for reward in rewards]


def _as_saved(rewards: object, kind: str) -> list[Reward]:
    """Return a kind's rewards as they will be read back from disk, so that a fault in saving them
    shows before any step."""
    given = rewards if isinstance(rewards, list | tuple) else []
    if not given or not all(isinstance(reward, Reward) for reward in given):
        raise UsageError(f'find_rewards of "{kind}" must give a list of rewards, not {rewards!r}.')
    try:
        saved = rewards_from_json(rewards_to_json(given))
    except TypeError as error:
        raise UsageError(
            f'The rewards of "{kind}" cannot be saved and read back: {error}. A reward\'s '
            "attributes must be its constructor's arguments, unless it has to_json and from_json."
        ) from None
    if (modes := [reward.mode for reward in saved]) != list(range(len(saved))):
        raise UsageError(f'Reward k of "{kind}" must have mode = k, but their modes are {modes}.')
    return saved


def open_task(
    run: Run,
    perception: Perception,
    edge: Edge,
    config: EdgeConfig,
    progress: Progress | None = None,
    checkpoint: Callable[[MultiOption | None], None] = lambda options: None,
    publish: Callable[[Point], None] = lambda point: None,
    resumed: MultiOption | None = None,
    also: MultiOption | None = None,
) -> EdgeTask:
    """Make the task in which an edge plays. With the defaults it logs and saves nothing, which
    suits an edge that is trained already."""
    states = [each.state for each in (resumed, also) if each and each.state]
    _follow(perception, edge, states)
    memory = max((state.memory for state in states), default=0)
    return EdgeTask(
        TrackedGame(run.game, Executor(perception, edge, run.rng, memory)),
        run.folder.env,
        perception,
        config,
        run.workers,
        Curve(run.game, publish),
        progress or Progress([]),
        checkpoint,
        resumed,
        say,
    )


def _follow(perception: Perception, edge: Edge, states: list[EdgeState]) -> None:
    """Track all the objects that an edge reads, and those in the `states` of options that may play
    in its place."""
    names = {*edge.objects, *(name for state in states for name in state.objects)}
    names |= {n for n in perception.usual if n in perception.watched or not isinstance(edge, Agent)}
    is_raced = edge.record.config.optimizer_form == "race"
    # Scenes slow every step, and where a planner is far ahead the race has no use for them.
    has_planner = any(kind_of(lower).lends_planner(lower) for lower in edge.lower_edges())
    scenes = (is_raced and not has_planner) or any(s.reads_scenes for s in states)
    maps = edge.reads_map or any(state.reads_map for state in states)
    perception.follow(list(names), scenes or edge.reads_scenes, maps)


@contextmanager
def training_task(
    run: Run,
    perception: Perception,
    edge: Edge,
    config: EdgeConfig,
    start_from: Edge | None = None,
    also: Edge | None = None,
) -> Iterator[EdgeTask]:
    """The task of an edge in training, which logs its curve and goes on from its checkpoint.

    `start_from` is the edge as it was trained before, if its weights are to be trained further.
    The objects of a teacher are `also` tracked.
    """
    checkpoint = checkpoints.Checkpoint(run.folder, edge, run.configuration.changes)
    if start_from:
        start_from.model.settings = edge.settings
    if checkpoint.resume():
        say(f"Going on with {edge.name} from where it was interrupted.")
    else:
        checkpoint.begin(goes_on=start_from is not None)
    if earlier := checkpoint.saved_edge() or start_from:
        edge.rewards = earlier.rewards  # for which its options were trained

    def save_options(options: MultiOption | None) -> None:
        if options:
            run.flush()
        checkpoint.save(options)

    def publish(point: Point) -> None:
        checkpoint.add_point(point)
        if board:
            board.add_point(point)

    resumed = earlier.options if earlier else None
    logging = checkpoint.progress, save_options, publish
    task = open_task(
        run, perception, edge, config, *logging, resumed, also.options if also else None
    )
    with ExitStack() as stack:
        logs = run.request.tensorboard
        board = stack.enter_context(closing(Board(logs, edge.name))) if logs else None
        run.game.listeners.append(task.curve.add_step)
        stack.callback(run.game.listeners.remove, task.curve.add_step)
        yield task
        task.curve.end_row()


@contextmanager
def training(
    run: Run,
    perception: Perception,
    plan: EdgePlan,
    hypothesis: Hypothesis,
    steps: int,
    load_weights: bool,
) -> Iterator[EdgeTask]:
    """The task of a new edge, which has at most `steps` steps to be learned and measured in."""
    ledger, name = run.ledger, hypothesis.name
    rewards = find_rewards(perception, plan, hypothesis)
    if hypothesis.uses and not run.can_train(name, steps):
        raise TooLittleData(
            f"The budget is too small to train {name}: {ledger.spent:,} of {ledger.cap:,} steps "
            "are spent. Raise --max-steps."
        )
    say(f"Training {name}.")
    run.begin_stage(name)
    edge = new_edge(run, perception, plan, hypothesis, rewards)
    old = fresh_edges(run.folder, perception.objects).get(name) if load_weights else None
    with training_task(run, perception, edge, plan.config, _comparable(old, edge)) as task:
        progress = task.progress
        if progress.cap != ledger.cap:
            steps, progress.trial_steps = plan.kind.allowance(plan.kind.budget).split(steps)
            progress.cap, progress.learn_until = ledger.cap, ledger.spent + steps
            progress.measure_until = None
            if progress.race:  # its shares were of the old budget
                progress.race.value_steps, progress.race.values_done = None, False
            task.checkpoint(None)
        if has_learned(task):
            task.use(task.resumed)
        yield task


def has_learned(task: EdgeTask) -> bool:
    """Whether the learner has finished, as it may have before an interruption."""
    return task.progress.measure_until is not None


def learning_steps(task: EdgeTask) -> int:
    """The steps that the learner has left."""
    return max(task.progress.learn_until - task.ledger.spent, 0)


def end_learning(task: EdgeTask, options: MultiOption) -> None:
    """Give the edge the options that its learner returned, and save a checkpoint that says so."""
    progress, ledger = task.progress, task.ledger
    task.edge.options = _checked(options, task.edge)
    progress.measure_until = min(ledger.spent + progress.trial_steps, ledger.cap)
    progress.measured_from = len(task.trials)
    task.checkpoint(options)
    task.curve.end_row()
    task.use(options)


def measure(task: EdgeTask) -> None:
    """Spend the edge's last steps on trials of its finished options, and note their success."""
    kind, progress = kind_of(task.edge), task.progress
    assert progress.measure_until is not None
    kind.measure(task, progress.measure_until - task.ledger.spent)
    task.edge.stats = kind.option_stats(task, progress.measured_from)


def save(run: Run, task: EdgeTask, evidence: Evidence | None) -> Edge:
    """Make a trained edge part of the run."""
    edge = task.edge
    edge.record = replace(
        edge.record,
        identity=_new_identity(run, edge),
        evidence=evidence,
        env_steps=run.ledger.spent,
        max_steps=run.ledger.cap,
        race=task.progress.race_results,
    )
    run.recorder.flush()
    write_rewards(run, edge.name, evidence, edge.rewards)
    save_edge(edge, run.folder.edge(edge.name))
    checkpoints.finish(run.folder, edge.name)
    return edge


def new_shared(
    run: Run,
    perception: Perception,
    plan: EdgePlan,
    hypothesis: Hypothesis,
    evidence: Evidence | None,
) -> SharedEdge:
    """Make a new edge of events. It has its identity from the start, since other edges may stand on
    it while it still learns."""
    edge = new_edge(run, perception, plan, hypothesis, find_rewards(perception, plan, hypothesis))
    edge.record = replace(edge.record, identity=_new_identity(run, edge), evidence=evidence)
    return SharedEdge(edge)


def save_shared(run: Run, shared: SharedEdge) -> None:
    """Save an edge of events with its latest option, unless an earlier command saved it."""
    edge = shared.edge
    if not shared.options or shared.is_frozen:
        return
    if not edge.options:
        edge.record = replace(edge.record, env_steps=run.ledger.spent, max_steps=run.ledger.cap)
        write_rewards(run, edge.name, edge.record.evidence, edge.rewards)
    if not edge.stats or shared.stats().trials > edge.stats[0].trials:
        edge.stats = [shared.stats()]
    edge.options = shared.options
    run.recorder.flush()
    save_edge(edge, run.folder.edge(edge.name))


def _new_identity(run: Run, edge: Edge) -> str:
    return digest(run.rng.bytes(16) + edge.name.encode())


def write_rewards(run: Run, name: str, evidence: Evidence | None, rewards: list[Reward]) -> None:
    described = zip(rewards, rewards_to_json(rewards), strict=True)
    content = {
        "evidence": evidence,
        "env_steps": run.ledger.spent,
        "rewards": [{"description": reward.describe(), **saved} for reward, saved in described],
    }
    write_json(run.folder.rewards(name), content, VERSION)


def new_edge(
    run: Run, perception: Perception, plan: EdgePlan, hypothesis: Hypothesis, rewards: list[Reward]
) -> Edge:
    objects, old = perception.objects, saved_edge(run.folder, hypothesis.name)
    built_from = tuple(used.record.identity for used in hypothesis.uses) or (objects.identity,)
    edge = plan.kind.edge_type(
        hypothesis.head,
        hypothesis.tails,
        hypothesis.uses,
        kind=plan.kind,
        state=plan.state(hypothesis, objects, run.folder.spaces.num_actions),
        rewards=rewards,
        record=EdgeRecord(built_from, plan.config, run.request.seed),
    )
    if plan.config.reward_form in (None, plan.kind.form):  # the user's own has its own scale
        rollouts = perception.rollouts()
        edge.reward_unit = RewardScale.of(rollouts.rewards, rollouts.actions).unit
    # Random play shows the serve best, and later play holds ever less of that.
    if isinstance(plan.kind, EdgeKind):
        known = old.serve if old and type(old.kind) is type(plan.kind) else None
        edge.serve = known or plan.kind.find_serve(edge, perception.tracks())
    return edge


def _comparable(old: Edge | None, new: Edge) -> Edge | None:
    """Return the `old` edge if its options could play in the place of the new edge's, or else
    None."""
    if not old or type(old.kind) is not type(new.kind):
        return None
    if old.state != new.state and not isinstance(
        new, Agent
    ):  # an agent brings its own state to the race
        return None
    available = {edge.record.identity for edge in new.lower_edges()}
    needed = {edge.record.identity for edge in old.uses if not isinstance(edge, EventEdge)}
    return old if needed <= available else None


def _checked(options: object, edge: Edge) -> MultiOption:
    if not isinstance(options, MultiOption) or options.num_options != len(edge.rewards):
        raise UsageError(
            f'The learner "{edge.record.config.optimizer_form}" must return a MultiOption of '
            f"{len(edge.rewards)} options, as task.new_options() gives, and not {options!r}."
        )
    return options

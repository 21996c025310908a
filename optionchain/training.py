"""Training one edge, once its objects and the edge below it are there."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial

from changepoint.interaction import Evidence
from optionchain import checkpoints
from optionchain.board import Board
from optionchain.checkpoints import Checkpoint
from optionchain.display import say
from optionchain.edge_plan import EdgePlan
from optionchain.hypotheses import find_rewards
from optionchain.perception import Perception
from optionchain.run import Run
from options.curve import Curve, Point
from options.edge import Edge
from options.multi_option import MultiOption
from options.serving import Serve
from options.task import EdgeTask
from options.trials import try_options
from rewards import BlockReward, BounceReward
from rewards.base import Reward
from rewards.discovery import rewards_to_json
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.storage.files import write_json
from rollouts.storage.stages import digest

MIN_STEPS = 50
"""No edge above the lowest is trained, or trained again, on fewer new steps than this."""
TRIAL_SHARE = 0.15
"""Of such an edge's steps, the share that measures its finished options."""
MAX_TRIAL_STEPS = 4000
MOTION_STEPS, MOTION_TRIAL_STEPS = 5000, 900
"""The most that the lowest edge takes in one command: in all, and to be measured."""


def steps_for(form: str, run: Run) -> int:
    """What an edge may spend when there are more to come above it."""
    cap, left = run.ledger.cap, run.ledger.remaining
    if form == BlockReward.form:
        return min(max(cap // 10, 6000), left // 3)
    return min(max(cap // 6, 10_000), int(0.45 * left))


def open_task(run: Run, perception: Perception, edge: Edge) -> EdgeTask:
    if run.game.over:
        run.game.restart()
    rewards = partial(find_rewards, edge.form, perception.objects, edge.head, edge.tail, edge.below)
    task = EdgeTask(edge, run.game, run.folder.env, perception, rewards, run.rng)
    task.workers = run.workers
    return task


@contextmanager
def under_way(
    run: Run, perception: Perception, edge: Edge, start_from: Edge | None = None
) -> Iterator[tuple[EdgeTask, Checkpoint]]:
    """The task of an edge in training, which logs its curve and goes on from its checkpoint."""
    recipe = {key: edge.notes[key] for key in ("built_from", "settings")}
    checkpoint = Checkpoint(run.folder, edge.name, recipe)
    if earlier := checkpoint.edge() or start_from:
        edge.rewards = earlier.rewards  # for which its options were trained
    if checkpoint.begun:
        say(f"Going on with {edge.name} from where it was interrupted.")
    checkpoint.begin(goes_on=start_from is not None)
    task = open_task(run, perception, edge)
    task.resumed = earlier.options if earlier else None
    task.trials, task.remarks = checkpoint.progress.trials, checkpoint.progress.remarks

    def save_options(options: MultiOption) -> None:
        run.recorder.flush()
        checkpoint.save(edge, options)

    def publish(point: Point) -> None:
        checkpoint.add_point(point)
        if board:
            board.add_point(point)

    with ExitStack() as stack:
        logs = run.settings.tensorboard
        board = stack.enter_context(closing(Board(logs, edge.name))) if logs else None
        task.checkpoint, task.curve = save_options, Curve(run.game, publish)
        run.game.listeners.append(task.curve.add_step)
        stack.callback(run.game.listeners.remove, task.curve.add_step)
        yield task, checkpoint
        task.curve.end_row()


def train(
    run: Run,
    perception: Perception,
    plan: EdgePlan,
    below: Edge | None,
    steps: int,
    load_weights: bool = False,
) -> EdgeTask:
    """Train an edge on at most `steps` steps and measure its options, without saving it."""
    objects, ledger, tracks = perception.objects, run.ledger, perception.tracks()
    rewards = list(find_rewards(plan.reward_class, objects, plan.head, plan.tail, below, tracks))
    if below and steps < MIN_STEPS and not is_begun(run, plan.name):
        raise UsageError(
            f"The budget is too small to train {plan.name}: {ledger.spent:,} of "
            f"{ledger.cap:,} steps are spent. Raise --max-steps."
        )
    say(f"Training {plan.name}.")
    run.begin_stage(plan.name)
    state = plan.state(below, objects.names, run.folder.spaces.num_actions)
    edge = Edge(plan.head, plan.tail, state, rewards, below, other_tails=plan.other_tails)
    edge.notes = {
        "built_from": below.notes["identity"] if below else objects.identity,
        "settings": plan.settings_json(),
        "seed": run.settings.seed,
    }
    old = Edge.load(run.folder.edge(plan.name)) if run.folder.edge(plan.name).exists() else None
    if plan.form == BounceReward.form:
        known = old.serve if old else None
        edge.serve = known or Serve.learn(tracks, plan.head, edge.contact.normal)
    if old and (old.notes["built_from"], old.state) != (edge.notes["built_from"], state):
        old = None

    with under_way(run, perception, edge, old if load_weights else None) as (task, checkpoint):
        task.settings, task.previous = plan.task_settings(), old.options if old else None
        progress = checkpoint.progress
        if progress.cap != ledger.cap:
            steps, progress.trial_steps = _shares(edge, steps)
            progress.cap, progress.learn_until = ledger.cap, ledger.spent + steps
            progress.measure_until = None
            checkpoint.save()
        if progress.measure_until is None:
            edge.options = plan.learner.learn(task, max(progress.learn_until - ledger.spent, 0))
            _check_options(edge, plan)
            progress.measure_until = min(ledger.spent + progress.trial_steps, ledger.cap)
            progress.measured_from = len(task.trials)
            task.curve.end_row()
            task.checkpoint(edge.options)
        edge.options = edge.options or task.resumed
        if plan.head != REWARD:
            left = progress.measure_until - ledger.spent
            edge.tallies = try_options(task, edge.trained_options, left, progress.measured_from)
    if plan.head != REWARD:
        perception.review()
    return task


def is_begun(run: Run, name: str) -> bool:
    """Whether a training of this edge was interrupted."""
    return run.folder.training(name).exists()


def save(run: Run, task: EdgeTask, evidence: Evidence | None) -> Edge:
    """Make a trained edge part of the run."""
    edge = task.edge
    edge.notes |= task.remarks | {
        "identity": digest(run.rng.bytes(16) + edge.name.encode()),
        "evidence": asdict(evidence) if evidence else None,
        "env_steps": run.ledger.spent,
        "max_steps": run.ledger.cap,
    }
    run.recorder.flush()
    write_rewards(run, edge.name, evidence, edge.rewards)
    edge.save(run.folder.edge(edge.name))
    checkpoints.finish(run.folder, edge.name)
    return edge


def write_rewards(run: Run, name: str, evidence: Evidence | None, rewards: list[Reward]) -> None:
    described = zip(rewards, rewards_to_json(rewards), strict=True)
    content = {
        "evidence": asdict(evidence) if evidence else None,
        "env_steps": run.ledger.spent,
        "rewards": [{"description": reward.describe(), **saved} for reward, saved in described],
    }
    write_json(run.folder.rewards(name), content)


def _shares(edge: Edge, steps: int) -> tuple[int, int]:
    """Of an edge's steps: those for the learner, and those that measure what it gave."""
    if edge.head == REWARD:  # whose learners measure as they go
        return steps, 0
    if edge.below:
        trial_steps = min(int(TRIAL_SHARE * steps), MAX_TRIAL_STEPS)
    else:
        steps, trial_steps = min(steps, MOTION_STEPS), min(MOTION_TRIAL_STEPS, steps // 8)
    return steps - trial_steps, trial_steps


def _check_options(edge: Edge, plan: EdgePlan) -> None:
    options = edge.options
    if not isinstance(options, MultiOption) or options.num_options != len(edge.rewards):
        raise UsageError(
            f'The learner "{plan.settings.optimizer_form}" must return a MultiOption of '
            f"{len(edge.rewards)} options, as task.new_options() gives, and not {options!r}."
        )

"""Training one edge, once its objects and the edge below it are there."""

from dataclasses import asdict
from functools import partial

from changepoint.interaction import Evidence
from optionchain.display import say
from optionchain.edge_plan import EdgePlan
from optionchain.hypotheses import find_rewards
from optionchain.perception import Perception
from optionchain.run import Run
from options.edge import Edge
from options.serving import Serve
from options.task import EdgeTask
from options.trials import try_options
from rewards import BlockReward, BounceReward
from rewards.base import Reward
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.files import write_json
from rollouts.stages import digest

MIN_STEPS = 50
"""No edge above the lowest is trained, or trained again, on fewer new steps than this."""
TRIAL_SHARE = 0.15
"""Of such an edge's steps, the share that measures its finished options."""
MOTION_TRIAL_STEPS = 900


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
    return EdgeTask(edge, run.game, perception, rewards, run.rng)


def train(
    run: Run, perception: Perception, plan: EdgePlan, below: Edge | None, steps: int
) -> EdgeTask:
    """Train an edge on at most `steps` steps and measure its options, without saving it."""
    objects, form = perception.objects, plan.form
    rewards = list(find_rewards(form, objects, plan.head, plan.tail, below, perception.tracks()))
    if below and steps < MIN_STEPS:
        raise UsageError(
            f"The budget is too small to train {plan.name}: {run.ledger.spent:,} of "
            f"{run.ledger.cap:,} steps are spent. Raise --max-steps."
        )
    say(f"Training {plan.name}.")
    state = plan.state(below, objects.names, run.folder.spaces.num_actions)
    edge = Edge(plan.head, plan.tail, state, rewards, below, other_tails=plan.other_tails)
    edge.notes = {
        "built_from": below.notes["identity"] if below else objects.identity,
        "settings": plan.settings_json(),
        "seed": run.settings.seed,
    }
    old = Edge.load(run.folder.edge(plan.name)) if run.folder.edge(plan.name).exists() else None
    if form == BounceReward.form:
        known = old.serve if old else None
        edge.serve = known or Serve.learn(perception.tracks(), plan.head, edge.contact.normal)
    task = open_task(run, perception, edge)
    if old and (old.notes["built_from"], old.state) == (edge.notes["built_from"], state):
        task.previous = old.options

    if plan.head == REWARD:
        edge.options = plan.learner.learn(task, steps)
        return task
    trial_steps = int(TRIAL_SHARE * steps) if below else min(MOTION_TRIAL_STEPS, steps // 8)
    edge.options = plan.learner.learn(task, steps - trial_steps)
    edge.tallies = try_options(task, edge.options, trial_steps)
    perception.review()
    return task


def save(run: Run, task: EdgeTask, evidence: Evidence | None) -> Edge:
    """Make a trained edge part of the run."""
    edge = task.edge
    edge.notes |= task.remarks | {
        "identity": digest(run.rng.bytes(16)),
        "evidence": asdict(evidence) if evidence else None,
        "env_steps": run.ledger.spent,
        "max_steps": run.ledger.cap,
    }
    write_rewards(run, edge.name, evidence, edge.rewards)
    edge.save(run.folder.edge(edge.name))
    return edge


def write_rewards(run: Run, name: str, evidence: Evidence | None, rewards: list[Reward]) -> None:
    content = {
        "evidence": asdict(evidence) if evidence else None,
        "env_steps": run.ledger.spent,
        "rewards": [{"description": reward.describe(), **reward.to_json()} for reward in rewards],
    }
    write_json(run.folder.rewards(name), content)

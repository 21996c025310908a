"""The training commands. Each builds the stages below it that are missing or stale."""

import time
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from changepoint.interaction import Evidence, contact_evidence, control_evidence, find_turns
from object_recognition.objects import touching_distance
from optionchain.display import say
from optionchain.edge_plan import EdgePlan, plan_edge
from optionchain.naming import existing_run, resolve_edge, role_names, trainable_edges
from optionchain.perception import Perception
from optionchain.roles import ENOUGH_FOR_CONTROL, require_contact
from optionchain.run import NotYetFound, Run, open_run
from optionchain.settings import EdgeSettings, RunSettings
from optionchain.summaries import run_summary
from options.chain import fresh_edges
from options.edge import Edge
from options.serving import Serve
from options.state import EdgeState
from options.task import EdgeTask
from options.trials import try_contact_options, try_motion_options
from rewards import ChangepointReward
from rewards.discovery import bounce_rewards, motion_rewards
from rollouts.errors import UsageError
from rollouts.files import write_json
from rollouts.stages import digest
from rollouts.tracks import Tracks

MIN_CONTACT_STEPS = 50
"""A contact edge is not trained, or trained again, on fewer new steps than this."""
TRIAL_SHARE = 0.15
"""Of a contact edge's steps, the share that measures its finished options."""
MOTION_TRIAL_STEPS = 900


def train_focus(settings: RunSettings) -> dict[str, Any]:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    started = time.perf_counter()
    with open_run(settings) as run:
        perception = Perception(run, need_contact=False)
        perception.review()
        return run_summary(run, perception.objects, started)


def get_reward(settings: RunSettings, edge: str | None, how: EdgeSettings) -> dict[str, Any]:
    """Find an edge's modes and write its rewards. Options that are trained already keep theirs."""
    started = time.perf_counter()
    plan = plan_edge(resolve_edge(edge, _names(settings)), how, _names(settings))
    with open_run(settings) as run:
        perception = Perception(run, plan.is_contact)
        evidence, rewards = _find_rewards(run, perception, plan)
        _write_rewards(run, plan.name, evidence, rewards)
        found = {"edge": plan.name, "evidence": asdict(evidence)}
        found["rewards"] = [reward.describe() for reward in rewards]
        return run_summary(run, perception.objects, started) | found


def train_edge(settings: RunSettings, edge: str | None, how: dict[str, Any]) -> dict[str, Any]:
    """Train an edge. `how` holds the `EdgeSettings` that were given; the rest stay as they were."""
    started = time.perf_counter()
    names, known = _names(settings), existing_run(settings)
    name = resolve_edge(edge, names)
    old = Edge.load(known.edge(name)) if known and known.edge(name).exists() else None
    plan = plan_edge(name, EdgeSettings(**(old.notes["settings"] if old else {}) | how), names)
    with open_run(settings) as run:
        perception = Perception(run, plan.is_contact)
        ready = fresh_edges(run.folder, perception.objects)
        spent = run.ledger.remaining < MIN_CONTACT_STEPS
        if spent and name in ready and ready[name].notes["settings"] == plan.settings_json():
            say(f"{name} is trained, and the budget is spent. Raise --max-steps to go on.")
        else:
            below = None
            if plan.is_contact:
                lower = plan_edge(trainable_edges(names)[0], EdgeSettings(), names)
                below = ready.get(lower.name) or _train(run, perception, lower, None, None)
            _train(run, perception, plan, below, old.serve if old else None)
        return run_summary(run, perception.objects, started)


def _names(settings: RunSettings) -> tuple[str, ...]:
    known = existing_run(settings)
    return known.names if known else role_names(settings.names)


def _train(
    run: Run, perception: Perception, plan: EdgePlan, below: Edge | None, serve: Serve | None
) -> Edge:
    evidence, rewards = _find_rewards(run, perception, plan)
    if plan.is_contact and run.ledger.remaining < MIN_CONTACT_STEPS:
        raise UsageError(
            f"The budget is too small to train {plan.name}: {run.ledger.spent:,} of "
            f"{run.ledger.cap:,} steps are spent. Raise --max-steps."
        )
    say(f"Training {plan.name}.")
    state = EdgeState(plan.head, plan.forms, plan.settings.num_stack, run.folder.spaces.num_actions)
    edge = Edge(plan.head, plan.tail, state, rewards, below)
    if plan.is_contact:
        edge.serve = serve or Serve.learn(perception.tracks(), plan.head, edge.contact.normal)
    if run.game.over:
        run.game.restart()
    task = EdgeTask(edge, run.game, perception, partial(_rewards, perception, plan), run.rng)

    budget = run.ledger.remaining
    if plan.is_contact:
        try_options, trial_steps = try_contact_options, int(TRIAL_SHARE * budget)
    else:
        try_options, trial_steps = try_motion_options, min(MOTION_TRIAL_STEPS, budget // 8)
    edge.options = plan.learner.learn(task, budget - trial_steps)
    edge.tallies = try_options(task, edge.options, trial_steps)
    perception.review()

    edge.notes = {
        "identity": digest(run.rng.bytes(16)),
        "built_from": below.notes["identity"] if below else perception.objects.identity,
        "settings": plan.settings_json(),
        "evidence": asdict(evidence),
        "seed": run.settings.seed,
        "env_steps": run.ledger.spent,
    }
    _write_rewards(run, plan.name, evidence, edge.rewards)
    edge.save(run.folder.edge(plan.name))
    return edge


def _find_rewards(
    run: Run, perception: Perception, plan: EdgePlan
) -> tuple[Evidence, list[ChangepointReward]]:
    """Test that the tail affects the head, playing more if need be; then find the modes."""

    def attempt() -> Evidence:
        tracks = perception.tracks()
        head = tracks.path(plan.head)
        if plan.is_contact:
            turns, touch = find_turns(head, tracks.starts), _touch(perception, plan)
            evidence = contact_evidence(turns, head, tracks.position(plan.tail), touch)
            require_contact(evidence, plan.tail, plan.head)
            return evidence
        evidence = control_evidence(tracks.actions, head, tracks.starts)
        if not evidence.significant:
            message = (
                f"No edge {plan.name}: {plan.head}, as tracked, does not respond to the actions."
            )
            raise NotYetFound(message, ENOUGH_FOR_CONTROL)
        return evidence

    return run.explore_until(attempt), _rewards(perception, plan, perception.tracks())


def _rewards(perception: Perception, plan: EdgePlan, tracks: Tracks) -> list[ChangepointReward]:
    if plan.is_contact:
        return bounce_rewards(tracks, plan.head, plan.tail, _touch(perception, plan))
    return motion_rewards(tracks, plan.head)


def _touch(perception: Perception, plan: EdgePlan) -> np.ndarray:
    sizes = perception.objects.sizes
    return touching_distance(sizes[plan.head], sizes[plan.tail])


def _write_rewards(
    run: Run, name: str, evidence: Evidence, rewards: list[ChangepointReward]
) -> None:
    content = {
        "evidence": asdict(evidence),
        "env_steps": run.ledger.spent,
        "rewards": [{"description": reward.describe(), **reward.to_json()} for reward in rewards],
    }
    write_json(run.folder.rewards(name), content)

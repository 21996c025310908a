"""The commands that train a named stage. Each builds those below it that are missing or stale."""

import time
from dataclasses import asdict
from typing import Any

from changepoint.interaction import Evidence
from optionchain import training
from optionchain.display import say
from optionchain.edge_plan import EdgePlan, plan_edge
from optionchain.hypotheses import find_rewards, weigh
from optionchain.naming import Roster, existing_run, group_name
from optionchain.perception import Perception
from optionchain.roles import ENOUGH_FOR_CONTROL, no_contact
from optionchain.run import NotYetFound, Run, open_run
from optionchain.settings import EdgeSettings, RunSettings
from optionchain.summaries import run_summary
from options.chain import fresh_edges
from options.edge import Edge
from rewards import BlockReward
from rollouts.edges import ACTION, REWARD
from rollouts.errors import UsageError


def train_focus(settings: RunSettings) -> dict[str, Any]:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    started = time.perf_counter()
    with open_run(settings) as run:
        perception = Perception(run, need_contact=False)
        perception.review()
        names, found = run.folder.names, perception.objects.names
        perception.find_grid(
            names[2]
            if names[2:] and names[1] in found
            else group_name([*names, *perception.objects.crowds])
        )
        return run_summary(run, perception.objects, started)


def get_reward(settings: RunSettings, edge: str | None, how: EdgeSettings) -> dict[str, Any]:
    """Find an edge's modes and write its rewards. Options that are trained already keep theirs."""
    started, roster = time.perf_counter(), Roster.of(settings)
    plan = plan_edge(roster.resolve(edge), how, roster)
    if plan.head == REWARD:
        raise UsageError(f'The reward of "{plan.name}" is the game\'s own: there is none to find.')
    with open_run(settings) as run:
        perception = Perception(run, need_contact=plan.head != roster.names[0])
        # Only play shows blocks, and a lost ball is known by the line of contact.
        below = _below(run, perception, plan, roster) if BlockReward.form in plan.forms else None
        plan, evidence = _examine(run, perception, plan)
        assert evidence
        rewards = find_rewards(
            plan.form, perception.objects, plan.head, plan.tail, below, perception.tracks()
        )
        training.write_rewards(run, plan.name, evidence, list(rewards))
        found = {"edge": plan.name, "evidence": asdict(evidence)}
        found["rewards"] = [reward.describe() for reward in rewards]
        return run_summary(run, perception.objects, started) | found


def train_edge(settings: RunSettings, edge: str | None, how: dict[str, Any]) -> dict[str, Any]:
    """Train an edge. `how` holds the `EdgeSettings` that were given; the rest stay as they were."""
    started, roster, known = time.perf_counter(), Roster.of(settings), existing_run(settings)
    name = roster.resolve(edge)
    old = Edge.load(known.edge(name)) if known and known.edge(name).exists() else None
    plan = plan_edge(name, EdgeSettings(**(old.notes["settings"] if old else {}) | how), roster)
    with open_run(settings) as run:
        need_contact = bool({plan.head, plan.tail} & set(roster.names[1:]))
        perception = Perception(run, need_contact)
        ready = fresh_edges(run.folder, perception.objects)
        spent = run.ledger.remaining < training.MIN_STEPS
        if spent and name in ready and ready[name].notes["settings"] == plan.settings_json():
            say(f"{name} is trained, and the budget is spent. Raise --max-steps to go on.")
        else:
            _build(run, perception, plan, roster, is_top=True)
        return run_summary(run, perception.objects, started)


def _build(run: Run, perception: Perception, plan: EdgePlan, roster: Roster, is_top: bool) -> Edge:
    if plan.head != REWARD and BlockReward.form not in plan.forms:
        _examine(run, perception, plan)  # spend nothing below an edge that is not there
    below = _below(run, perception, plan, roster)
    plan, evidence = _examine(run, perception, plan)
    steps = run.ledger.remaining if is_top or not below else training.steps_for(plan.form, run)
    return training.save(run, training.train(run, perception, plan, below, steps), evidence)


def _below(run: Run, perception: Perception, plan: EdgePlan, roster: Roster) -> Edge | None:
    """The edge into the plan's tail, trained now if need be."""
    if plan.tail == ACTION:
        return None
    ready = [e for e in fresh_edges(run.folder, perception.objects).values() if e.head == plan.tail]
    lower = plan_edge(roster.edge_into(plan.tail), EdgeSettings(), roster)
    return ready[-1] if ready else _build(run, perception, lower, roster, is_top=False)


def _examine(run: Run, perception: Perception, plan: EdgePlan) -> tuple[EdgePlan, Evidence | None]:
    """Test that the tail affects the head, playing more if need be, and settle the edge's form."""
    head, tail = plan.head, plan.tail
    if head == REWARD:
        return plan, None
    if BlockReward.form in plan.forms and not (
        perception.find_grid(head) and head in perception.objects.grids
    ):
        raise UsageError(
            f"No edge {plan.name}: in {run.recorder.steps:,} steps, no alike things named {head} "
            f"were seen to vanish beside {tail}. If the game has them, raise --max-steps."
        )

    def attempt() -> tuple[EdgePlan, Evidence]:
        form, evidence = weigh(plan.forms, perception.tracks(), perception.objects, head, tail)
        if evidence.significant:
            return plan.settled(form), evidence
        if tail == ACTION:
            message = f"No edge {plan.name}: {head}, as tracked, does not respond to the actions."
            raise NotYetFound(message, ENOUGH_FOR_CONTROL)
        if form == BlockReward.form:
            raise UsageError(
                f"No edge {plan.name}: {head} vanishes beside {tail} no more than by chance."
            )
        raise no_contact(evidence, tail, head)

    return run.explore_until(attempt)

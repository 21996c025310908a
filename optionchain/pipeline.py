"""The commands that train a named stage. Each builds those below it that are missing or stale."""

import time
from dataclasses import asdict
from typing import Any

from changepoint.interaction import Evidence
from optionchain import checkpoints, training
from optionchain.display import say
from optionchain.edge_plan import EdgePlan, carried_over, plan_edge
from optionchain.hypotheses import find_rewards, weigh
from optionchain.naming import Roster, existing_run
from optionchain.perception import Perception
from optionchain.roles import ENOUGH_FOR_CONTROL, no_contact
from optionchain.run import NotYetFound, Run, open_run
from optionchain.settings import EdgeSettings, RunSettings
from optionchain.summaries import run_summary
from options.chain import OptionChain, fresh_edges
from options.edge import Edge
from rewards import BlockReward
from rollouts.edges import ACTION, REWARD
from rollouts.errors import UsageError
from rollouts.storage.run_folder import RunFolder


def train_focus(settings: RunSettings) -> dict[str, Any]:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    started = time.perf_counter()
    with open_run(settings, "train-focus") as run:
        perception = Perception(run, need_contact=False)
        perception.review()
        perception.find_grid(perception.grid_name(run.folder.names[1] in perception.objects.names))
        return run_summary(run, perception.objects, started)


def get_reward(settings: RunSettings, edge: str | None, how: EdgeSettings) -> dict[str, Any]:
    """Find an edge's modes and write its rewards. Options that are trained already keep theirs."""
    started, roster = time.perf_counter(), Roster.of(settings)
    plan = plan_edge(roster.resolve(edge), how, roster)
    if plan.head == REWARD:
        raise UsageError(f'The reward of "{plan.name}" is the game\'s own: there is none to find.')
    with open_run(settings, f"get-reward {plan.name}") as run:
        perception = Perception(run, need_contact=plan.head != roster.names[0])
        # Only play shows blocks, and a lost ball is known by the line of contact.
        below = _below(run, perception, plan, roster) if BlockReward.form in plan.forms else None
        plan, evidence = _examine(run, perception, plan)
        assert evidence
        rewards = find_rewards(
            plan.reward_class, perception.objects, plan.head, plan.tail, below, perception.tracks()
        )
        training.write_rewards(run, plan.name, evidence, list(rewards))
        found = {"edge": plan.name, "evidence": asdict(evidence)}
        found["rewards"] = [reward.describe() for reward in rewards]
        return run_summary(run, perception.objects, started) | found


def train_edge(
    settings: RunSettings, edge: str | None, how: dict[str, Any], load_weights: bool = False
) -> dict[str, Any]:
    """Train an edge. `how` holds the `EdgeSettings` that were given; the rest stay as they were."""
    started, roster, known = time.perf_counter(), Roster.of(settings), existing_run(settings)
    name = roster.resolve(edge)
    plan = plan_edge(name, carried_over(_saved(known, name), how), roster)
    if load_weights:
        _check_weights(known, plan)
    with open_run(settings, f"train-edge {name} {sorted(how.items())} {load_weights}") as run:
        need_contact = bool({plan.head, plan.tail} & set(roster.names[1:]))
        perception = Perception(run, need_contact)
        ready = fresh_edges(run.folder, perception.objects).get(name)
        spent = run.ledger.remaining < training.MIN_STEPS and not training.is_begun(run, name)
        if ready and plan.made(ready) and run.resumed and ready.notes["env_steps"] > run.began_at:
            say(f"{name} was trained before the interruption.")
            checkpoints.finish(run.folder, name)
        elif ready and plan.made(ready) and spent:
            say(f"{name} is trained, and the budget is spent. Raise --max-steps to go on.")
        else:
            _build(run, perception, plan, roster, is_top=True, load_weights=load_weights)
        return run_summary(run, perception.objects, started)


def _saved(folder: RunFolder | None, name: str) -> Edge | None:
    return Edge.load(folder.edge(name)) if folder and folder.edge(name).exists() else None


def _check_weights(folder: RunFolder | None, plan: EdgePlan) -> None:
    """`--load-weights` needs a fresh edge that the same learner made, on the same states."""
    if not folder or not _saved(folder, plan.name):
        raise UsageError(f'--load-weights: "{plan.name}" has not been trained yet. Leave it out.')
    old = OptionChain.load(folder.path).edge(plan.name)
    had, wants = (
        asdict(EdgeSettings()) | old.notes["settings"],
        plan.settled(old.form).settings_json(),
    )
    for key in wants:
        if key not in ("behavior_policy", "hindsight") and (had[key] or 0) != (wants[key] or 0):
            raise UsageError(
                f'--load-weights: "{plan.name}" was trained with --{key.replace("_", "-")} '
                f"{had[key]}, and not {wants[key]}. Leave out one of the two flags."
            )


def _build(
    run: Run,
    perception: Perception,
    plan: EdgePlan,
    roster: Roster,
    is_top: bool,
    load_weights: bool = False,
) -> Edge:
    lies_on_play = plan.head == REWARD or BlockReward.form in plan.forms
    if not lies_on_play:  # spend nothing below an edge that is not there
        plan, evidence = _examine(run, perception, plan)
    below = _below(run, perception, plan, roster)
    if lies_on_play:
        plan, evidence = _examine(run, perception, plan)
    steps = run.ledger.remaining if is_top else training.steps_for(plan.form, run)
    if not below and not plan.learner.trains_networks:
        steps = run.ledger.remaining  # of which a planner takes only the few that measure it
    task = training.train(run, perception, plan, below, steps, load_weights)
    return training.save(run, task, evidence)


def _below(run: Run, perception: Perception, plan: EdgePlan, roster: Roster) -> Edge | None:
    """The edge into the plan's tail, trained now if need be: a stale one, as it was before."""
    if plan.tail == ACTION:
        return None
    ready = [e for e in fresh_edges(run.folder, perception.objects).values() if e.head == plan.tail]
    if ready:
        return ready[-1]
    name = roster.edge_into(plan.tail)
    lower = plan_edge(name, carried_over(_saved(run.folder, name), {}), roster)
    return _build(run, perception, lower, roster, is_top=False)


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

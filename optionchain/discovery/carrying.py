"""A transferred run's first steps: finding its objects again, and trying the edges that it took."""

import shutil

import numpy as np

from changepoint.interaction import trial_evidence
from object_recognition.objects import Objects
from optionchain.discovery import build
from optionchain.discovery.finding import perceive, train_focus_models
from optionchain.discovery.new_appearances import NewAppearances
from optionchain.discovery.perception import Perception
from optionchain.discovery.roles import MIN_STEPS
from optionchain.run.display import say
from optionchain.run.run import Run
from optionchain.run.transfer import Transfer
from options.budget import growing_rounds
from options.edge import Agent, Edge, EventEdge
from options.kind import kind_of
from options.play.executor import Runner
from options.record import OptionStats
from options.storage import fresh_edges
from rollouts.edges import REWARD, get_edge
from rollouts.envs.collector import collect

TRIAL_STEPS = 1500
"""The most steps for the trials of one carried edge."""
MIN_CARRY_SHARE = 0.5
"""With a smaller share of its old success, an edge is trained again however few steps are left."""


def take_over(run: Run) -> Perception | None:
    """Find again the objects of the run that this one was started from, and try its edges.

    Edges below an agent are left for `try_carried_edges` to try in a draft, since the agent may
    play well without them. Returns the `Perception`, if one was needed.
    """
    transfer, perception = Transfer.read(run.folder), None
    if transfer and transfer.looks is None:
        run.explore_first()
        perception = _compare_appearances(run, transfer)
    return perception if _has_agent(run) else try_carried_edges(run, perception)


def _has_agent(run: Run) -> bool:
    return any(get_edge(name)[0] == REWARD for name in run.folder.saved_edges())


def try_carried_edges(run: Run, perception: Perception | None) -> Perception | None:
    """Remove the carried edges that no longer work, with those above them.

    One that did poorly, and stayed because an agent stands on it, is tried in each new command.
    """
    if not (transfer := Transfer.read(run.folder)):
        return perception
    names, rates = list(transfer.edges), transfer.rates or {}
    if transfer.rates is not None:
        poor = [name for name, (then, now) in rates.items() if now < run.budget.carry_share * then]
        names = poor if _has_agent(run) and run.ledger.remaining and not run.resumed else []
    if not names and transfer.rates is not None:
        return perception
    perception = perception or perceive(run, roles=0)
    before = names if transfer.rates is None else list(fresh_edges(run.folder, perception.objects))
    for name in names:
        edge = fresh_edges(run.folder, perception.objects).get(name)
        if edge and transfer.carries(edge) and not isinstance(edge, Agent | EventEdge):
            rates |= _try(run, perception, edge)
    for name in set(before) - set(fresh_edges(run.folder, perception.objects)):
        shutil.rmtree(run.folder.edge(name).parent, ignore_errors=True)
    transfer.rates = rates
    transfer.save(run.folder)
    return perception


def practise(run: Run, perception: Perception, agent: Edge) -> None:
    """Spend the steps that are left on the carried agent's play, from which vision learns."""
    run.begin_stage(agent.name)
    for steps in growing_rounds(run.ledger.remaining, run.budget.first_round // 2):
        task = build.open_task(run, perception, agent, agent.record.config)
        task.tracked.restart()
        for _ in collect(task.tracked, Runner(task.executor), steps):
            pass
        perception.review()


def _compare_appearances(run: Run, transfer: Transfer) -> Perception | None:
    """Compare the objects' appearances with those in the other run, and train new focus models if
    they differ. Returns a `Perception` only in that case."""
    objects, perception, transfer.looks = Objects.load(run.folder.objects), None, {}
    steps = min(run.recorder.steps, run.budget.max_random_steps)
    if not objects.supply and steps >= MIN_STEPS:
        settings = run.configuration.settings
        appearances = NewAppearances(
            objects, transfer.profiles, run.recorder.read(), steps, settings
        )
        if appearances.differ():
            transfer.looks = appearances.take_up()
            say(f"The game looks different. Found again: {', '.join(transfer.looks) or 'nothing'}.")
            perception = train_focus_models(run, objects, appearances.found, appearances.singles)
    transfer.save(run.folder)
    return perception


def _try(run: Run, perception: Perception, edge: Edge) -> dict[str, list[float]]:
    """Measure a carried edge, and remove it if its options do clearly worse than they did.

    A small loss is enough if there are steps to train it again. Returns the old and the new success
    rate, under the edge's name.
    """
    budget, left = run.budget, run.ledger.remaining
    run.begin_stage(edge.name)
    task = build.open_task(run, perception, edge, edge.record.config)
    task.tracked.restart()
    kind_of(edge).measure(task, min(edge.kind.allowance(budget).test_steps(left), TRIAL_STEPS))
    then, now = _outcomes(edge.stats), _outcomes(kind_of(edge).option_stats(task, 0))
    perception.review()
    if not len(then) or not len(now):
        return {}
    least = budget.carry_share if left >= budget.retraining_steps else MIN_CARRY_SHARE
    if now.mean() < least * then.mean() and trial_evidence(then, now, edge.settings).significant:
        say(
            f"{edge.name} succeeds in {now.mean():.0%} of its trials, and did in {then.mean():.0%}."
        )
        run.folder.edge(edge.name).unlink()
    return {edge.name: [float(then.mean()), float(now.mean())]}


def _outcomes(stats: list[OptionStats]) -> np.ndarray:
    """(trials,): 1 for each success and 0 for each failure. Where there are contacts, any contact
    is a success."""
    good = sum(one.successes if one.contacts is None else one.contacts for one in stats)
    return 1.0 * (np.arange(sum(one.trials for one in stats)) < good)

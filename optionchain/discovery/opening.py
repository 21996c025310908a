"""What every command that trains does first and last: it gives the run its objects, guards its
edges, and stores its rules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from optionchain.discovery.carrying import take_over, try_carried_edges
from optionchain.discovery.contest import Contest, Target
from optionchain.discovery.finding import perceive
from optionchain.discovery.loop import Loop
from optionchain.discovery.perception import Perception
from optionchain.run.run import Run
from options.storage import fresh_edges, load_objects
from options.world.rule_finding import find_rules
from options.world.rules import SavedRules, meanings, save_rules, saved_rules
from rollouts.errors import UsageError


@contextmanager
def training(
    run: Run, target: Target, roles: int, given: Mapping[str, Any], hope_for_contact: bool = False
) -> Iterator[tuple[Perception, Loop]]:
    """Give the run its objects and try any carried edges. If the run has an edge to lose, that and
    the block's work happen in a contest, which ends with the block.

    The first `roles` names must each have an object. If the `given` edge flags name a learner, the
    objects are not revised afterwards, so that learners are compared on the same objects. At the
    end the run's rules are found, if it has taken a step.
    """
    perception = take_over(run)
    contest = Contest.begin(run, target)
    try:
        perception = try_carried_edges(run, perception)
        if not perception or not {*run.folder.names[:roles]} <= {*perception.objects.singles}:
            perception = perceive(run, roles, hope_for_contact)
        perception.is_fixed = "optimizer_form" in given
        yield perception, Loop(run, perception, contest)
    except UsageError:
        if contest:
            contest.conclude(None)
        raise
    if contest:
        contest.conclude(contest.judge())
    if run.ledger.spent > run.began_at:
        _store_rules(run, perception)


def _store_rules(run: Run, perception: Perception) -> None:
    """Find the rules in the tracks that training has made, unless the run has turned down their
    objects. If the tracks have no scenes, the rules that scenes showed earlier are kept."""
    objects = perception.objects
    if meanings(objects) != meanings(load_objects(run.folder)):
        return
    tracks, edges = perception.tracks(), list(fresh_edges(run.folder, objects).values())
    rules = find_rules(tracks, perception.rollouts(), objects, edges, run.configuration.settings)
    found = SavedRules(rules, is_complete=bool(tracks.scenes))
    if not found.is_complete and (earlier := saved_rules(run.folder, objects)):
        found = earlier.updated(rules)
    save_rules(run.folder, objects, found)

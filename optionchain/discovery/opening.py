"""What every command that trains does first: it gives the run its objects, and guards its edges."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from optionchain.discovery.carrying import take_over, try_carried_edges
from optionchain.discovery.contest import Contest, Target
from optionchain.discovery.finding import perceive
from optionchain.discovery.loop import Loop
from optionchain.discovery.perception import Perception
from optionchain.run.run import Run
from rollouts.errors import UsageError


@contextmanager
def training(
    run: Run, target: Target, roles: int, given: Mapping[str, Any], hope_for_contact: bool = False
) -> Iterator[tuple[Perception, Loop]]:
    """Give the run its objects and try any carried edges. If the run has an edge to lose, that and
    the block's work happen in a contest, which ends with the block.

    The first `roles` names must each have an object. If the `given` edge flags name a learner, the
    objects are not revised afterwards, so that learners are compared on the same objects.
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

"""The command `train_focus`, and the search for objects with which all training begins."""

from collections.abc import Mapping
from typing import Any

from optionchain.agents.commands import for_agents, in_turn
from optionchain.commands.command import command
from optionchain.commands.results import TrainingResult
from optionchain.discovery.carrying import take_over, try_carried_edges
from optionchain.discovery.contest import Target, contested
from optionchain.discovery.finding import perceive
from optionchain.discovery.perception import Perception
from optionchain.flags import TrainFocusFlags
from optionchain.run.request import RunRequest
from optionchain.run.run import Run, open_run
from optionchain.run.transfer import starting


@command(TrainFocusFlags)
@for_agents(in_turn, trains=True)
def train_focus(flags: TrainFocusFlags) -> TrainingResult:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    with starting(RunRequest.of(vars(flags))) as request, open_run(request, "train-focus") as run:
        perception = take_over(run)
        with contested(run, Target()) as contest:
            perception = prepare_objects(run, perception, 1, {})
            perception.review()
            has_role = run.folder.names[1] in perception.objects.names
            perception.find_grid(perception.grid_name(has_role))
        return TrainingResult.of(run, contest.comparison if contest else None)


def prepare_objects(
    run: Run,
    perception: Perception | None,
    roles: int,
    given: Mapping[str, Any],
    hope_for_contact: bool = False,
) -> Perception:
    """Give the run its objects, unless a `perception` has them, and try any carried edges.

    The first `roles` names must each have an object. If the `given` edge flags name a learner, the
    objects are not revised afterwards, so that learners are compared on the same objects.
    """
    perception = try_carried_edges(run, perception)
    if not perception or not {*run.folder.names[:roles]} <= {*perception.objects.singles}:
        perception = perceive(run, roles, hope_for_contact)
    perception.is_fixed = "optimizer_form" in given
    return perception

"""The command `train_focus`."""

from optionchain.agents.commands import for_agents, in_turn
from optionchain.commands.command import command
from optionchain.commands.results import TrainingResult
from optionchain.discovery.contest import Target
from optionchain.discovery.opening import training
from optionchain.flags import TrainFocusFlags
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from optionchain.run.transfer import starting


@command(TrainFocusFlags)
@for_agents(in_turn, trains=True)
def train_focus(flags: TrainFocusFlags) -> TrainingResult:
    """Find the objects and train their focus models; or check and refit those that the run has."""
    with starting(RunRequest.of(vars(flags))) as request, open_run(request, "train-focus") as run:
        with training(run, Target(), roles=1, given={}) as (perception, _):
            perception.review()
            has_role = run.folder.names[1] in perception.objects.names
            perception.find_tiles(perception.tiles_name(has_role))
        return TrainingResult.of(run)

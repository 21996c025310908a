"""The command `discover_chain`."""

from collections.abc import Callable
from dataclasses import replace

from optionchain.agents.commands import for_agents, in_rounds
from optionchain.commands.command import command
from optionchain.commands.results import TrainingResult
from optionchain.defaults import DISCOVERY_STEPS
from optionchain.discovery.contest import WHOLE_CHAIN, Target
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.opening import training
from optionchain.discovery.plan import discovery_plans
from optionchain.discovery.verdicts import write_verdicts
from optionchain.flags import DiscoverChainFlags
from optionchain.run.configuration import Configuration
from optionchain.run.request import RunRequest
from optionchain.run.run import NotFound, open_run
from optionchain.run.transfer import starting
from options.edge import Edge
from options.record import EdgeConfig
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keys import stored
from rollouts.storage.run_folder import RUN_FILE, Discovery, RunFolder


def _discover_in_rounds(
    discover: Callable[[DiscoverChainFlags], TrainingResult],
    whole: AgentsFolder,
    flags: DiscoverChainFlags,
) -> TrainingResult:
    """Discover the chains of several agents, with the method that their runs remember."""
    folders = map(whole.of, whole.agents) if (whole.path / RUN_FILE).exists() else ()
    begun = next((folder for folder in folders if folder.discoveries), None)
    discovery = _discovery(RunRequest.of(vars(flags)), begun)
    return in_rounds(discover, whole, replace(flags, **stored(discovery)))


@command(DiscoverChainFlags)
@for_agents(_discover_in_rounds, trains=True)
def discover_chain(flags: DiscoverChainFlags) -> TrainingResult:
    """Find the objects and the edges, and train them all. A run that was begun goes on."""
    if flags.max_steps is None:
        flags = replace(flags, max_steps=DISCOVERY_STEPS)
    with starting(RunRequest.of(vars(flags))) as request:
        return _discover_chain(request)


def _discover_chain(request: RunRequest) -> TrainingResult:
    folder = request.existing_run()
    discovery = _discovery(request, folder)
    given = discovery.edge_flags
    config = EdgeConfig(**given)
    plans = discovery_plans(Configuration.of(request, folder).objectives, config)
    job = "discover-chain --no-options" if discovery.no_options else "discover-chain"
    job += f" {sorted(given.items())}" if given else ""

    def replaces(edge: Edge) -> bool:
        """Whether the flags name another learner or reward than the edge was trained with.

        An edge that uses no other, such as a motion edge, plays no game, so it has no contest.
        """
        plan = plans.get(edge.kind.form)
        return bool(given and edge.uses and not (plan and plan.made(edge)))

    with open_run(request, job) as run:
        run.begin_discovery()
        target = Target(WHOLE_CHAIN, replaces=replaces)
        try:
            with training(run, target, 0, given, hope_for_contact=True) as (perception, loop):
                loop.discover(OpenSearch(run, perception, config, not discovery.no_options))
        except NotFound as error:
            write_verdicts(run.folder, [], str(error))
        return TrainingResult.of(run)


def _discovery(request: RunRequest, folder: RunFolder | None) -> Discovery:
    """Give the method: the flags that were given, and what the run remembers of the others."""
    assert request.discovery
    return request.remembered_in(folder).discoveries[-1] if folder else request.discovery

"""The command `sweep`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any

from optionchain.commands.command import command
from optionchain.defaults import ATARI_100K
from optionchain.discovery.plan import discovery_plans, edge_flags
from optionchain.figures import score_text
from optionchain.flags import SweepFlags
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest, check_count, listed
from optionchain.run.run import check_request
from optionchain.sweeps.environment import prepare
from optionchain.sweeps.method import plugin_names, setup_cells, training_keywords
from optionchain.sweeps.pair import Pair
from optionchain.sweeps.process import recorded, run_pair
from optionchain.sweeps.results import RESULTS_FILE, Row, rows_so_far
from optionchain.sweeps.user_code import UserCode
from optionchain.sweeps.version import method_digest
from options import OptionChain
from options.record import EdgeConfig
from rollouts.envs.environments import EnvSettings, Spaces, agents_of, make_env
from rollouts.errors import UsageError, unknown
from rollouts.formats.folders import open_rollouts
from rollouts.storage.agents_folder import file_name
from rollouts.util.workers import Workers

SUITES = {"atari100k": [f"ALE/{game}-v5" for game in ATARI_100K]}


@dataclass(frozen=True)
class Failure:
    env: str
    seed: int
    run_dir: str
    reason: str


@dataclass(frozen=True)
class SweepResult:
    results: str
    """The path of the table."""
    label: str
    version: str
    rows: list[Row]
    """The rows of all the pairs that were asked for, including those that were done before."""
    skipped: int
    failed: list[Failure]


@command(SweepFlags)
def sweep(flags: SweepFlags) -> SweepResult:
    """Train and evaluate each environment with each seed, unless the table has that row."""
    request = RunRequest.of(vars(flags) | {"env": None})
    edge_forms = edge_flags(vars(flags))
    table = Path(flags.out, RESULTS_FILE)
    _check_sweep_flags(flags)
    check_request(request)
    source = OptionChain.load(request.from_run) if request.from_run else None
    envs, seeds = _environments(flags, source), _seeds(flags.seeds)
    configuration = Configuration.of(request, source.folder if source else None)
    discovery_plans(configuration.kinds, EdgeConfig(**edge_forms))  # to check
    training = training_keywords(request, configuration, flags.no_options, edge_forms)
    checked = [_checked_environment(replace(request, env=env_id), source) for env_id in envs]
    objects = checked[0].objects
    cells = setup_cells(training | {"objects": objects}, configuration, source)
    plugins = plugin_names([objects, *configuration.user_kinds, *edge_forms.values()], source)
    prepared = [prepare(each, plugins) for each in checked]
    local = next((each for each in prepared if not each.recipe), None)
    if local and (request.workers > 1 or request.scheduler):
        raise UsageError(
            f"Workers cannot run {local.env_id}: it, or a part of yours, needs something that only "
            'this process has. Put that in a module, and write "module:Name".'
        )

    method, plugin_code = method_digest(training), UserCode.of(plugins)
    pairs = [
        Pair(
            label=flags.label,
            env=environment,
            seed=seed,
            episodes=int(flags.episodes),
            out=str(table.parent.absolute()),
            training=training,
            cells=cells,
            method=method,
            plugins=plugin_code,
            tensorboard=request.tensorboard and request.tensorboard.absolute(),
        )
        for seed in seeds
        for environment in prepared
    ]
    version = pairs[0].version
    done = {row.key: row for row in rows_so_far(table)}
    rows = [done[pair.key] for pair in pairs if pair.key in done]
    waiting = [pair for pair in pairs if pair.key not in done]
    skipped = len(rows)
    failed = []
    say(f"Version {version}: {len(waiting)} of {len(pairs)} pairs to do.")
    for pair, outcome in _outcomes(waiting, request):
        env_id = pair.env.env_id
        if isinstance(outcome, Row):
            rows.append(outcome)
            say(f"{env_id}, seed {pair.seed}: mean score {score_text(outcome.mean)}.")
        else:
            failed.append(Failure(env_id, pair.seed, str(table.parent / pair.place), outcome))
            say(f"{env_id}, seed {pair.seed}, failed: {outcome}")
    rows.sort(key=lambda row: row.key)
    return SweepResult(str(table), flags.label, version, rows, skipped, failed)


def _outcomes(pairs: list[Pair], request: RunRequest) -> Iterator[tuple[Pair, Row | str]]:
    """Run the pairs. Yield each with its row, already in the table, or with why it failed."""
    if not pairs:
        return
    with Workers(request.workers, request.scheduler) as pool:
        for pair, outcome in zip(pairs, pool.map(run_pair, pairs), strict=True):
            # A cluster's worker has added it too, but perhaps on another file system.
            yield pair, recorded(pair, outcome) if request.scheduler else outcome


def _check_sweep_flags(flags: SweepFlags) -> None:
    check_count("--episodes", flags.episodes or 0)
    label = flags.label
    if not isinstance(label, str) or not label or label != label.strip() or not label.isprintable():
        raise UsageError(
            f"--label must be one line of text with no space at either end, not {label!r}."
        )
    if Path(flags.out).is_file():
        raise UsageError(f"--out {flags.out} is a file. Name the folder for {RESULTS_FILE}.")


def _environments(flags: SweepFlags, source: OptionChain | None) -> list[str]:
    """List the ids to sweep. With neither flag, that is the environment of `--from-run`."""
    env, suite = flags.env, flags.suite
    if source and not (env or suite):
        env = source.folder.env.env_id
    if bool(env) == bool(suite):
        raise UsageError("A sweep needs either --env ID [ID ...] or --suite atari100k.")
    if suite:
        if suite.lower() not in SUITES:
            raise unknown("suite", suite, SUITES)
        return list(SUITES[suite.lower()])
    ids = [RunRequest.of({"env": each}).env for each in listed(env)]
    if not all(ids):
        raise UsageError("--env was given an empty id.")
    return list(dict.fromkeys(map(str, ids)))


def _seeds(seeds: Any) -> list[int]:
    given: list[Any] = [seeds] if isinstance(seeds, Number | str | None) else list(seeds)
    if not given or None in given:
        raise UsageError("--seeds needs one seed or more.")
    for seed in given:
        check_count("--seeds", seed, least=0)
    return list(dict.fromkeys(map(int, given)))


def _checked_environment(request: RunRequest, source: OptionChain | None) -> EnvSettings:
    """Check that an environment can be made and fits any rollouts, for its first agent."""
    carried = request.carried_environment(source.folder) if source else None
    agent = carried.agent if carried else next(iter(agents_of(request.named_environment)), None)
    if agent and request.record_rollouts:
        request = replace(request, record_rollouts=request.record_rollouts / file_name(agent))
    settings = carried or replace(request.environment(None), agent=agent)
    with make_env(settings) as environment:
        spaces = Spaces.of(environment)
    if request.record_rollouts:
        open_rollouts(request.record_rollouts).match_to(settings.env_id, spaces)
    return settings

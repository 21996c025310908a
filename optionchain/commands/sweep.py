"""The command `sweep`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any

from object_recognition.focus.model import check_net_params
from optionchain.commands.command import command
from optionchain.defaults import ATARI_100K, DEFAULT_NAMES, DISCOVERY_STEPS
from optionchain.discovery.plan import discovery_plans, edge_flags
from optionchain.figures import score_text
from optionchain.flags import SweepFlags
from optionchain.run.configuration import SECTIONS, Configuration
from optionchain.run.display import say
from optionchain.run.request import RunRequest, check_count, listed
from optionchain.run.run import check_request
from optionchain.sweeps.environment import prepare
from optionchain.sweeps.own_code import OwnCode
from optionchain.sweeps.pair import Pair
from optionchain.sweeps.process import recorded, run_pair
from optionchain.sweeps.results import RESULTS_FILE, Row, rows_so_far
from optionchain.sweeps.version import given_rollouts, method_digest
from options import OptionChain
from options.record import EdgeConfig
from rollouts.envs.environments import EnvSettings, Spaces, agents_of, make_env
from rollouts.errors import UsageError, unknown
from rollouts.formats.folders import open_rollouts
from rollouts.settings import DEFAULTS
from rollouts.storage.agents_folder import file_name
from rollouts.storage.ledger import StepLedger
from rollouts.util.plugins import is_plugin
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
    """Of the pairs that were asked for, skipped or not."""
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
    training = _training_keywords(request, configuration, flags.no_options, edge_forms)
    checked = [_checked_environment(replace(request, env=env_id), source) for env_id in envs]
    objects = checked[0].objects
    cells = _setup_cells(training | {"objects": objects}, source)
    plugins = _plugins([objects, *configuration.own_kinds, *edge_forms.values()], source)
    prepared = [prepare(each, plugins) for each in checked]
    local = next((each for each in prepared if not each.recipe), None)
    if local and (request.workers > 1 or request.scheduler):
        raise UsageError(
            f"Workers cannot run {local.env_id}: it, or a part of yours, needs something that only "
            'this process has. Put that in a module, and write "module:Name".'
        )

    method, plugin_code = method_digest(training), OwnCode.of(plugins)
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
    version, done = pairs[0].version, {row.key: row for row in rows_so_far(table)}
    rows = [done[pair.key] for pair in pairs if pair.key in done]
    waiting = [pair for pair in pairs if pair.key not in done]
    skipped, failed = len(rows), []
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
    """Each pair with its row, which is in the table by then, or with the reason for none."""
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


def _training_keywords(
    request: RunRequest, configuration: Configuration, no_options: bool, flags: dict[str, Any]
) -> dict[str, Any]:
    """With files read and defaults filled in, so that the same method is always spelled alike."""
    rollouts = request.record_rollouts
    has_names = request.names or not (request.objects or request.from_run)
    return {
        **flags,
        "env_kwargs": request.env_kwargs,
        "objects": request.objects,
        "from_run": str(request.from_run.absolute()) if request.from_run else None,
        "max_steps": request.max_steps or DISCOVERY_STEPS,
        "sticky": None
        if request.from_run and request.sticky is None
        else float(request.sticky or 0),
        "no_max_pool": bool(request.no_max_pool),
        "no_options": bool(no_options),
        "names": list(request.role_names) if has_names else None,
        "device": request.device,
        "record_rollouts": str(rollouts.absolute()) if rollouts else None,
        "net_params": check_net_params(request.net_params) if request.net_params else None,
        "settings": configuration.settings.values,  # all, as a worker may have other defaults
        "edge_kinds": list(configuration.own_kinds),
    }


def _setup_cells(training: dict[str, Any], source: OptionChain | None) -> dict[str, Any]:
    """Describe the training for the table's `SETUP` columns, with no path."""
    usual = DEFAULTS.in_full(SECTIONS).values
    settings = [
        f"{section}.{name}={json.dumps(value, separators=(',', ':'))}"
        for section, values in sorted(training["settings"].items())
        for name, value in sorted(values.items())
        # The default precision is the processor's, which a reader of the table cannot know.
        if value != usual[section][name] or (section, name) == ("values", "precision")
    ]
    rollouts, from_run = training["record_rollouts"], ""
    others = {
        "--optimizer-form": training.get("optimizer_form"),
        "--reward-form": training.get("reward_form"),
        "--edge-kinds": " ".join(training["edge_kinds"]),
        "--names": training["names"] != list(DEFAULT_NAMES) and " ".join(training["names"] or ()),
        "--net-params": training["net_params"] and json.dumps(training["net_params"]),
        "--device": training["device"] != "cpu" and training["device"],
        "--record-rollouts": rollouts and f"({len(given_rollouts(Path(rollouts))[0])} steps)",
    }
    if source:
        steps = StepLedger(source.folder.ledger).spent
        from_run = f"{Path(training['from_run']).resolve().name} ({steps} steps)"
    return {
        "max_steps": training["max_steps"],
        "objects": training["objects"] or "",
        "no_options": training["no_options"],
        "from_run": from_run,
        "settings": " ".join(settings),
        "flags": " ".join(f"{flag} {value}" for flag, value in others.items() if value),
    }


def _plugins(names: list[str | None], source: OptionChain | None) -> list[str]:
    """Pick the user's own parts from these names, and from those in the edges of `--from-run`."""
    if source:
        for chain in [*map(source.of, source.agents)] or [source]:
            for config in (chain.edge(name).record.config for name in chain.edges):
                forms = config.optimizer_form, config.model_form, config.reward_form
                names = [*names, *forms, *config.state_forms]
    return [name for name in dict.fromkeys(names) if name and is_plugin(name)]


def _checked_environment(request: RunRequest, source: OptionChain | None) -> EnvSettings:
    """Of several agents, the first one's view and rollouts are checked."""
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

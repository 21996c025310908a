"""The command `sweep`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any

import gymnasium as gym

from object_recognition.focus.model import check_net_params
from optionchain.defaults import ATARI_100K, DISCOVERY_STEPS
from optionchain.discovery.plan import discovery_plans, edge_flags
from optionchain.figures import score_text
from optionchain.run.configuration import Configuration
from optionchain.run.display import say
from optionchain.run.request import (
    Keywords,
    Location,
    Part,
    RunRequest,
    SettingsGiven,
    check_count,
    command,
    listed,
)
from optionchain.run.run import check_request
from optionchain.sweeps.pair import Pair
from optionchain.sweeps.process import run_pair
from optionchain.sweeps.results import RESULTS_FILE, Row, add_row, rows_so_far
from optionchain.sweeps.training import attempt
from optionchain.sweeps.version import method_digest
from options import OptionChain
from options.record import EdgeConfig
from rollouts.envs.environments import EnvSettings, Spaces, agents_of, make_env
from rollouts.envs.recipe import EnvRecipe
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
    """Of the pairs that were asked for, skipped or not."""
    skipped: int
    failed: list[Failure]


@command()
def sweep(
    *,
    env: Part | Sequence[Part] | None = None,
    suite: str | None = None,
    seeds: int | Sequence[int] = (0,),
    out: Location = "runs/sweep",
    label: str = "default",
    episodes: int = 10,
    workers: int = 1,
    scheduler: str | None = None,
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    max_steps: int | None = DISCOVERY_STEPS,
    from_run: Location | None = None,
    record_rollouts: Location | None = None,
    net_params: Location | Mapping[str, Any] | None = None,
    settings: SettingsGiven | None = None,
    set: Sequence[str] = (),
    edge_kinds: Sequence[Part] = (),
    tensorboard: Location | None = None,
    no_options: bool = False,
    optimizer_form: Part | None = None,
    reward_form: Part | None = None,
) -> SweepResult:
    """Train and evaluate each environment with each seed, unless the table has that row."""
    request, table = RunRequest.of(locals() | {"env": None}), Path(out, RESULTS_FILE)
    flags = edge_flags(locals())
    _check_own_flags(label, episodes, table)
    check_request(request)
    if request.from_run and not (env or suite):
        env = OptionChain.load(request.from_run).folder.env.env_id
    envs, chosen_seeds = _environments(env, suite), _seeds(seeds)
    training = _training_keywords(request, no_options, flags)
    kwargs = {env_id: _checked_environment(replace(request, env=env_id)).kwargs for env_id in envs}
    parts = [*training["edge_kinds"], *flags.values(), *filter(None, [request.objects])]
    local, local_kind = _known_only_here(envs, parts), _known_only_here([], parts)
    if local_kind and (request.workers > 1 or scheduler):
        raise UsageError(
            f'Workers cannot find "{local_kind}", which only this process has defined. Put it in a '
            'module, and write "module:Name".'
        )

    folder, method = str(Path(out).absolute()), method_digest(training)
    board = str(request.tensorboard.absolute()) if request.tensorboard else None
    pairs = [
        Pair(label, env_id, seed, int(episodes), folder, training, method, board, kwargs[env_id])
        for seed in chosen_seeds
        for env_id in envs
    ]
    version = pairs[0].version
    done = {row.key: row for row in rows_so_far(table) if row.version.lower() == version}
    rows = [done[label, p.title, p.seed] for p in pairs if (label, p.title, p.seed) in done]
    waiting = [pair for pair in pairs if (label, pair.title, pair.seed) not in done]
    skipped, failed = len(rows), []
    say(f"Version {version}: {len(waiting)} of {len(pairs)} pairs to do.")
    for pair, outcome in _outcomes(waiting, request, here=bool(local)):
        if isinstance(outcome, Row):
            rows.append(outcome)
            say(f"{pair.env}, seed {pair.seed}: mean score {score_text(outcome.mean)}.")
        else:
            failed.append(Failure(pair.env, pair.seed, str(out / pair.place), outcome))
            say(f"{pair.env}, seed {pair.seed}, failed: {outcome}")
    rows.sort(key=lambda row: row.key)
    return SweepResult(str(table), label, version, rows, skipped, failed)


def _attempt_in_worker(job: tuple[Pair, EnvRecipe]) -> Row | str:
    """A process of the pair's own could not be told what only the user's script has defined."""
    pair, recipe = job
    recipe.register()
    return attempt(pair, own_process=False)


def _outcomes(
    pairs: list[Pair], request: RunRequest, here: bool
) -> Iterator[tuple[Pair, Row | str]]:
    """Each pair with its row, which is in the table by then, or with the reason for none."""
    if not pairs:
        return
    table = Path(pairs[0].out, RESULTS_FILE)
    with Workers(request.workers, request.scheduler) as pool:
        table.parent.mkdir(parents=True, exist_ok=True)
        if here:
            jobs = [(pair, EnvRecipe.of(EnvSettings(pair.env))) for pair in pairs]
            outcomes = pool.map(_attempt_in_worker, jobs)
        else:
            outcomes = pool.map(run_pair, pairs)
        for pair, outcome in zip(pairs, outcomes, strict=True):
            # A cluster's worker has added it too, but perhaps on another file system.
            if isinstance(outcome, Row) and (here or request.scheduler):
                add_row(table, outcome)
            yield pair, outcome


def _check_own_flags(label: str, episodes: int, table: Path) -> None:
    check_count("--episodes", episodes or 0)
    if not isinstance(label, str) or not label or label != label.strip() or not label.isprintable():
        raise UsageError(
            f"--label must be one line of text with no space at either end, not {label!r}."
        )
    if table.parent.is_file():
        raise UsageError(f"--out {table.parent} is a file. Name the folder for {RESULTS_FILE}.")


def _environments(env: Part | Sequence[Part] | None, suite: str | None) -> list[str]:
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
    request: RunRequest, no_options: bool, flags: dict[str, Any]
) -> dict[str, Any]:
    """With files read and defaults filled in, so that the same method is always spelled alike."""
    configuration, rollouts = Configuration.of(request, None), request.record_rollouts
    discovery_plans(configuration.kinds, EdgeConfig(**flags))  # to check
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
        "settings": configuration.changes,
        "edge_kinds": list(configuration.own_kinds),
    }


def _checked_environment(request: RunRequest) -> EnvSettings:
    """Of several agents, the first one's view and rollouts are checked."""
    source = OptionChain.load(request.from_run).folder if request.from_run else None
    agent = next(iter(agents_of(request.named_environment)), None)
    if agent and request.record_rollouts:
        request = replace(request, record_rollouts=request.record_rollouts / file_name(agent))
    settings = request.other_environment(source) if source else request.environment(None)
    settings = replace(settings, agent=agent)
    with make_env(settings) as environment:
        spaces = Spaces.of(environment)
    if request.record_rollouts:
        open_rollouts(request.record_rollouts).match_to(settings.env_id, spaces)
    return settings


def _known_only_here(envs: Sequence[str], kinds: Sequence[str]) -> str | None:
    """A name that a new process could not look up: the caller defined or registered it."""
    for name in (*envs, *kinds):
        if name.startswith("__main__:"):
            return name
        maker = gym.registry[name].entry_point if name in gym.registry else "gymnasium."
        if not str(maker).startswith(("gymnasium.", "ale_py.")):
            return name
    return None

"""What a command was asked for, checked; and the run folder that this means."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from object_recognition.focus.model import check_net_params
from optionchain.defaults import DEFAULT_NAMES
from optionchain.run.display import say
from options import learning_algorithms
from options.play.threads import one_thread
from rewards.table import reward_forms
from rollouts.edges import check_names, numbered_names
from rollouts.envs.environments import (
    DEFAULT_ENV,
    EnvSettings,
    Spaces,
    game_slug,
    legacy_changes_frames,
    make_env,
)
from rollouts.errors import UsageError
from rollouts.formats.folders import open_rollouts
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keywords import (
    by_name,
    check_paths_known,
    keywords_text,
    names_in,
    without_paths,
)
from rollouts.storage.run_folder import RUN_FILE, Discovery, RunFolder, allowed_env
from rollouts.util.plugins import name_of
from rollouts.util.trust import remember, trust

Location = str | PathLike[str]
Part = str | Callable[..., Any]
"""A name as its flag takes it, or the class or the function itself."""
Keywords = Mapping[str, Any] | str
"""A dict, or its JSON."""
SettingsGiven = Mapping[str, Any] | Location
"""Values by section and name, or by `section.name`; or a TOML file of them."""

_PATHS = "run_dir", "record_rollouts", "tensorboard", "from_run"
_NAMING_CODE = (
    *("env", "objects", "edge_kinds", "policy"),
    *("optimizer_form", "model_form", "reward_form", "state_forms"),
)
"""The keywords that take a `module:name`."""
P = ParamSpec("P")
R = TypeVar("R")


def command() -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a command. It runs on one thread, and gains the keyword `trust`. Each
    `module:name` that it is given is the user's own choice, so runs may name it from then on."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def run(*args: P.args, **keywords: P.kwargs) -> R:
            trust(*listed(keywords.pop("trust", None) or ()))
            for flag in _NAMING_CODE:
                given = keywords.get(flag)
                for name in given if isinstance(given, list | tuple) else [given]:
                    if isinstance(name, str):
                        remember(name)
            with one_thread():
                return function(*args, **keywords)

        signature = inspect.signature(function)
        keyword = inspect.Parameter("trust", inspect.Parameter.KEYWORD_ONLY, default=())
        vars(run)["__signature__"] = signature.replace(
            parameters=[*signature.parameters.values(), keyword]
        )
        return run

    return decorate


def check_count(flag: str, value: object, least: int = 1) -> None:
    if value is not None and (not isinstance(value, Integral) or int(value) < least):
        raise UsageError(f"{flag} must be a whole number, {least} or more, not {value!r}.")


def listed(given: Any) -> tuple[Any, ...]:
    """Where a flag takes several values, its keyword also takes one alone."""
    return (given,) if isinstance(given, str | PathLike) or callable(given) else tuple(given)


@dataclass(frozen=True)
class RunRequest:
    """The flags that commands share. None means "as the run folder has it, or else the default"."""

    run_dir: Path | None = None
    env: str | None = None
    env_kwargs: str | None = None
    """As `EnvSettings.kwargs`."""
    objects: str | None = None
    from_run: Path | None = None
    sticky: float | None = None
    no_max_pool: bool = False
    names: tuple[str, ...] | None = None
    seed: int = 0
    max_steps: int | None = None
    record_rollouts: Path | None = None
    device: str = "cpu"
    net_params: Location | Mapping[str, Any] | None = None
    workers: int = 1
    scheduler: str | None = None
    tensorboard: Path | None = None
    settings: SettingsGiven | None = None
    set: tuple[str, ...] = ()
    edge_kinds: tuple[Part, ...] = ()
    discovery: Discovery | None = None
    """The flags that were given to `discover_chain`. None in any other command."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "RunRequest":
        """From a command's own keywords, of which it takes those that it has fields for."""
        given = {f.name: keywords[f.name] for f in fields(cls) if keywords.get(f.name) is not None}
        for name, value in given.items():
            if name in _PATHS:
                given[name] = Path("tensorboard" if value is True else value)
            elif name in ("names", "set", "edge_kinds"):
                given[name] = listed(value)
            elif name in ("seed", "max_steps", "workers"):
                check_count("--" + name.replace("_", "-"), value, least=0 if name == "seed" else 1)
                given[name] = int(value)
            elif name == "device":
                given[name] = str(value)
            elif name == "sticky" and not isinstance(value, Real):
                raise UsageError(f"--sticky must be a number, not {value!r}.")
            elif name == "env_kwargs":
                given[name] = keywords_text(value)
                without_paths(given[name])  # so that a run's stand-ins for these paths are known
                for named in names_in(given[name]):
                    remember(named)
            elif name == "objects" or (name == "env" and not isinstance(value, str)):
                given[name] = name_of(value, {})
        if "no_options" in keywords:
            learner, reward = keywords["optimizer_form"], keywords["reward_form"]
            given["discovery"] = Discovery(
                bool(keywords["no_options"]),
                name_of(learner, learning_algorithms) if learner else None,
                name_of(reward, reward_forms) if reward else None,
            )
        request = cls(**given)
        if keywords.get("seed", 0) is None:
            return replace(request, seed=_first_seed(request.path))
        return request

    @property
    def path(self) -> Path:
        """`--run-dir`, or the environment's own folder: `runs/breakout` for `ALE/Breakout-v5`."""
        return self.run_dir or Path("runs", game_slug(self.env or DEFAULT_ENV))

    @property
    def role_names(self) -> tuple[str, ...]:
        """For a new run. If only one is given, the second object gets a numbered name."""
        names: Sequence[str] = self.names or DEFAULT_NAMES
        check_names(names)
        return tuple(names) if len(names) > 1 else (*names, *numbered_names(1, names))

    def existing_run(self) -> RunFolder | None:
        """The run folder, if there is one, checked against the environment and names asked for."""
        if not (self.path / RUN_FILE).exists():
            return None
        folder = RunFolder.open(self.path)
        if self.env not in (None, folder.env.env_id):
            raise UsageError(
                f"The run in {self.path} was made for {folder.env.env_id}, not for {self.env}. "
                f"Use --env {folder.env.env_id}, or choose another --run-dir."
            )
        if self.env_kwargs and not _same_keywords(self.env_kwargs, folder.env.kwargs):
            check_paths_known(folder.env.kwargs)
            raise UsageError(
                f"The run in {self.path} was made with --env-kwargs '{folder.env.kwargs}'. Leave "
                "that flag out, or choose another --run-dir. --from-run builds on this one."
            )
        if self.objects not in (None, folder.env.objects):
            how = f"with --objects {folder.env.objects}" if folder.env.objects else "from pixels"
            raise UsageError(
                f"The run in {self.path} was made {how}. Leave out --objects, or choose another "
                "--run-dir."
            )
        if self.names and self.names != folder.names[: len(self.names)]:
            raise UsageError(
                f"The run in {self.path} names its objects {' '.join(folder.names)}. Leave out "
                "--names, or choose another --run-dir."
            )
        return folder

    def required_run(self) -> RunFolder:
        """`existing_run`, where a missing run is an error."""
        return self.existing_run() or RunFolder.open(self.path)

    def remembered_in(self, folder: RunFolder) -> RunFolder:
        """The run with the flags that it is to keep. Those that are not given stay as they were."""
        if self.net_params and not folder.objects.exists():
            folder = replace(folder, net_params=check_net_params(self.net_params))
        if not self.discovery:
            return folder
        if not folder.discoveries:
            return replace(folder, discoveries=(self.discovery,))
        last = folder.discoveries[-1]
        if self.discovery.no_options and not last.no_options:
            raise UsageError(
                f"The run in {folder.path} was begun with options, so it cannot become the "
                "ablation. Leave out --no-options, or choose another --run-dir."
            )
        changed = replace(last, **self.discovery.edge_flags)
        if changed == last:
            return folder
        return replace(folder, discoveries=(*folder.discoveries, changed))

    def carried_environment(self, source: RunFolder) -> EnvSettings:
        """The environment of a new run that starts from `source`. It is never `legacy`."""
        env = source.env
        is_same_game = self.env in (None, env.env_id)
        if env.legacy and is_same_game:
            played = allowed_env(replace(env, kwargs=self.env_kwargs or env.kwargs))
            if legacy_changes_frames(played):
                raise UsageError(
                    f"The run in {source.path} was trained on frames that an earlier release "
                    f"misread from the stacks or boards of {env.env_id}. A new run reads them "
                    "rightly, so that run's objects and edges would not fit. Leave out --from-run."
                )
        return self.other_environment(replace(source, env=replace(env, legacy=False)))

    def other_environment(self, folder: RunFolder) -> EnvSettings:
        """One in which a run's chain is to play: its own, with what the flags change of that."""
        replace(self, run_dir=folder.path, env=None, env_kwargs=None).existing_run()
        env = folder.env
        if self.env not in (None, env.env_id):
            other = EnvSettings(
                self.env or "",
                splits_stacks=env.splits_stacks,
                legacy=env.legacy,
                objects=env.objects,
                agent=env.agent,
            )
            if other.is_atari:
                other = replace(other, sticky=env.sticky, max_pool=env.max_pool or not env.is_atari)
            env = other
        env = self.environment(
            replace(folder, env=replace(env, kwargs=self.env_kwargs or env.kwargs))
        )
        if (env.env_id, env.kwargs) != (folder.env.env_id, folder.env.kwargs):
            with make_env(env) as made:
                spaces = Spaces.of(made)
            if spaces != folder.spaces:
                raise UsageError(
                    f"The run in {folder.path} was made for {folder.env.title}, not for "
                    f"{env.title}, which has other spaces: {spaces}, in place of {folder.spaces}."
                )
        return env

    @property
    def named_environment(self) -> EnvSettings:
        """As `--env`, `--env-kwargs` and `--objects` give it."""
        kwargs = self.env_kwargs or "{}"
        return allowed_env(
            EnvSettings(self.env or DEFAULT_ENV, kwargs=kwargs, objects=self.objects)
        )

    def environment(self, folder: RunFolder | None) -> EnvSettings:
        env = folder.env if folder else self.named_environment
        if not folder:  # rollouts that hold a stack as one colour picture keep it so
            given = open_rollouts(self.record_rollouts) if self.record_rollouts else None
            env = replace(env, splits_stacks=not given or given.spaces.frame_shape[2] == 1)
        allowed_env(env)
        if caution := env.caution():
            say(caution)
        if not folder or self.no_max_pool:
            env = replace(env, max_pool=env.is_atari and not self.no_max_pool)
        return env if self.sticky is None else replace(env, sticky=self.sticky)


def _first_seed(path: Path) -> int:
    """The seed that a run was begun with, or 0."""
    if whole := AgentsFolder.find(path):
        path = whole.path_of(whole.agents[0])
    if not (path / RUN_FILE).exists():
        return 0
    return RunFolder.open(path).seed or 0


def _same_keywords(given: str, stored: str) -> bool:
    """Before version 5, `run.json` held keywords with the keys of every dict sorted."""
    all_sorted = json.dumps(json.loads(given), sort_keys=True)
    return by_name(given) == by_name(stored) or all_sorted == stored

"""A command's flags after they are checked, and the run folder and environment that they mean."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from object_recognition.focus.model import check_net_params
from optionchain.defaults import DEFAULT_NAMES, DISCOVERY_NAMES
from optionchain.flags import KindFlags, RunFlags, TensorBoardFlags, TrainingFlags, WorkerFlags
from optionchain.run.display import say
from options import learning_algorithms
from rewards.table import reward_forms
from rollouts.edges import check_names, numbered_names
from rollouts.envs.environments import (
    DEFAULT_ENV,
    EnvSettings,
    Spaces,
    game_slug,
    make_env,
)
from rollouts.errors import UsageError
from rollouts.formats.folders import open_rollouts
from rollouts.legacy.frames import legacy_changes_frames
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.keywords import (
    by_name,
    check_private_known,
    keywords_text,
    names_in,
    withheld,
    without_private,
)
from rollouts.storage.run_folder import RUN_FILE, Discovery, RunFolder, allowed_env
from rollouts.util.plugins import name_of
from rollouts.util.trust import remember


def check_count(flag: str, value: object, least: int = 1) -> None:
    if value is not None and (not isinstance(value, Integral) or int(value) < least):
        raise UsageError(f"{flag} must be a whole number, {least} or more, not {value!r}.")


def listed(given: Any) -> tuple[Any, ...]:
    """Give the values of a keyword that takes either several values or one alone."""
    return (given,) if isinstance(given, str | PathLike) or callable(given) else tuple(given)


@cache
def _say_withheld(keyword: str) -> None:
    say(
        f'The keyword "{keyword}" holds a path or a secret, which a run folder does not keep. '
        "Anyone else who plays the run must give --env-kwargs again."
    )


def _checked(name: str, value: Any) -> Any:
    """Check a flag's value, and convert it to the one type that `RunRequest` holds."""
    match name:
        case "run_dir" | "record_rollouts" | "from_run":
            return Path(value)
        case "tensorboard":
            return Path("tensorboard" if value is True else value)
        case "names" | "set" | "edge_kinds":
            return listed(value)
        case "seed" | "max_steps" | "workers":
            check_count("--" + name.replace("_", "-"), value, least=0 if name == "seed" else 1)
            return int(value)
        case "device":
            return str(value)
        case "sticky" if not isinstance(value, Real):
            raise UsageError(f"--sticky must be a number, not {value!r}.")
        case "env_kwargs":
            text = keywords_text(value)
            for keyword in withheld(without_private(text)):  # which also records the stand-ins
                _say_withheld(keyword)
            for named in names_in(text):
                remember(named)
            return text
        case "objects":
            return name_of(value, {})
        case "env" if not isinstance(value, str):
            return name_of(value, {})
    return value


@dataclass(frozen=True)
class RunRequest(WorkerFlags, TensorBoardFlags, KindFlags, TrainingFlags, RunFlags):
    """The flags that commands share. None means "as the run folder has it, or else the default".

    The flags are inherited. Those that a caller may give in several forms are listed again here,
    with the one type that `_checked` leaves.
    """

    run_dir: Path | None = None
    env: str | None = None
    env_kwargs: str | None = None
    """JSON text, as in `EnvSettings.kwargs`."""
    objects: str | None = None
    from_run: Path | None = None
    record_rollouts: Path | None = None
    tensorboard: Path | None = None
    names: tuple[str, ...] | None = None
    seed: int = 0
    discovery: Discovery | None = None
    """The method that the flags of `discover_chain` choose. None in any other command."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "RunRequest":
        """Check a command's flags, given by name, and keep those that a request has fields for."""
        given = {
            field.name: _checked(field.name, keywords[field.name])
            for field in fields(cls)
            if keywords.get(field.name) is not None
        }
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
        """The objects' names in a new run. If only one is given, the second is numbered."""
        names: Sequence[str] = self.names or (DISCOVERY_NAMES if self.discovery else DEFAULT_NAMES)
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
            check_private_known(folder.env.kwargs)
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
        """Open the run folder as `existing_run` does, but refuse a run that is missing."""
        return self.existing_run() or RunFolder.open(self.path)

    def remembered_in(self, folder: RunFolder) -> RunFolder:
        """Add to a run the flags that it remembers. A flag that is not given keeps its value."""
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
        """The environment in which a run's chain is to play: the run's, changed by the flags."""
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
        """The environment that `--env`, `--env-kwargs` and `--objects` name."""
        kwargs = self.env_kwargs or "{}"
        return allowed_env(
            EnvSettings(self.env or DEFAULT_ENV, kwargs=kwargs, objects=self.objects)
        )

    def environment(self, folder: RunFolder | None) -> EnvSettings:
        """The environment of a run, or of a new run if there is no `folder`, with the flags."""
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

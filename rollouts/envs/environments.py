"""Making environments: from an id or a user's function, for one player or several."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

import ale_py
import gymnasium as gym

from rollouts.envs.adapting import Spaces, adapted
from rollouts.envs.domains import PARALLEL_DOMAINS
from rollouts.envs.parallel import AgentEnv, SharedEnv, is_parallel
from rollouts.envs.protocol import (
    DEFAULT_ENV,
    MAX_GAME_STEPS,
    PARALLEL_ATARI,
    EnvSettings,
    MaxPool,
    NoopStart,
)
from rollouts.envs.supplying import Supplying
from rollouts.errors import UsageError
from rollouts.supplied import INFO

__all__ = [
    "DEFAULT_ENV",
    "MAX_GAME_STEPS",
    "EnvSettings",
    "Spaces",
    "agent_env",
    "agents_of",
    "game_of",
    "game_slug",
    "make_env",
    "make_parallel_env",
]


def game_of(env_id: str) -> str:
    """The game in an id: `Pong`, for both `ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    return re.sub(r"^.*[:/]|(-ram)?(NoFrameskip|Deterministic)?-v\d+$", "", env_id)


def game_slug(env_id: str) -> str:
    """`breakout`, for `ALE/Breakout-v5`: the game in the names of folders and datasets."""
    game = re.sub(r"^.*[:/]|-v\d+$", "", env_id)
    return re.sub(r"\W+", "-", game.lower())


def make_env(settings: EnvSettings) -> gym.Env:
    """Make the environment. `ALE/` ids follow the Atari 100k protocol; others come as they are.

    One whose observations are not plain pictures is observed through what it renders, or else
    through the picture that they hold. One that supplies its objects needs none. Of a parallel
    environment this gives the view of `settings.agent`, beside others that act at random.
    """
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    with _explaining(settings):
        if settings.agent is not None:
            return agent_env(SharedEnv(make_parallel_env(settings), settings.env_id), settings)
        if settings.is_atari:
            env = _made(settings, **settings.atari_keywords())
            return _supplied(NoopStart(MaxPool(env) if settings.max_pool else env), settings)
        return _supplied(adapted(_made(settings), settings, partial(_made, settings)), settings)


def agent_env(shared: SharedEnv, settings: EnvSettings) -> gym.Env:
    """`make_env`, for another agent of an environment that is made already."""
    view = AgentEnv(shared, str(settings.agent))
    return _supplied(adapted(view, settings, partial(make_parallel_env, settings)), settings)


def make_parallel_env(settings: EnvSettings) -> Any:
    """Make a PettingZoo `ParallelEnv`."""
    with _explaining(settings):
        if not is_parallel(env := _parallel_or_users_env(settings)):
            raise UsageError(f"{settings.env_id} is no PettingZoo parallel environment.")
        return env


def agents_of(settings: EnvSettings) -> tuple[str, ...]:
    """The agents' names, or () unless the environment is parallel. Most ids need not be made."""
    with _explaining(settings):
        if (env := _parallel_or_users_env(settings)) is None:
            return ()
        with closing(env):
            return tuple(SharedEnv(env, settings.env_id).ids) if is_parallel(env) else ()


def _parallel_or_users_env(settings: EnvSettings) -> Any:
    """A parallel environment of ours, or whatever a user's function gives; else None."""
    env_id = settings.env_id
    try:
        if env_id.startswith(PARALLEL_ATARI):
            return resolve_name("rollouts.envs.parallel_atari:ParallelAtari")(settings)
        if env_id in PARALLEL_DOMAINS:
            return resolve_name(PARALLEL_DOMAINS[env_id])(**settings.keywords)
    except ModuleNotFoundError as error:
        raise UsageError(
            f'{env_id} needs the extra "pettingzoo": pip install ".[pettingzoo]". {error}.'
        ) from None
    env = _from_function(settings)
    if not is_parallel(env):
        return env
    env = _drawing(env, settings)
    emulator = getattr(getattr(env, "unwrapped", None), "ale", None)
    if type(emulator).__module__.startswith("multi_agent_ale_py"):
        return resolve_name("rollouts.envs.parallel_atari:SeededEmulator")(env)
    return env


def _drawing(env: Any, settings: EnvSettings) -> Any:
    """Make a parallel environment again with the render mode "rgb_array", if it offers that.

    Some draw their observations only with a render mode, as `cooperative_pong_v6` does.
    """
    has_mode = "render_mode" in settings.keywords or getattr(env, "render_mode", None)
    modes = getattr(env, "metadata", {}).get("render_modes", ())
    if has_mode or settings.objects == INFO or "rgb_array" not in modes:
        return env
    try:
        drawing = _from_function(settings, render_mode="rgb_array")
    except TypeError:  # the function takes no such keyword
        return env
    env.close()
    return drawing


def _from_function(settings: EnvSettings, **more: Any) -> Any:
    """What `module:function` returns; None for any other id. A registered id comes first."""
    module, _, name = settings.env_id.rpartition(":")
    function = getattr(import_module(module), name, None) if module else None
    if not callable(function) or any(name in (s.id, s.name) for s in gym.registry.values()):
        return None
    env = function(**settings.keywords | more)
    if not isinstance(env, gym.Env) and not is_parallel(env):
        raise UsageError(
            f"{settings.env_id} must return a Gymnasium environment, or a PettingZoo parallel one "
            f"as parallel_env does, not {env!r}."
        )
    return env


def _supplied(env: gym.Env, settings: EnvSettings) -> gym.Env:
    return Supplying(env, settings.objects) if settings.objects else env


@contextmanager
def _explaining(settings: EnvSettings) -> Iterator[None]:
    """Turn what may go wrong in making an environment into a `UsageError`."""
    try:
        yield
    except gym.error.DependencyNotInstalled as error:
        raise UsageError(f"{settings.env_id} needs another package: {error}") from None
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv, ModuleNotFoundError) as error:
        game = game_of(settings.env_id)
        example = f"ALE/{game}-v5" if f"ALE/{game}-v5" in gym.registry else DEFAULT_ENV
        raise UsageError(
            f'Unknown environment "{settings.env_id}": {error}\nChoices: any Gymnasium id with '
            f'image observations and discrete actions, such as "{example}", or "module:Id" '
            "for one that a module of yours registers."
        ) from None
    except UsageError:
        raise
    except (gym.error.Error, AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"{settings.title} could not be made: {error!r}") from error


def _made(settings: EnvSettings, **more: Any) -> gym.Env:
    """A Gymnasium environment, from a registered id or a function."""
    env_id, env = settings.env_id, _from_function(settings, **more)
    if is_parallel(env) or env_id in PARALLEL_DOMAINS or env_id.startswith(PARALLEL_ATARI):
        raise UsageError(f"{env_id} has several agents, and one player is needed here.")
    if env is not None:
        return env
    _register_namespace(env_id.rpartition(":")[2].rpartition("/")[0])
    keywords = settings.keywords | more
    return gym.make(env_id, disable_env_checker=True, **keywords)  # `Game` checks each step


def _register_namespace(namespace: str) -> None:
    """Register a package's ids through its entry point, which Gymnasium no longer loads."""
    if namespace and all(spec.namespace != namespace for spec in gym.registry.values()):
        for point in entry_points(group="gymnasium.envs", name=namespace):
            point.load()()

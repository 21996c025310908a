"""Making an environment in another process, which has not run the user's script."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollouts.envs.environments import EnvSettings, make_env

_LIBRARIES = ("gymnasium.", "ale_py.", "rollouts.")


@dataclass(frozen=True)
class EnvRecipe:
    """What a worker needs to make an environment. A script's own classes travel by value."""

    settings: EnvSettings
    specs: tuple[EnvSpec, ...]
    """Everything that the script has registered, since the environment may make any of it."""
    defined: dict[str, Callable[..., Any]]
    """The script's own function for the environment, and its own detector, by name."""

    @classmethod
    def of(cls, settings: EnvSettings) -> "EnvRecipe":
        parts = (settings.env_id, settings.objects or "")
        names = [part.removeprefix("__main__:") for part in parts if part.startswith("__main__:")]
        script = vars(sys.modules["__main__"])
        defined = {name: script[name] for name in names if name in script}
        module, _, name = settings.env_id.rpartition(":")
        if settings.is_atari or module not in ("", "__main__"):  # any process can import those
            return cls(settings, (), defined)
        specs = [
            _by_value(spec)
            for spec in gym.registry.values()
            if spec.id.startswith(name) or not str(spec.entry_point).startswith(_LIBRARIES)
        ]
        return cls(settings, tuple(specs), defined)

    def make(self) -> gym.Env:
        self.register()
        return make_env(self.settings)

    def register(self) -> None:
        gym.registry.update({spec.id: spec for spec in self.specs})
        vars(sys.modules["__main__"]).update(self.defined)


def _by_value(spec: EnvSpec) -> EnvSpec:
    if str(spec.entry_point).startswith("__main__:"):
        return replace(spec, entry_point=resolve_name(str(spec.entry_point)))
    return spec

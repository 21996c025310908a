"""Making an environment in another process, which has not run the user's script."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollouts.envs.environments import EnvSettings, make_env

_LIBRARIES = ("gymnasium.", "ale_py.", "rollouts.")


@dataclass(frozen=True)
class EnvRecipe:
    """Carries what only this process knows. Workers get a script's own classes by value."""

    settings: EnvSettings
    specs: tuple[EnvSpec, ...]
    """The environment may make any other that the script has registered."""
    function: Callable[[], gym.Env] | None

    @classmethod
    def of(cls, settings: EnvSettings) -> "EnvRecipe":
        module, _, name = settings.env_id.rpartition(":")
        if settings.is_atari or module not in ("", "__main__"):  # any process can import those
            return cls(settings, (), None)
        specs = [
            _by_value(spec)
            for spec in gym.registry.values()
            if spec.id.startswith(name) or not str(spec.entry_point).startswith(_LIBRARIES)
        ]
        function = getattr(sys.modules["__main__"], name, None) if module else None
        return cls(settings, tuple(specs), function)

    def make(self) -> gym.Env:
        self.register()
        return make_env(self.settings)

    def register(self) -> None:
        gym.registry.update({spec.id: spec for spec in self.specs})
        if self.function:
            setattr(sys.modules["__main__"], self.settings.env_id.rpartition(":")[2], self.function)


def _by_value(spec: EnvSpec) -> EnvSpec:
    if str(spec.entry_point).startswith("__main__:"):
        return replace(spec, entry_point=resolve_name(str(spec.entry_point)))
    return spec

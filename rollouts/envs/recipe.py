"""Making an environment in another process, which has not run the user's script."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollouts.envs.environments import EnvSettings, make_env


@dataclass(frozen=True)
class EnvRecipe:
    """Carries what only this process knows. Workers get a script's own classes by value."""

    settings: EnvSettings
    spec: EnvSpec | None
    function: Callable[[], gym.Env] | None

    @classmethod
    def of(cls, settings: EnvSettings) -> "EnvRecipe":
        module, _, name = settings.env_id.rpartition(":")
        if module not in ("", "__main__"):  # importing that registers it anywhere
            return cls(settings, None, None)
        spec = gym.registry.get(name)
        if spec and str(spec.entry_point).startswith("__main__:"):
            spec = replace(spec, entry_point=resolve_name(str(spec.entry_point)))
        return cls(settings, spec, getattr(sys.modules["__main__"], name, None) if module else None)

    def make(self) -> gym.Env:
        if self.spec:
            gym.registry[self.spec.id] = self.spec
        elif self.function:
            setattr(sys.modules["__main__"], self.settings.env_id.rpartition(":")[2], self.function)
        return make_env(self.settings)

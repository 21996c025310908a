"""Making an environment in another process, which has not run the user's script."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollouts.envs.environments import EnvSettings, make_env

SCRIPT = ("__main__", "__mp_main__")
"""The calling script's names as a module. `multiprocessing` gives it the second."""
_LIBRARIES = ("gymnasium.", "ale_py.", "rollouts.")


@dataclass(frozen=True)
class EnvRecipe:
    """What a worker needs to make an environment. A script's own classes travel by value."""

    settings: EnvSettings
    specs: tuple[EnvSpec, ...]
    """The registrations that the environment may need."""
    defined: dict[str, Callable[..., Any]]
    """The script's own definitions that those or the settings name, by name."""

    @classmethod
    def of(cls, settings: EnvSettings) -> "EnvRecipe":
        """Make a recipe with all that the script has registered, since it may use any of that."""
        module, _, name = settings.env_id.rpartition(":")
        if settings.is_atari or module not in ("", *SCRIPT):  # any process can import those
            return cls.with_specs(settings, ())
        specs = [
            spec
            for spec in gym.registry.values()
            if spec.id.startswith(name) or not str(spec.entry_point).startswith(_LIBRARIES)
        ]
        return cls.with_specs(settings, specs)

    @classmethod
    def with_specs(
        cls, settings: EnvSettings, specs: Collection[EnvSpec], plugins: Sequence[str] = ()
    ) -> "EnvRecipe":
        """Make a recipe with these registrations. The script's `plugins` are sent along."""
        script, defined = vars(sys.modules["__main__"]), {}
        for part in settings.env_id, settings.objects, *plugins, *(s.entry_point for s in specs):
            module, _, name = str(part).partition(":")
            if module in SCRIPT and (outermost := name.partition(".")[0]) in script:
                defined[outermost] = script[outermost]
        return cls(settings, tuple(specs), defined)

    def make(self) -> gym.Env:
        self.register()
        return make_env(self.settings)

    def register(self) -> None:
        gym.registry.update({spec.id: spec for spec in self.specs})
        vars(sys.modules["__main__"]).update(self.defined)

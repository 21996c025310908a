"""Which environment to play, and the Atari 100k protocol for `ALE/` and `PettingZoo/` ids."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import ale_py
import gymnasium as gym
import numpy as np

from rollouts.errors import UsageError
from rollouts.storage.keys import key, restored

DEFAULT_ENV = "ALE/Breakout-v5"
FRAMESKIP = 4
MAX_NOOP_FRAMES = 30
MAX_GAME_STEPS = 27_000
PARALLEL_ATARI = "PettingZoo/"
ALE_KEYWORDS = ("mode", "difficulty", "render_mode")
"""The keywords that an `ALE/` id may be given. Any other would change the protocol or the game."""


@dataclass(frozen=True)
class EnvSettings:
    """Which environment to play."""

    env_id: str = key("env_id", DEFAULT_ENV)
    """A Gymnasium id, `module:Id` to import `module` first, or `module:function`."""
    sticky: float = key("sticky", 0.0)
    """For `ALE/` ids, the chance that a frame repeats the previous action."""
    max_pool: bool = key("max_pool", False)
    """For `ALE/` ids, whether a frame is the maximum of its step's last two."""
    splits_stacks: bool = key("splits_stacks", False)
    """Whether a stack of three grey frames gives its newest, or is taken for one colour picture.
    A run of format 1 does the latter, and so does a run that imports rollouts of such pictures."""
    kwargs: str = key("kwargs", "{}")
    """The keywords that the environment is made with, as JSON."""
    objects: str | None = key("objects", None)
    """What replaces vision: "info", or a detector as `module:Name`."""
    agent: str | None = key("agent", None)
    """In a parallel environment, the agent whose view is meant."""
    legacy: bool = field(default=False, compare=False, metadata={"key": "legacy", "read": None})
    """Whether the run was made before version 5 of run.json. It keeps the frames that it was
    trained on, by `legacy_layout`, and action masks are ignored."""
    stored_kwargs: str = field(default="{}", compare=False, repr=False)
    """The `kwargs` that a run was stored with. They stay allowed, so that the run opens."""

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "EnvSettings":
        """Restore the settings that a run has stored."""
        return restored(cls, {"legacy": True, **content}, stored_kwargs=content.get("kwargs", "{}"))

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\w[\w.]*:)?[^:]+", self.env_id):
            raise UsageError(f'"{self.env_id}" is no environment id. Write "Id" or "module:Id".')
        if not 0 <= self.sticky < 1:
            raise UsageError(f"--sticky must be at least 0 and under 1, not {self.sticky}.")
        if self.sticky and not self.is_atari:
            raise UsageError(
                f"--sticky applies to ALE/ environments only, and to {PARALLEL_ATARI} ones, not to "
                f"{self.env_id}."
            )
        if self.is_atari:
            self._check_atari_keywords()

    def _check_atari_keywords(self) -> None:
        stored = json.loads(self.stored_kwargs).items()
        given = {name for name, value in self.keywords.items() if (name, value) not in stored}
        if self.env_id.startswith(PARALLEL_ATARI):
            fixed = given & {*self.atari_keywords(), "seed"}
            allowed = "Keywords may choose a variant of the game."
        else:
            fixed = given - set(ALE_KEYWORDS)
            allowed = f"Its keywords are {', '.join(ALE_KEYWORDS)}."
        if fixed:
            raise UsageError(
                f"--env-kwargs cannot set {min(fixed)}. The Atari protocol fixes how {self.env_id} "
                f"is played, and only --sticky and --no-max-pool change that. {allowed}"
            )

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(json.loads(self.kwargs))

    @property
    def title(self) -> str:
        """The environment's id, with any keywords."""
        return f"{self.env_id} {self.kwargs}" if self.keywords else self.env_id

    def atari_keywords(self) -> dict[str, Any]:
        if self.env_id.startswith(PARALLEL_ATARI):
            frames = MAX_NOOP_FRAMES + FRAMESKIP * MAX_GAME_STEPS
            return {"obs_type": "rgb_image", "full_action_space": False, "max_cycles": frames}
        return {
            "obs_type": "rgb",
            "frameskip": 1 if self.max_pool else FRAMESKIP,
            "repeat_action_probability": self.sticky,
            "full_action_space": False,
            "continuous": False,
            "max_episode_steps": MAX_GAME_STEPS,
        }

    @property
    def is_atari(self) -> bool:
        return self.env_id.rpartition(":")[2].startswith(("ALE/", PARALLEL_ATARI))

    def caution(self) -> str | None:
        """A warning if this is an Atari game under an old id, which the protocol does not cover."""
        if not (played := self._old_atari()):
            return None
        game = played["game"].title().replace("_", "")
        return (
            f"{self.env_id} is played as it comes: frameskip {played['frameskip']}, sticky actions "
            f"{played['sticky']}, no pooling and no idle start. For scores that compare with Atari "
            f"100k, use ALE/{game}-v5."
        )

    def _old_atari(self) -> dict[str, Any]:
        spec = gym.registry.get(self.env_id.rpartition(":")[2])
        if self.is_atari or not spec or "AtariEnv" not in str(spec.entry_point):
            return {}
        given = spec.kwargs | self.keywords
        return {
            "game": str(given.get("game")),
            "frameskip": given.get("frameskip", FRAMESKIP),
            "sticky": given.get("repeat_action_probability", 0.25),
        }

    def protocol(self) -> dict[str, Any]:
        """How games are played, to be reported beside any score."""
        given = {"env": self.env_id, "env_kwargs": self.keywords, "objects": self.objects}
        given["agent"] = self.agent
        game = {name: value for name, value in given.items() if value}
        if not self.is_atari:
            return {"name": "as the environment comes", **game, **self._old_atari()}
        return {
            "name": "Atari 100k, on the full frame",
            **game,
            "frameskip": FRAMESKIP,
            "max_pool": self.max_pool,
            "sticky": self.sticky,
            "noop_frames": [1, MAX_NOOP_FRAMES],
            "action_set": "minimal",
            "clipped_scores": False,
            "automatic_fire": False,
        }


class NoopStart(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Begin each Atari game with a random number of idle frames.

    Gymnasium's own no-op start comes only with a shrunken frame, and once frames are skipped a
    wrapper can idle only in whole steps, so this one asks the emulator.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        emulator = cast(ale_py.AtariEnv, self.unwrapped).ale
        for _ in range(self.np_random.integers(1, MAX_NOOP_FRAMES + 1)):
            emulator.act(ale_py.Action.NOOP)
        return emulator.getScreenRGB(), info


class MaxPool(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Skip frames in an Atari game that skips none, and show the maximum of the last two.

    Many games draw a sprite only in every other frame. Gymnasium's own pooling comes only with a
    shrunken frame, or else copies out all four.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._emulator = cast(ale_py.AtariEnv, self.unwrapped).ale
        self._actions = self._emulator.getMinimalActionSet()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        skipped = sum(self._emulator.act(self._actions[action]) for _ in range(FRAMESKIP - 1))
        before = self._emulator.getScreenRGB()
        frame, reward, terminated, truncated, info = self.env.step(action)
        return np.maximum(before, frame), skipped + float(reward), terminated, truncated, info

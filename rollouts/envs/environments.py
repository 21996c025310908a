"""Making environments, with the Atari 100k protocol for `ALE/` and `PettingZoo/` ids."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, cast

import ale_py
import gymnasium as gym
import numpy as np

from rollouts.envs.domains import PARALLEL_DOMAINS
from rollouts.envs.layouts import layout_of
from rollouts.envs.masks import RefuseMasks, refuse_observed_mask
from rollouts.envs.parallel import AgentEnv, SharedEnv, is_parallel
from rollouts.envs.pictures import (
    MAX_FRAME_SIDE,
    Cut,
    PictureLayout,
    Pictures,
    as_frame,
    blank,
    find_wrapper,
    picture_in,
    picture_part,
)
from rollouts.envs.supplying import Supplying, WithoutPictures
from rollouts.errors import UsageError
from rollouts.legacy.layouts import legacy_layout
from rollouts.storage.keys import key, restored
from rollouts.supplied import INFO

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


@dataclass(frozen=True)
class Spaces:
    """What an agent must know of an environment to act in it."""

    frame_shape: tuple[int, ...] = key("frame_shape")
    """(H, W, C), with C = 1 for grey and 3 for colour."""
    num_actions: int = key("num_actions")
    first_action: int = key("first_action", 0)
    """The environment's number for what is action 0 everywhere in optionchain."""
    layout: PictureLayout | None = field(
        default=None, compare=False, repr=False, metadata={"key": "layout", "read": None}
    )
    """Where a frame lies in the environment's own observations, unless it is the whole of one."""

    @classmethod
    def of(cls, env: gym.Env) -> "Spaces":
        """Read an environment's spaces, refusing those that optionchain cannot use."""
        name = name_of_env(env)
        actions = _discrete_actions(env, name)
        try:
            shape = _frame_shape(env.observation_space)
        except UsageError as error:
            raise UsageError(_no_images(name, error)) from None
        pictures = find_wrapper(env, Pictures)
        return cls(shape, int(actions.n), int(actions.start), pictures.layout if pictures else None)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Spaces":
        shape = tuple(int(side) for side in content["frame_shape"])
        if (
            len(shape) != 3
            or shape[2] not in (1, 3)
            or not 0 < min(shape) <= max(shape) <= MAX_FRAME_SIDE
        ):
            raise UsageError(
                f"frame_shape is {shape}. It must be (H, W, 1 or 3), and the limit is "
                f"{MAX_FRAME_SIDE} a side."
            )
        layout = restored(PictureLayout, content["layout"]) if content.get("layout") else None
        return cls(shape, int(content["num_actions"]), int(content["first_action"]), layout)

    def frame_of(self, observation: Any) -> np.ndarray:
        """Read a frame, or one of the environment's own observations, as uint8 (H, W, C)."""
        picture, layout = np.asarray(picture_part(observation)), self.layout
        if layout and picture.shape == layout.shape:
            is_frame_already = layout.is_binary and picture.max() > 1
            return as_frame(picture) if is_frame_already else layout.frame(picture)
        is_grey = self.frame_shape[2] != 3 and picture.shape[-1:] != (3,)
        return picture_in(picture, is_grey)


def _discrete_actions(env: gym.Env, name: str) -> gym.spaces.Discrete:
    actions = env.action_space
    if isinstance(actions, gym.spaces.Discrete):
        return actions
    kind, wrapper = "actions", "gymnasium.wrappers.TransformAction"
    if isinstance(actions, gym.spaces.Box):
        kind = "continuous actions"
        if actions.is_bounded():
            wrapper = "gymnasium.wrappers.DiscretizeAction"
    raise UsageError(
        f"{name} has the {kind} {actions}; only discrete actions work. Give it a Discrete space "
        f"with {_wrapper_for(env, wrapper)}."
    )


def _wrapper_for(env: gym.Env, wrapper: str) -> str:
    """The wrapper to advise: Gymnasium's cannot wrap an environment of several agents."""
    if isinstance(env.unwrapped, AgentEnv):
        return "a subclass of pettingzoo.utils.BaseParallelWrapper"
    return wrapper


def _frame_shape(observations: gym.Space) -> tuple[int, ...]:
    return as_frame(blank(observations)).shape


def _no_images(name: str, cause: UsageError) -> str:
    return f"{name} does not give image observations. {cause}"


def game_of(env_id: str) -> str:
    """The game in an id: `Pong`, for both `ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    return re.sub(r"^.*[:/]|(-ram)?(NoFrameskip|Deterministic)?-v\d+$", "", env_id)


def game_slug(env_id: str) -> str:
    """`breakout`, for `ALE/Breakout-v5`: the game in the names of folders and datasets."""
    game = re.sub(r"^.*[:/]|-v\d+$", "", env_id)
    return re.sub(r"\W+", "-", game.lower())


def name_of_env(env: gym.Env) -> str:
    if isinstance(view := env.unwrapped, AgentEnv):
        return f"{view.shared.name} ({view.agent})"
    return env.spec.id if env.spec else type(env.unwrapped).__name__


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
        return _adapted(_made(settings), settings)


def agent_env(shared: SharedEnv, settings: EnvSettings) -> gym.Env:
    """`make_env`, for another agent of an environment that is made already."""
    return _adapted(AgentEnv(shared, str(settings.agent)), settings)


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


def _adapted(env: gym.Env, settings: EnvSettings) -> gym.Env:
    """Wrap an environment so that it gives frames and any supplied objects, or refuse it."""
    _discrete_actions(env, settings.env_id)
    if settings.legacy:
        return _supplied(_with_pictures(env, settings), settings)
    refuse_observed_mask(env, settings.env_id)
    return _supplied(RefuseMasks(_with_pictures(env, settings), settings.env_id), settings)


def _with_pictures(env: gym.Env, settings: EnvSettings) -> gym.Env:
    """Use observations that have a frame's form, or else the rendering, or else their picture."""
    try:
        return _as_frames(env, settings)
    except UsageError as error:
        lack = _no_images(settings.env_id, error)
    if settings.objects == INFO:
        return WithoutPictures(env)
    if env.render_mode != "rgb_array" and "rgb_array" not in env.metadata.get("render_modes", ()):
        return _converted(env, settings)
    try:
        if env.render_mode != "rgb_array":
            env.close()
            env = _made(settings, render_mode="rgb_array")
        rendered: gym.Env = gym.wrappers.AddRenderObservation(env)
    except (gym.error.Error, ImportError, NotImplementedError, TypeError) as error:
        env.close()
        try:
            return _converted(_made(settings), settings)
        except UsageError:
            raise UsageError(f"{lack} Rendering it instead failed: {error}") from None
    picture = np.asarray(rendered.render())
    if picture.dtype != np.uint8:  # as in MinAtar, whose board shows more than its rendering
        with suppress(UsageError):
            return _converted(env, settings)
    if picture.shape[2:] == (4,):
        return Pictures(rendered, PictureLayout(picture.shape, (Cut(2, 0, 3),)))
    if picture.dtype != np.uint8:
        return Pictures(rendered, PictureLayout(picture.shape))
    return rendered


def _as_frames(env: gym.Env, settings: EnvSettings) -> gym.Env:
    """Read observations that have a frame's form. They may still be a stack, or zeros and ones."""
    channels = _frame_shape(env.observation_space)[2]
    pictures = _pictures(env, settings)
    layout = pictures.layout
    if layout.is_binary:
        return pictures
    is_grey_stack = _frame_shape(pictures.observation_space)[2] < channels
    if not layout.cuts or (is_grey_stack and not settings.splits_stacks):
        return env
    return pictures


def _converted(env: gym.Env, settings: EnvSettings) -> gym.Env:
    """Show the picture that each observation holds, or say why there is none and what helps."""
    try:
        return _pictures(env, settings)
    except UsageError as error:
        wrapper = _wrapper_for(env, "gymnasium.wrappers.TransformObservation")
        lack = f"{_no_images(settings.env_id, error)} Give it one uint8 picture with {wrapper}"
        if not isinstance(env, AgentEnv):
            lack += ', or the render mode "rgb_array"'
        raise UsageError(f"{lack}.") from None


def _pictures(env: gym.Env, settings: EnvSettings) -> Pictures:
    """Wrap `env` so that it shows the newest picture of each observation.

    If it takes a reset to find that, `env` is closed and made again: the game that is played must
    not be left with that reset's seed, and some games can be open only once at a time.
    """

    def first_observation() -> Any:
        nonlocal env
        if isinstance(env, AgentEnv):
            return env.shared.first_observation(env.agent, lambda: make_parallel_env(settings))
        with env:
            first = np.array(picture_part(env.reset(seed=0)[0]))
        env = _made(settings)
        return first

    find_layout = legacy_layout if settings.legacy else layout_of
    layout = find_layout(env, first_observation)
    return Pictures(env, layout)

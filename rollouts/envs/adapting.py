"""Wrapping an environment so that it gives frames and takes discrete actions, or refusing it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.layouts import layout_of, picture_shape
from rollouts.envs.masks import RefuseMasks, refuse_declared_mask
from rollouts.envs.parallel import AgentEnv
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
from rollouts.envs.protocol import EnvSettings
from rollouts.envs.supplying import WithoutPictures
from rollouts.errors import UsageError
from rollouts.legacy.layouts import legacy_layout
from rollouts.storage.keys import key, restored
from rollouts.supplied import INFO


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
            shape = as_frame(blank(env.observation_space)).shape
        except UsageError as error:
            raise UsageError(f"{name} does not give image observations. {error}") from None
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


def name_of_env(env: gym.Env) -> str:
    if isinstance(view := env.unwrapped, AgentEnv):
        return f"{view.shared.name} ({view.agent})"
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def adapted(env: gym.Env, settings: EnvSettings, make: Callable[..., Any]) -> gym.Env:
    """Wrap an environment so that it gives frames, or refuse it.

    `make` makes it again, with any further keywords. For an agent's view it makes the parallel
    environment.
    """
    _discrete_actions(env, settings.env_id)
    if settings.legacy:
        return _FrameSource(env, settings, make).wrapped()
    refuse_declared_mask(env, settings.env_id)
    return RefuseMasks(_FrameSource(env, settings, make).wrapped(), settings.env_id)


@dataclass
class _FrameSource:
    """Finds where an environment's frames come from. To do so it may replace `env` by a new one."""

    env: gym.Env
    settings: EnvSettings
    make: Callable[..., Any]

    def wrapped(self) -> gym.Env:
        """Use observations with a frame's form, or else the rendering, or else their picture."""
        with suppress(UsageError):
            return self._plain_frames()
        if self.settings.objects == INFO:
            return WithoutPictures(self.env)
        lack = f"{self.settings.env_id} does not give image observations."
        if "rgb_array" in (self.env.render_mode, *self.env.metadata.get("render_modes", ())):
            try:
                return self._rendering()
            except (gym.error.Error, ImportError, NotImplementedError, TypeError) as error:
                lack += f" Rendering it instead failed: {error}."
                self._make_again()
        try:
            return self._pictures()
        except UsageError as error:
            wrapper = _wrapper_for(self.env, "gymnasium.wrappers.TransformObservation")
            if not isinstance(self.env, AgentEnv):
                wrapper += ', or the render mode "rgb_array"'
            raise UsageError(f"{lack} {error} Give it one uint8 picture with {wrapper}.") from None

    def _plain_frames(self) -> gym.Env:
        """Read observations of a frame's form. They may still be a stack, or zeros and ones."""
        shape = as_frame(blank(self.env.observation_space)).shape
        pictures = self._pictures()
        if pictures.layout.is_binary:
            return pictures
        is_grey_stack = picture_shape(pictures.observation_space)[2] < shape[2]
        if not pictures.layout.cuts or (is_grey_stack and not self.settings.splits_stacks):
            return self.env
        return pictures

    def _rendering(self) -> gym.Env:
        if self.env.render_mode != "rgb_array":
            self._make_again(render_mode="rgb_array")
        rendered: gym.Env = gym.wrappers.AddRenderObservation(self.env)
        picture = np.asarray(rendered.render())
        if picture.dtype != np.uint8:  # as in MinAtar, whose board shows more than its rendering
            with suppress(UsageError):
                return self._pictures()
        if picture.shape[2:] == (4,):
            return Pictures(rendered, PictureLayout(picture.shape, (Cut(2, 0, 3),)))
        if picture.dtype != np.uint8:
            return Pictures(rendered, PictureLayout(picture.shape))
        return rendered

    def _pictures(self) -> Pictures:
        """Wrap the environment so that it shows the newest picture of each observation."""
        find_layout = legacy_layout if self.settings.legacy else layout_of
        layout = find_layout(self.env, self._first_observation)
        return Pictures(self.env, layout)

    def _first_observation(self) -> Any:
        """Give the observation of a reset. The game that is played is not left with its seed."""
        if isinstance(self.env, AgentEnv):
            return self.env.shared.first_observation(self.env.agent, self.make)
        first = np.array(picture_part(self.env.reset(seed=0)[0]))
        self._make_again()
        return first

    def _make_again(self, **keywords: Any) -> None:
        self.env.close()  # first, since some games can be open only once at a time
        self.env = self.make(**keywords)

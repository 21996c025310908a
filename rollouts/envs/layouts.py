"""Finding the newest picture in an environment's observations, from its spaces and wrappers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rollouts.envs.parallel import AgentEnv
from rollouts.envs.pictures import (
    MAX_BOARD_SIDE,
    Cut,
    PictureLayout,
    blank,
    find_wrapper,
    is_board,
    picture_part,
    plane_axis,
)
from rollouts.errors import UsageError

Shape = tuple[int, ...]


class _Layer(NamedTuple):
    """An environment or a wrapper, and the shape of the picture in its observations."""

    env: Any
    shape: Shape


def layout_of(env: gym.Env, first_observation: Callable[[], Any]) -> PictureLayout:
    """Find where the newest picture lies in `env`'s observations, or raise a `UsageError`.

    `env` is neither reset nor stepped. `first_observation` gives one from the reset of another
    copy of it, and is called only for four planes that no known wrapper explains.
    """
    space = picture_part(env.observation_space)
    layout = PictureLayout(space.shape or (), tuple(_wrapper_cuts(_layers(env))), _is_binary(space))
    shape = layout.crop(blank(space)).shape
    is_unknown_stack = len(shape) == 4
    if is_unknown_stack:
        layout, shape = layout.then(Cut(0, -1)), shape[1:]
    if len(shape) != 3:
        return layout
    if layout.is_binary and max(shape[:2]) <= MAX_BOARD_SIDE:
        if shape[0] < shape[1] == shape[2]:
            raise UsageError(
                f"A board of the shape {shape} seems to have its planes first. It must be (rows, "
                "cols, kinds)."
            )
        return layout
    axis = plane_axis(shape)
    if shape[axis] in (1, 3):
        return layout
    if is_unknown_stack:
        raise UsageError(
            "Its observations have four axes, and neither their space nor a known wrapper tells "
            "which is time and which is colour."
        )
    if shape[axis] == 4 and not layout.is_binary:
        planes = np.moveaxis(layout.crop(first_observation()), axis, 0)
        if _is_new_stack(planes):
            return layout.then(Cut(axis, -1))
        if _is_opaque(planes):
            return layout.then(Cut(axis, 0, 3))
    raise UsageError(
        f"Its observations have {shape[axis]} planes, in the shape {shape}, and neither their "
        "space nor a known wrapper tells which of those are the newest picture. Frames need no "
        "stacking here, since velocities come from tracked positions."
    )


def legacy_layout(env: gym.Env, first_observation: Callable[[], Any]) -> PictureLayout:
    """`layout_of`, as it was for runs made before version 5 of run.json.

    Three or four planes are colour unless they look like a stack, and of any other number the
    last is taken.
    """
    picture = blank(picture_part(env.observation_space))
    layout = PictureLayout(picture.shape)
    if picture.ndim == 4:
        layout, picture = layout.then(Cut(0, -1)), picture[-1]
    if picture.ndim != 3 or is_board(picture):
        return layout
    axis = plane_axis(picture.shape)
    count = picture.shape[axis]
    is_stack = count not in (1, 3, 4)
    if count > 1 and (stacker := find_wrapper(env, gym.wrappers.FrameStackObservation)):
        frame = _picture_shape(stacker.env.observation_space)
        is_stack |= len(frame) < 3 or 1 in frame
    if count == 4 and not is_stack:
        is_stack = _is_new_stack(np.moveaxis(layout.crop(first_observation()), axis, 0))
        return layout.then(Cut(axis, -1) if is_stack else Cut(axis, 0, 3))
    return layout.then(Cut(axis, -1)) if is_stack else layout


def _is_new_stack(planes: np.ndarray) -> bool:
    """Whether (4, H, W) planes are one picture, after copies of it or after blank padding."""
    is_padded = (planes == planes[-1]).all() or not planes[:-1].any()
    return bool(is_padded and np.ptp(planes[-1]) > 0)


def _is_opaque(planes: np.ndarray) -> bool:
    """Whether the last of (4, H, W) planes is a full alpha channel. Four white planes could as well
    be a stack."""
    full = 1 if planes.dtype.kind == "f" else 255
    return bool((planes[-1] == full).all() and (planes[:-1] != full).any())


def _is_binary(space: gym.Space) -> bool:
    """Whether the space allows only zeros and ones."""
    if isinstance(space, gym.spaces.Box) and space.low.dtype.kind in "biu":
        return bool(space.low.min() >= 0 and space.high.max() <= 1)
    return isinstance(space, gym.spaces.MultiBinary)


def _layers(env: gym.Env) -> list[_Layer]:
    """List the wrappers from the outermost inwards, through Gymnasium's and then PettingZoo's."""
    layers = [_Layer(env, _picture_shape(env.observation_space))]
    while isinstance(env, gym.Wrapper):
        env = env.env
        layers.append(_Layer(env, _picture_shape(env.observation_space)))
    if isinstance(env, AgentEnv):
        inner, agent = env.shared.env, env.shared.ids[env.agent]
        while agent in getattr(inner, "possible_agents", ()):
            layers.append(_Layer(inner, _picture_shape(inner.observation_space(agent))))
            inner = vars(inner).get("env", vars(inner).get("aec_env"))
    return layers


def _picture_shape(space: gym.Space) -> Shape:
    """The shape of the one array in a space that may be a picture; () if there is none."""
    try:
        return picture_part(space).shape or ()
    except UsageError:
        return ()


def _wrapper_cuts(layers: list[_Layer]) -> list[Cut]:
    """The cuts that take away what wrappers have added: older frames, and agents' indicators."""
    if len(layers) < 2 or not layers[1].shape:
        return []
    outer, inner = layers[:2]
    cuts = _wrapper_cuts(layers[1:])
    if outer.shape == inner.shape:
        return cuts
    if own := _undoing(outer.env, inner.shape):
        return [own, *cuts]
    # Any other wrapper may have resized the planes or moved their axis, if it kept their number.
    if cuts and len(outer.shape) == len(inner.shape) == 3:
        old, new = plane_axis(inner.shape), plane_axis(outer.shape)
        if inner.shape[old] == outer.shape[new] and all(cut.axis == old for cut in cuts):
            return [cut._replace(axis=new) for cut in cuts]
    return []


def _undoing(wrapper: Any, inner: Shape) -> Cut | None:
    """The cut that gives back the newest of the observations, of the shape `inner`, that a known
    wrapper was given. PettingZoo's are known by name, since it may not be installed."""
    if isinstance(wrapper, gym.wrappers.FrameStackObservation):
        return Cut(0, -1)
    names = {base.__name__ for base in type(wrapper).__mro__}
    if "FrameStackV3" in names:
        axis = 2 if wrapper.stack_dim == -1 and len(inner) > 1 else 0
        if len(inner) == 2:
            return Cut(axis, -1)
        return Cut(axis, inner[axis] * (wrapper.stack_size - 1), inner[axis] * wrapper.stack_size)
    if names & {"AgentIndicatorV1", "AgentIndicatorParallelV1"} and len(inner) > 1:
        return Cut(2, 0) if len(inner) == 2 else Cut(2, 0, inner[2])
    return None

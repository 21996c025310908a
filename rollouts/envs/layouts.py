"""Finding the newest picture in an environment's observations, from its spaces and wrappers."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rollouts.envs.parallel import AgentEnv
from rollouts.envs.pictures import (
    MAX_BOARD_SIDE,
    Cut,
    PictureLayout,
    blank,
    picture_part,
    plane_axis,
)
from rollouts.errors import UsageError

Shape = tuple[int, ...]


class Layer(NamedTuple):
    """An environment or a wrapper, and the shape of the picture in its observations."""

    env: Any
    shape: Shape


def layout_of(env: gym.Env, first_observation: Callable[[], Any]) -> PictureLayout:
    """Find where the newest picture lies in `env`'s observations, or raise a `UsageError`.

    `first_observation` gives one from a reset. It is called only for four planes that could be
    either RGBA or a stack. Three are colour, since a screen in black and white looks like a stack.
    """
    space = picture_part(env.observation_space)
    cuts, rearranger, is_picked = _wrapper_cuts(layers_of(env))
    layout = PictureLayout(space.shape or (), tuple(cuts), _is_binary(space))
    shape = layout.crop(blank(space)).shape
    if rearranger and not is_picked and (layout.is_binary or _planes(shape) != 4):
        raise _rearranged(rearranger, shape)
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
    count = shape[axis]
    if count in (1, 3):
        return layout
    if is_unknown_stack:
        raise UsageError(
            "Its observations have four axes, and neither their space nor a known wrapper tells "
            "which is time and which is colour."
        )
    if count == 4 and not layout.is_binary:
        planes = np.moveaxis(layout.crop(first_observation()), axis, 0)
        if is_new_stack(planes):
            return layout.then(Cut(axis, -1))
        if _is_opaque(planes):
            return layout.then(Cut(axis, 0, 3))
    if rearranger:
        raise _rearranged(rearranger, shape)
    advice = "Frames need no stacking here, since velocities come from tracked positions."
    if count == 4:
        advice += " If they are RGBA with a transparent background, drop the alpha plane."
    raise UsageError(
        f"Its observations have {count} planes, in the shape {shape}, and neither their space nor "
        f"a known wrapper tells which of those are the newest picture. {advice}"
    )


def _rearranged(wrapper: str, shape: Shape) -> UsageError:
    """The refusal of a stack whose newest frame cannot be found behind `wrapper`."""
    return UsageError(
        f"The wrapper {wrapper} rearranges stacked planes, and nothing tells where the newest "
        f"picture lies in the shape {shape}. Frames need no stacking here: leave it out, or pick "
        "the newest frame, in the shape that it had before it was stacked."
    )


def is_new_stack(planes: np.ndarray) -> bool:
    """Whether (N, H, W) planes are a stack at a reset, whose newest picture shows something."""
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


def layers_of(env: gym.Env) -> list[Layer]:
    """List the wrappers from the outermost inwards, through Gymnasium's and then PettingZoo's."""
    layers = [Layer(env, picture_shape(env.observation_space))]
    while isinstance(env, gym.Wrapper):
        env = env.env
        layers.append(Layer(env, picture_shape(env.observation_space)))
    if isinstance(env, AgentEnv):
        inner, agent = env.shared.env, env.shared.ids[env.agent]
        while agent in getattr(inner, "possible_agents", ()):
            layers.append(Layer(inner, picture_shape(inner.observation_space(agent))))
            inner = vars(inner).get("env", vars(inner).get("aec_env"))
    return layers


def picture_shape(space: gym.Space) -> Shape:
    """The shape of the one array in a space that may be a picture; () if there is none."""
    try:
        return picture_part(space).shape or ()
    except UsageError:
        return ()


def _wrapper_cuts(layers: list[Layer]) -> tuple[list[Cut], str | None, bool]:
    """Find the cuts that take away what wrappers have added: older frames, and agents' indicators.

    If an unknown wrapper has rearranged those, its name comes second. The third value says whether
    the shape of one frame was left.
    """
    cuts: list[Cut] = []
    rearranger, is_picked, frame = None, False, layers[-1].shape
    for inner, outer in pairwise(reversed(layers)):
        if outer.shape == inner.shape:
            continue
        if is_picked or not rearranger:
            if len(inner.shape) > 1 and (undo := _undoing(outer.env, inner.shape)):
                cuts = [undo, *cuts]
                continue
            if not cuts:
                continue
            frame = PictureLayout(inner.shape, tuple(cuts)).crop(np.empty(inner.shape, bool)).shape
            if cuts := _followed(cuts, inner.shape, outer.shape):
                continue
            rearranger = type(outer.env).__name__
        is_picked = _is_one_frame(outer.shape, inner.shape, frame)
    return cuts, rearranger, is_picked


def _followed(cuts: list[Cut], inner: Shape, outer: Shape) -> list[Cut]:
    """Carry `cuts` through an unknown wrapper that turns the shape `inner` into `outer`. There are
    none if the shapes do not tell where the cut axes have gone."""
    # Each grey frame of a stack has become a plane.
    if cuts == [Cut(0, -1)] and _planes(inner[1:]) == 1 and _planes(outer) == inner[0] > 1:
        return [Cut(plane_axis(outer), -1)]
    # Time is still first, if that axis has kept a length that no other had.
    if cuts == [Cut(0, -1)] and len(outer) > 2 and outer[0] == inner[0] not in inner[1:]:
        return cuts
    # The planes may have been resized, or their axis moved, if they have kept their number.
    if len(outer) == len(inner) == 3 and _planes(inner) == _planes(outer) > 0:
        old, new = plane_axis(inner), plane_axis(outer)
        if all(cut.axis == old for cut in cuts):
            return [cut._replace(axis=new) for cut in cuts]
    return []


def _is_one_frame(outer: Shape, inner: Shape, frame: Shape) -> bool:
    """Whether a wrapper that turns the shape `inner` into `outer` has picked one of the stacked
    frames, which have the shape `frame`. It may also have made that smaller, or grey."""
    if outer == frame:
        return True
    if not _planes(frame) or _planes(outer) not in (1, _planes(frame)):
        return False
    if len(inner) == 4 and outer[0] == inner[0]:  # each frame of the stack may have become grey
        return False
    return all(new <= old for new, old in zip(_sides(outer), _sides(frame), strict=True))


def _planes(shape: Shape) -> int:
    """The number of a picture's planes; 0 if the shape is no picture's."""
    if len(shape) == 3:
        with suppress(UsageError):
            return shape[plane_axis(shape)]
    return int(len(shape) == 2)


def _sides(shape: Shape) -> Shape:
    """A picture's height and width."""
    return shape[1:] if len(shape) == 3 and plane_axis(shape) == 0 else shape[:2]


def _undoing(wrapper: Any, inner: Shape) -> Cut | None:
    """The cut that gives back the newest of the observations, of the shape `inner`, that a known
    wrapper was given. PettingZoo's are known by name, since it may not be installed."""
    if isinstance(wrapper, gym.wrappers.FrameStackObservation):
        return Cut(0, -1)
    names = {base.__name__ for base in type(wrapper).__mro__}
    if "FrameStackV3" in names:
        axis = 2 if wrapper.stack_dim == -1 else 0
        if len(inner) == 2:
            return Cut(axis, -1)
        return Cut(axis, inner[axis] * (wrapper.stack_size - 1), inner[axis] * wrapper.stack_size)
    if names & {"AgentIndicatorV1", "AgentIndicatorParallelV1"}:
        return Cut(2, 0) if len(inner) == 2 else Cut(2, 0, inner[2])
    return None

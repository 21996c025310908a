"""How runs made before version 5 of run.json find the picture in an observation."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.layouts import is_new_stack, picture_shape
from rollouts.envs.pictures import (
    Cut,
    PictureLayout,
    blank,
    find_wrapper,
    is_board,
    picture_part,
    plane_axis,
)


def legacy_layout(env: gym.Env, first_observation: Callable[[], Any]) -> PictureLayout:
    """Find the picture by the earlier rules. The arguments are those of `layout_of`.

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
        frame = picture_shape(stacker.env.observation_space)
        is_stack |= len(frame) < 3 or 1 in frame
    if count == 4 and not is_stack:
        is_stack = is_new_stack(np.moveaxis(layout.crop(first_observation()), axis, 0))
        return layout.then(Cut(axis, -1) if is_stack else Cut(axis, 0, 3))
    return layout.then(Cut(axis, -1)) if is_stack else layout

"""From what an environment shows to a frame: uint8 (H, W, C), with C = 1 or 3."""

import colorsys
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from rollouts.errors import UsageError

W = TypeVar("W", bound=gym.Wrapper)

MIN_FRAME_SIDE = 8
MAX_FRAME_SIDE = 4096
ROUNDING = 1e-3
"""By how much a float may lie beyond 0 or 1."""
NO_PICTURE = np.zeros((MIN_FRAME_SIDE, MIN_FRAME_SIDE, 1), np.uint8)
"""The frame of an environment that gives objects alone."""
MAX_BOARD_SIDE = 32
CELL = np.pad(np.ones((5, 5), np.uint8), (1, 2))
"""The pixels of a board's cell. Its rim keeps neighbours apart."""


def as_frame(observation: Any) -> np.ndarray:
    """View a uint8 picture (H, W), (H, W, C) or (C, H, W) as (H, W, C), with C = 1 or 3."""
    if isinstance(observation, Mapping | tuple):
        raise UsageError(f"A frame must be an array, not a {type(observation).__name__}.")
    frame = picture = np.asarray(observation)
    if frame.ndim == 2:
        frame = frame[:, :, None]
    elif frame.ndim == 3 and frame.shape[0] in (1, 3):
        frame = frame.transpose(1, 2, 0)
    if (
        frame.dtype != np.uint8
        or frame.ndim != 3
        or frame.shape[2] not in (1, 3)
        or min(frame.shape[:2]) < MIN_FRAME_SIDE
    ):
        raise UsageError(
            f"A frame must be uint8, of shape (H, W) or (H, W, 3) and at least {MIN_FRAME_SIDE} "
            f"pixels a side, not {picture.dtype} of shape {picture.shape}."
        )
    check_frame_size(*frame.shape[:2])
    return frame


def check_frame_size(height: int, width: int) -> None:
    """Refuse frames past the limit, before any memory is set aside for them."""
    if max(height, width) > MAX_FRAME_SIDE:
        raise UsageError(
            f"A frame of {height}x{width} pixels is over the limit, {MAX_FRAME_SIDE} a side."
        )


def picture_in(observation: Any, is_grey: bool = False) -> np.ndarray:
    """`as_frame`, also for floats from 0 to 1, RGBA, the newest of a stack, and a part of a dict.
    A small board with a boolean plane for each kind of thing is drawn.

    Three or four planes are a stack if the game `is_grey`, and else one picture in colour.
    """
    if is_board(observation):
        return _drawn(observation)
    picture = _planes_last(observation)
    if picture.ndim == 3 and (is_grey or picture.shape[2] not in (3, 4)):
        picture = picture[:, :, -1]
    elif picture.ndim == 3:
        picture = picture[:, :, :3]
    if picture.dtype.kind == "f" and picture.ndim > 1:
        if not -ROUNDING <= picture.min() <= picture.max() <= 1 + ROUNDING:
            raise UsageError(
                f"A frame of floats must lie from 0 to 1, not from {picture.min():g} to "
                f"{picture.max():g}."
            )
        picture = (255 * picture + 0.5).astype(np.uint8)
    return as_frame(picture)


def is_board(observation: Any) -> bool:
    """Whether it is bool (rows, cols, kinds), as in MinAtar."""
    is_boolean = isinstance(observation, np.ndarray) and observation.dtype == bool
    return is_boolean and observation.ndim == 3 and max(observation.shape[:2]) <= MAX_BOARD_SIDE


def _drawn(board: np.ndarray) -> np.ndarray:
    """A cell has the colour of the first of its planes that is set."""
    shown = np.where(board.any(axis=2), 1 + board.argmax(axis=2), 0)
    return _palette(board.shape[2])[np.kron(shown, CELL)]


@cache
def _palette(kinds: int) -> np.ndarray:
    """uint8 (1 + kinds, 3): black, and then hues that lie far apart."""
    colours = [colorsys.hsv_to_rgb(k / kinds, 1, 1 - 0.35 * (k % 2)) for k in range(kinds)]
    return (255 * np.array([(0, 0, 0), *colours])).astype(np.uint8)


def _planes_last(observation: Any) -> np.ndarray:
    """The newest picture of an observation, with any channels, or grey frames, on its last axis."""
    if isinstance(observation, Mapping):
        observation = _pictures(observation)[picture_key(observation)]
    picture = np.asarray(observation)
    if picture.ndim == 4:
        picture = picture[-1]
    if picture.ndim == 3 and len(picture) < min(picture.shape[1:]):
        return picture.transpose(1, 2, 0)
    if picture.ndim == 3 and picture.shape[2] >= min(picture.shape[:2]):
        raise UsageError(f"An array of the shape {picture.shape} is no picture.")
    return picture


def stacks_grey_frames(env: gym.Env) -> bool:
    """Whether its three or four planes are frames. Four are if, at a reset, they are copies of the
    last or are still blank."""
    if is_board(blank(env.observation_space)):
        return False
    planes = _planes_last(blank(env.observation_space)).shape[2:]
    if planes == (4,):
        first = _planes_last(env.reset(seed=0)[0])
        is_fresh = (first == first[:, :, -1:]).all() or not first[:, :, :-1].any()
        return bool(is_fresh and np.ptp(first[:, :, -1]) > 0) or _has_stacker(env)
    return planes == (3,) and _has_stacker(env)


def _has_stacker(env: gym.Env) -> bool:
    if stacker := find_wrapper(env, gym.wrappers.FrameStackObservation):
        return _planes_last(blank(stacker.env.observation_space)).shape[2:] in ((), (1,))
    return False


def find_wrapper(env: gym.Env, kind: type[W]) -> W | None:
    """The outermost of that kind."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, kind):
            return env
        env = env.env
    return None


def picture_key(parts: Mapping[str, Any]) -> str:
    """Of the one picture among an observation's parts; `outer/inner` if they are nested."""
    pictures = _pictures(parts)
    if len(pictures) != 1:
        listed = ", ".join(map(str, pictures or parts))
        raise UsageError(
            f"An observation of several parts must hold one picture, not {len(pictures)} "
            f"({listed}). In an environment, choose with gymnasium.wrappers.FilterObservation."
        )
    return next(iter(pictures))


def _pictures(parts: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, part in parts.items():
        if isinstance(part, Mapping):
            found |= {f"{name}/{inner}": one for inner, one in _pictures(part).items()}
        elif sum(side >= MIN_FRAME_SIDE for side in getattr(part, "shape", ())) > 1:
            found[name] = part
    return found


def blank(space: gym.Space) -> Any:
    """Zeros in the form of a space's observations. They take no memory."""
    if isinstance(space, gym.spaces.Dict):
        return {name: blank(part) for name, part in space.items()}
    return np.broadcast_to(np.zeros((), space.dtype), space.shape or ())


class Pictures(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Shows the `picture_in` each observation."""

    def __init__(self, env: gym.Env, is_grey: bool) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, is_grey=is_grey)
        gym.ObservationWrapper.__init__(self, env)
        self._is_grey = is_grey
        shape = picture_in(blank(env.observation_space), is_grey).shape
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return picture_in(observation, self._is_grey)

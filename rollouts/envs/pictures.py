"""From what an environment shows to a frame: uint8 (H, W, C), with C = 1 or 3."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import gymnasium as gym
import numpy as np

from rollouts.errors import UsageError
from rollouts.storage.keys import key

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


class Cut(NamedTuple):
    """A slice of an array along one axis. With no `stop` it is one index, and the axis goes."""

    axis: int
    start: int
    stop: int | None = None


@dataclass(frozen=True)
class PictureLayout:
    """Where the newest picture lies in an environment's observations."""

    shape: tuple[int, ...] = key("shape", read=tuple)
    """The shape of an observation, or of the one picture among its parts."""
    cuts: tuple[Cut, ...] = key("cuts", (), read=lambda cuts: tuple(Cut(*cut) for cut in cuts))
    """The slices that, one after another, leave only that picture."""
    is_binary: bool = key("binary", False)
    """Whether the observation space allows only zeros and ones."""

    def then(self, cut: Cut) -> Self:
        """This layout, with one more cut."""
        return replace(self, cuts=(*self.cuts, cut))

    def crop(self, observation: Any) -> np.ndarray:
        """Cut the newest picture out of an observation, with its values as they are."""
        picture = np.asarray(picture_part(observation))
        if picture.shape != self.shape:
            raise UsageError(
                f"An observation has the shape {picture.shape}, but its observation_space says "
                f"{self.shape}."
            )
        for axis, start, stop in self.cuts:
            index = start if stop is None else slice(start, stop)
            picture = picture[(*[slice(None)] * axis, index)]
        return picture

    def frame(self, observation: Any) -> np.ndarray:
        """The newest picture of an observation, as uint8 (H, W, C)."""
        picture = self.crop(observation)
        if not self.is_binary:
            return _converted(picture)
        if picture.max() > 1:
            raise UsageError(
                f"An observation holds {picture.max()}, but its observation_space allows only 0 "
                "and 1."
            )
        return _converted(picture.astype(bool))


def picture_in(observation: Any, is_grey: bool = False) -> np.ndarray:
    """Read an observation whose layout is not known, as uint8 (H, W, C).

    Of four axes the first is time. Several planes are a stack if the game `is_grey`, and else
    they must be RGB or RGBA.
    """
    picture = np.asarray(picture_part(observation))
    if picture.ndim == 4:
        picture = picture[-1]
    if picture.ndim == 3 and not is_board(picture):
        picture = np.moveaxis(picture, plane_axis(picture.shape), 2)
        if is_grey:
            picture = picture[:, :, -1]
        elif picture.shape[2] == 4:
            picture = picture[:, :, :3]
    return _converted(picture)


def _converted(picture: np.ndarray) -> np.ndarray:
    """`as_frame`, also for floats from 0 to 1 and for booleans. A board is drawn."""
    if is_board(picture):
        return _drawn(picture)
    if picture.dtype.kind in "bf" and picture.ndim > 1:
        if not -ROUNDING <= picture.min() <= picture.max() <= 1 + ROUNDING:
            raise UsageError(
                f"A frame of floats must lie from 0 to 1, not from {picture.min():g} to "
                f"{picture.max():g}."
            )
        picture = (255 * picture + 0.5).astype(np.uint8)
    return as_frame(picture)


def is_board(observation: Any) -> bool:
    """Whether an observation is bool (rows, cols, kinds), as in MinAtar."""
    is_boolean = isinstance(observation, np.ndarray) and observation.dtype == bool
    return is_boolean and observation.ndim == 3 and max(observation.shape[:2]) <= MAX_BOARD_SIDE


def _drawn(board: np.ndarray) -> np.ndarray:
    """Draw a board. A cell has the colour of the first of its planes that is set."""
    shown = np.where(board.any(axis=2), 1 + board.argmax(axis=2), 0)
    return _palette(board.shape[2])[np.kron(shown, CELL)]


@cache
def _palette(kinds: int) -> np.ndarray:
    """uint8 (1 + kinds, 3): black, and then hues that lie far apart."""
    colours = [colorsys.hsv_to_rgb(k / kinds, 1, 1 - 0.35 * (k % 2)) for k in range(kinds)]
    return (255 * np.array([(0, 0, 0), *colours])).astype(np.uint8)


def plane_axis(shape: tuple[int, ...]) -> int:
    """Which of a picture's three axes holds its channels or its frames: the first, or the last."""
    if shape[0] < min(shape[1:]):
        return 0
    if shape[2] < min(shape[:2]):
        return 2
    raise UsageError(f"An array of the shape {shape} is no picture.")


def find_wrapper(env: gym.Env, kind: type[W]) -> W | None:
    """Find the outermost wrapper of a kind around `env`."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, kind):
            return env
        env = env.env
    return None


def picture_part(observation: Any) -> Any:
    """The one picture among the parts of a dict or a `Dict` space. Anything else is returned."""
    if isinstance(observation, Mapping):
        return _pictures(observation)[picture_key(observation)]
    return observation


def picture_key(parts: Mapping[str, Any]) -> str:
    """The key of the one picture among an observation's parts; `outer/inner` if it is nested."""
    pictures = _pictures(parts)
    if len(pictures) != 1:
        listed = ", ".join(map(str, pictures or parts))
        raise UsageError(
            f"An observation of several parts must hold one picture, not {len(pictures)} "
            f"({listed})."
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
    """Shows the newest picture of each observation, as a frame."""

    def __init__(self, env: gym.Env, layout: PictureLayout) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, layout=layout)
        gym.ObservationWrapper.__init__(self, env)
        self.layout = layout
        shape = layout.frame(blank(env.observation_space)).shape
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return self.layout.frame(observation)

"""Recorded steps, whatever format holds them, and the frames in picture files."""

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from rollouts.envs.environments import Spaces
from rollouts.envs.pictures import as_frame, check_frame_size
from rollouts.errors import UsageError
from rollouts.supplied import INFO, Detector, Supplied

_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
"""The offsets, in a PNG file, of the bytes that give its bit depth and its colour type."""


@dataclass(frozen=True)
class Step:
    """One action and what came of it."""

    frame: np.ndarray
    """uint8 (H, W, C): what the agent saw before it acted."""
    action: int
    reward: float
    start: bool
    """Whether this is a game's first step."""
    terminated: bool
    next_frame: np.ndarray | None
    """The frame after the action, where known. It is stored only if no step follows from it."""
    lives: int = 0
    """The lives left after the action; 0 where the game has none."""
    objects: Supplied | None = None
    """The objects in `frame`, if the user supplies them."""
    option: tuple[str, int] | None = None
    """The edge and the option that chose the action. The option is -1 if it was given a goal."""


class Rollouts(ABC):
    """N recorded steps. Step t is a frame, the action taken on it, and what that earned."""

    folder: Path
    env_id: str | None
    """The environment that the steps were recorded in, if the folder says."""
    spaces: Spaces
    actions: np.ndarray
    """(N,): the action of each step, numbered from 0."""
    rewards: np.ndarray
    """(N,): what each action earned."""
    starts: np.ndarray
    """(N,): True at the first step of each game."""
    terminated: np.ndarray
    """(N,): True where the action ended the game. Other games were cut short."""
    knows_actions = True
    """False if `spaces` has only as many actions as were seen."""
    _detected: list[Supplied] | None = None

    @cached_property
    def lives(self) -> np.ndarray:
        """(N,): the lives left after each action; 0 where the game or the format has none."""
        return np.zeros(len(self), int)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def first_file(self) -> Path:
        """Where the frames' shape was read from."""
        return self.folder

    @abstractmethod
    def frames(self, start: int = 0) -> Iterator[np.ndarray]:
        """Each uint8 (H, W, C) frame from step `start` on, read as it is needed."""

    def frames_at(self, steps: np.ndarray) -> Iterator[np.ndarray]:
        """The frames of one or more steps, given in rising order."""
        first, last = int(steps[0]), int(steps[-1])
        return compress(self.frames(first), np.isin(np.arange(first, last + 1), steps))

    def options(self) -> Iterator[tuple[str, int] | None]:
        """Each step's `Step.option`."""
        return repeat(None, len(self))

    def objects(self, source: str, start: int = 0) -> Iterator[Supplied]:
        """Each step's objects from `start` on: as stored, or else as a detector finds them now."""
        if stored := self._stored_objects(source, start):
            return stored
        if source == INFO:
            raise UsageError(
                f'{self.folder} does not hold info["objects"]. Record it with --objects info, in '
                "the format optionchain or hype."
            )
        if not self._detected or self._detected[0].source != source:
            detector, self._detected = Detector(source), []
            for step, frame in enumerate(self.frames()):
                if self.starts[step] or not step:
                    detector.reset()
                self._detected.append(detector(frame))
        return iter(self._detected[start:])

    def _stored_objects(self, source: str, start: int) -> Iterator[Supplied] | None:
        return None

    def match_to(self, env_id: str, spaces: Spaces) -> None:
        """Treat the steps as those of an environment, or refuse them if they cannot be its."""
        if self.env_id not in (None, env_id):
            raise UsageError(
                f"{self.folder} was recorded on {self.env_id}, not on {env_id}. Use --env "
                f"{self.env_id}, with a run made for it."
            )
        if self.spaces.frame_shape != spaces.frame_shape:
            raise UsageError(
                f"The frames in {self.first_file} have the shape {self.spaces.frame_shape}, but "
                f"those of {env_id} have {spaces.frame_shape}."
            )
        if self.actions.max(initial=0) >= spaces.num_actions:
            raise UsageError(
                f"{self.folder} holds action {self.actions.max()}, but {env_id} has only "
                f"{spaces.num_actions} actions."
            )
        if self.knows_actions and self.spaces.num_actions != spaces.num_actions:
            raise UsageError(
                f"{self.folder} is of a game with {self.spaces.num_actions} actions, but {env_id} "
                f"has {spaces.num_actions}."
            )

    def check_rewards(self) -> None:
        """Refuse rewards that are NaN or infinite."""
        if len(odd := np.flatnonzero(~np.isfinite(self.rewards))):
            raise UsageError(
                f"{self.folder} holds a reward of {self.rewards[odd[0]]}, at step {odd[0]}. "
                "Rewards must be finite."
            )

    def fingerprint(self, source: str | None = None) -> str:
        """A digest of the content, with any objects from that source. It stays the same wherever
        the folder is moved."""
        digest = hashlib.sha256(self.actions.astype(np.int64).tobytes())
        for frame in self.frames():
            digest.update(frame.tobytes())
        for objects in self.objects(source) if source == INFO else ():
            digest.update(objects.values.tobytes())
        return digest.hexdigest()


def decode_picture(content: bytes) -> np.ndarray:
    """A file's bytes as a uint8 (H, W, C) frame, without any alpha channel."""
    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG")) as picture:
            check_frame_size(picture.height, picture.width)
            picture.verify()  # decoding alone overlooks a wrong checksum
        with Image.open(io.BytesIO(content)) as picture:
            if picture.format == "PNG" and content[_PNG_DEPTH] == 16:
                return _from_16_bits(content)
            mode = {"1": "L", "LA": "L", "P": "RGB", "RGBA": "RGB", "CMYK": "RGB"}.get(picture.mode)
            return as_frame(np.array(picture.convert(mode) if mode else picture))
    except UnidentifiedImageError:
        raise UsageError("It is no PNG or JPEG picture.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UsageError(str(error)) from None


def _from_16_bits(content: bytes) -> np.ndarray:
    """Decode a 16-bit PNG. One with no level over 255 was saved from ints, and is not scaled."""
    is_colour = content[_PNG_COLOUR_TYPE] & 2
    flags = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_COLOR if is_colour else cv2.IMREAD_GRAYSCALE)
    levels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if levels is None:
        raise UsageError("Its pixels cannot be decoded.")
    levels = levels // 256 if levels.max() > 255 else levels
    return as_frame((levels[:, :, ::-1] if is_colour else levels).astype(np.uint8))

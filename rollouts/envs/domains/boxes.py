"""What the domains share: grey boxes on a small screen."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.errors import UsageError, unknown

SIDE = 84


@dataclass(frozen=True)
class Box:
    """A rectangle, in whole pixels."""

    top: int
    left: int
    height: int
    width: int

    @property
    def centre(self) -> tuple[float, float]:
        return self.top + (self.height - 1) / 2, self.left + (self.width - 1) / 2

    @property
    def pixels(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]

    def moved(self, rows: int, cols: int) -> "Box":
        return replace(self, top=self.top + rows, left=self.left + cols)

    def overlaps(self, other: "Box") -> bool:
        return (
            -self.height < self.top - other.top < other.height
            and -self.width < self.left - other.left < other.width
        )


def check_render_mode(render_mode: str | None) -> None:
    if render_mode not in (None, "rgb_array"):
        raise unknown("render mode", render_mode, ["rgb_array"])


class BoxWorld(gym.Env[np.ndarray, Any], ABC):
    """A game of boxes. `info["objects"]` holds each one's true (row, col, present)."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, num_actions: int, render_mode: str | None) -> None:
        check_render_mode(render_mode)
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self.action_space = gym.spaces.Discrete(num_actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.set_up()
        return self.draw(), self.describe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not in {self.action_space}.")
        reward, over = self.advance(int(action))
        return self.draw(), reward, over, False, self.describe()

    def render(self) -> Any:
        return np.dstack([self.draw()] * 3) if self.render_mode else None

    @abstractmethod
    def set_up(self) -> None:
        """Begin a game."""

    @abstractmethod
    def advance(self, action: int) -> tuple[float, bool]:
        """Take an action; give the reward, and whether the game is over."""

    @abstractmethod
    def draw(self) -> np.ndarray:
        """A new uint8 (SIDE, SIDE) frame."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """A new `info`."""

"""The one place where an environment is stepped."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.environments import MAX_GAME_STEPS, Spaces, as_frame
from rollouts.storage.ledger import StepLedger
from rollouts.storage.steps import Step


class Game:
    """Plays an environment game after game, showing only frames, rewards, lives and endings.

    Each step is charged to `ledger`, if there is one, before it is taken, and then handed to
    every function in `listeners`. A game is cut short after `max_game_steps`.
    """

    frame: np.ndarray
    """uint8 (H, W, C): the picture to act on."""

    def __init__(
        self,
        env: gym.Env,
        seed: int | None,
        ledger: StepLedger | None = None,
        max_game_steps: int = MAX_GAME_STEPS,
    ) -> None:
        self.env = env
        self.spaces = Spaces.of(env)
        self.ledger = ledger
        self.max_game_steps = max_game_steps
        self.listeners: list[Callable[[Step], None]] = []
        self.restart(seed)

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated

    def restart(self, seed: int | None = None) -> None:
        """Begin a new game."""
        observation, info = self.env.reset(seed=seed)
        self.lives, self.reward = int(info.get("lives") or 0), 0.0
        self.frame = as_frame(observation).copy()
        self.steps = 0
        self.score = 0.0
        self.terminated = self.truncated = False

    def reset(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin a new game if this one is over."""
        if self.over:
            self.restart()
        return self.frame, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take an action, numbered from 0."""
        if self.ledger:
            self.ledger.charge()
        picture, reward, terminated, truncated, info = self.env.step(
            action + self.spaces.first_action
        )
        self.lives, self.reward = int(info.get("lives") or 0), float(reward)
        before, self.frame = self.frame, as_frame(picture).copy()
        self.steps += 1
        self.score += self.reward
        self.terminated = bool(terminated)
        self.truncated = not terminated and (bool(truncated) or self.steps >= self.max_game_steps)
        start, lives = self.steps == 1, self.lives
        self.publish(Step(before, action, self.reward, start, self.terminated, self.frame, lives))
        return self.frame, self.reward, self.terminated, self.truncated, {}

    def publish(self, step: Step) -> None:
        for listener in self.listeners:
            listener(step)

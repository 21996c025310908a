"""The one place where an environment is stepped."""

from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np

from rollouts.envs.environments import MAX_GAME_STEPS, Spaces, as_frame
from rollouts.storage.ledger import StepLedger
from rollouts.storage.steps import Step

RANDOM_HOLD = (1, 5)
"""The fewest and the most steps for which random play holds an action."""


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
        self.lives, self.reward = info.get("lives", 0), 0.0
        self.frame = as_frame(observation).copy()
        self.steps = 0
        self.score = 0.0
        self.terminated = self.truncated = False

    def step(self, action: int) -> None:
        """Take an action, numbered from 0."""
        if self.ledger:
            self.ledger.charge()
        picture, reward, terminated, truncated, info = self.env.step(
            action + self.spaces.first_action
        )
        self.lives, self.reward = info.get("lives", 0), float(reward)
        before, self.frame = self.frame, as_frame(picture).copy()
        self.steps += 1
        self.score += self.reward
        self.terminated = bool(terminated)
        self.truncated = not terminated and (bool(truncated) or self.steps >= self.max_game_steps)
        step = Step(before, action, self.reward, self.steps == 1, self.terminated, self.frame)
        for listener in self.listeners:
            listener(step)


def held_choices(count: int, rng: np.random.Generator) -> Iterator[int]:
    """Endless random choices below `count`, each held long enough for its effect to show."""
    while True:
        choice = int(rng.integers(count))
        for _ in range(rng.integers(*RANDOM_HOLD, endpoint=True)):
            yield choice


def play_randomly(game: Game, steps: int, rng: np.random.Generator) -> None:
    """Take `steps` held random actions, starting new games as needed."""
    actions = held_choices(game.spaces.num_actions, rng)
    for _ in range(steps):
        if game.over:
            game.restart()
        game.step(next(actions))

"""The one place where an environment is stepped, and where all that it gives is checked."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.adapting import Spaces, name_of_env
from rollouts.envs.pictures import as_frame, find_wrapper
from rollouts.envs.protocol import MAX_GAME_STEPS
from rollouts.envs.supplying import Supplying
from rollouts.errors import UsageError
from rollouts.storage.ledger import StepLedger
from rollouts.storage.steps import Step
from rollouts.supplied import Supplied

_API = (
    "In Gymnasium, unlike the old Gym, reset(seed=, options=) gives an observation and an info, "
    "and step gives an observation, a reward, terminated, truncated and an info."
)


class Game:
    """Plays an environment game after game, showing only frames, rewards, lives and endings.

    Each step is charged to `ledger`, if there is one, before it is taken, and then handed to
    every function in `listeners`. A game is cut short after `max_game_steps`.
    """

    frame: np.ndarray
    """uint8 (H, W, C): the picture to act on."""
    last_action: int | None
    """The action that has led to `frame`; None in a game's first."""
    option: tuple[str, int] | None = None
    """The edge and the option that choose the next action. The player sets it, for the record."""

    def __init__(
        self,
        env: gym.Env,
        seed: int | None,
        ledger: StepLedger | None = None,
        max_game_steps: int = MAX_GAME_STEPS,
    ) -> None:
        self.env, self._name = env, name_of_env(env)
        self.spaces = Spaces.of(env)
        self._supplying = find_wrapper(env, Supplying)
        self.ledger = ledger
        self.max_game_steps = max_game_steps
        self.listeners: list[Callable[[Step], None]] = []
        self.around_step: Callable[[], AbstractContextManager[None]] = nullcontext
        """A context around each `step`, which also holds the other agents' parts of that step."""
        self.restart(seed)

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated

    @property
    def objects(self) -> Supplied | None:
        """The objects in `frame`, if the user supplies them."""
        return self._supplying.objects if self._supplying else None

    def restart(self, seed: int | None = None) -> None:
        """Begin a new game."""
        self.steps, self.last_action = 0, None
        picture, info = self._call("reset", 2, seed=seed)
        self.frame, self.lives = self._frame(picture), self._lives(info)
        self.reward = self.score = 0.0
        self.terminated = self.truncated = False

    def reset(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin a new game if this one is over."""
        if self.over:
            self.restart()
        return self.frame, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take an action, numbered from 0."""
        with self.around_step():
            if self.ledger:
                self.ledger.charge()
            return self.take(action)

    def take(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take a step that is charged already. One charge covers all the agents of a game."""
        objects, option = self.objects, self.option
        self.option = None
        given = self._call("step", 5, action + self.spaces.first_action)
        picture, reward, terminated, truncated, info = given
        self.steps, self.last_action = self.steps + 1, action
        self.lives, self.reward = self._lives(info), self._number("reward", reward)
        before, self.frame = self.frame, self._frame(picture)
        self.score += self.reward
        self.terminated = bool(terminated)
        self.truncated = not terminated and (bool(truncated) or self.steps >= self.max_game_steps)
        outcome = self.reward, self.steps == 1, self.terminated, self.frame, self.lives
        self.publish(Step(before, action, *outcome, objects, option))
        return self.frame, self.reward, self.terminated, self.truncated, {}

    def publish(self, step: Step) -> None:
        for listener in self.listeners:
            listener(step)

    def _call(self, method: str, count: int, *arguments: Any, **keywords: Any) -> Sequence[Any]:
        """Call the environment's `reset` or `step`, which must give `count` values."""
        try:
            given = getattr(self.env, method)(*arguments, **keywords)
        except (TypeError, ValueError) as error:
            if not self.steps and not isinstance(error, UsageError):
                error.add_note(_API)
            raise
        if not isinstance(given, tuple | list) or len(given) != count:
            raise UsageError(f"The {method} of {self._name} must give {count} values. {_API}")
        return given

    def _frame(self, observation: Any) -> np.ndarray:
        try:
            frame = as_frame(observation)
        except UsageError as error:
            raise self._refusal(f"a frame unlike its observation_space. {error}") from None
        if frame.shape != self.spaces.frame_shape:
            raise self._refusal(
                f"a frame of the shape {frame.shape}, but its observation_space says "
                f"{self.spaces.frame_shape}."
            )
        return frame.copy()

    def _lives(self, info: Any) -> int:
        if not isinstance(info, Mapping):
            raise self._refusal(f"{info!r} as its info, which must be a dict.")
        lives = info.get("lives")
        if lives is None or not np.size(lives):
            return 0
        return int(self._number('info["lives"]', lives))

    def _number(self, what: str, value: Any) -> float:
        try:
            number = float(np.asarray(value).item())
        except (OverflowError, TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise self._refusal(f"{value!r} as its {what}, which must be one finite number.")
        return number

    def _refusal(self, what: str) -> UsageError:
        return UsageError(f"At step {self.steps} of a game, {self._name} gave {what}")

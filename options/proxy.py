"""Proxy environments: one option's task, as an ordinary Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from options.executor import Ending, Executor
from rewards import BlockReward
from rollouts.edges import REWARD
from rollouts.errors import UsageError
from rollouts.game import Game

MOTION_EPISODE = 20
"""A motion option lasts one step, too short to see a lagging effect, so an episode repeats it."""


class ProxyEnvironment(gym.Env[np.ndarray, Any]):
    """Observations are the edge's states, actions the options below, and the reward the option's.

    An episode terminates on a bounce, a push or a hit, on losing the head and when the game
    terminates. It is truncated by a time-out. `info["ending"]` says which happened, and
    `info["mode"]` which mode the head showed or which block was hit, or -1. An episode of an edge
    into `Reward` is a game.

    An option with a target has it at the end of each observation. It is `parameter` if that was
    given, and otherwise drawn at each reset from the blocks that stand.

    `reset()` goes on in the same game while that lasts, and takes no step. `reset(seed=...)` starts
    a new game. Environments that share a game and its executor can take turns in it.
    """

    def __init__(
        self, game: Game, executor: Executor, option: int, parameter: np.ndarray | None = None
    ) -> None:
        self._game, self._executor, self.option = game, executor, option
        self._elapsed = 0
        self._fixed = self.parameter = parameter
        self._draw_target()
        self.resp = executor.state(executor.edge)[1]
        # A second difference is the largest thing in any state: at most twice the frame's side.
        bound = 4.0 * max(game.spaces.frame_shape)
        self.observation_space = gym.spaces.Box(
            -bound, bound, self._observation().shape, np.float32
        )
        self.action_space = gym.spaces.Discrete(executor.edge.num_actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._executor.rng = self.np_random
        if seed is not None or self._game.over:
            self._game.restart(seed)
            self._executor.reset()
            self._executor.observe(self._game.frame)
        self._elapsed = 0
        self._draw_target()
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        game, executor, edge = self._game, self._executor, self._executor.edge
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not in {self.action_space}.")
        if game.over:
            raise gym.error.ResetNeeded("The game is over. Call reset.")
        game.step(executor.carry_out(int(action), edge.through))
        executor.observe(game.frame)
        self._elapsed += 1
        if edge.head == REWARD:
            info: dict[str, Any] = {"mode": -1, "ending": "game over" if game.over else None}
            return self._observation(), game.reward, game.terminated, game.truncated, info
        progress = executor.progress(edge, self._elapsed)
        ending = progress.ending
        if ending is Ending.STEP:
            ending = Ending.TIMEOUT if self._elapsed >= MOTION_EPISODE else None
        terminated = ending in (Ending.CONTACT, Ending.LOST) or game.terminated
        truncated = not terminated and (ending is Ending.TIMEOUT or game.truncated)
        why = ending.value if ending else "game over" if game.over else None
        info = {"mode": progress.mode, "ending": why}
        return self._observation(), self._pay(progress.mode), terminated, truncated, info

    def close(self) -> None:
        self._game.env.close()

    def _observation(self) -> np.ndarray:
        state, _ = self._executor.state(self._executor.edge)
        return (
            state
            if self.parameter is None
            else np.concatenate([state, self.parameter], dtype=np.float32)
        )

    def _draw_target(self) -> None:
        if self._fixed is None and self._executor.edge.targets is not None:
            self.parameter = self._executor.draw_target(self._executor.edge)

    def _pay(self, mode: int) -> float:
        reward = self._executor.edge.rewards[0]
        if not isinstance(reward, BlockReward):
            return float(mode == self.option)
        assert self.parameter is not None
        if mode >= 0:
            return float(reward.closeness(self.parameter, np.array(mode)))
        return -1.0 if self._executor.lost or self._game.terminated else 0.0

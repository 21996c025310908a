"""Proxy environments: one option's task, as an ordinary Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from options.curve import Episode
from options.executor import TIMEOUTS, Choice, Ending, Executor
from options.models.motion_planner import HOLD
from rewards import BlockReward
from rewards.discovery import is_built_in
from rollouts.edges import REWARD
from rollouts.envs.game import Game
from rollouts.errors import UsageError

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

    With `steered`, an action is a (row, col), which the lowest edge's option "reach" is given.

    `reset()` goes on in the same game while that lasts, and takes no step. `reset(seed=...)` starts
    a new game. Environments that share a game and its executor can take turns in it.
    """

    def __init__(
        self,
        game: Game,
        executor: Executor,
        option: int,
        parameter: np.ndarray | None = None,
        steered: bool = False,
        on_episode: Callable[[Episode], None] = lambda episode: None,
    ) -> None:
        self._game, self._executor, self.option = game, executor, option
        self._steered, self._on_episode = steered, on_episode
        self._elapsed, self._total = 0, 0.0
        self._fixed = self.parameter = parameter
        self._draw_target()
        self.resp = executor.state(executor.edge)[1]
        # A second difference is the largest thing in any state: at most twice the frame's side.
        bound = max(4.0 * max(game.spaces.frame_shape), 255)
        self.observation_space = gym.spaces.Box(
            -bound, bound, self._observation().shape, np.float32
        )
        self.action_space = (
            gym.spaces.Box(-bound, bound, (2,), np.float32)
            if steered
            else gym.spaces.Discrete(executor.edge.num_actions)
        )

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
        self._elapsed, self._total = 0, 0.0
        self._draw_target()
        return self._observation(), {}

    def step(self, action: Choice) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        game, executor, edge = self._game, self._executor, self._executor.edge
        action = np.asarray(action, np.float32) if self._steered else action
        if not self.action_space.contains(action):
            raise UsageError(f"The action {action!r} is not in {self.action_space}.")
        if game.over:
            raise gym.error.ResetNeeded("The game is over. Call reset.")
        game.step(executor.carry_out(action if self._steered else int(action), edge.through))
        executor.observe(game.frame)
        self._elapsed += 1
        mode, ending = -1, None
        if edge.head != REWARD:
            progress = executor.progress(edge, self._elapsed)
            mode, ending = progress.mode, progress.ending
        if ending is Ending.STEP:
            ending = Ending.TIMEOUT if self._elapsed >= MOTION_EPISODE else None
        terminated = ending in (Ending.CONTACT, Ending.LOST) or game.terminated
        truncated = not terminated and (ending is Ending.TIMEOUT or game.truncated)
        self._total += (reward := self._pay(mode))
        if terminated or truncated:
            self._on_episode(self._episode(mode, reward))
        info = {
            "mode": mode,
            "ending": ending.value if ending else "game over" if game.over else None,
        }
        return self._observation(), reward, terminated, truncated, info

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
        if self._executor.edge.head == REWARD:
            return float(reward.compute_reward(np.array([[self._game.reward]]))[0])
        if not is_built_in(reward):
            reward = self._executor.edge.rewards[self.option]
            recent = self._executor.recent(reward.window)
            target = {} if self.parameter is None else {"parameters": self.parameter}
            paths = reward.get_trajectories(recent)
            return float(reward.compute_reward(paths, recent.starts, **target)[-1])
        # The same as `compute_reward` gives, from what the executor has already worked out.
        if not isinstance(reward, BlockReward):
            return float(mode == self.option)
        assert self.parameter is not None
        if mode >= 0:
            return float(reward.closeness(self.parameter, np.array(mode)))
        return -1.0 if self._executor.lost or self._game.terminated else 0.0

    def _episode(self, mode: int, last_reward: float) -> Episode:
        edge = self._executor.edge
        if edge.head == REWARD:
            return Episode(self._total, None, None)
        if edge.form not in TIMEOUTS:  # one that ends at a wall has still moved as asked
            return Episode(self._total, self._total >= HOLD, None)
        success = last_reward > 0 if edge.targets is None else last_reward >= 1
        return Episode(self._total, success, mode >= 0)

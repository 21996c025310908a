"""`OptionChain/MiniDoubles-v0`. This needs the extra `pettingzoo`."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from rollouts.envs.domains.boxes import SIDE, Box, check_render_mode
from rollouts.errors import UsageError

CEILING, FLOOR = 12, 72
"""The first free row, and the first row of the floor."""
PADDLES = {"left": Box(36, 10, 12, 2), "right": Box(36, 74, 12, 2)}
PADDLE_MOVES = (0, -4, 4)
BALL_SPEED = 4
"""The ball's speed, in columns a step."""
BALL_SLOPES = (-3, -2, -1, 1, 2, 3)
"""The ball's possible vertical speeds, in rows a step."""
GAME_STEPS = 300
WALL_GREY, BALL_GREY, PADDLE_GREYS = 70, 255, {"left": 140, "right": 195}


class MiniDoubles(ParallelEnv):
    """Stay, up or down. Both players get 1 whenever one returns a ball that the other returned.

    The ball always flies to where its receiver is not, so a player that keeps still never meets it.
    A lost ball is served again at once. `info["objects"]` has the true positions, from each
    agent's side: its own `Paddle`, the `Partner` and the `Ball`.
    """

    metadata = {"name": "mini_doubles_v0", "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        check_render_mode(render_mode)
        self.render_mode, self.possible_agents = render_mode, list(PADDLES)
        self.agents: list[str] = []
        self._pictures = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self._actions = {agent: gym.spaces.Discrete(len(PADDLE_MOVES)) for agent in PADDLES}
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> gym.Space:
        return self._pictures

    def action_space(self, agent: str) -> gym.Space:
        return self._actions[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents, self.paddles, self._steps = list(PADDLES), dict(PADDLES), 0
        self._serve()
        return self._observations(), self._infos()

    def step(self, actions: dict[str, Any]) -> Any:
        for agent, paddle in self.paddles.items():
            if not self._actions[agent].contains(action := actions.get(agent)):
                raise UsageError(f"The action {action!r} of {agent} is not 0, 1 or 2.")
            top = min(
                max(paddle.top + PADDLE_MOVES[actions[agent]], CEILING), FLOOR - paddle.height
            )
            self.paddles[agent] = replace(paddle, top=top)
        reward = self._fly()
        self._steps += 1
        is_over = self._steps >= GAME_STEPS
        self.agents = [] if is_over else self.agents
        outcome = (dict.fromkeys(PADDLES, value) for value in (reward, False, is_over))
        return self._observations(), *outcome, self._infos()

    def render(self) -> Any:
        return np.dstack([self._draw()] * 3) if self.render_mode else None

    def scripted_action(self, agent: str) -> int:
        """Follow the ball, from the true positions. This never misses, and is for scoring alone."""
        gap = self.ball.centre[0] + self.down - self.paddles[agent].centre[0]
        return int(np.abs(np.subtract(PADDLE_MOVES, gap)).argmin())

    def _serve(self) -> None:
        self._was_returned, self.right = False, int(self._rng.choice([-BALL_SPEED, BALL_SPEED]))
        top = int(self._rng.integers(CEILING, FLOOR - 2))
        self.ball = Box(top, 24 if self.right > 0 else 60, 2, 2)
        self._send()

    def _send(self) -> None:
        paddle = self._receiver()
        slopes = [down for down in BALL_SLOPES if not _level(self._arrival(down), paddle)]
        self.down = int(self._rng.choice(slopes))

    def _receiver(self) -> Box:
        return self.paddles["right" if self.right > 0 else "left"]

    def _arrives(self, ball: Box) -> bool:
        """Whether the ball is in the step that takes it to the receiver's face."""
        paddle = self._receiver()
        face = paddle.left - ball.width if self.right > 0 else paddle.left + paddle.width
        return 0 <= (ball.left - face) * np.sign(self.right) < BALL_SPEED

    def _arrival(self, down: int) -> Box:
        ball = self.ball
        while not self._arrives(ball):
            ball, down = _flown(ball, down, self.right)
        return ball

    def _fly(self) -> float:
        self.ball, self.down = _flown(self.ball, self.down, self.right)
        if not 0 <= self.ball.left <= SIDE - self.ball.width:
            self._serve()
        elif self._arrives(self.ball) and _level(self.ball, self._receiver()):
            reward, self._was_returned, self.right = float(self._was_returned), True, -self.right
            self._send()
            return reward
        return 0.0

    def _draw(self) -> np.ndarray:
        frame = np.full((SIDE, SIDE), WALL_GREY, np.uint8)
        frame[CEILING:FLOOR] = 0
        for agent, paddle in self.paddles.items():
            frame[paddle.pixels] = PADDLE_GREYS[agent]
        frame[self.ball.pixels] = BALL_GREY
        return frame

    def _observations(self) -> dict[str, np.ndarray]:
        return {agent: self._draw() for agent in PADDLES}

    def _infos(self) -> dict[str, dict[str, Any]]:
        infos = {}
        for agent, partner in zip(PADDLES, reversed(PADDLES), strict=True):
            boxes = {"Paddle": self.paddles[agent], "Ball": self.ball}
            boxes["Partner"] = self.paddles[partner]
            infos[agent] = {"objects": {name: (*box.centre, 1.0) for name, box in boxes.items()}}
        return infos


def _flown(ball: Box, down: int, right: int) -> tuple[Box, int]:
    """The ball after one more step, and its new vertical speed."""
    if not CEILING <= ball.top + down <= FLOOR - ball.height:
        down = -down
    return ball.moved(down, right), down


def _level(ball: Box, paddle: Box) -> bool:
    return -ball.height < ball.top - paddle.top < paddle.height

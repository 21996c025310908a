"""`OptionChain/MiniBreakout-v0`."""

from dataclasses import replace
from typing import Any

import numpy as np

from rollouts.envs.domains.boxes import SIDE, Box, BoxWorld

CEILING, LEFT_WALL, RIGHT_WALL = 4, 12, 72
"""The first free row, the first free column, and the first column of the right wall."""
ROWS, COLUMNS = 5, 20
BLOCKS = [Box(22 + 2 * r, LEFT_WALL + 3 * c, 2, 3) for r in range(ROWS) for c in range(COLUMNS)]
PADDLE_MOVES = (0, -2, 2)
BOUNCES = ((-1, -1), (-2, -1), (-2, 1), (-1, 1))
"""The ball's velocity after it meets each of the paddle's zones, from the left."""
ZONE_BORDERS = (-2, 0, 2)
"""Pixels from the paddle's centre to the ball's."""
LIVES = 5
WALL_GREY, BLOCK_GREY, PADDLE_GREY, BALL_GREY = 70, 130, 190, 255


class MiniBreakout(BoxWorld):
    """Stay, left or right. A block scores 1, and a lost ball is served again at once.

    The game ends with the last life or the last block.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(PADDLE_MOVES), render_mode)
        self._names = [f"Block{number}" for number in range(len(BLOCKS))]

    def set_up(self) -> None:
        self.scenery = np.full((SIDE, SIDE), WALL_GREY, np.uint8)
        self.scenery[CEILING:, LEFT_WALL:RIGHT_WALL] = 0
        for block in BLOCKS:
            self.scenery[block.pixels] = BLOCK_GREY
        self.blocks = [(*block.centre, 1.0) for block in BLOCKS]
        self.standing, self.lives = len(BLOCKS), LIVES
        self.paddle = Box(72, 38, 2, 7)
        self._serve()

    def advance(self, action: int) -> tuple[float, bool]:
        left = self.paddle.left + PADDLE_MOVES[action]
        left = min(max(left, LEFT_WALL), RIGHT_WALL - self.paddle.width)
        self.paddle = replace(self.paddle, left=left)
        reward = self._fly()
        if self.ball.top + self.ball.height > SIDE:
            self.lives -= 1
            self._serve()
        return reward, not (self.lives and self.standing)

    def draw(self) -> np.ndarray:
        frame = self.scenery.copy()
        frame[self.paddle.pixels], frame[self.ball.pixels] = PADDLE_GREY, BALL_GREY
        return frame

    def describe(self) -> dict[str, Any]:
        objects = {"Paddle": (*self.paddle.centre, 1.0), "Ball": (*self.ball.centre, 1.0)}
        objects.update(zip(self._names, self.blocks, strict=True))
        return {"objects": objects, "lives": self.lives}

    def _serve(self) -> None:
        self.ball = Box(38, int(self.np_random.integers(LEFT_WALL + 4, RIGHT_WALL - 6)), 2, 2)
        self.down, self.right = 1, int(self.np_random.choice([-1, 1]))

    def _fly(self) -> float:
        """Move the ball. One that would enter a block turns where it is."""
        if not LEFT_WALL <= self.ball.left + self.right <= RIGHT_WALL - self.ball.width:
            self.right = -self.right
        if self.ball.top + self.down < CEILING:
            self.down = -self.down
        ahead = self.ball.moved(self.down, self.right)
        if (inside := np.argwhere(self.scenery[ahead.pixels] == BLOCK_GREY)).size:
            row, col = ahead.top + int(inside[0, 0]), ahead.left + int(inside[0, 1])
            hit = (row - BLOCKS[0].top) // 2 * COLUMNS + (col - LEFT_WALL) // 3
            self.scenery[BLOCKS[hit].pixels] = 0
            self.blocks[hit] = (*BLOCKS[hit].centre, 0.0)
            self.standing, self.down = self.standing - 1, -self.down
            return 1.0
        lands = self.ball.top < self.paddle.top - self.ball.height <= ahead.top
        self.ball, offset = ahead, ahead.centre[1] - self.paddle.centre[1]
        if lands and abs(offset) <= (self.ball.width + self.paddle.width) / 2:
            self.down, self.right = BOUNCES[sum(offset > border for border in ZONE_BORDERS)]
        return 0.0

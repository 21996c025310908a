"""`OptionChain/Pushing-v0`."""

from itertools import combinations
from math import dist
from typing import Any

import numpy as np

from rollouts.envs.domains.boxes import SIDE, Box, BoxWorld

MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
SPEED = 3
MARGIN = 14
"""Pixels left free around the block and the target at the start, for the gripper to get behind."""
APART = 15
"""The least distance between two centres at the start."""
GREYS = {"Target": 90, "Block": 170, "Gripper": 255}
"""Each object's grey level, in the order of drawing."""


class Pushing(BoxWorld):
    """Stay, up, down, left or right. The game ends, with 1, when the block is on the target.

    The block's centre must lie within the target. A block pushed against a wall stays beside it.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(MOVES), render_mode)

    def set_up(self) -> None:
        while True:
            boxes = self._place(8, 0), self._place(6, MARGIN), self._place(10, MARGIN)
            if all(dist(a.centre, b.centre) >= APART for a, b in combinations(boxes, 2)):
                self.gripper, self.block, self.target = boxes
                return

    def advance(self, action: int) -> tuple[float, bool]:
        for _ in range(SPEED):
            gripper, block = self.gripper.moved(*MOVES[action]), self.block
            if gripper.overlaps(block):
                block = block.moved(*MOVES[action])
            if _on_screen(gripper) and _on_screen(block):
                self.gripper, self.block = gripper, block
        gap = np.abs(np.subtract(self.block.centre, self.target.centre)).max()
        arrived = bool(gap <= self.target.width / 2)
        return float(arrived), arrived

    def draw(self) -> np.ndarray:
        frame = np.zeros((SIDE, SIDE), np.uint8)
        for name, box in self._boxes().items():
            frame[box.pixels] = GREYS[name]
        return frame

    def describe(self) -> dict[str, Any]:
        return {"objects": {name: (*box.centre, 1.0) for name, box in self._boxes().items()}}

    def _boxes(self) -> dict[str, Box]:
        return dict(zip(GREYS, (self.target, self.block, self.gripper), strict=True))

    def _place(self, size: int, margin: int) -> Box:
        top, left = self.np_random.integers(margin, SIDE - margin - size, 2, endpoint=True).tolist()
        return Box(top, left, size, size)


def _on_screen(box: Box) -> bool:
    return 0 <= box.top <= SIDE - box.height and 0 <= box.left <= SIDE - box.width

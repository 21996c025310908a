"""`OptionChain/Arcade-v0`: a small game whose graph of skills is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rollouts.envs.domains.boxes import SIDE, Box, BoxWorld

MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))
FIRE = 5
SPEED, SHOT_SPEED = 2, 4
LIVES = 3
CEILING = 22
"""The player stays below this row, and so out of the targets' reach."""
PLATFORM_ROW = 72
APPEARANCES = {
    "Platform": (60, 9, 20),
    "Decoy": (95, 6, 4),
    "Coin": (220, 4, 4),
    "Target": (160, 5, 9),
    "Hazard": (125, 5, 5),
    "Shot": (190, 3, 2),
    "Player": (255, 7, 7),
}
"""Each class's grey level, height and width, in the order of drawing."""
COUNTS = {"Platform": 1, "Decoy": 3, "Coin": 3, "Target": 2, "Hazard": 2}
LANES = {"Platform": [PLATFORM_ROW], "Decoy": [24, 44, 53], "Target": [3, 11], "Hazard": [37, 61]}
"""For each class that travels sideways, the top row of each of its instances."""


@dataclass
class _Traveller:
    box: Box
    speed: int
    """Columns a step. A traveller turns round at the walls."""


class Arcade(BoxWorld):
    """Stay, up, down, left, right or fire.

    Touching a coin gives 1, and another appears elsewhere. A shot flies upwards, and gives 1 if it
    removes a target. Touching a hazard costs one of three lives. The platform carries the player
    along. Decoys do nothing.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(MOVES), render_mode)

    def set_up(self) -> None:
        self.lives = LIVES
        self.shot: Box | None = None
        self.player = Box(46, int(self.np_random.integers(20, 57)), *APPEARANCES["Player"][1:])
        self.coins = [self._new_coin() for _ in range(COUNTS["Coin"])]
        self.travellers = {
            name: [self._new_traveller(name, row) for row in rows] for name, rows in LANES.items()
        }

    def advance(self, action: int) -> tuple[float, bool]:
        for one in (one for lane in self.travellers.values() for one in lane):
            if not 0 <= one.box.left + one.speed <= SIDE - one.box.width:
                one.speed = -one.speed
            one.box = one.box.moved(0, one.speed)
        platform = self.travellers["Platform"][0]
        rows, cols = MOVES[action]
        carried = platform.speed if self.player.overlaps(platform.box) else 0
        moved = self.player.moved(SPEED * rows, SPEED * cols + carried)
        top = min(max(moved.top, CEILING), SIDE - moved.height)
        self.player = Box(
            top, min(max(moved.left, 0), SIDE - moved.width), *APPEARANCES["Player"][1:]
        )
        reward = self._shoot(action == FIRE)
        for index, coin in enumerate(self.coins):
            if coin.overlaps(self.player):
                self.coins[index] = self._new_coin()
                reward += 1
        self.lives -= min(self._remove("Hazard", self.player), 1)
        return float(reward), self.lives == 0

    def draw(self) -> np.ndarray:
        frame = np.zeros((SIDE, SIDE), np.uint8)
        for name, boxes in self._boxes().items():
            for box in boxes:
                frame[box.pixels] = APPEARANCES[name][0]
        return frame

    def describe(self) -> dict[str, Any]:
        objects = {"Shot": (0.0, 0.0, 0.0)}
        for name, boxes in self._boxes().items():
            for number, box in enumerate(boxes):
                objects[f"{name}{number}" if COUNTS.get(name, 1) > 1 else name] = (*box.centre, 1.0)
        return {"objects": objects, "lives": self.lives}

    def _shoot(self, fires: bool) -> int:
        """Move or fire the shot, and count the targets that it hits. One shot flies at a time."""
        if self.shot:
            self.shot = self.shot.moved(-SHOT_SPEED, 0)
        elif fires:
            self.shot = Box(self.player.top - 4, self.player.left + 2, *APPEARANCES["Shot"][1:])
        hits = self._remove("Target", self.shot) if self.shot else 0
        if self.shot and (hits or self.shot.top < 0):
            self.shot = None
        return hits

    def _remove(self, name: str, box: Box) -> int:
        """Replace the travellers of a class that overlap a box, and count them."""
        lane = self.travellers[name]
        touched = [index for index, one in enumerate(lane) if one.box.overlaps(box)]
        for index in touched:
            lane[index] = self._new_traveller(name, lane[index].box.top)
        return len(touched)

    def _new_traveller(self, name: str, row: int) -> _Traveller:
        while True:
            box = Box(
                row,
                int(self.np_random.integers(SIDE - APPEARANCES[name][2])),
                *APPEARANCES[name][1:],
            )
            if abs(box.centre[1] - self.player.centre[1]) > 20:
                return _Traveller(box, int(self.np_random.choice((-1, 1))))

    def _new_coin(self) -> Box:
        while True:
            top, left = self.np_random.integers((CEILING, 0), (PLATFORM_ROW - 5, SIDE - 4)).tolist()
            if max(abs(top - self.player.top), abs(left - self.player.left)) > 16:
                return Box(top, left, *APPEARANCES["Coin"][1:])

    def _boxes(self) -> dict[str, list[Box]]:
        boxes = {name: [one.box for one in lane] for name, lane in self.travellers.items()}
        boxes |= {"Coin": self.coins, "Shot": [self.shot] if self.shot else []}
        return {name: boxes.get(name, [self.player]) for name in APPEARANCES}

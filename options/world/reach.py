"""The option "reach", planned through the world model."""

from collections import deque

import numpy as np

from options.world.model import WorldModel
from options.world.moves import AT_REST, headings
from options.world.occupancy import MAP_INTERVAL
from options.world.search import costs_to_go, lookahead
from options.world.transitions import DEAD, Room, Transitions
from rollouts.maps import MapView
from rollouts.scenes import HIDDEN, Scenes, positions_of

MIN_CHANGE = 0.003
"""Two occupancy grids are of different maps if they differ in this share of their area."""
MAX_ERROR = 2
"""Cells by which the player may seem to be off the states that the model knows."""
PATIENCE = 12
"""Steps in which a player that has not moved by `MAX_ERROR` cells is stuck, unless it is waiting
for a hazard to pass."""
MIN_DELAY = 2.0
"""The steps by which hazards must add to the cost to go, for the player to be waiting."""
GOAL_RADIUS = 1.0
"""Cells count as the goal if they are at most this much further from it than the nearest is."""
_NO_RISKS = np.zeros((0, 1, 1), np.float32)


class ReachPlanner:
    """Leads the player round walls and hazards to a position, in one game.

    The costs to go are found once for each room and goal. Each step then looks a short way ahead,
    with the risks that are forecast.
    """

    def __init__(self, world: WorldModel) -> None:
        self._world, self._steps = world, 0
        self._grid: np.ndarray | None = None
        self._path: deque[np.ndarray] = deque(maxlen=PATIENCE)
        self._room: Room | None = None
        self._transitions: Transitions | None = None
        self._goal, self._costs = np.full(2, np.nan), np.zeros(0, np.float32)

    def action(self, scenes: Scenes, goal: np.ndarray) -> int | None:
        """The game's action in the last of one or more consecutive scenes, which have maps. `goal`
        is a (2,) position in pixels. None if the player is stuck, and so the model is no guide."""
        assert scenes.maps
        if scenes.instances[-1, 0]["unseen"] > HIDDEN:  # It may come back anywhere.
            return int(self._world.moves.actions[0])
        room = self._room_of(scenes.maps[-1])
        state = self._state(room, positions_of(scenes.instances[-2:, 0]))
        assert self._transitions
        _, cells, successors, probabilities = self._transitions
        if not np.array_equal(goal, self._goal):
            distances = np.linalg.norm(cells - self._world.occupancy.cells(goal), axis=1)
            distances[DEAD] = np.inf
            is_goal = distances <= distances.min() + GOAL_RADIUS
            self._goal, self._costs = goal.copy(), costs_to_go(successors, probabilities, is_goal)
        risks = self._world.risks(scenes.instances[-1], room.grid)
        risks = _NO_RISKS if risks is None else risks
        costs = lookahead(successors, probabilities, cells, self._costs, risks, state)
        self._path.append(cells[state])
        is_still = len(self._path) == PATIENCE and np.ptp(self._path, axis=0).max() <= MAX_ERROR
        if is_still and costs.min() < self._costs[state] + MIN_DELAY:
            return None
        return int(self._world.moves.actions[costs.argmin()])

    def _room_of(self, view: MapView) -> Room:
        """The model's predictions for the present map. They are made anew once that has changed
        and is steady again, and so not while the view scrolls."""
        is_due, self._steps = self._steps % MAP_INTERVAL == 0, self._steps + 1
        if self._room and not is_due:
            return self._room
        before, self._grid = self._grid, self._world.occupancy.grid(view)
        is_steady = before is None or not _differ(self._grid, before)
        if not self._room or (is_steady and _differ(self._grid, self._room.grid)):
            self._room, self._transitions = Room(self._world.moves, self._grid), None
        return self._room

    def _state(self, room: Room, places: np.ndarray) -> int:
        """The number of the player's state, given its last one or two places. If the transitions
        do not lead there, they are found anew."""
        occupancy = self._world.occupancy
        cell = np.array(room.nearest_free(occupancy.cells(places[-1])))
        move = (places[-1] - places[0]) / occupancy.cell
        has_jumped = np.abs(move).max() >= self._world.moves.min_jump
        heading = AT_REST if has_jumped else int(headings(move))
        if self._transitions and self._transitions.states[cell[0], cell[1]].max() < 0:
            known = self._transitions.cells[DEAD + 1 :]
            gaps = np.abs(known - cell).sum(axis=1)
            if gaps.min() <= MAX_ERROR:
                cell = known[gaps.argmin()]
            else:
                self._transitions = None
        if not self._transitions:
            self._transitions, self._goal = room.transitions(*cell.tolist()), np.full(2, np.nan)
        states = self._transitions.states[cell[0], cell[1]]
        if states[heading] < 0:  # which the model takes to be impossible here
            heading = AT_REST if states[AT_REST] >= 0 else int(states.argmax())
        return int(states[heading])


def _differ(grid: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.abs(grid - other).mean() >= MIN_CHANGE)

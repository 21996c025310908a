"""How the player moves, given its action and the map around it.

The player's state is its cell and its heading, which is the direction of its last move. The model
never sees where that cell is, but only the patch of the occupancy grid around it. So what it has
learned of one corridor or ladder holds for all that look alike.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torch import nn
from torch.nn import functional

from options.world.consequences import LIFE_DELAYS
from options.world.fitting import minimise
from options.world.occupancy import Occupancy, patches
from rollouts.errors import TooLittleData
from rollouts.scenes import positions_of, sizes_of
from rollouts.tracks import Tracks

HEADINGS, AT_REST = 9, 4
"""A heading is the direction of a move: up and left, up, up and right, left, and so on."""
LOST = -1
"""In place of a heading: the player loses a life by its move, as in a fall."""
FATAL_STEPS = 4
"""So many of the player's last moves before a fall count as fatal."""
MIN_MOVE = 0.3
"""A move of fewer cells along an axis is the wavering of a pose."""
MIN_JUMP = 10
"""A move is a jump, to a new life or a new room, if it is at least so many cells long, and twice as
long as the player's median move."""
MAX_REST = 10
"""If the player rests for so many steps, the game is taken to have paused."""
MARGIN = 3.5
"""Cells by which a patch reaches beyond the player's box."""
MIN_OUTCOME_SHARE = 0.002
"""The least share of the steps that an outcome needs, to be one of the model's."""
MIN_STEPS = 100
"""The fewest moves of the player that a model is fitted to."""
MIN_ACTION_GAP = 0.25
"""Two actions count as one if their effects differ by less than this share of the widest gap."""
COMPARED_STEPS = 1000
"""The steps in which the actions' effects are compared."""
HIDDEN, FOOTPRINT_HIDDEN = 64, 16
"""Units in the hidden layers that predict the outcome, and whether the player fits."""
UPDATES, LEARNING_RATE = 1500, 2e-2


def headings(moves: np.ndarray) -> np.ndarray:
    """The (...) heading of each of (..., 2) moves, in cells."""
    signs = np.sign(moves) * (np.abs(moves) > MIN_MOVE)
    return np.asarray((signs + 1) @ (3, 1)).astype(int)


class MoveModel(nn.Module):
    """Predicts the outcome of a step, and the cells in which the player can be.

    `outcomes` is (O, 3): the rows and columns of cells that the player moves by, and its next
    heading or `LOST`. `radius` is that of a patch. A move of `min_jump` cells along an
    axis is not the player's doing.
    """

    def __init__(
        self, outcomes: np.ndarray, num_actions: int, radius: tuple[int, int], min_jump: float
    ) -> None:
        super().__init__()
        self.outcomes, self.radius, self.min_jump = outcomes, radius, min_jump
        self.actions = np.arange(num_actions)
        """(A,): the game's actions that are planned with. Each moves the player in a way of its
        own, and the first moves it least."""
        inputs = (2 * radius[0] + 1) * (2 * radius[1] + 1)
        self.of_patch = nn.Linear(inputs, HIDDEN)
        self.of_heading = nn.Embedding(HEADINGS, HIDDEN)
        self.of_action = nn.Embedding(num_actions, HIDDEN)
        self.output = nn.Linear(HIDDEN, len(outcomes))
        self.without_map = nn.Parameter(torch.zeros(HEADINGS, num_actions, len(outcomes)))
        self.footprint = nn.Sequential(
            nn.Linear(inputs, FOOTPRINT_HIDDEN), nn.ReLU(), nn.Linear(FOOTPRINT_HIDDEN, 1)
        )

    def forward(
        self, patch: torch.Tensor, heading: torch.Tensor, action: torch.Tensor
    ) -> torch.Tensor:
        """The (..., O) logits of the outcomes, given (..., h, w) patches, and (...) headings and
        actions. The leading axes broadcast."""
        hidden = self.of_patch(_centred(patch)) + self.of_heading(heading) + self.of_action(action)
        return self.output(hidden.relu()) + self.without_map[heading, action]

    def fits(self, patch: torch.Tensor) -> torch.Tensor:
        """The (...) log-odds that each of (..., h, w) patches is one around the player, and not one
        around a cell drawn at random."""
        return self.footprint(_centred(patch))[..., 0]


def _centred(patch: torch.Tensor) -> torch.Tensor:
    return 2 * patch.flatten(-2) - 1


class Deaths(NamedTuple):
    """What tells a fall from a fatal touch, in N steps."""

    is_death: np.ndarray
    """bool (N,): the steps in which a life is lost."""
    is_exposed: np.ndarray
    """bool (N,): the steps in which a hazard is near the player."""

    def fatal_moves(self, steps: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """bool (n,): which of the rising `steps` are the last ones of a life that was lost with no
        hazard near. `starts` marks the first step of each game."""
        lives = np.cumsum(starts | np.roll(self.is_death, 1))
        is_fatal = np.zeros(len(steps), bool)
        for death in np.flatnonzero(self.is_death):
            is_late = (steps <= death) & (steps >= death - LIFE_DELAYS.stop)
            last = np.flatnonzero(is_late & (lives[steps] == lives[death]))[-FATAL_STEPS:]
            if len(last) and not self.is_exposed[steps[last[0]] : death + 1].any():
                is_fatal[last] = True
        return is_fatal


def fit_moves(
    tracks: Tracks, deaths: Deaths, occupancy: Occupancy, num_actions: int, rng: np.random.Generator
) -> MoveModel:
    """Fit a model to tracks that have scenes with maps, by maximum likelihood."""
    assert tracks.scenes and tracks.scenes.maps
    players = tracks.scenes.instances[:, 0]
    places, is_seen = positions_of(players), players["unseen"] == 0
    moves = np.diff(places, axis=0, prepend=places[:1]) / occupancy.cell
    cells, heading = occupancy.cells(places), headings(moves)
    is_followed = is_seen & np.roll(is_seen, 1) & ~tracks.starts
    lengths, is_moving = np.abs(moves).max(axis=1), is_followed & (heading != AT_REST)
    if is_moving.sum() < MIN_STEPS:
        raise TooLittleData(f"The player moves in only {is_moving.sum()} steps.")
    min_jump = max(MIN_JUMP, 2 * float(np.median(lengths[is_moving])))
    is_own = is_followed & (lengths < min_jump)
    is_paused = binary_opening(heading == AT_REST, np.ones(MAX_REST))
    steps = np.flatnonzero((is_own & ~is_paused)[:-1] & is_own[1:])

    shown = np.column_stack([cells[steps + 1] - cells[steps], heading[steps + 1]])
    shown[deaths.fatal_moves(steps, tracks.starts)] = 0, 0, LOST
    outcomes, outcome, counts = np.unique(shown, axis=0, return_inverse=True, return_counts=True)
    is_common = counts >= MIN_OUTCOME_SHARE * len(steps)
    is_kept, numbers = is_common[outcome], is_common.cumsum() - 1
    steps, outcome = steps[is_kept], numbers[outcome[is_kept]]

    size = np.median(sizes_of(players[is_seen]), axis=0) / occupancy.cell
    rows, cols = np.ceil(size / 2 + MARGIN).astype(int).tolist()
    model = MoveModel(outcomes[is_common], num_actions, (rows, cols), min_jump)

    both = np.stack([cells, rng.integers(occupancy.shape, size=cells.shape)], axis=1)
    around = np.empty((len(tracks), 2, 2 * rows + 1, 2 * cols + 1), np.float32)
    for stretch, grid in occupancy.grids(tracks.scenes.maps):
        around[stretch] = patches(grid, model.radius)[both[stretch, :, 0], both[stretch, :, 1]]
    own, elsewhere = torch.from_numpy(around[steps]).unbind(dim=1)
    given = torch.from_numpy(heading[steps]), torch.from_numpy(tracks.actions[steps].astype(int))
    targets = torch.from_numpy(outcome)

    def loss(batch: torch.Tensor) -> torch.Tensor:
        logits = model(own[batch], given[0][batch], given[1][batch])
        misfits = functional.softplus(-model.fits(own[batch]))
        misfits = misfits + functional.softplus(model.fits(elsewhere[batch]))
        return functional.cross_entropy(logits, targets[batch]) + misfits.mean()

    minimise(model, loss, len(steps), UPDATES, LEARNING_RATE)
    sample = slice(None, None, max(len(steps) // COMPARED_STEPS, 1))
    model.actions = _distinct_actions(model, own[sample], given[0][sample])
    return model


def _distinct_actions(model: MoveModel, patch: torch.Tensor, heading: torch.Tensor) -> np.ndarray:
    """Choose `MoveModel.actions`, by the headings that each action leads to in n states."""
    every = torch.from_numpy(model.actions)
    chances = model(patch[:, None], heading[:, None], every).softmax(dim=-1).numpy()
    chances = chances @ (model.outcomes[:, 2:] == np.arange(HEADINGS))
    gaps = np.abs(chances[:, :, None] - chances[:, None]).sum(axis=3).mean(axis=0)
    chosen: list[int] = []
    for action in np.argsort(-chances[:, :, AT_REST].mean(axis=0), kind="stable").tolist():
        if (gaps[action, chosen] > MIN_ACTION_GAP * gaps.max()).all():
            chosen.append(action)
    return np.array(chosen)

"""Where each instance will be in the next steps: a mixture density network.

An instance's path is one of a few, such as the ways at a junction. Each has a logistic
distribution along either axis at each step.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from options.world.fitting import minimise
from options.world.occupancy import Occupancy, patches
from rollouts.scenes import SETTLED, positions_of
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled

HORIZON = 12
"""The steps that are forecast."""
PATHS = 3
"""The components of the mixture."""
RADIUS = 6, 6
"""The rows and columns of cells by which the patch around an instance reaches each way."""
FEATURES = 18
"""The numbers that describe an instance, beside its class and its patch."""
MIN_SCALE = 0.25
"""The least scale of a distribution, in cells."""
HIDDEN = 96
MAX_SAMPLES = 60_000
UPDATES, LEARNING_RATE = 2000, 6e-3


class Forecast(NamedTuple):
    """The next `HORIZON` steps of n instances."""

    log_weights: torch.Tensor
    """(n, PATHS): the logarithm of each path's probability."""
    moves: torch.Tensor
    """(n, PATHS, HORIZON, 2): the mean rows and columns from where an instance is now, in cells."""
    scales: torch.Tensor
    """(n, PATHS, HORIZON, 2): the scale of each logistic distribution, in cells."""


class Inputs(NamedTuple):
    """What a `ForecastModel` reads of n instances."""

    labels: np.ndarray
    features: np.ndarray
    """(n, FEATURES), of which the first two are the velocity in cells a step."""
    patches: np.ndarray
    """(n, h, w): the occupancy around each."""

    @classmethod
    def of(
        cls, instances: np.ndarray, players: np.ndarray, grid: np.ndarray, occupancy: Occupancy
    ) -> "Inputs":
        """Describe `INSTANCE` (n,), each beside the `INSTANCE` (n,) player of its step."""
        rows, cols = occupancy.cells(positions_of(instances)).T
        features = _features(instances, players, occupancy.cell, occupancy.shape)
        return cls(instances["label"].astype(int), features, patches(grid, RADIUS)[rows, cols])


class ForecastModel(nn.Module):
    """Forecasts the instances of all classes. A path is a steady velocity, plus what is learned."""

    def __init__(self, num_labels: int) -> None:
        super().__init__()
        self.of_label = nn.Embedding(num_labels, HIDDEN)
        nn.init.zeros_(self.of_label.weight)
        self.of_features = nn.Linear(FEATURES, HIDDEN)
        self.of_patch = nn.Linear((2 * RADIUS[0] + 1) * (2 * RADIUS[1] + 1), HIDDEN)
        self.layers = nn.Sequential(
            *(nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()),
            nn.Linear(HIDDEN, PATHS * (1 + 4 * HORIZON)),
        )
        self.steps = nn.Buffer(torch.arange(1.0, HORIZON + 1)[:, None])

    def forward(self, inputs: Inputs) -> Forecast:
        labels, features, patch = map(torch.from_numpy, inputs)
        hidden = (
            self.of_label(labels) + self.of_features(features) + self.of_patch(patch.flatten(1))
        )
        outputs = self.layers(hidden).view(len(labels), PATHS, -1)
        paths = outputs[..., 1:].view(len(labels), PATHS, HORIZON, 4)
        moves = (features[:, None, None, :2] + paths[..., :2]) * self.steps
        scales = MIN_SCALE + paths[..., 2:].clamp(-5, 3).exp() * self.steps / 10
        return Forecast(outputs[..., 0].log_softmax(dim=1), moves, scales)


def fit_forecasts(
    tracks: Tracks, occupancy: Occupancy, num_labels: int, rng: np.random.Generator
) -> ForecastModel | None:
    """Fit a model to tracks that have scenes with maps, by maximum likelihood. None if nothing of
    any class moves."""
    inputs, moves = forecast_samples(tracks, occupancy, rng)
    if not len(moves):
        return None
    model, is_known = ForecastModel(num_labels), torch.from_numpy(~np.isnan(moves))
    targets = torch.from_numpy(np.nan_to_num(moves))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        forecast = model(Inputs(*(table[batch.numpy()] for table in inputs)))
        errors = ((targets[batch, None] - forecast.moves) / forecast.scales).abs()
        surprises = errors + 2 * functional.softplus(-errors) + forecast.scales.log()
        # A path's steps are far from independent, so a third of them count.
        surprises = (surprises * is_known[batch, None]).sum(dim=(2, 3)) / 3
        return -(forecast.log_weights - surprises).logsumexp(dim=1).mean()

    minimise(model, loss, len(moves), UPDATES, LEARNING_RATE)
    return model


def forecast_samples(
    tracks: Tracks, occupancy: Occupancy, rng: np.random.Generator
) -> tuple[Inputs, np.ndarray]:
    """Up to `MAX_SAMPLES` sightings of unsettled instances that have a class; and their
    (n, HORIZON, 2) moves from there in cells, which are NaN where they are not seen."""
    assert tracks.scenes and tracks.scenes.maps
    instances = tracks.scenes.instances
    is_chosen = (
        (instances["height"] > 0) & (instances["label"] >= 0) & (instances["still"] < SETTLED)
    )
    is_chosen[:, 0] = False
    is_chosen &= rng.random(is_chosen.shape) * is_chosen.sum() < MAX_SAMPLES
    parts = []
    for stretch, grid in occupancy.grids(tracks.scenes.maps):
        steps, columns = np.nonzero(is_chosen[stretch])
        scenes = instances[stretch]
        parts.append(Inputs.of(scenes[steps, columns], scenes[steps, 0], grid, occupancy))
    moves = _later_moves(instances, tracks.starts, *np.nonzero(is_chosen)) / occupancy.cell
    return Inputs(*map(np.concatenate, zip(*parts, strict=True))), moves


@compiled
def _later_moves(
    instances: np.ndarray, starts: np.ndarray, steps: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The (n, HORIZON, 2) pixels that n of the `INSTANCE` (N, KEPT) have moved by, or NaN."""
    moves = np.full((len(steps), HORIZON, 2), np.nan, np.float32)
    for index, step in enumerate(steps):
        one = instances[step, columns[index]]
        for ahead in range(min(HORIZON, len(instances) - 1 - step)):
            if starts[step + 1 + ahead]:
                break
            for later in instances[step + 1 + ahead, 1:]:
                if later["identity"] == one["identity"] and later["height"] and not later["unseen"]:
                    moves[index, ahead, 0] = later["row"] - one["row"]
                    moves[index, ahead, 1] = later["col"] - one["col"]
    return moves


@compiled
def _features(
    instances: np.ndarray, players: np.ndarray, cell: int, shape: tuple[int, int]
) -> np.ndarray:
    """The (n, FEATURES) of `Inputs`. But for the velocity, each is of the order of 1."""
    features = np.empty((len(instances), FEATURES), np.float32)
    for index, one in enumerate(instances):
        player = players[index]
        rows, cols = (player["row"] - one["row"]) / cell, (player["col"] - one["col"]) / cell
        down, right = one["row_velocity"] / cell, one["col_velocity"] / cell
        features[index] = (
            *(down, right, np.tanh(4 * down), np.tanh(4 * right)),
            *(4 * one["row"] / cell / shape[0] - 2, 4 * one["col"] / cell / shape[1] - 2),
            *(rows / 30, cols / 30, np.tanh(rows / 4), np.tanh(cols / 4)),
            *(np.tanh(player["row_velocity"] / cell), np.tanh(player["col_velocity"] / cell)),
            *(np.log(one["height"] / cell / 3), np.log(one["width"] / cell / 3)),
            *(np.log1p(min(one["age"], 200)) / 3, min(one["still"], SETTLED) / 6),
            *(one["unseen"] / 1.0, one["col_lean"] * 4.0),
        )
    return features

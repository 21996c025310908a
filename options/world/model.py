"""`WorldModel`: how the player moves, how the rest moves, and what is fatal."""

from dataclasses import dataclass

import numpy as np
import torch

from object_recognition.objects import Objects
from options.approximators.modules import seeded
from options.world.contacts import Contacts
from options.world.effects import Effects
from options.world.forecasts import HORIZON, ForecastModel, Inputs, fit_forecasts
from options.world.hazards import Hazards, risk_map
from options.world.moves import Deaths, MoveModel, fit_moves
from options.world.occupancy import Occupancy
from options.world.participants import other_classes
from rollouts.errors import TooLittleData
from rollouts.scenes import SETTLED, positions_of, sizes_of
from rollouts.settings import Settings
from rollouts.storage.steps import Rollouts

LATEST_STEPS = 30_000
"""The model is fitted to so many of a run's latest steps."""
EDGE_SCALE = 0.5
"""Cells that are added to each forecast's scale, since the player's own place is not exact."""


@dataclass(frozen=True)
class WorldModel:
    """What a planner knows of a game."""

    occupancy: Occupancy
    moves: MoveModel
    forecasts: ForecastModel | None
    """None if nothing but the player moves."""
    hazards: Hazards
    player_size: np.ndarray
    """(2,): the player's usual height and width, in pixels."""

    @classmethod
    def fit(cls, objects: Objects, rollouts: Rollouts, settings: Settings) -> "WorldModel":
        """Fit a model to recorded steps, for objects that have a player and a map."""
        assert objects.catalogue and objects.player
        first, rng = max(len(rollouts) - LATEST_STEPS, 0), np.random.default_rng(0)
        tracker = objects.tracker([], scenes=True, maps=True)
        tracks = tracker.follow(rollouts, first, rollouts.frames(first))
        if not (tracks.scenes and tracks.attribute(objects.player).any()):
            raise TooLittleData(f"{objects.player} shows in none of the recorded steps.")
        names = other_classes(objects)
        causes = Contacts(tracks, objects, names, settings).causes if names else []
        effects = Effects(rollouts, objects.player, causes, [], first)
        hazards = Hazards.of(effects, objects)
        deaths = Deaths(effects.deaths, hazards.are_near(tracks.scenes.instances))
        occupancy = Occupancy.of(objects.catalogue, tracks.scenes)
        num_labels = objects.catalogue.classifier.unused_label
        with seeded(0), torch.inference_mode(False), torch.enable_grad():
            moves = fit_moves(tracks, deaths, occupancy, rollouts.spaces.num_actions, rng)
            forecasts = fit_forecasts(tracks, occupancy, num_labels, rng)
        return cls(occupancy, moves, forecasts, hazards, np.array(objects.sizes[objects.player]))

    def risks(self, scene: np.ndarray, grid: np.ndarray) -> np.ndarray | None:
        """The `risk_map` of a scene's `INSTANCE` (KEPT,), in a room with that occupancy grid.
        None if the scene has no hazard."""
        rates, cell = self.hazards.rates(scene[1:]), self.occupancy.cell
        if not rates.any():
            return None
        hazards, rates = scene[1:][rates > 0], rates[rates > 0]
        weights, moves = np.ones((len(hazards), 1)), np.zeros((len(hazards), 1, HORIZON, 2))
        scales = np.zeros_like(moves)
        if self.forecasts:
            forecast = self.forecasts(
                Inputs.of(hazards, scene[[0] * len(hazards)], grid, self.occupancy)
            )
            is_moving = (hazards["still"] < SETTLED)[:, None, None, None]
            weights = forecast.log_weights.exp().numpy()
            moves, scales = forecast.moves.numpy() * is_moving, forecast.scales.numpy() * is_moving
        # The middle of cell i is at pixel (i + 0.5) * cell - 0.5.
        means = ((positions_of(hazards) + 0.5) / cell - 0.5)[:, None, None] + moves
        reaches = (sizes_of(hazards) + self.player_size) / 2 / cell
        scales = scales.astype(float) + EDGE_SCALE
        return risk_map(rates[:, None] * weights, means, scales, reaches, self.occupancy.shape)

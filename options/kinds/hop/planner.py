"""The planner of a hop edge."""

from typing import Any

import numpy as np

from changepoint.hops import SPANS, Departures
from options.approximators.base import ActionChoice, OptionModel
from options.edge import Edge
from options.training.task import EdgeTask
from rewards import HopReward
from rewards.hop_reward import REST

JITTER = 1.0
"""Pixels by which an object that stays put may seem to move."""


class HopPlanner(OptionModel):
    """Each option holds the action that most often brings about its mode, in any state."""

    form = "hop-planner"
    values: np.ndarray
    """(options, actions): the chance that holding each action gives each mode."""

    def choose(self, states: np.ndarray, parameters: np.ndarray | None) -> ActionChoice:
        self._refuse(parameters)
        values = self.values[:, None].repeat(len(states), axis=1)
        best = np.arange(values.shape[2]) == values.argmax(axis=2, keepdims=True)
        return ActionChoice(best.astype(float), values)

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"num_inputs": self.num_inputs}, {"values": self.values}

    def load(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.num_inputs, self.values = content["num_inputs"], arrays["values"]


def hop_reward(edge: Edge) -> HopReward:
    """One of a hop edge's rewards, which differ only in their `mode`."""
    assert isinstance(edge.rewards[0], HopReward)
    return edge.rewards[0]


def fit_hops(task: EdgeTask) -> HopPlanner:
    """Value the actions by what followed them, whenever the head was at rest in the play so far.

    An action's value is the chance of the option's mode. Rest is judged over the shortest span,
    since a jump on the spot ends where it began.
    """
    edge, reward, tracks = task.edge, hop_reward(task.edge), task.data.tracks()
    departures = Departures(tracks.actions, tracks.path(edge.head), tracks.starts)
    shown = reward.classify(departures.moves(reward.span))[:, None] == np.arange(len(edge.rewards))
    values = departures.means(shown, reward.span)
    stays = np.linalg.norm(departures.moves(SPANS[0]), axis=1, keepdims=True) <= JITTER
    values[REST] = departures.means(stays, SPANS[0])[0]
    model = HopPlanner(len(edge.rewards), task.settings)
    model.num_inputs = int(task.resp.sum())
    model.values = np.pad(values, [(0, 0), (0, edge.num_actions - values.shape[1])])
    return model

"""The plain strategies that a chain offers for scoring, fitted to the play so far."""

import numpy as np

from changepoint.interaction import trial_evidence
from options.edge import Edge
from options.models.base import OptionModel
from options.models.strategies import Approach, Preferences
from options.task import EdgeTask
from rewards import BlockReward, BounceReward, PushReward

MIN_REWARDS = 3
"""Rewards that it takes to say where they come."""
PAYMENT_LAG = 3
"""Steps by which a bounce is recognised after it happens."""


def strategies(task: EdgeTask) -> dict[str, OptionModel]:
    """Models by description, those of the highest edge first."""
    fitter = _Fitter(task)
    found: dict[str, OptionModel] = {}
    for level, edge in reversed(list(enumerate(task.edge.stack()[:-1], start=1))):
        match edge.form:
            case BlockReward.form:
                found |= fitter.best_block(edge, level)
            case BounceReward.form:
                found |= fitter.bounces(edge, level)
            case PushReward.form:
                found |= fitter.approaches(edge, level)
    return found


class _Fitter:
    def __init__(self, task: EdgeTask) -> None:
        self._task, self._state = task, task.edge.state
        self._tracks, self._rewards = task.watcher.tracks(), task.watcher.rollouts().rewards
        self._resp = task.executor.state(task.edge)[1]
        self._width = int(self._resp.sum())

    def best_block(self, edge: Edge, level: int) -> dict[str, OptionModel]:
        """A block that was never hit is taken to pay as well as any. Ties go to the first."""
        steps, hits = self._changes(edge)
        paid = self._rewards[np.maximum(steps[:, None] - [1, 2], 0)].max(axis=1)
        worth = np.array(
            [np.median(paid[hits == k]) if k in hits else np.nan for k in range(edge.num_choices)]
        )
        worth = np.nan_to_num(worth, nan=np.nanmax([0, *worth])) - 1e-6 * np.arange(len(worth))
        presence = self._state.columns(self._resp, (edge.head, "multifull"))[-1, 2::3]
        return {f"aim at the {edge.head} that pays most": self._preferences(level, worth, presence)}

    def bounces(self, edge: Edge, level: int) -> dict[str, OptionModel]:
        """Any bounce; and, if some were clearly followed by less reward, only the others."""
        found = {f"any bounce of {edge.head}": self._preferences(level, np.zeros(edge.num_choices))}
        steps, modes = self._changes(edge)
        earned = np.append(0, np.cumsum(self._rewards))[np.maximum(steps - PAYMENT_LAG, 0)]
        paid = [np.diff(earned)[modes[:-1] == mode] for mode in range(edge.num_choices)]
        worse = np.array([any(trial_evidence(a, b).significant for a in paid) for b in paid])
        if worse.any():
            found[f"the bounces of {edge.head} that pay most"] = self._preferences(
                level, 1.0 - worse
            )
        return found

    def approaches(self, edge: Edge, level: int) -> dict[str, OptionModel]:
        """Towards each single object outside the chain, and towards where rewards have come."""
        chain = {lower.head for lower in self._task.edge.stack()}
        others = [
            name for name, form in self._state.forms if form == "multifull" and name not in chain
        ]
        goals = {name: self._position(name, -1) for name in others if name in self._tracks.names}
        if len(paid := np.flatnonzero(self._rewards > 0)) >= MIN_REWARDS:
            goals["where rewards came"] = place = np.zeros((self._width + 1, 2))
            place[-1] = np.median(self._tracks.position(edge.head)[paid], axis=0)
        now, before = (
            self._position(edge.head, -1),
            self._position(edge.head, -min(2, self._state.num_stack)),
        )
        found: dict[str, OptionModel] = {}
        for name, goal in goals.items():
            found[f"push {edge.head} towards {name}"] = model = Approach(1)
            model.setup(self._width, level, edge.modes.velocities, goal - now, now - before)
        return found

    def _changes(self, edge: Edge) -> tuple[np.ndarray, np.ndarray]:
        reward, tracks = edge.rewards[0], self._tracks
        shown = reward.changes_in(tracks)
        return np.flatnonzero(shown >= 0), shown[shown >= 0]

    def _position(self, name: str, step: int) -> np.ndarray:
        """(D + 1, 2): picks an object's position out of a state."""
        table = np.zeros((self._width + 1, 2))
        table[self._state.columns(self._resp, (name, "multifull"))[step, :2], [0, 1]] = 1
        return table

    def _preferences(
        self, level: int, worth: np.ndarray, presence: np.ndarray | None = None
    ) -> OptionModel:
        model = Preferences(1)
        model.setup(self._width, level, worth, np.empty(0, int) if presence is None else presence)
        return model

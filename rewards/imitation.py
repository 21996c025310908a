"""Rewards for acting as an expert did. They judge a step by its state and its action."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

HIDDEN = (64, 64)


class ImitationReward(ABC):
    """Made from an expert's (N, D) states, scaled to about 1, and its (N,) actions."""

    def __init__(
        self, states: np.ndarray, actions: np.ndarray, num_actions: int, seed: int = 0
    ) -> None:
        self._states, self._actions, self._num_actions = states, actions, num_actions
        self._rng = np.random.default_rng(seed)
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None: ...

    @abstractmethod
    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(N,), for (N, D) states and (N,) actions."""

    def update(self, states: np.ndarray, actions: np.ndarray) -> None:  # noqa: B027
        """Take in the learner's latest steps. A fixed reward has no use for them."""

    def _classifier(self) -> Any:
        from sklearn.neural_network import MLPClassifier  # which takes a second

        seed = int(self._rng.integers(1 << 31))
        return MLPClassifier(HIDDEN, alpha=0.05, learning_rate_init=3e-3, random_state=seed)


class GailReward(ImitationReward):
    """The log odds that a discriminator takes a step for the expert's (Ho and Ermon, 2016)."""

    PASSES = 4
    MAX_REWARD = 4.0

    def _set_up(self) -> None:
        self._discriminator = self._classifier()
        self.update(self._states[:1], self._actions[:1])

    def update(self, states: np.ndarray, actions: np.ndarray) -> None:
        for _ in range(self.PASSES):
            rows = self._rng.integers(len(self._states), size=len(states))
            steps = (
                self._steps(self._states[rows], self._actions[rows]),
                self._steps(states, actions),
            )
            is_expert = np.repeat([1, 0], len(states))
            self._discriminator.partial_fit(np.vstack(steps), is_expert, classes=[0, 1])

    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        chances = self._discriminator.predict_proba(self._steps(states, actions)).clip(1e-6)
        return np.log(chances[:, 1] / chances[:, 0]).clip(-self.MAX_REWARD, self.MAX_REWARD)

    def _steps(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.hstack([states, 3 * np.eye(self._num_actions)[actions]], dtype=np.float32)


class DrilReward(ImitationReward):
    """1 where an ensemble of cloned policies agrees on the action's probability, and -1 where it
    disagrees more than on nearly all of the expert's steps (Brantley, Sun and Henaff, 2020)."""

    MEMBERS, PASSES, SAMPLE = 5, 8, 4000
    QUANTILE = 0.98

    def _set_up(self) -> None:
        self._ensemble = [self._classifier() for _ in range(self.MEMBERS)]
        for policy in self._ensemble:
            rows = self._rng.integers(len(self._states), size=min(len(self._states), self.SAMPLE))
            for _ in range(self.PASSES * self.SAMPLE // max(len(rows), 500)):
                policy.partial_fit(
                    self._states[rows], self._actions[rows], classes=range(self._num_actions)
                )
        self._limit = np.quantile(self.disagreement(self._states, self._actions), self.QUANTILE)

    def disagreement(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(N,): the variance, over the ensemble, of each action's probability."""
        rows = np.arange(len(states))
        return np.var([p.predict_proba(states)[rows, actions] for p in self._ensemble], axis=0)

    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.where(self.disagreement(states, actions) <= self._limit, 1.0, -1.0)

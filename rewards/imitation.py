"""Rewards for acting as an expert did. They judge a step by its state and its action."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

HIDDEN_LAYERS = (64, 64)
"""Widths of the hidden layers of GAIL's discriminator and of DRIL's policies."""
LEARNING_RATE = 3e-3
"""Adam's step size for the discriminator and the policies."""
WEIGHT_DECAY = 0.05
"""The L2 penalty on the weights of the discriminator and the policies."""
GAIL_PASSES = 4
"""Updates of GAIL's discriminator on each rollout of the learner."""
GAIL_MAX_REWARD = 4.0
"""GAIL's log odds are clipped to plus or minus this."""
DRIL_MEMBERS = 5
"""Cloned policies in DRIL's ensemble."""
DRIL_SAMPLE = 4000
"""Expert steps in the bootstrap sample of each of DRIL's policies."""
DRIL_PASSES = 8
"""Passes of each of DRIL's policies over a full sample. A smaller sample gets more."""
DRIL_QUANTILE = 0.98
"""The share of the expert's steps on which DRIL's policies count as agreeing."""


class ImitationReward(ABC):
    """A reward learned from an expert's (N, D) states, scaled to about 1, and its (N,) actions.

    The classifiers are fitted when they are first needed.
    """

    def __init__(
        self, states: np.ndarray, actions: np.ndarray, num_actions: int, seed: int = 0
    ) -> None:
        self._states, self._actions, self._num_actions = states, actions, num_actions
        self._rng = np.random.default_rng(seed)

    @abstractmethod
    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The (N,) rewards for (N, D) states and (N,) actions."""

    def update(self, states: np.ndarray, actions: np.ndarray) -> None:  # noqa: B027
        """Take in the learner's latest steps. A fixed reward has no use for them."""

    def _classifier(self) -> Any:
        from sklearn.neural_network import MLPClassifier  # which takes a second

        return MLPClassifier(
            HIDDEN_LAYERS,
            alpha=WEIGHT_DECAY,
            learning_rate_init=LEARNING_RATE,
            random_state=int(self._rng.integers(1 << 31)),
        )


class GailReward(ImitationReward):
    """The log odds that a discriminator takes a step for the expert's (Ho and Ermon, 2016)."""

    @cached_property
    def _discriminator(self) -> Any:
        return self._fit(self._classifier(), self._states[:1], self._actions[:1])

    def update(self, states: np.ndarray, actions: np.ndarray) -> None:
        self._fit(self._discriminator, states, actions)

    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        chances = self._discriminator.predict_proba(self._steps(states, actions)).clip(1e-6)
        return np.log(chances[:, 1] / chances[:, 0]).clip(-GAIL_MAX_REWARD, GAIL_MAX_REWARD)

    def _fit(self, discriminator: Any, states: np.ndarray, actions: np.ndarray) -> Any:
        learner, is_expert = self._steps(states, actions), np.repeat([1, 0], len(states))
        for _ in range(GAIL_PASSES):
            rows = self._rng.integers(len(self._states), size=len(states))
            expert = self._steps(self._states[rows], self._actions[rows])
            discriminator.partial_fit(np.vstack([expert, learner]), is_expert, classes=[0, 1])
        return discriminator

    def _steps(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.hstack([states, 3 * np.eye(self._num_actions)[actions]], dtype=np.float32)


class DrilReward(ImitationReward):
    """1 where an ensemble of cloned policies agrees on the action's probability, and -1 where it
    disagrees more than on nearly all of the expert's steps (Brantley, Sun and Henaff, 2020)."""

    @cached_property
    def _ensemble(self) -> list[Any]:
        count = len(self._states)
        ensemble = [self._classifier() for _ in range(DRIL_MEMBERS)]
        for policy in ensemble:
            rows = self._rng.integers(count, size=min(count, DRIL_SAMPLE))
            for _ in range(DRIL_PASSES * DRIL_SAMPLE // max(len(rows), 500)):
                policy.partial_fit(
                    self._states[rows], self._actions[rows], classes=range(self._num_actions)
                )
        return ensemble

    @cached_property
    def _limit(self) -> float:
        usual = self.disagreement(self._states, self._actions)
        return np.quantile(usual, DRIL_QUANTILE)

    def disagreement(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(N,): the variance, over the ensemble, of each action's probability."""
        rows = np.arange(len(states))
        return np.var([p.predict_proba(states)[rows, actions] for p in self._ensemble], axis=0)

    def compute_reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.where(self.disagreement(states, actions) <= self._limit, 1.0, -1.0)

"""Behaviour policies: how an action is picked while learning. Trained options take the best."""

from collections.abc import Callable

import numpy as np

from options.approximators.base import ActionChoice, softmax
from options.settings import NetworkSettings

EPSILON = NetworkSettings.epsilon

BehaviorPolicy = Callable[[ActionChoice, np.random.Generator, float], np.ndarray]
"""A function of a choice, a generator and ε, the chance of a random action, that gives (options, N)
actions."""


def greedy_on_values(
    choice: ActionChoice, rng: np.random.Generator, epsilon: float = EPSILON
) -> np.ndarray:
    return _or_random(choice.required_values.argmax(axis=-1), choice, rng, epsilon)


def greedy_on_probs(
    choice: ActionChoice, rng: np.random.Generator, epsilon: float = EPSILON
) -> np.ndarray:
    return _or_random(choice.actions, choice, rng, epsilon)


def sampled_from_values(
    choice: ActionChoice, rng: np.random.Generator, epsilon: float = EPSILON
) -> np.ndarray:
    """Draw actions from the softmax of the values, in units of their spread in each state."""
    values = choice.required_values
    probs = softmax(2 * values / np.maximum(values.std(axis=-1, keepdims=True), 1e-9))
    return _or_random(_sample(probs, rng), choice, rng, epsilon)


def sampled_from_probs(
    choice: ActionChoice, rng: np.random.Generator, epsilon: float = EPSILON
) -> np.ndarray:
    return _or_random(_sample(choice.probs, rng), choice, rng, epsilon)


def _sample(probs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (probs.cumsum(axis=-1)[..., :-1] <= rng.random((*probs.shape[:-1], 1))).sum(axis=-1)


def _or_random(
    actions: np.ndarray, choice: ActionChoice, rng: np.random.Generator, epsilon: float
) -> np.ndarray:
    random = rng.integers(choice.probs.shape[-1], size=actions.shape)
    return np.where(rng.random(actions.shape) < epsilon, random, actions)


behavior_policies: dict[str, BehaviorPolicy] = {
    "egq": greedy_on_values,
    "egp": greedy_on_probs,
    "esq": sampled_from_values,
    "esp": sampled_from_probs,
}
ALL_POLICIES = tuple(behavior_policies)
"""The behaviour policies of a learner that can explore with any. The first is its default."""

"""Dynamic programming through the player's `Transitions`. Costs are in steps."""

import numpy as np

from rollouts.util.compiled import compiled

FAILURE = 300.0
"""The cost of a lost life, and of a goal that cannot be reached."""
TOLERANCE = 0.1
"""Value iteration ends with a sweep that changes the costs by less than this on average."""
MAX_SWEEPS = 60
"""The most sweeps of value iteration over all states."""
MIN_LIKELY = 0.15
"""The lookahead follows only transitions of this probability. Others end in the cost to go."""


@compiled
def costs_to_go(
    successors: np.ndarray, probabilities: np.ndarray, is_goal: np.ndarray
) -> np.ndarray:
    """The (S,) expected steps from each state to one that `is_goal`, by value iteration."""
    costs = _first_guess(successors, probabilities, is_goal)
    for _ in range(MAX_SWEEPS):
        change = 0.0
        for state in np.argsort(costs):  # A cost spreads furthest from the goal outwards.
            best = 0.0 if is_goal[state] else FAILURE
            for action in range(successors.shape[1]):
                best = min(best, 1 + _expected(successors, probabilities, state, action, costs))
            change, costs[state] = change + abs(costs[state] - best), best
        if change < TOLERANCE * len(costs):
            break
    return costs


@compiled
def _first_guess(
    successors: np.ndarray, probabilities: np.ndarray, is_goal: np.ndarray
) -> np.ndarray:
    """Rough (S,) costs, from which value iteration needs a fifth of the sweeps.

    They spread from the goal. An action is taken to be tried until it leads to a state that has
    its cost already.
    """
    costs, order = np.where(is_goal, np.float32(0), np.float32(FAILURE)), np.arange(len(is_goal))
    has_spread = True
    while has_spread:
        has_spread, order = False, order[::-1].copy()
        for state in order[costs[order] == FAILURE]:
            best = FAILURE
            for action in range(successors.shape[1]):
                total = chance = 0.0
                for k in range(successors.shape[2]):
                    cost = costs[successors[state, action, k]]
                    if cost < FAILURE:
                        total += probabilities[state, action, k] * cost
                        chance += probabilities[state, action, k]
                if chance:
                    best = min(best, (1 + total) / chance)
            costs[state] = best
            has_spread |= costs[state] < FAILURE
    return costs


@compiled
def lookahead(
    successors: np.ndarray,
    probabilities: np.ndarray,
    cells: np.ndarray,
    costs: np.ndarray,
    risks: np.ndarray,
    start: int,
) -> np.ndarray:
    """The (A,) expected cost of each action in the state `start`, by backward induction.

    `risks` is (H, rows, columns): the probability of losing a life in each cell, 1 to H steps from
    now. After those steps come the (S,) `costs` to go. A step at the goal, where they are 0, is
    free.
    """
    layers = _reachable(successors, probabilities, start, len(risks))
    later = costs
    for step in range(len(risks) - 1, -1, -1):
        now = costs.copy()
        for state in layers[step]:
            best = costs[state]
            if step < len(risks) - 1:
                best = np.inf
                for action in range(successors.shape[1]):
                    best = min(best, _expected(successors, probabilities, state, action, later))
                best += costs[state] > 0
            risk = risks[step, cells[state, 0], cells[state, 1]]
            now[state] = risk * FAILURE + (1 - risk) * best
        later = now
    actions = range(successors.shape[1])
    return np.array([1 + _expected(successors, probabilities, start, a, later) for a in actions])


@compiled
def _reachable(
    successors: np.ndarray, probabilities: np.ndarray, start: int, steps: int
) -> list[np.ndarray]:
    """For each of the next `steps`, the states that some actions are likely to lead to."""
    layers, layer = [], np.array([start])
    listed_at, found = np.full(len(successors), -1), np.empty(len(successors), np.intp)
    for step in range(steps):
        count = 0
        for state in layer:
            for action in range(successors.shape[1]):
                for k in range(successors.shape[2]):
                    chance, after = probabilities[state, action, k], successors[state, action, k]
                    if chance == 0:
                        break
                    if listed_at[after] != step and (chance >= MIN_LIKELY or not step or not k):
                        listed_at[after], found[count] = step, after
                        count += 1
        layer = found[:count].copy()
        layers.append(layer)
    return layers


@compiled
def _expected(
    successors: np.ndarray, probabilities: np.ndarray, state: int, action: int, costs: np.ndarray
) -> float:
    """The mean of the (S,) costs over the states that follow an action."""
    total = 0.0
    for k in range(successors.shape[2]):
        if probabilities[state, action, k] == 0:
            break
        total += probabilities[state, action, k] * costs[np.uintp(successors[state, action, k])]
    return total

"""CHAMP's online search for the most probable segmentation.

A particle is one guess at the present segment: where it began and which model it follows. Its
score is the best log probability of all before its start, plus the evidence of the samples since.
That evidence is a product of one-step predictions (recursive least squares), so a sample costs
each particle a few multiplications.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uintp

from rollouts.compiled import compiled

GRACE = 2
"""Steps that a particle gets to prove itself before it can be dropped for lack of room."""
HOPELESS = 30.0
"""A particle this far behind the best finished segmentation, in nats, is dropped."""


class Tables(NamedTuple):
    """All that depends on a segment's age and model, and not on the data."""

    basis: np.ndarray
    """(ages, models, P): each model's functions, padded with zeros."""
    gains: np.ndarray
    """(ages, models, P): how far a prediction's error moves each weight."""
    precisions: np.ndarray
    """(ages, models): half the inverse variance of a prediction."""
    surprises: np.ndarray
    """(ages, models): half its log variance."""
    log_exactly: np.ndarray
    """(ages,): the log chance that a segment ends at that age."""
    log_at_least: np.ndarray
    """(ages,): the log chance that it gets to that age."""


def least_squares_tables(basis: np.ndarray, prior: float) -> tuple[np.ndarray, ...]:
    """The first four `Tables`, for unit noise and weights with the deviation `prior`."""
    after = np.cumsum(basis[..., None] * basis[..., None, :], axis=0)
    after += np.eye(basis.shape[-1]) / prior**2
    gains = np.linalg.solve(after, basis[..., None])[..., 0]
    inverse_variance = 1 - (gains * basis).sum(axis=-1)
    return basis, gains, inverse_variance / 2, -np.log(inverse_variance) / 2


@compiled
def search(
    samples: np.ndarray,
    runs: np.ndarray,
    tables: Tables,
    max_particles: int,
    each_dim: tuple[int, ...],
    each_term: tuple[int, ...],
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Find, for each sample, the start and the model of the best segment that ends with it.

    Args:
        samples: (N, D), in units of the noise.
        runs: (R, 2), the start and stop of each unbroken stretch.
        max_particles: how many are kept, besides those within their grace.
        each_dim, each_term: tuples of length D and P, so that those are known when compiling.

    Returns:
        False if a particle outlived the tables; else True. Then the (N,) starts and models.
    """
    basis, gains, precisions, surprises, log_exactly, log_at_least = tables
    dims, terms, num_models = len(each_dim), len(each_term), basis.shape[1]
    room = max_particles + (GRACE + 1) * num_models
    # Unsigned indices spare numba a test for negative ones on every access.
    ages, models = np.empty(room, np.uintp), np.empty(room, np.uintp)
    scores, ranks = np.empty(room), np.empty(room)
    origins, weights = np.empty((room, dims)), np.empty((room, dims, terms))
    slots = np.arange(room).astype(np.uintp)  # the first `count` are in use
    best_start, best_model = np.zeros(len(samples), np.intp), np.zeros(len(samples), np.intp)

    for run in range(len(runs)):
        stop, count, best = runs[run, 1], 0, 0.0
        for t in range(runs[run, 0], stop):
            for model in range(num_models if best > -math.inf else 0):  # a segment may start here
                p = slots[uintp(count)]
                ages[p], models[p], scores[p] = 0, model, best
                for d in range(dims):
                    origins[p, d] = samples[uintp(t), d]
                    for i in range(terms):
                        weights[p, d, i] = 0.0
                count += 1

            best, winner = -math.inf, slots[0]
            kept = mature = 0
            for slot in range(count):  # let each particle predict this sample
                p = slots[uintp(slot)]
                age, m = ages[p], models[p]
                if age >= len(basis):
                    return False, best_start, best_model
                squares = 0.0
                for d in range(dims):
                    error = samples[uintp(t), d] - origins[p, d]
                    for i in range(terms):
                        error -= weights[p, d, i] * basis[age, m, i]
                    for i in range(terms):
                        weights[p, d, i] += gains[age, m, i] * error
                    squares += error * error
                score = scores[p] - squares * precisions[age, m] - dims * surprises[age, m]
                rank = score + log_at_least[age]
                ended = rank if t == stop - 1 else score + log_exactly[age]
                scores[p], ranks[p], ages[p] = score, rank, age + uintp(1)
                if ended > best:
                    best, winner = ended, p
            best_start[t], best_model[t] = t + 1 - np.intp(ages[winner]), models[winner]

            for slot in range(count):  # move the hopeful ones to the front
                p = slots[uintp(slot)]
                hopeful = ranks[p] >= best - HOPELESS
                slots[uintp(slot)], slots[uintp(kept)] = slots[uintp(kept)], p
                kept += hopeful
                mature += hopeful & (ages[p] > GRACE)
            count = kept
            for _ in range(mature - max_particles):
                worst, lowest = 0, math.inf
                for slot in range(count):
                    p = slots[uintp(slot)]
                    rank = ranks[p] if ages[p] > GRACE else math.inf
                    if rank < lowest:
                        worst, lowest = slot, rank
                count -= 1
                slots[worst], slots[count] = slots[count], slots[worst]
    return True, best_start, best_model

"""CHAMP's online search for the most probable segmentation.

A particle is one guess at where the present segment began. Under each model, its score is the best
log probability of all before that start, plus the evidence of the samples since. That evidence is
a product of one-step predictions (recursive least squares), so a sample costs each particle a few
multiplications.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uintp

from rollouts.util.compiled import compiled


class Tables(NamedTuple):
    """All that depends on a segment's age and model, and not on the data."""

    basis: np.ndarray
    """(ages, models, P): each model's functions, padded with zeros."""
    gains: np.ndarray
    """(ages, models, P): how far a prediction's error moves each weight."""
    precisions: np.ndarray
    """(ages, models): half the inverse variance of a prediction."""
    surprises: np.ndarray
    """(ages, models): half the log variance of a prediction."""
    log_exactly: np.ndarray
    """(ages,): the log chance that a segment ends at that age."""
    log_at_least: np.ndarray
    """(ages,): the log chance that a segment reaches that age."""


def least_squares_tables(
    basis: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gains, precisions and surprises, for unit noise and weights of deviation `prior`."""
    after = np.cumsum(basis[..., None] * basis[..., None, :], axis=0)
    after += np.eye(basis.shape[-1]) / prior**2
    gains = np.linalg.solve(after, basis[..., None])[..., 0]
    inverse_variance = 1 - (gains * basis).sum(axis=-1)
    return gains, inverse_variance / 2, -np.log(inverse_variance) / 2


@compiled
def search(
    samples: np.ndarray,
    runs: np.ndarray,
    tables: Tables,
    max_particles: int,
    grace: int,
    sizes: tuple[tuple[int, ...], ...],
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Find, for each sample, the start and the model of the best segment that ends with it.

    Args:
        samples: (N, D), in units of the noise.
        runs: (R, 2), the start and stop of each unbroken stretch.
        max_particles: how many are kept, besides those no older than `grace`.
        sizes: tuples of lengths D, models and P, so that numba unrolls the loops over those.

    Returns:
        False if a particle outlived the tables; else True. Then the (N,) starts and models.
    """
    basis, gains, precisions, surprises, log_exactly, log_at_least = tables
    dims, models, terms = len(sizes[0]), len(sizes[1]), len(sizes[2])
    room = max_particles + grace
    ages = np.empty(room, np.uintp)  # unsigned, so that numba need not test for negative indices
    scores, origins = np.empty((room, models)), np.empty((room, dims))
    weights = np.empty((room, models, dims, terms))
    best_start, best_model = np.zeros(len(samples), np.intp), np.zeros(len(samples), np.intp)

    for run in range(len(runs)):
        stop, count, best, weakest = runs[run, 1], 0, 0.0, 0
        for t in range(runs[run, 0], stop):
            if best > -math.inf:  # a segment may start here, in the place of the weakest
                new = uintp(count if count < room else weakest)
                count = min(count + 1, room)
                ages[new] = 0
                for d in range(dims):
                    origins[new, d] = samples[uintp(t), d]
                for m in range(models):
                    scores[new, m] = best
                    for d in range(dims):
                        for i in range(terms):
                            weights[new, m, d, i] = 0.0

            best, winner, lowest = -math.inf, 0, math.inf
            for p in range(count):  # let each particle predict this sample
                age, top = ages[p], -math.inf
                if age >= len(basis):
                    return False, best_start, best_model
                for m in range(models):
                    squares = 0.0
                    for d in range(dims):
                        error = samples[uintp(t), d] - origins[p, d]
                        for i in range(terms):
                            error -= weights[p, m, d, i] * basis[age, m, i]
                        for i in range(terms):
                            weights[p, m, d, i] += gains[age, m, i] * error
                        squares += error * error
                    scores[p, m] -= squares * precisions[age, m] + dims * surprises[age, m]
                    top = max(top, scores[p, m])
                ages[p] = age + uintp(1)
                going_on = top + log_at_least[age]
                ending = going_on if t == stop - 1 else top + log_exactly[age]
                if ending > best:
                    best, winner = ending, p
                if going_on < lowest and age >= grace:
                    lowest, weakest = going_on, p

            model = 0
            for m in range(1, models):
                if scores[winner, m] > scores[winner, model]:
                    model = m
            best_start[t], best_model[t] = t + 1 - np.intp(ages[winner]), model
    return True, best_start, best_model

"""Modes: clusters of segments that look alike."""

from numbers import Real

import numpy as np
from threadpoolctl import threadpool_limits

from changepoint.checks import as_numbers, check_positive, check_whole
from rollouts.errors import TooLittleData, UsageError

MAX_SAMPLES = 2000
"""The most samples to which the mixture is fitted."""


class ModeClustering:
    """Clusters with a Dirichlet-process mixture, which chooses the number of modes itself.

    Args:
        resolution: differences of about this size, in the features' units, do not make a mode.
        min_share: a cluster with a smaller share of the samples, or a single one, is noise.
        max_modes: the most modes that can be found.
        seed: the seed of the mixture's initialisation.

    After `fit`: `centres_` (modes, D), sorted by their last column and then the earlier ones, and
    `converged_`.
    """

    def __init__(
        self, resolution: float = 0.15, min_share: float = 0.04, max_modes: int = 12, seed: int = 0
    ) -> None:
        self.resolution = resolution
        self.min_share = min_share
        self.max_modes = max_modes
        self.seed = seed

    def fit(self, features: np.ndarray) -> "ModeClustering":
        """Find the modes of (N, D) features."""
        from sklearn.mixture import BayesianGaussianMixture  # slow, and play has no use for it

        check_positive("resolution", self.resolution)
        check_whole("max_modes", self.max_modes, 1)
        if not isinstance(self.min_share, Real) or not 0 <= float(self.min_share) <= 1:
            raise UsageError(f"min_share must be from 0 to 1, not {self.min_share!r}.")
        features = _as_features(features)
        if np.isnan(features).any():
            raise UsageError("The features hold NaN. Leave out those rows.")
        if len(features) < 2:
            raise TooLittleData(f"Finding modes takes 2 samples or more, not {len(features)}.")
        sample = features[:: len(features) // MAX_SAMPLES + 1]
        distinct = np.unique(np.round(sample / self.resolution), axis=0)
        mixture = BayesianGaussianMixture(
            n_components=min(self.max_modes, len(distinct)),
            covariance_type="spherical",
            weight_concentration_prior_type="dirichlet_process",
            covariance_prior=self.resolution**2,
            mean_precision_prior=0.01,
            reg_covar=self.resolution**2,
            max_iter=1000,
            tol=0.01,
            random_state=self.seed,
        )
        with threadpool_limits(1):  # so that the result does not depend on the number of cores
            labels = mixture.fit_predict(sample)
        counts = np.bincount(labels)
        enough = min(max(self.min_share * len(sample), 2), counts.max())
        kept = np.flatnonzero(counts >= enough)
        centres = np.array([np.median(sample[labels == label], axis=0) for label in kept])
        self.centres_: np.ndarray = centres[np.lexsort(np.round(centres / self.resolution).T)]
        self.converged_ = bool(mixture.converged_)
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The (N,) mode of each row of (N, D) features."""
        if not hasattr(self, "centres_"):
            raise UsageError("This ModeClustering has no modes yet. Call fit first.")
        features, fitted = _as_features(features), self.centres_.shape[1]
        if features.shape[1] != fitted:
            raise UsageError(
                f"The features have {features.shape[1]} columns, and the modes were fitted to "
                f"{fitted}."
            )
        return nearest_mode(features, self.centres_)


def _as_features(given: np.ndarray) -> np.ndarray:
    features = as_numbers(given, "The features")
    if features.ndim != 2 or not features.shape[1]:
        raise UsageError(
            f"The features must have the shape (N, D), not {features.shape}. For a single one, "
            "use reshape(-1, 1)."
        )
    return features


def nearest_mode(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The (N,) index of the nearest of (modes, D) centres to each row, or -1 for a row with NaN."""
    distances = np.square(features[:, None] - centres).sum(axis=2)
    return np.where(np.isnan(distances[:, 0]), -1, distances.argmin(axis=1))

"""What a single object looks like: how often a blob of each size and colour was the object."""

from dataclasses import dataclass, field

import numpy as np

from object_recognition.proposals.classes import APPEARANCE_COLUMNS, nearest_appearances
from object_recognition.proposals.survey import Survey
from rollouts.scenes import DISPLAY, make_instances

MAX_LOG_ODDS = 4.0
"""No appearance counts for more than this, for or against."""


@dataclass(frozen=True)
class KnownAppearances:
    """Counts the blobs of each of a game's A appearances that were, and were not, one object.

    An appearance that the object shares with many other things therefore counts against it.
    """

    table: np.ndarray = field(default_factory=lambda: np.zeros((0, 7), int))
    """(A, 7): a height, width, red, green and blue; and the two counts."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def prototypes(self) -> np.ndarray:
        """The appearances, as `INSTANCE` (A,)."""
        columns = zip(APPEARANCE_COLUMNS[:5], self.table.T, strict=False)
        return make_instances((len(self),), **dict(columns))

    @property
    def log_odds(self) -> np.ndarray:
        """The (A,) log-odds that a blob of each appearance is the object."""
        odds = (self.table[:, 5] + 1) / (self.table[:, 6] + 1)
        return np.asarray(np.log(odds).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))

    def extended(self, found: Survey, path: np.ndarray) -> "KnownAppearances":
        """Add the blobs of a survey of N steps, in which the object had this (N, 2) path.

        Steps at which the path is NaN say nothing, and neither do life icons in the display.
        """
        seen, classifier = found.seen, found.classifier
        rows = np.flatnonzero(~np.isnan(path[seen.steps, 0]) & (found.labels != DISPLAY))
        gaps, steps = np.abs(seen.positions[rows] - path[seen.steps[rows]]), seen.steps[rows]
        covers = (gaps <= seen.sizes[rows] / 2 + 1).all(axis=1)
        nearest_first = np.flatnonzero(covers)[gaps[covers].sum(axis=1).argsort()]
        is_other = np.ones(len(rows), int)
        is_other[nearest_first[np.unique(steps[nearest_first], return_index=True)[1]]] = 0

        known = set(map(tuple, self.table[:, :5].tolist()))
        surveyed = classifier.appearances[:, :5].tolist()
        new = [[*one, 0, 0] for one in surveyed if tuple(one) not in known]
        table = np.array([*self.table.tolist(), *new], int).reshape(-1, 7)
        prototypes = KnownAppearances(table).prototypes
        shown = nearest_appearances(seen.instances[rows], prototypes, found.segmenter)
        np.add.at(table, (shown[shown >= 0], 5 + is_other[shown >= 0]), 1)
        return KnownAppearances(table[table[:, 5:].any(axis=1)])

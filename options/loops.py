"""Noticing that a rally goes round in circles, as it can for ever in a deterministic game."""

from collections import Counter

import numpy as np

DRY_BOUNCES = 2
"""After this many bounces in a row that hit no block, the next is chosen at random."""
CALM_LAPS = 2
WAVERING, MAX_WAVERING = 0.4, 2.0
"""The spread of a network's bias, in log probability: for each further lap, and at most."""


class LoopWatch:
    """Follows the bounces of one game. Each rule serves a different kind of model."""

    def __init__(self) -> None:
        self._failures: Counter[bytes] = Counter()
        self.lose()

    def lose(self) -> None:
        """The head was lost, so whatever loop there was has ended."""
        self._seen: Counter[bytes] = Counter()
        self._whim: int | None = None
        self._bias: np.ndarray | None = None
        self.dry_bounces = 0
        self.laps = 0
        """Earlier bounces just like the last, since the head was last lost."""
        self.repeats = 0
        """Times that an option has failed again in the last bounce. A planner then insists."""

    def bounce(self, leaving: np.ndarray, failed: bool | None) -> None:
        """`leaving`, (2, 2), is the head's last two positions. `failed` is None if no mode was
        asked for."""
        bounce = np.round(2 * leaving).tobytes()  # centres lie on half pixels
        if failed is not None:
            self._failures[bounce] += failed
            self.repeats = max(self._failures[bounce] - 1, 0)
        self.laps = self._seen[bounce]
        self._seen[bounce] += 1
        self.dry_bounces += 1
        self._whim = self._bias = None

    def whim(self, choices: int, rng: np.random.Generator) -> int:
        """A random option, drawn anew after each bounce."""
        if self._whim is None:
            self._whim = int(rng.integers(choices))
        return self._whim

    def waver(self, probs: np.ndarray, rng: np.random.Generator) -> int:
        """The best of (actions,) probabilities, under a random bias that grows with each lap.

        A network cannot be asked to insist. The bias changes its close calls first.
        """
        if self.laps <= CALM_LAPS:
            return int(probs.argmax())
        if self._bias is None or len(self._bias) != len(probs):
            spread = min(WAVERING * (self.laps - CALM_LAPS), MAX_WAVERING)
            self._bias = np.exp(spread * rng.uniform(-1, 1, len(probs)))
        return int((probs * self._bias).argmax())

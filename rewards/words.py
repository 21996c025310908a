"""Directions on the screen, in words."""

import numpy as np

NOTICEABLE = 0.15
"""The part of a unit vector below which an axis goes unmentioned."""


def direction_words(heading: np.ndarray) -> str:
    """A (row, col) unit vector as "up and left", say; empty for the zero vector."""
    axes = zip(heading, [("up", "down"), ("left", "right")], strict=True)
    return " and ".join(words[int(part > 0)] for part, words in axes if abs(part) > NOTICEABLE)


def slope_words(heading: np.ndarray, normal: np.ndarray) -> str:
    """How sharply a unit vector leaves the surface that has the given normal."""
    degrees = float(np.degrees(np.arcsin(np.clip(heading @ normal, -1, 1))))
    manner = "steeply" if degrees > 52 else "diagonally" if degrees > 38 else "shallowly"
    return f"{manner} ({degrees:.0f} degrees)"

"""Changepoints in motion, the modes between them, and tests of interaction. Arrays in and out."""

from changepoint.champ import CHAMP
from changepoint.modes import ModeClustering
from changepoint.segment_models import SegmentModel

__all__ = ["CHAMP", "ModeClustering", "SegmentModel"]

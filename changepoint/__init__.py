"""Changepoints in motion, the modes between them, and tests of interaction. Arrays in and out."""

from changepoint.champ import CHAMP
from changepoint.interaction import Evidence, permutation_test
from changepoint.modes import ModeClustering
from changepoint.segment_models import SegmentModel

__all__ = ["CHAMP", "Evidence", "ModeClustering", "SegmentModel", "permutation_test"]

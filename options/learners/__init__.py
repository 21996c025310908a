"""Learners: each takes an edge's task and a budget, and gives a `MultiOption`."""

from options.learners.mpc import MpcLearner
from options.learners.race import RaceLearner
from options.task import Learner

learning_algorithms: dict[str, type[Learner]] = {"mpc": MpcLearner, "race": RaceLearner}

__all__ = ["learning_algorithms"]

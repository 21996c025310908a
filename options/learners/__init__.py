"""Learners: each takes an edge's task and a budget, and gives a `MultiOption`."""

from options.learner import Learner
from options.learners import gradient
from options.learners.evolution import CmaesLearner, ErlLearner
from options.learners.mpc import MpcLearner
from options.learners.race import RaceLearner

learning_algorithms: dict[str, type[Learner]] = {
    "mpc": MpcLearner,
    "race": RaceLearner,
    "dqn": gradient.DqnLearner,
    "ppo": gradient.PpoLearner,
    "a2c": gradient.A2cLearner,
    "trpo": gradient.TrpoLearner,
    "cmaes": CmaesLearner,
    "erl": ErlLearner,
    "ddpg": gradient.DdpgLearner,
    "td3": gradient.Td3Learner,
    "sac": gradient.SacLearner,
}

__all__ = ["learning_algorithms"]

"""Options, the chain that stacks them, and the learners that train them."""

from options.behavior import behavior_policies
from options.chain import OptionChain
from options.distillation.dataset import smooth_weight
from options.distillation.labelling import generate_soft_dataset
from options.learner import Learner
from options.learners import learning_algorithms
from options.models import models
from options.models.network import NetworkModel
from options.multi_option import MultiOption

__all__ = [
    "Learner",
    "MultiOption",
    "NetworkModel",
    "OptionChain",
    "behavior_policies",
    "generate_soft_dataset",
    "learning_algorithms",
    "models",
    "smooth_weight",
]

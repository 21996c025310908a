"""Options, the chain that stacks them, the kinds of edge, and the learners that train them."""

from options.approximators.network import NetworkModel
from options.chain import OptionChain
from options.distillation.dataset import smooth_weight
from options.distillation.labelling import generate_soft_dataset
from options.edge import Hypothesis
from options.kind import EdgeKind
from options.kinds import edge_kinds
from options.multi_option import MultiOption
from options.play.monitor import Command, Ending, Monitor
from options.tables import learning_algorithms, models
from options.training.behavior import behavior_policies
from options.training.learner import Learner
from options.world.rules import Rule

__all__ = [
    "Command",
    "EdgeKind",
    "Ending",
    "Hypothesis",
    "Learner",
    "Monitor",
    "MultiOption",
    "NetworkModel",
    "OptionChain",
    "Rule",
    "behavior_policies",
    "edge_kinds",
    "generate_soft_dataset",
    "learning_algorithms",
    "models",
    "smooth_weight",
]

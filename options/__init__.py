"""Options, the chain that stacks them, and the learners that train them."""

from options.chain import OptionChain
from options.learners import learning_algorithms
from options.models import models
from options.multi_option import MultiOption

__all__ = ["MultiOption", "OptionChain", "learning_algorithms", "models"]

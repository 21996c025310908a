"""What lies behind each name that a flag or a stored run may give."""

from options import settings
from options.agent import settings as agent_settings
from options.agent.objective import ScoreObjective
from options.agent.values.net import ValueNet
from options.approximators.base import OptionModel
from options.approximators.network import networks
from options.budget import Budget
from options.kind import EdgeKind
from options.kinds import edge_kinds, kind_class, kind_models
from options.learners import settings as learner_settings
from options.learners.evolution.learners import CmaesLearner, ErlLearner
from options.learners.joint.maddpg import MaddpgLearner
from options.learners.joint.merl import MerlLearner
from options.learners.mpc import MpcLearner
from options.learners.off_policy import OffPolicyLearner
from options.learners.race import RaceLearner
from options.learners.sb3 import learners as sb3
from options.training.learner import Learner
from rollouts.settings import Section

models: dict[str, type[OptionModel]] = {**kind_models, ValueNet.form: ValueNet, **networks}

learning_algorithms: dict[str, type[Learner]] = {
    "mpc": MpcLearner,
    "race": RaceLearner,
    "values": OffPolicyLearner,
    "dqn": sb3.DqnLearner,
    "ppo": sb3.PpoLearner,
    "a2c": sb3.A2cLearner,
    "trpo": sb3.TrpoLearner,
    "cmaes": CmaesLearner,
    "erl": ErlLearner,
    "ddpg": sb3.DdpgLearner,
    "td3": sb3.Td3Learner,
    "sac": sb3.SacLearner,
    "maddpg": MaddpgLearner,
    "merl": MerlLearner,
}

SECTIONS: tuple[type[Section], ...] = (
    Budget,
    *dict.fromkeys(kind.section for kind in edge_kinds.values()),
    *settings.SECTIONS,
    *agent_settings.SECTIONS,
    *learner_settings.SECTIONS,
)


def objective_class(name: str) -> type[EdgeKind | ScoreObjective]:
    """What an edge's stored `kind` stands for: the agent's objective, or a kind of edge."""
    return ScoreObjective if name == ScoreObjective.form else kind_class(name)

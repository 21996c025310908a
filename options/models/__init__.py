"""Models: what a trained edge runs. None needs its learner."""

from options.models.aim_planner import AimPlanner
from options.models.base import OptionModel
from options.models.contact_planner import ContactPlanner
from options.models.motion_planner import MotionPlanner
from options.models.network import (
    AttentionModel,
    BasicModel,
    FourierModel,
    ImageModel,
    LinearModel,
    PopulationModel,
    TabularModel,
)
from options.models.push_planner import PushPlanner
from options.models.shot_values import ShotValues
from options.models.strategies import Approach, Preferences
from options.models.value_net import ValueNet

_ALL: tuple[type[OptionModel], ...] = (
    MotionPlanner,
    ContactPlanner,
    PushPlanner,
    AimPlanner,
    Preferences,
    Approach,
    ShotValues,
    ValueNet,
    BasicModel,
    LinearModel,
    FourierModel,
    TabularModel,
    AttentionModel,
    ImageModel,
    PopulationModel,
)
models: dict[str, type[OptionModel]] = {model.form: model for model in _ALL}

__all__ = ["models"]

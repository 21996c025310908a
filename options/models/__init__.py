"""Models: what a trained edge runs. None needs its learner."""

from options.models.base import OptionModel
from options.models.contact_planner import ContactPlanner
from options.models.motion_planner import MotionPlanner

models: dict[str, type[OptionModel]] = {
    MotionPlanner.form: MotionPlanner,
    ContactPlanner.form: ContactPlanner,
}

__all__ = ["models"]

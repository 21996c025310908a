"""`Objective`: what play and the learners need to know of what an edge's options are for."""

from collections.abc import Callable
from typing import Any, ClassVar

from options.budget import Allowance, Budget
from options.settings import KindSettings
from rollouts.settings import DEFAULTS, Settings


class Objective:
    """What options are trained to achieve: the change of an `EdgeKind`, or the game's score."""

    form: ClassVar[str]
    """The objective's name, which is also the `form` of its rewards."""
    single_head: ClassVar[bool] = True
    """Whether the edge's head is one object, with one position."""
    monitor: ClassVar[Callable[..., Any]]
    """The subclass of `Monitor` that follows the edge through a game."""
    default_learner: ClassVar[str] = "ppo"
    planner_stack: ClassVar[int] = 3
    """The default number of steps in a planner's state."""
    network_stack: ClassVar[int] = 1
    """The default number of steps in a network's state."""
    allowance: ClassVar[type[Allowance]] = Allowance
    """Decides the edge's share of the run's steps."""
    section: ClassVar[type[Any]] = KindSettings
    """The settings that hold the `discount` of the options, and any `timeout`."""

    def __init__(self, settings: Settings = DEFAULTS) -> None:
        self.settings, self.budget = settings, settings[Budget]

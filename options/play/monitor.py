"""`Monitor`: follows one edge through one game. `Command`: what one level asks of the next."""

from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from options.approximators.base import OptionModel
from options.edge import Edge
from options.play.history import History
from options.settings import NetworkSettings
from options.world.model import WorldModel
from rewards.base import Reward, last_reward


class Command(NamedTuple):
    edge: str | None
    """The edge whose option is to act; None for the game itself."""
    option: int = 0
    """An option's number, a goal's number, or one of the game's actions."""
    goal: np.ndarray | None = None
    """(2,): a position to reach or to hit, in place of a number."""


class Ending(Enum):
    """Why an option ended."""

    CONTACT = "contact"
    LOST = "lost"
    TIMEOUT = "timeout"


class Episode(NamedTuple):
    """An episode of an option that came to its end, as the learning curve counts it."""

    reward: float
    """The sum of the option's rewards, without any shaping."""
    success: bool | None
    """Whether the episode ended as the option asked. None on an edge into `Reward`."""
    contact: bool | None
    """Whether the episode ended in a bounce, a push or a hit. None if the edge has no contacts."""


class Trial(NamedTuple):
    """An episode as evidence for an edge. Its option was drawn at random: an intervention."""

    option: int
    mode: int
    """The mode that the episode ended in, or the goal that was hit; or -1."""
    payoff: float
    """The reward of the episode's last step."""
    chance: float | None = None
    """With a goal: the reward of the same hit, on average over the goals it might have had."""
    steps: int = 0
    """The length of the episode."""
    options: int = 0
    """The number of options that the edge had then, since modes are found again between rounds."""


class Executing(Protocol):
    """What a monitor may ask of the `Executor` that it belongs to."""

    edge: Edge
    rng: np.random.Generator
    history: History
    world: WorldModel | None
    """The model through which the player plans to reach a position, if there is one."""
    monitors: dict[str, "Monitor"]

    @property
    def monitor(self) -> "Monitor": ...

    def decide(self, command: Command) -> Command: ...


class Monitor:
    """Holds all of a kind's state in play. By default an option ends when its reward recognises
    any change, when an edge below loses its head, or when its time is up."""

    def __init__(self, edge: Edge, executor: Executing) -> None:
        self.edge, self.executor, self.history = edge, executor, executor.history
        self.config = edge.settings[edge.kind.section]
        self._mode, self._mode_step = -1, 0
        self.called: str | None = None
        """The edge, among the model's `calls`, whose option chose the last action."""

    # What happened.

    def observe(self) -> None:
        """Called after each frame, for the lowest edge first."""

    @property
    def mode(self) -> int:
        """The mode that the head has just shown, or the goal that was just hit; or -1."""
        if self._mode_step != self.history.steps:
            reward, self._mode_step = self.edge.rewards[0], self.history.steps
            recent = self.history.seen_by(reward)
            self._mode = (
                int(reward.changes_in(recent)[-1]) if reward.may_have_changed(recent) else -1
            )
        return self._mode

    @property
    def lost(self) -> bool:
        """Whether a head that its options need has just been lost."""
        return any(self.executor.monitors[edge.name].lost for edge in self.edge.uses)

    def ending(self, elapsed: int) -> Ending | None:
        """Why an episode that has run for `elapsed` steps ends now; None if it goes on."""
        if self.mode >= 0:
            return Ending.CONTACT
        if self.lost:
            return Ending.LOST
        return Ending.TIMEOUT if elapsed >= self.config.timeout else None

    def is_done(self, elapsed: int) -> bool:
        """Whether the running option is over, so that the level above should choose again."""
        return self.ending(elapsed) is not None

    # What to do.

    def next_command(self, fixed: Command | None) -> Command:
        """At the top of the chain: the command that the user `fixed`, or else a random one."""
        if fixed:
            return fixed
        if self.edge.goals:
            return Command(self.edge.name, goal=self.draw_goal())
        return Command(self.edge.name, int(self.executor.rng.integers(len(self.edge.rewards))))

    def available_goals(self) -> np.ndarray:
        """The goals that can be asked for now, as (goals, 2) positions."""
        reward = self.edge.rewards[0]
        return reward.get_possible_parameters(reward.get_trajectories(self.history.recent(1))[-1])

    def draw_goal(self) -> np.ndarray:
        """Draw a (2,) goal from the available ones, or from all if none is available."""
        goals = self.available_goals()
        if not len(goals):
            goals = self.edge.rewards[0].get_possible_parameters()
        return goals[self.executor.rng.integers(len(goals))]

    def act(self, command: Command) -> Command:
        """What an option of this edge asks of the level below it now."""
        edge, option, goal = self.edge, command.option, command.goal
        if goal is None and edge.goals:
            goal = edge.goals.places[option]
        goals = None if goal is None else np.asarray(goal, float)[None]
        option = option if goal is None else 0
        monitors = self.executor.monitors.values()
        failures = sum(monitor.failures(edge) for monitor in monitors)
        choice = edge.model.decide(self.history.state(edge.state)[0][None], goals, failures)
        lower, probs = self.through, choice.probs[option, 0]
        if choice.positions is not None:
            return Command(lower, goal=choice.positions[option, 0])
        if edge.model.draws:
            action = int(self.executor.rng.choice(len(probs), p=probs))
            call = -1 if choice.calls is None else choice.calls[option, 0, action]
            self.called = edge.model.calls[call] if call >= 0 else None
            return Command(lower, action)
        for monitor in monitors:
            probs = monitor.perturb(probs, edge.model)
        return Command(lower, int(probs.argmax()))

    @property
    def through(self) -> str | None:
        """The `Command.edge` of this edge's actions."""
        lower = self.edge.through
        return lower.name if lower else None

    # The four ways in which a kind may overrule the models, its own or any other edge's.

    def override(self) -> Command | None:
        """A command in place of whatever was chosen, such as a serve."""
        return None

    def intercept(self, edge: Edge) -> Command | None:
        """A command in place of the one that `edge` is about to give, as to leave a loop."""
        return None

    def failures(self, edge: Edge) -> int:
        """How often the usual choice of `edge`'s model has failed: see `OptionModel.decide`."""
        return 0

    def perturb(self, probs: np.ndarray, model: OptionModel) -> np.ndarray:
        """Change a model's (actions,) probabilities, before the most probable action is taken."""
        return probs

    # Episodes, for training and for tests.

    def begin_episode(self) -> None:
        """Called when an option's environment is reset."""

    def reward(self, command: Command, game_reward: float) -> float:
        """The option's reward for arriving at the present step."""
        reward = self.edge.rewards[command.option]
        if self.mode < 0 and type(reward).compute_reward is Reward.compute_reward:
            return 0.0  # as on most steps: that method rewards nothing but a change
        recent = self.history.seen_by(reward)
        goal = {} if command.goal is None else {"parameters": command.goal}
        return last_reward(
            reward, reward.compute_reward(reward.get_trajectories(recent), recent.starts, **goal)
        )

    def shaped(self, reward: float, command: Command) -> float:
        """The shaped reward that a network learns from.

        A contact comes once in a hundred steps, which is too seldom to learn from. So the edge
        whose tail the network moves adds its `bonus`.
        """
        moved = self.edge
        while moved.below and moved.below is not self.edge.through:
            moved = moved.below
        return reward + self.executor.monitors[moved.name].bonus()

    def bonus(self) -> float:
        """The shaping reward: for a change of any mode, and for the tail's nearing the head."""
        config, edge = self.edge.settings[NetworkSettings], self.edge
        closed = 0.0
        if edge.below and edge.kind.single_head and edge.below.kind.single_head:
            recent = self.history.recent(2)
            apart = self.distances(recent.path(edge.head)[-1] - recent.path(edge.tail))
            closed = float(np.nan_to_num(-np.diff(np.maximum(apart, 0.5)).sum()))
        return config.contact_bonus * (self.mode >= 0) + config.approach_bonus * closed

    def distances(self, gaps: np.ndarray) -> np.ndarray:
        """The lengths of (N, 2) gaps from the tail to the head, in units of touching distance."""
        touch = self.history.tracker.objects.touch(self.edge.head, self.edge.tail)
        return np.linalg.norm(gaps / touch, axis=1)

    def episode(self, command: Command, total_reward: float) -> Episode:
        """Sum up the episode that has just ended, for the learning curve."""
        asked = command.option
        if self.edge.goals and command.goal is not None:
            asked = np.linalg.norm(self.edge.goals.places - command.goal, axis=1).argmin()
        return Episode(total_reward, bool(self.mode == asked), self.mode >= 0)

    def trial(self, command: Command, last_reward: float) -> Trial | None:
        """The episode that has just ended, as evidence; None if it says nothing of the option."""
        return Trial(command.option, self.mode, last_reward)

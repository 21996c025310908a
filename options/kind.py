"""`EdgeKind`: all that is particular to one kind of edge, from its proposal to its play."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

import numpy as np
from torch import nn

from changepoint.interaction import CLEAR_Z, Evidence, trial_evidence
from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.budget import growing_rounds
from options.edge import Edge, Hypothesis, Serve
from options.multi_option import MultiOption
from options.objective import Objective
from options.play.monitor import Monitor
from options.record import OptionStats
from options.state import LAST_ACTION, Parts
from options.training.learner import StrategyLearner
from options.training.task import EdgeTask
from options.training.trials import by_window, later_trials
from rewards.base import Reward
from rollouts.edges import ACTION
from rollouts.tracks import Tracks

TEST_WINDOW = 20
"""Steps over which an intervention counts successes, for a kind that `sets_pace`."""
FAILED = -2
"""The value among `EdgeKind.outcomes` that says that the running option has failed."""


class EdgeKind(Objective, ABC):
    """A family of edges. A subclass gives `form`, `stands_on`, `evidence` and `find_rewards`.

    The defaults suit a head that is one object, on which the tail acts by touching it.
    """

    stands_on: ClassVar[tuple[str, ...]] = ()
    """The forms of the edges that it can act through. With none, its tail is `Action`."""
    supersedes: ClassVar[tuple[str, ...]] = ()
    """The forms whose evidence it explains, and which it therefore beats if it holds itself."""
    backs_up: ClassVar[str | None] = None
    """A form that is tried first. This kind gets its turn only if that gives no edge."""
    statistic: ClassVar[str] = "observed"
    """What its evidence counts, for the report."""
    sets_pace: ClassVar[bool] = True
    """True if the intervention compares successes per step, and False if per trial."""
    monitor: ClassVar[type[Monitor]] = Monitor
    edge_type: ClassVar[type[Edge]] = Edge
    planner: ClassVar[type[OptionModel] | None] = None
    """The model that `fit_planner` gives, if the kind has one."""
    strategy_models: ClassVar[tuple[type[OptionModel], ...]] = ()
    """The models that `strategies` and `strategy_learner` give."""

    # Discovery.

    def heads(self, objects: Objects) -> list[str]:
        """The objects that could be its head."""
        return objects.singles if self.single_head else list(objects.grids)

    def fits(self, head: str, lower_forms: Collection[str]) -> bool:
        """Whether this kind can lead to `head` from an edge of one of these forms; with none, from
        `Action`."""
        stands = set(lower_forms) & set(self.stands_on) or not (lower_forms or self.stands_on)
        return bool(stands)

    def accepts(self, tails: Sequence[str]) -> bool:
        """Whether a name with these tails can mean an edge of this kind."""
        return True

    def candidates(self, objects: Objects, kept: Sequence[Edge]) -> Iterator[Hypothesis]:
        """The hypotheses to weigh. By default these are each object that is no head yet, on each
        kept edge that this kind can stand on."""
        taken = {edge.head for edge in kept}
        for head in (name for name in self.heads(objects) if name not in taken):
            if self.fits(head, ()):
                yield Hypothesis(head, (ACTION,))
            for edge in kept:
                if self.fits(head, [edge.kind.form]):
                    yield Hypothesis(head, (edge.head,), (edge,))

    @abstractmethod
    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        """How clearly the play so far shows that the tail affects the head."""

    def objection(
        self,
        tracks: Tracks,
        objects: Objects,
        hypothesis: Hypothesis,
        evidence: Evidence,
        siblings: Sequence[tuple[Edge, Evidence]],
    ) -> str | None:
        """A reason to reject an edge in spite of its evidence, or None. `siblings` are the kept
        edges of the same kind."""
        return None

    def shortfall(self, hypothesis: Hypothesis, evidence: Evidence) -> str:
        """What the data lack, in words."""
        return (
            f"{hypothesis.tail} affects {hypothesis.head} no more clearly than by chance: "
            f"{evidence.observed:.3g} {self.statistic}, where chance gives {evidence.chance:.3g}."
        )

    def useful_random_steps(self) -> int:
        """The most random steps that may show its evidence; 0 if that takes the edges below."""
        return 0

    @abstractmethod
    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        """Find one reward for each option. Option k succeeds when the rewards recognise change
        number k."""

    def find_serve(self, edge: Edge, tracks: Tracks) -> Serve | None:
        return None

    # Training.

    def network_state(self, hypothesis: Hypothesis, objects: Sequence[str], model: str) -> Parts:
        """What a network of that model form sees by default, the most telling parts first."""
        head, tail = hypothesis.head, hypothesis.tail
        if not hypothesis.below:
            return [(head, "bounds"), (head, "vel"), LAST_ACTION]
        if not self.single_head:
            return [(tail, "bounds"), (tail, "vel"), (head, "multifull")]
        return [(tail, "prox"), (head, "vel"), (tail, "vel"), (head, "bounds")]

    def small_state(self, parts: Parts) -> Parts:
        """The parts of `network_state` that a table or a population can cope with."""
        return parts[:2]

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        return self.network_state(hypothesis, objects, "")

    def probe(self, task: EdgeTask, steps: int) -> int:
        """Play what a planner must see before its first fit. Returns how many steps that took."""
        return 0

    def rounds(self, steps: int) -> list[int]:
        """The lengths of a planner's rounds of play, after each of which it is fitted again."""
        return growing_rounds(steps, self.budget.first_round)

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> OptionModel:
        """Fit the kind's `planner` to all the run's steps, starting from any `previous` one."""
        raise NotImplementedError

    def measure(self, task: EdgeTask, steps: int) -> None:
        """Spend up to `steps` on trials of the finished options."""
        task.play(task.edge.trained_options, steps)

    def option_stats(self, task: EdgeTask, since: int) -> list[OptionStats]:
        """Each option's success in `task.trials[since:]`, which the finished options played.

        An option's chance is how often its mode came when another was asked for.
        """
        stats = []
        for option in range(len(task.edge.rewards)):
            shown = [trial.mode for trial in task.trials[since:] if trial.option == option]
            others = [
                trial.mode == option for trial in task.trials[since:] if trial.option != option
            ]
            asked = np.equal(shown, option)
            beats_chance = bool(asked.any()) if shown else None
            if shown and others:
                gain = trial_evidence(1.0 * asked, 1.0 * np.array(others), self.settings)
                beats_chance = gain.z > CLEAR_Z
            counts = len(shown), shown.count(option), len(shown) - shown.count(-1)
            stats.append(OptionStats(*counts, beats_chance=beats_chance))
        return stats

    def compare(
        self, task: EdgeTask, control: list[float], steps: int
    ) -> tuple[list[float], list[float]]:
        """The two samples of the intervention: what the options' trials earned, and what chance
        does. It may add to the `control` of earlier rounds with up to `steps` of play.

        By default the options below are held at random, and a change of any mode is then a success
        for one of the options, of as many as there were in the trials.
        """
        random, trials = task.play_at_random(steps), later_trials(task)
        treated = [float(trial.mode == trial.option) for trial in trials]
        counts = [trial.options or len(task.edge.rewards) for trial in trials] or [1]
        luck = float(np.mean(np.reciprocal(counts, dtype=float)))
        chance = [luck * (trial.mode >= 0) for trial in random]
        if self.sets_pace:
            played = sum(trial.steps for trial in trials)
            treated = by_window(trials, treated, played, TEST_WINDOW)
            chance = by_window(random, chance, steps, TEST_WINDOW)
        return treated, control + chance

    def merge_options(self, edge: Edge) -> bool:
        """Give an edge whose options bring about changes, but did not differ, one option for any of
        their modes. Returns whether it could. That is judged trial by trial, so it needs the
        default `compare`, and a kind that `sets_pace` is not asked."""
        return False

    # What it offers to the agent, which is `task.edge`.

    def strategies(self, task: EdgeTask, edge: Edge) -> dict[str, OptionModel]:
        """Strategies that score with an edge's options, by description. They take no step to
        make."""
        return {}

    def strategy_learner(self, task: EdgeTask, edge: Edge) -> StrategyLearner | None:
        return None

    def lends_planner(self, edge: Edge) -> bool:
        """Whether a strategy can plan with this edge's model, and so reads this edge's state."""
        return False

    # Recorded play.

    def outcomes(self, edge: Edge, tracks: Tracks) -> np.ndarray:
        """(N,): the change shown on arriving at each step; or `FAILED`; or else -1."""
        return np.where(edge.losses(tracks), FAILED, edge.rewards[0].changes_in(tracks))

    def exported_override(self, edge: Edge, singles: list[str]) -> nn.Module | None:
        """The monitor's `override` as a torch module, for an exported student that tracks those
        single objects.

        The module takes (options, actions) probabilities, the objects' (singles, 2) last moves and
        whether the game goes on. It gives the probabilities to use.
        """
        return None


def kind_of(edge: Edge) -> EdgeKind:
    """The kind of an edge that is no `Agent`."""
    assert isinstance(edge.kind, EdgeKind), f"{edge.name} is an agent"
    return edge.kind

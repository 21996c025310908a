"""The race, in which planning strategies and the value net compete on their scores in games."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from options.agent.settings import RaceSettings
from options.agent.values.learner import ValueLearner
from options.agent.values.net import ValueNet
from options.budget import part
from options.kind import kind_of
from options.multi_option import MultiOption
from options.play.executor import Runner
from options.record import RaceResult
from options.training.learner import StrategyLearner
from options.training.progress import RaceState
from options.training.shared import SharedEdge
from options.training.task import EdgeTask
from rollouts.envs.collector import collect_episode
from rollouts.errors import UsageError

MAX_STRATEGIES = 4
"""The most strategies, of those that the edges below offer, that enter the race."""
CONFIDENCE = 2.0
"""Half the width, in standard errors, of the interval that says if a strategy may be the best."""
CAUTION = 0.5
"""The winner has the best mean score less so many standard errors."""
REQUIRED_PROGRESS = {0.15: 0.0, 0.3: 0.3, 0.5: 0.6, 0.8: 0.8}
"""By the share of its steps that are spent: the progress without which value learning stops.

Progress is (score - worst game) / (best planner's mean - worst game)."""
SHOWN_GAMES = 10
"""The last training games that are reported for a value net that has no rival."""
GAME_STEPS = 10_000
"""Steps after which a training game is cut, if the value net has no rival."""

GAME_SHARE = 1 / 12
"""The largest share of a race's steps for one game."""
STRATEGY_SHARE = 0.3
"""The share of the remaining steps for a strategy that must learn before it can play."""
VALUE_GAMES = 3
"""Games held back from value learning, in which the net meets its rivals."""
WINNER_GAMES = 8
"""A winner goes on learning only while the steps of so many games are left to judge it by."""
SHORT_RACE_LEAD = 3.0
"""The decisive lead where fewer than `budget.retraining_steps` are left. Games are then cut before
any strategy has lost, so a value net could win only by noise."""
MAX_TURNS = 5
"""The most turns of one strategy while the race is undecided."""


@dataclass
class Candidate:
    """A strategy in the race."""

    description: str
    options: MultiOption
    scores: list[float]
    """The scores of the strategy's games, in counted play with no exploration."""
    turns: int = 0

    @property
    def form(self) -> str:
        return self.options.model.form

    def bound(self, spread: float) -> float:
        """The mean score plus spread / sqrt(games): a confidence bound, lower if `spread` < 0."""
        return fmean(self.scores) + spread / len(self.scores) ** 0.5


def pooled_spread(candidates: list[Candidate]) -> float:
    """The pooled standard deviation of the candidates' scores.

    A prior, with the weight of one game, puts it at a tenth of the range of all scores.
    """
    played = [c.scores for c in candidates if c.scores]
    if not (span := np.ptp(np.concatenate([[0], *played]))):
        return 0.0
    squares = sum(float(np.var(scores / span)) * len(scores) for scores in played)
    return float(span * ((0.1**2 + squares) / (1 + sum(len(s) - 1 for s in played))) ** 0.5)


def ranking(candidates: list[Candidate]) -> list[Candidate]:
    """The candidates that have played, best lower confidence bound first; or all, if none has."""
    measured, spread = [c for c in candidates if c.scores], pooled_spread(candidates)
    return sorted(measured, key=lambda c: -c.bound(-CAUTION * spread)) or candidates


def rivals(candidates: list[Candidate]) -> list[Candidate]:
    """The candidates that may yet turn out the best, the highest upper confidence bound first."""
    measured = [c for c in candidates if c.scores]
    margin = CONFIDENCE * pooled_spread(candidates)
    least = max((c.bound(-margin) for c in measured), default=0)
    return sorted((c for c in measured if c.bound(margin) > least), key=lambda c: -c.bound(margin))


def reward_per_game(rewards: np.ndarray, starts: np.ndarray) -> float:
    """The mean sum of |reward| in a game, over (N,) steps. With no reward it is infinity, since
    nothing is then known of their scale."""
    return float(np.abs(rewards).sum() / max(starts.sum(), 1)) or np.inf


@contextmanager
def racing(task: EdgeTask, steps: int) -> Iterator["Race"]:
    """Begin a race of so many steps, or resume one. Games are cut short while it lasts."""
    progress, usual = task.progress, task.game.max_game_steps
    game_steps = min(task.budget.max_game_steps, max(part(GAME_SHARE, steps), 1))
    progress.race = progress.race or RaceState(game_steps, {})
    task.game.max_game_steps = progress.race.game_steps
    try:
        yield Race(task, progress.race, steps)
    finally:
        task.game.max_game_steps = usual


class Race:
    """A strategy plays only while it may yet be the best, and the winner has the steps left.

    Call the public methods in the order in which they stand, as the discovery loop does.
    """

    def __init__(self, task: EdgeTask, state: RaceState, steps: int) -> None:
        self._task, self._state = task, state
        self._config = task.settings[RaceSettings]
        self._ledger = task.ledger
        self._end = self._ledger.spent + steps
        self._learners: list[StrategyLearner] = []
        self.candidates: list[Candidate] = []

    def try_strategies(self) -> bool:
        """Give each strategy that the edges below offer its first turn.

        Returns whether one is then so far ahead that no value net is trained.
        """
        task, state = self._task, self._state
        if task.resumed:
            self._enter({state.leader or "the agent so far": task.resumed})
        self._enter(self._offered())
        # Only the topmost edges are asked: aiming at blocks says more than a shot's value.
        for edge in task.edge.uses:
            learner = kind_of(edge).strategy_learner(task, edge)
            if learner and self._allows(learner.model_form):
                self._learners.append(learner)
                if state.value_steps is None:
                    self._learn_strategy(learner, part(STRATEGY_SHARE, self._left))
        is_won = state.value_steps is None and self._has_decisive_lead()
        if is_won:
            state.value_steps = 0
            state.values_done = True
        return is_won

    @property
    def needs_values(self) -> bool:
        """Whether the value net is still to be trained."""
        return self._allows(ValueNet.form) and not self._state.values_done

    def begin_values(self, events: list[SharedEdge]) -> "ValueTraining":
        """Fit a new value net, with the options of the `events`, to all the run's steps so far."""
        task, state = self._task, self._state
        planners = [c for c in self.candidates if c.scores and c.form != ValueNet.form]
        if state.value_steps is None:
            held_back = VALUE_GAMES * state.game_steps if self._has_scores else 0
            state.value_steps = max(self._left - held_back, 0)
            state.left_before_values = self._left
        if not self._has_scores:
            task.game.max_game_steps = GAME_STEPS
        played = min(max(state.left_before_values - self._left, 0), state.value_steps)
        best = max((c.bound(0) for c in planners), default=-np.inf)
        return ValueTraining(task, events, state.value_steps, played, best)

    def enter_values(self, values: "ValueTraining") -> None:
        """Let the trained value net play. With no rival, its last training games stand for it."""
        self._task.game.max_game_steps = self._state.game_steps
        name = f"learned values, after {values.played:,} steps"
        if not self._has_scores:
            self._state.scores[name] = values.scores[-SHOWN_GAMES:]
        self._enter({name: values.learner.snapshot()})
        self._save_leader()
        self._state.values_done = True

    def decide(self) -> None:
        """Give further turns to the highest upper confidence bound, while the best is in doubt."""
        if not self.candidates:
            raise UsageError(
                f'The edges below "{self._task.edge.name}" offer no strategy of the form '
                f'"{self._task.config.model_form}".'
            )
        while len(in_doubt := rivals(self.candidates)) > 1 and self._can_play:
            if not (fresh := [c for c in in_doubt if c.turns < MAX_TURNS]):
                break
            self._take_turn(fresh[0])

    def play_leader(self) -> Candidate | None:
        """Spend the remaining steps on the leader. One that can learn goes on learning.

        A planner stops each time that half of them are gone, and is returned so that it can be
        remade from its new games. Returns None once the steps are spent.
        """
        while self._can_play:
            leader = self._leader
            learner = next((one for one in self._learners if one.model_form == leader.form), None)
            if learner and self._left >= WINNER_GAMES * self._state.game_steps:
                self._learn_strategy(learner, self._left // 2)
                self.decide()
                continue
            until = self._left // 2
            while self._can_play and self._left > until:
                self._take_turn(self._leader)
            if self._left >= self._config.review_steps and leader.form != ValueNet.form:
                return leader
        return None

    def remake(self, planner: Candidate) -> None:
        """Make a planning strategy anew, from all the play so far."""
        planner.options = self._offered().get(planner.description, planner.options)

    def finish(self) -> MultiOption:
        """Note every candidate's scores, and return the winner's options."""
        ranked, progress = ranking(self.candidates), self._task.progress
        progress.race = None
        progress.race_results = tuple(RaceResult(c.description, c.form, c.scores) for c in ranked)
        return ranked[0].options

    @property
    def _left(self) -> int:
        return self._end - self._ledger.spent

    @property
    def _can_play(self) -> bool:
        return self._left >= self._state.game_steps

    @property
    def _has_scores(self) -> bool:
        return any(candidate.scores for candidate in self.candidates)

    @property
    def _leader(self) -> Candidate:
        return ranking(self.candidates)[0]

    def _allows(self, model_form: str) -> bool:
        return self._task.config.model_form in (None, model_form)

    def _has_decisive_lead(self) -> bool:
        """Whether a planner is so far ahead of the run's first games that value learning is a
        waste. Those games are random play, or else can only make that less likely."""
        task, measured = self._task, [c for c in self.candidates if c.scores]
        best = max(measured, key=lambda c: c.bound(0), default=None)
        if not best or best.form == ValueNet.form:
            return False
        rollouts, first = task.data.rollouts(), slice(task.budget.first_random_steps)
        by_chance = reward_per_game(rollouts.rewards[first], rollouts.starts[first])
        lead = self._config.decisive_lead
        if self._left < task.budget.retraining_steps:
            lead = min(lead, SHORT_RACE_LEAD)
        return best.bound(0) >= lead * by_chance

    def _offered(self) -> dict[str, MultiOption]:
        """The strategies that take no step to make, from all the play so far."""
        task = self._task
        task.use(None)
        deepest_first = sorted(task.edge.lower_edges(), key=lambda edge: -edge.depth)
        offered = [
            pair for edge in deepest_first for pair in kind_of(edge).strategies(task, edge).items()
        ]
        return {
            name: MultiOption.of(model)
            for name, model in offered[:MAX_STRATEGIES]
            if self._allows(model.form)
        }

    def _learn_strategy(self, learner: StrategyLearner, steps: int) -> None:
        self._enter({name: MultiOption.of(model) for name, model in learner.learn(steps).items()})

    def _enter(self, entries: dict[str, MultiOption]) -> None:
        for description, options in entries.items():
            if description not in (candidate.description for candidate in self.candidates):
                scores = self._state.scores.setdefault(description, [])
                self.candidates.append(Candidate(description, options, scores))
                if not scores:
                    self._take_turn(self.candidates[-1])

    def _take_turn(self, candidate: Candidate) -> None:
        """Play whole games, for at least half the steps at which a game is cut."""
        task, cut = self._task, self._state.game_steps
        taken = 0
        candidate.turns += 1
        task.use(candidate.options)
        while 2 * taken < cut <= self._left:
            task.tracked.restart()
            taken += sum(1 for _ in collect_episode(task.tracked, Runner(task.executor), cut))
            candidate.scores.append(task.game.score)
        self._save_leader()

    def _save_leader(self) -> None:
        task, leader = self._task, self._leader
        self._state.leader = leader.description
        task.checkpoint(
            MultiOption.of(leader.options.model, leader.options.state or task.planned_state)
        )


class ValueTraining:
    """The value net's part of a race, in phases between which objects and edges are reviewed.

    The training stops early if its games stay far behind `to_beat`, the best planner's mean score.
    """

    def __init__(
        self, task: EdgeTask, events: list[SharedEdge], steps: int, played: int, to_beat: float
    ) -> None:
        """Train for `steps` in all, of which so many were `played` before an interruption."""
        config, rollouts = task.settings[RaceSettings], task.data.rollouts()
        self._task, self._config, self._steps, self._to_beat = task, config, steps, to_beat
        self._worst = np.bincount(np.cumsum(rollouts.starts) - 1, rollouts.rewards).min()
        self._stops = sorted({*config.reviews, *REQUIRED_PROGRESS, 1})
        """The shares of the steps at which play stops, and that are still to come."""
        self.played = played
        self._is_reviewed = False
        """Whether a review may have come since the learner last read the tracks."""
        self.scores: list[float] = []
        """The scores of the value net's training games."""
        self.learner = ValueLearner(task, events, max(steps, 1), played)
        task.tracked.restart()

    def train_phase(self, events: list[SharedEdge]) -> bool:
        """Play and learn until a review is due. Returns False when the training is over."""
        config, first = self._config, self.played
        if self._is_reviewed:
            self.learner.catch_up(events)
        self._is_reviewed = True
        while self._stops:
            share = self._stops.pop(0)
            if (steps := int(share * self._steps) - self.played) <= 0:
                continue
            scores = self.learner.play(steps)
            self.played += steps
            self.scores += scores
            if self._is_far_behind(share, scores):
                return False
            if share in config.reviews and self.played - first >= config.review_steps:
                return True
        return False

    def _is_far_behind(self, share: float, scores: list[float]) -> bool:
        """Whether the later half of the latest `scores` falls short at a check."""
        if not scores or share not in REQUIRED_PROGRESS or self._to_beat <= self._worst:
            return False
        lead = fmean(scores[len(scores) // 2 :]) - self._worst
        return bool(lead < REQUIRED_PROGRESS[share] * (self._to_beat - self._worst))

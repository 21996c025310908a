"""The learner of an edge into `Reward`: planning and value learning compete on measured returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from options.kinds import edge_kinds, kind_class
from options.learners.mpc import PlanningLearner
from options.learners.settings import RaceSettings, ValueSettings
from options.learners.values.learner import ValueLearner
from options.learners.values.net import ValueNet
from options.multi_option import MultiOption
from options.play.executor import Runner
from options.record import RaceResult
from options.training.learner import Rounds, StrategyLearner
from options.training.progress import RaceState
from options.training.task import EdgeTask
from rollouts.envs.collector import collect_episode
from rollouts.errors import UsageError


@dataclass
class Candidate:
    description: str
    options: MultiOption
    scores: list[float]
    """Of its games, in counted play with no exploration."""
    turns: int = 0

    @property
    def form(self) -> str:
        return self.options.model.form

    def bound(self, spread: float) -> float:
        """Its mean score, plus the standard error of a mean of games that vary by `spread`."""
        return fmean(self.scores) + spread / len(self.scores) ** 0.5


def pooled_spread(candidates: list[Candidate]) -> float:
    """How much one candidate's games vary; until that shows, a tenth of the range of all."""
    played = [c.scores for c in candidates if c.scores]
    if not (span := np.ptp(np.concatenate([[0], *played]))):
        return 0.0
    squares = sum(float(np.var(scores / span)) * len(scores) for scores in played)
    return float(span * ((0.1**2 + squares) / (1 + sum(len(s) - 1 for s in played))) ** 0.5)


def ranking(candidates: list[Candidate], own: RaceSettings) -> list[Candidate]:
    """Those that have played, by a lower confidence bound; or all, if none has."""
    measured, spread = [c for c in candidates if c.scores], pooled_spread(candidates)
    return sorted(measured, key=lambda c: -c.bound(-own.caution * spread)) or candidates


def rivals(candidates: list[Candidate], own: RaceSettings) -> list[Candidate]:
    """Those that may yet turn out the best, the highest upper confidence bound first."""
    measured = [c for c in candidates if c.scores]
    margin = own.confidence * pooled_spread(candidates)
    least = max((c.bound(-margin) for c in measured), default=0)
    return sorted((c for c in measured if c.bound(margin) > least), key=lambda c: -c.bound(margin))


def reward_per_game(rewards: np.ndarray, starts: np.ndarray) -> float:
    """The sum of the sizes of a game's rewards, on average over (N,) steps. With none, infinity:
    nothing is then known of their scale."""
    return float(np.abs(rewards).sum() / max(starts.sum(), 1)) or np.inf


class RaceLearner(PlanningLearner):
    """The default learner of an edge into `Reward`."""

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        offered = (model.form for kind in edge_kinds.values() for model in kind.strategy_models)
        return (*dict.fromkeys(offered), ValueNet.form) if kind_class(reward_form).final else ()

    def learn_in_rounds(self, task: EdgeTask, steps: int) -> Rounds:
        progress, usual = task.progress, task.game.max_game_steps
        progress.race = progress.race or RaceState(task.budget.race_game_steps(steps), {})
        race, task.game.max_game_steps = _Race(task, progress.race, steps), progress.race.game_steps
        try:
            yield from race.run()
        finally:
            task.game.max_game_steps = usual
        ranked, progress.race = ranking(race.candidates, task.settings[RaceSettings]), None
        progress.race_results = tuple(RaceResult(c.description, c.form, c.scores) for c in ranked)
        return ranked[0].options


class _Race:
    """A strategy plays only while it may yet be the best, and the winner has the steps left."""

    def __init__(self, task: EdgeTask, state: RaceState, steps: int) -> None:
        self._task, self._state, self._left = task, state, steps
        self._own = task.settings[RaceSettings]
        self.candidates: list[Candidate] = []

    def run(self) -> Iterator[None]:
        """It pauses where the objects, and the edges, are worth a review."""
        task, state = self._task, self._state
        if task.resumed:
            self._enter({state.leader or "the agent so far": task.resumed})
        self._enter(self._offered())
        learners = []
        # Only the topmost edges are asked: aiming at blocks says more than a shot's value.
        for edge in task.edge.uses:
            learner = edge.kind.strategy_learner(task, edge)
            if learner and self._allows(learner.model_form):
                learners.append(learner)
                if state.value_steps is None:
                    self._learn_strategy(learner, task.budget.strategy_steps(self._left))
        if state.value_steps is None and self._is_won():
            state.value_steps, state.values_done = 0, True
            yield
        if self._allows(ValueNet.form) and not state.values_done:
            yield from self._learn_values()
            state.values_done = True
        if not self.candidates:
            raise UsageError(
                f'The edges below "{task.edge.name}" offer no strategy of the form '
                f'"{task.config.model_form}".'
            )
        self._decide()
        yield from self._go_on_with_winner(learners)

    def _allows(self, model_form: str) -> bool:
        return self._task.config.model_form in (None, model_form)

    def _is_won(self) -> bool:
        """Whether a planner leads, and is so far ahead of the run's first games that value
        learning is a waste. Those are random play, or else can only make that less likely."""
        task, measured = self._task, [c for c in self.candidates if c.scores]
        best = max(measured, key=lambda c: c.bound(0), default=None)
        if not best or best.form == ValueNet.form:
            return False
        rollouts, first = task.data.rollouts(), slice(task.budget.first_random_steps)
        by_chance = reward_per_game(rollouts.rewards[first], rollouts.starts[first])
        return best.bound(0) >= self._own.decisive_lead * by_chance

    def _offered(self) -> dict[str, MultiOption]:
        """The strategies that take no step to make, from all the play so far."""
        task = self._task
        task.use(None)
        deepest_first = sorted(task.edge.lower_edges(), key=lambda edge: -edge.depth)
        offered = [
            pair for edge in deepest_first for pair in edge.kind.strategies(task, edge).items()
        ]
        return {
            name: MultiOption.of(model)
            for name, model in offered[: self._own.max_strategies]
            if self._allows(model.form)
        }

    def _learn_strategy(self, learner: StrategyLearner, steps: int) -> None:
        self._left -= steps
        self._enter({name: MultiOption.of(model) for name, model in learner.learn(steps).items()})

    def _learn_values(self) -> Iterator[None]:
        """It stops early if its games stay far behind those of the best planner."""
        task, state, own = self._task, self._state, self._own
        planners = [c for c in self.candidates if c.scores and c.form != ValueNet.form]
        has_rivals = any(c.scores for c in self.candidates)
        if state.value_steps is None:
            state.value_steps = task.budget.value_steps(self._left, has_rivals * state.game_steps)
            state.left_before_values = self._left
        steps, rollouts = state.value_steps, task.data.rollouts()
        played = reviewed = min(max(state.left_before_values - self._left, 0), steps)
        best = max((c.bound(0) for c in planners), default=-np.inf)
        worst = np.bincount(np.cumsum(rollouts.starts) - 1, rollouts.rewards).min()
        required = dict(zip(own.checks, own.required, strict=True))
        task.follow_scenes()
        task.learns_shared = True
        yield
        learner, games = ValueLearner(task, max(steps, 1), played), list[float]()
        if not has_rivals:
            task.game.max_game_steps = task.settings[ValueSettings].game_steps
        task.tracked.restart()
        for share in sorted({*own.reviews, *own.checks, 1}):
            if (more := min(int(share * steps) - played, self._left)) <= 0:
                continue
            games += (scores := learner.play(more))
            played, self._left = played + more, self._left - more
            lead = fmean(scores[len(scores) // 2 :]) - worst if scores else np.inf
            if best > worst and lead < required.get(share, -np.inf) * (best - worst):
                break
            if share in own.reviews and played - reviewed >= own.review_steps:
                reviewed = played
                yield
        task.game.max_game_steps = state.game_steps
        task.learns_shared, task.has_learned = False, True
        yield
        task.has_learned = False
        name = f"learned values, after {played:,} steps"
        if not has_rivals:
            state.scores[name] = games[-own.shown_games :]
        self._enter({name: learner.snapshot()})
        self._save_leader()

    def _decide(self) -> None:
        while len(open_ := rivals(self.candidates, self._own)) > 1 and self._can_play:
            if not (fresh := [c for c in open_ if c.turns < self._task.budget.max_turns]):
                break
            self._take_turn(fresh[0])

    def _go_on_with_winner(self, learners: list[StrategyLearner]) -> Iterator[None]:
        """One that learns goes on learning. Any other is made anew from its further games."""
        while self._can_play:
            leader = ranking(self.candidates, self._own)[0]
            learner = next((one for one in learners if one.model_form == leader.form), None)
            steps = self._task.budget.winner_steps(self._left, self._state.game_steps)
            if learner and steps:
                self._learn_strategy(learner, steps)
                self._decide()
                continue
            until = self._left // 2
            while self._can_play and self._left > until:
                self._take_turn(ranking(self.candidates, self._own)[0])
            if self._left >= self._own.review_steps and leader.form != ValueNet.form:
                yield
                leader.options = self._offered().get(leader.description, leader.options)

    @property
    def _can_play(self) -> bool:
        return self._left >= self._state.game_steps

    def _enter(self, entries: dict[str, MultiOption]) -> None:
        for description, options in entries.items():
            if description not in (candidate.description for candidate in self.candidates):
                scores = self._state.scores.setdefault(description, [])
                self.candidates.append(Candidate(description, options, scores))
                if not scores:
                    self._take_turn(self.candidates[-1])

    def _take_turn(self, candidate: Candidate) -> None:
        """Play whole games, for at least half the steps at which a game is cut."""
        task, cut, taken = self._task, self._state.game_steps, 0
        candidate.turns += 1
        task.use(candidate.options)
        while 2 * taken < cut <= self._left:
            task.tracked.restart()
            steps = sum(1 for _ in collect_episode(task.tracked, Runner(task.executor), cut))
            taken, self._left = taken + steps, self._left - steps
            candidate.scores.append(task.game.score)
        self._save_leader()

    def _save_leader(self) -> None:
        task, leader = self._task, ranking(self.candidates, self._own)[0]
        self._state.leader = leader.description
        task.checkpoint(
            MultiOption.of(leader.options.model, leader.options.state or task.planned_state)
        )

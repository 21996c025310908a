"""The learner of an edge into `Reward`: planning and value learning compete on measured returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from options.edge import Edge
from options.learner import Learner
from options.learners.shot_play import ShotPlayer, borrow_planner, planner_of
from options.learners.strategy_fit import strategies
from options.learners.value_play import ValuePlayer
from options.models.base import OptionModel
from options.models.shot_values import ShotValues
from options.models.strategies import Approach, Preferences
from options.models.value_net import ValueNet
from options.multi_option import MultiOption
from options.policy import Runner
from options.task import EdgeTask
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION
from rollouts.errors import UsageError

HEAT_SHARE = 1 / 12
"""Of the steps, the most that one candidate's turn may take. Longer games are cut there."""
SHOT_SHARE = 0.3
LEARNING_SHARE = 0.8
"""Of the steps that are left after the planners' first turns."""
CHECKS = {0.15: -np.inf, 0.3: 0.1, 0.5: 0.4, 0.8: 0.7, 0.9: -np.inf, 1.0: -np.inf}
"""At these shares of its steps, value learning stops unless its games have come so far of the
way from the worst game seen to the best planner's mean."""
ENTRIES = 3
"""The nets of the last so many checks enter the race."""
MAX_STRATEGIES = 4
MAX_TURNS = 5
REVIEW_STEPS = 3000
"""New steps that are worth checking the focus models on."""


@dataclass
class Candidate:
    description: str
    model: OptionModel
    scores: list[float] = field(default_factory=list)
    """Of its games, in counted play with no exploration."""
    turns: int = 0

    def bound(self, spread: float) -> float:
        """Its mean score, plus the standard error of a mean of games that vary by `spread`."""
        return fmean(self.scores) + spread / len(self.scores) ** 0.5


class RaceLearner(Learner):
    """What an earlier training gave always enters the race."""

    trains_networks = False

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        forms = Preferences.form, Approach.form, ShotValues.form, ValueNet.form
        return forms if reward_form == ScoreReward.form else ()

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> list[tuple[str, str]]:
        rally = below.rally if below else None
        bouncing = rally.state.forms if rally and planner_of(rally) else ()
        return [*((name, "multifull") for name in objects), *bouncing, (ACTION, "last_action")]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        usual_cut = task.game.max_game_steps
        first = {"cut": min(usual_cut, max(int(HEAT_SHARE * steps), 1)), "scores": {}}
        task.game.max_game_steps = task.remarks.setdefault("heats", first)["cut"]
        try:
            candidates = _Race(task, steps).run()
        finally:
            task.game.max_game_steps = usual_cut
        del task.remarks["heats"]
        task.remarks["race"] = [
            {"strategy": c.description, "model_form": c.model.form, "scores": c.scores}
            for c in candidates
        ]
        return MultiOption.of(candidates[0].model)


class _Race:
    """Its `heats` are saved with each checkpoint, so that an interruption repeats none."""

    def __init__(self, task: EdgeTask, steps: int) -> None:
        self._task, self._left = task, steps
        self._candidates: list[Candidate] = []
        self._heats = task.remarks["heats"]

    def run(self) -> list[Candidate]:
        """All the candidates, the winner first."""
        task, only = self._task, self._task.settings.model_form
        if task.resumed and "leader" in self._heats:
            self._enter(self._heats["leader"], task.resumed.model)
        if task.previous and only in (None, task.previous.model.form):
            self._enter("the agent as it was", task.previous.model)
        for description, model in list(strategies(task).items())[:MAX_STRATEGIES]:
            if only in (None, model.form):
                self._enter(description, model)
        # Where blocks can be aimed at, that says more than any value of a shot.
        if (
            only in (None, ShotValues.form)
            and "values" not in self._heats
            and task.edge.below is task.edge.rally
            and not task.edge.stack()[0].state.needs_frames
            and (borrowed := borrow_planner(task))
        ):
            self._left -= (steps := int(SHOT_SHARE * self._left))
            for played, model in reversed(ShotPlayer(task, *borrowed).learn(steps).items()):
                self._enter(f"the shots that earned most in {played:,} steps", model)
        if only in (None, ValueNet.form):
            to_measure = 2 * task.game.max_game_steps
            steps = max(min(int(LEARNING_SHARE * self._left), self._left - to_measure), 0)
            planned, left_then = self._heats.setdefault("values", [steps, self._left])
            if planned is not None:
                self._learn_values(planned, min(max(left_then - self._left, 0), planned))
                self._heats["values"] = [None, 0]
        if not self._candidates:
            raise UsageError(
                f'The edges below "{task.edge.name}" offer no strategy of the form "{only}".'
            )
        while len(rivals := self._rivals()) > 1 and self._left >= task.game.max_game_steps:
            if not (fresh := [c for c in rivals if c.turns < MAX_TURNS]):
                break
            self._take_turn(max(fresh, key=lambda candidate: candidate.bound(2 * self._spread())))
        return self._ranking()

    def _ranking(self) -> list[Candidate]:
        measured = [c for c in self._candidates if c.scores]
        return sorted(measured, key=lambda c: -c.bound(-self._spread() / 2)) or self._candidates

    def _learn_values(self, steps: int, played: int) -> None:
        task = self._task
        planned = max((c.bound(0) for c in self._candidates if c.scores), default=-np.inf)
        worst = _worst_game(task)
        player, nets = ValuePlayer(task, max(steps, 1), played), {}
        for share, needed in CHECKS.items():
            if (more := int(share * steps) - played) < 0:
                continue
            scores = player.play(more := min(more, self._left))
            played, self._left = played + more, self._left - more
            nets[f"learned values, after {played:,} steps"] = player.snapshot()
            if (
                share <= 0.5 and more >= REVIEW_STEPS
            ):  # a later refit would change what the finished nets see
                task.watcher.review()
            if scores and planned > worst and fmean(scores) - worst < needed * (planned - worst):
                nets = dict([nets.popitem()])
                break
        for description in list(nets)[::-1][:ENTRIES]:
            self._enter(description, nets[description])

    def _enter(self, description: str, model: OptionModel) -> None:
        if description not in (candidate.description for candidate in self._candidates):
            scores = self._heats["scores"].setdefault(description, [])
            self._candidates.append(candidate := Candidate(description, model, scores))
            if not scores:
                self._take_turn(candidate)

    def _take_turn(self, candidate: Candidate) -> None:
        """Play whole games, for at least half the steps at which a game is cut."""
        task, game, taken = self._task, self._task.game, 0
        candidate.turns += 1
        while 2 * taken < game.max_game_steps <= self._left:
            task.new_game()
            runner = Runner.for_score(task.executor, candidate.model)
            while not game.over:
                game.step(runner.act())
                task.executor.observe(game.frame)
            taken, self._left = taken + game.steps, self._left - game.steps
            candidate.scores.append(game.score)
        self._heats["leader"] = (leader := self._ranking()[0]).description
        task.checkpoint(MultiOption.of(leader.model))

    def _spread(self) -> float:
        """How much one candidate's games vary; until that shows, a tenth of the range of all."""
        played = [c.scores for c in self._candidates if c.scores]
        prior = np.ptp(np.concatenate([[0], *played])) / 10
        squares = sum(float(np.var(scores)) * len(scores) for scores in played)
        return float(((prior**2 + squares) / (1 + sum(len(s) - 1 for s in played))) ** 0.5)

    def _rivals(self) -> list[Candidate]:
        """Those that may yet turn out the best."""
        measured, spread = [c for c in self._candidates if c.scores], self._spread()
        least = max((c.bound(-2 * spread) for c in measured), default=0)
        return [c for c in measured if c.bound(2 * spread) > least]


def _worst_game(task: EdgeTask) -> float:
    rollouts = task.watcher.rollouts()
    return float(np.bincount(np.cumsum(rollouts.starts) - 1, rollouts.rewards).min())

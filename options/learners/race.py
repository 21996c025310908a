"""The default learner of the agent."""

from options.agent.objective import ScoreObjective
from options.agent.race import racing
from options.agent.values.net import ValueNet
from options.kinds import edge_kinds
from options.learners.mpc import PlanningLearner
from options.multi_option import MultiOption
from options.objective import Objective
from options.training.task import EdgeTask


class RaceLearner(PlanningLearner):
    """Races the chain's planning strategies against the value net."""

    def model_forms(self, objective: Objective) -> tuple[str, ...]:
        if not isinstance(objective, ScoreObjective):
            return ()
        offered = (model.form for kind in edge_kinds.values() for model in kind.strategy_models)
        return *dict.fromkeys(offered), ValueNet.form

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        """Race straight through, for a user's own learner that builds on this one.

        The discovery loop runs the race itself, and finds edges of events along the way.
        """
        with racing(task, steps) as race:
            race.try_strategies()
            if race.needs_values:
                task.follow_scenes()
                values = race.begin_values([])
                while values.train_phase([]):
                    pass
                race.enter_values(values)
            race.decide()
            while planner := race.play_leader():
                race.remake(planner)
            return race.finish()

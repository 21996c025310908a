"""The discovery loop: collect steps, look at the objects again, propose edges, train, and judge.

`discover` is the whole of `discover_chain`, once the objects are found. `train_named` is
`train_edge`. The searches only say what to propose, and the learners only play and fit.
"""

from collections.abc import Callable
from dataclasses import replace

from optionchain.discovery import build
from optionchain.discovery.carrying import practise
from optionchain.discovery.contest import Contest
from optionchain.discovery.event_search import EventSearch
from optionchain.discovery.named_search import NamedSearch
from optionchain.discovery.open_search import OpenSearch
from optionchain.discovery.perception import Perception
from optionchain.discovery.plan import EdgePlan
from optionchain.discovery.proposals import Proposal
from optionchain.run import checkpoints
from optionchain.run.display import say
from optionchain.run.run import Run
from options.agent.objective import agent_on
from options.agent.race import racing
from options.edge import Hypothesis
from options.intervention import intervene
from options.kinds import EventKind
from options.learners.mpc import MpcLearner, PlannerTraining
from options.learners.race import RaceLearner
from options.multi_option import MultiOption
from options.training.task import EdgeTask
from rollouts.edges import REWARD, get_edge
from rollouts.errors import TooLittleData


class Loop:
    """Trains the edges of one command. In a `contest`, the old edge plays before any is trained."""

    def __init__(self, run: Run, perception: Perception, contest: Contest | None = None) -> None:
        self._run, self._perception, self._contest = run, perception, contest

    def discover(self, search: OpenSearch) -> None:
        """Grow the chain edge by edge, and then train the agent on top of it."""
        run = self._run
        if search.is_complete():
            say("The chain is complete for this budget. Raise --max-steps to go on.")
            return
        if agent := search.carried_agent():
            say(f"{agent.name} is carried over. Raise --max-steps to train it again.")
            practise(run, self._perception, agent)
            return
        self.grow(search)
        while run.can_train((hypothesis := agent_on(search.kept)).name, run.ledger.remaining):
            self._perception.watched = search.undecided_objects()
            if self._train_agent(search.agent_plan, hypothesis, search.events, search.reconsider):
                return
            # The agent's play has borne out an undecided edge. That comes before a new race.
            self.grow(search)
            if agent_on(search.kept).name != hypothesis.name:
                checkpoints.discard(run.folder, hypothesis.name)
        search.note("No steps were left for the edge into Reward. Raise --max-steps.")

    def grow(self, search: OpenSearch) -> None:
        """Train and judge each edge that the data suggest, on top of those that are kept so far."""
        run = self._run
        for proposal in search.proposals():
            try:
                task = self._train_options(proposal)
            except TooLittleData as error:
                search.leave_undecided(proposal, f"no options could be trained ({error})")
                continue
            # An edge is judged here: do its options beat chance, and do they differ as asked?
            steps = proposal.kind.allowance(run.budget).test_steps(run.ledger.remaining)
            verdict = proposal.by_trials(intervene(task, steps, may_merge=not proposal.trained))
            if verdict.kept:
                edge = proposal.trained or build.save(run, task, proposal.evidence)
                search.keep(proposal, edge, verdict)
            else:
                search.refuse(proposal, verdict)

    def train_named(
        self, search: NamedSearch, name: str, plans: list[EdgePlan], load_weights: bool
    ) -> None:
        """Train the edge `name`, after any below it that are missing. None of them is judged."""
        if get_edge(name)[0] != REWARD:
            proposal = self.find_named(search, name, plans, trains_below=True)
            task = self._train_options(proposal, takes_all_steps=True, load_weights=load_weights)
            build.save(self._run, task, proposal.evidence)
            return
        self._train_below(search, name)
        if not self._run.recorder.steps:
            self._run.explore_first()
        hypothesis, events = search.hypothesis(name), search.events()
        self._train_agent(plans[0], hypothesis, events, lambda: False, load_weights)

    def find_named(
        self, search: NamedSearch, name: str, plans: list[EdgePlan], trains_below: bool
    ) -> Proposal:
        """Weigh the evidence for the edge `name`, and with `trains_below` train those below it.

        Evidence that random play can show is weighed before any step is spent on those edges.
        """
        if not all(plan.edge_kind.useful_random_steps() for plan in plans):
            self._train_below(search, name)
            return search.examine(name, plans)
        proposal = search.examine(name, plans)
        if trains_below:
            self._train_below(search, name)
        if isinstance(proposal.kind, EventKind):  # the edges below were trained without scenes
            self._perception.follow(self._perception.usual, scenes=True)
        return replace(proposal, hypothesis=search.hypothesis(name))

    def _train_below(self, search: NamedSearch, name: str) -> None:
        if missing := search.missing_below(name):
            proposal = self.find_named(search, *missing, trains_below=True)
            task = self._train_options(proposal)
            search.kept.append(build.save(self._run, task, proposal.evidence))

    def _train_options(
        self, proposal: Proposal, takes_all_steps: bool = False, load_weights: bool = False
    ) -> EdgeTask:
        """Train an edge's options and measure them, unless the run has them. Nothing is saved."""
        run, perception, plan = self._run, self._perception, proposal.plan
        if self._contest:
            self._contest.before_training(proposal.hypothesis.name)
        if edge := proposal.trained:
            return build.open_task(run, perception, edge, edge.record.config)
        steps = run.ledger.remaining
        if not takes_all_steps:
            allowance = proposal.kind.allowance(plan.kind.budget)
            steps = allowance.steps(run.ledger.cap, steps, plan.learner.trains_networks)
        with build.training(
            run, perception, plan, proposal.hypothesis, steps, load_weights
        ) as task:
            if not build.has_learned(task):
                build.end_learning(task, self._learn_options(task, plan))
            build.measure(task)
        perception.review()
        return task

    def _learn_options(self, task: EdgeTask, plan: EdgePlan) -> MultiOption:
        """A planner's rounds show new objects and modes. Other learners train in one go."""
        steps = build.learning_steps(task)
        if type(plan.learner) is not MpcLearner:
            return plan.learner.learn(task, steps)
        training = PlannerTraining(task, steps)
        while training.play_round():
            self._perception.review()
            if not self._perception.is_fixed:
                task.edge.rewards = build.find_rewards(self._perception, plan, task.edge)
        return training.options

    def _train_agent(
        self,
        plan: EdgePlan,
        hypothesis: Hypothesis,
        events: EventSearch,
        reconsider: Callable[[], bool],
        load_weights: bool = False,
    ) -> bool:
        """Train the agent on all the steps that are left, and save it.

        Returns False, with nothing saved, as soon as `reconsider` finds an edge to train first.
        """
        run, perception = self._run, self._perception
        if self._contest:
            self._contest.before_training(hypothesis.name)
        steps = run.ledger.remaining
        with build.training(run, perception, plan, hypothesis, steps, load_weights) as task:
            if not build.has_learned(task):
                if type(plan.learner) is not RaceLearner:
                    build.end_learning(task, plan.learner.learn(task, build.learning_steps(task)))
                elif winner := self._race(task, events, reconsider):
                    build.end_learning(task, winner)
                else:
                    return False
        events.save()
        build.save(run, task, None)
        return True

    def _race(
        self, task: EdgeTask, events: EventSearch, reconsider: Callable[[], bool]
    ) -> MultiOption | None:
        """Race the planners against the value net. Edges of events are found while that learns.

        Returns the winner, or None if `reconsider` has found an edge to train first.
        """
        perception = self._perception
        with racing(task, build.learning_steps(task)) as race:
            is_won = race.try_strategies()
            if race.needs_values:
                task.follow_scenes()
                values = None
                while not values or values.train_phase(events.edges):  # collect and train
                    perception.review()  # look at the objects again
                    events.judge()  # the edges of events, by their trials so far
                    events.propose(task)
                    events.save()
                    if reconsider():
                        return None
                    values = values or race.begin_values(events.edges)
                events.judge()  # with no review: a refit would change what the finished net sees
                events.save()
                race.enter_values(values)
            elif is_won and self._review(reconsider):
                return None
            race.decide()
            while planner := race.play_leader():
                if self._review(reconsider):
                    return None
                race.remake(planner)
            return race.finish()

    def _review(self, reconsider: Callable[[], bool]) -> bool:
        """Look at the objects again. Returns whether an undecided edge now holds."""
        self._perception.review()
        return reconsider()

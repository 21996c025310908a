"""MERL (Khadka et al., arXiv 1906.07315): `erl` for a team."""

from collections.abc import Mapping, Sequence

import numpy as np

from options.learners.evolution.learners import ErlLearner, evolve
from options.learners.evolution.members import MemberJob, MemberResult
from options.learners.joint.base import JointLearner
from options.learners.settings import MerlSettings, PopulationSettings
from options.play.executor import Executor, TrackedGame
from options.play.joint import States, TrackedAgents
from options.play.monitor import Command
from options.play.threads import one_thread
from options.training.behavior import behavior_policies
from options.training.task import EdgeTask
from options.training.wrappers import MultiOptionEnv
from rollouts.edges import ACTION
from rollouts.envs.collector import Transition, collect
from rollouts.envs.game import Game
from rollouts.envs.joint import JointGame


class MerlLearner(JointLearner, ErlLearner):
    """Teams are selected on the sum of their agents' scores. Beside them each agent's DQN learns
    from its own `option_reward`, and those learners join the population as a team."""

    def learn_jointly(self, tasks: Mapping[str, EdgeTask], steps: int) -> None:
        from options.learners.sb3.agent import Agent  # slow to import

        agents = []
        for task in tasks.values():
            task.new_options("values", through=ACTION)
            discount = task.settings[MerlSettings].discount
            agents.append(Agent("dqn", task, MultiOptionEnv.of(task), steps, gamma=discount))
        evolve(list(tasks.values()), agents, steps, play_team)


def option_reward(executor: Executor, game_reward: float) -> float:
    """Sum, over the edges above the lowest, the shaped reward of the option that the step fulfils.
    An agent with no such edge gets its shaped score."""
    edges = [edge for edge in executor.edge.lower_edges() if edge.below and not edge.goals]
    total = 0.0
    for monitor in (executor.monitors[edge.name] for edge in edges or [executor.edge]):
        command = Command(monitor.edge.name, max(monitor.mode, 0))
        total += monitor.shaped(monitor.reward(command, game_reward), command)
    return total


class TeammateResult(MemberResult):
    @property
    def fitness(self) -> float:
        return sum(step.reward for step in self.steps)


def play_team(jobs: Sequence[MemberJob]) -> list[MemberResult]:
    """Play a member that is a team, in whole games."""
    by_name = {job.env.settings.agent or "": job for job in jobs}
    results = {name: TeammateResult() for name in by_name}
    first, rng = jobs[0], np.random.default_rng(jobs[0].seed)
    behave, action_rng = behavior_policies[first.behavior_policy], rng.spawn(1)[0]

    def act(states: States) -> dict[str, Command]:
        choices = {n: by_name[n].edge.model.choose(s[None], None) for n, s in states.items()}
        return {
            name: Command(None, int(behave(choice, action_rng, first.epsilon)[0, 0]))
            for name, choice in choices.items()
        }

    with one_thread(), first.env.make() as env:
        games, tracked = JointGame.around(Game(env, first.seed), first.env.settings).games, {}
        for name, job in by_name.items():
            games[name].listeners.append(results[name].steps.append)
            executor = Executor(job.edge.tracker(job.objects), job.edge, rng)
            tracked[name] = TrackedGame(games[name], executor)
        steps = first.edge.settings[PopulationSettings].member_steps
        for step in collect(TrackedAgents(tracked), act, steps):
            for name in step.reward:
                results[name].transitions.append(_agent_transition(step, name, tracked[name]))
    return list(results.values())


def _agent_transition(step: Transition, name: str, tracked: TrackedGame) -> Transition:
    """Return one agent's part of a joint step, in the form that `MultiOptionEnv` gives."""
    before, after = (
        np.append(np.float32(1), s[name]) for s in (step.observation, step.next_observation)
    )
    reward, game = option_reward(tracked.executor, step.reward[name]), tracked.game
    action = step.info["actions"][name]
    return Transition(before, action, after, reward, game.terminated, game.truncated, {})

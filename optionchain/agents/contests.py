"""Contests for agents that a joint learner trains all at once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from optionchain.discovery.comparison import Comparison
from optionchain.discovery.contest import Contest
from optionchain.run.others import play_beside, trained_chain
from optionchain.run.run import Run
from rollouts.envs.joint import JointGame
from rollouts.storage.agents_folder import AgentsFolder


@contextmanager
def contested_jointly(
    whole: AgentsFolder, runs: Mapping[str, Run], target: str, load_weights: bool
) -> Iterator[dict[str, Comparison]]:
    """`contested`, for every agent. The dict that it gives is filled at the end, by agent.

    Partners have learned to play together, so they are replaced together or not at all. The first
    of a team plays its match, beside its old and then its new partners, against the old opponents.
    """
    joint = JointGame({agent: run.game for agent, run in runs.items()})
    old = {agent: trained_chain(run.folder) for agent, run in runs.items()}
    contests: dict[str, Contest] = {}
    leaders: dict[str, str] = {}
    for agent, run in runs.items():
        if contest := Contest.begin(run, target, load_weights=load_weights):
            contests[agent] = contest
            partners = (other for other in leaders.values() if not whole.are_opposed(other, agent))
            leaders[agent] = next(partners, agent)
            if leaders[agent] == agent:
                play_beside(joint, agent, old)
                contest.before_training()
    comparisons: dict[str, Comparison] = {}
    yield comparisons
    for leader in reversed(dict.fromkeys(leaders.values())):  # each gives back the steps it held
        team = [agent for agent in contests if leaders[agent] == leader]
        play_beside(
            joint, leader, old | {agent: trained_chain(runs[agent].folder) for agent in team}
        )
        if comparison := contests[leader].judge():
            comparisons |= dict.fromkeys(team, comparison)
    for agent, contest in reversed(contests.items()):
        contest.conclude(comparisons.get(agent))

"""A small game of two opponents, with all that PettingZoo allows and its own games seldom do."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

ROWS = {0: 4, "b/../c": 14}
"""By agent. Neither name would do for a folder."""


class Tug(ParallelEnv):
    """Each moves a slider. Whose is further right gets 1, and the other -1. The first numbers its
    actions from -1, and the second leaves after `leaves` steps, with no last frame or info."""

    metadata = {"name": "tug"}  # noqa: RUF012
    steps_taken = 0

    def __init__(self, leaves=40, length=50):
        self.possible_agents, self.leaves, self.length = list(ROWS), leaves, length

    def observation_space(self, agent):
        return gym.spaces.Box(0, 255, (21, 40, 3), np.uint8)

    def action_space(self, agent):
        return gym.spaces.Discrete(3, start=-1 if agent == 0 else 0)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(ROWS), 0
        self.lefts = {agent: int(self.rng.integers(36)) for agent in ROWS}
        return self.observe(), self.infos()

    def step(self, actions):
        assert list(actions) == self.agents
        Tug.steps_taken += 1
        self.time += 1
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            move = action - self.action_space(agent).start - 1
            self.lefts[agent] = int(np.clip(self.lefts[agent] + 2 * move, 0, 35))
        lead = np.sign(self.lefts[0] - self.lefts["b/../c"])
        rewards = {agent: lead if agent == 0 else -lead for agent in self.agents}
        ended = {agent: agent != 0 and self.time == self.leaves for agent in self.agents}
        cut = dict.fromkeys(self.agents, self.time == self.length)
        self.agents = [agent for agent in self.agents if not (ended[agent] or cut[agent])]
        return self.observe(), rewards, ended, cut, self.infos()

    def observe(self):
        frame = np.zeros((21, 40, 3), np.uint8)
        for colour, (agent, row) in enumerate(ROWS.items()):
            frame[row : row + 3, self.lefts[agent] : self.lefts[agent] + 5, colour] = 255
        return dict.fromkeys(self.agents or [0], frame)

    def infos(self):
        objects = {f"Row{'AB'[i]}": (ROWS[a] + 1, self.lefts[a] + 2, 1) for i, a in enumerate(ROWS)}
        return {agent: {"objects": objects} for agent in self.agents}


def latecomer():
    env = Tug()
    env.possible_agents.append("late")
    return env


def twins():
    env = Tug()
    env.possible_agents = ["a", "A"]
    return env


def by_turns():
    from pettingzoo.utils import parallel_to_aec

    env = Tug()
    env.render_mode = None
    return parallel_to_aec(env)

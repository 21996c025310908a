"""`JointGame`: the games of all the agents of one environment. One agent is the plain case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import gymnasium as gym
import numpy as np

from rollouts.envs.environments import EnvSettings, agent_env
from rollouts.envs.game import Game
from rollouts.envs.parallel import AgentEnv
from rollouts.storage.recorder import JointRecorder, Recorder

Actor = Callable[[np.ndarray], int]
"""From an agent's frame to its action, numbered from 0."""


class JointGame:
    """A step or a restart of any of the `games` is one of them all, and is charged once.

    So one agent can play as if it were alone, beside the others' `set_actor`; or `step` gives
    every agent's action. The only agent of a Gymnasium environment has the empty name.
    """

    def __init__(self, games: dict[str, Game]) -> None:
        self.games, self._first = games, next(iter(games.values()))
        view = self._first.env.unwrapped
        self._actors = view.shared.actors if isinstance(view, AgentEnv) else {}

    @classmethod
    def around(
        cls, game: Game, settings: EnvSettings, wrap: Callable[[gym.Env], gym.Env] = lambda env: env
    ) -> Self:
        """Build it from one agent's `game`, which has just begun. `wrap` wraps the others' envs."""
        if not isinstance(view := game.env.unwrapped, AgentEnv):
            return cls({"": game})
        games = {view.agent: game}
        view.shared.followers[view.agent] = game
        for name in view.shared.ids:
            if name != view.agent:
                env = wrap(agent_env(view.shared, replace(settings, agent=name)))
                games[name] = Game(env, None, max_game_steps=game.max_game_steps)
                view.shared.followers[name] = games[name]
        return cls({name: games[name] for name in view.shared.ids})

    @property
    def frames(self) -> dict[str, np.ndarray]:
        """The frame of each agent that is still playing."""
        return {name: game.frame for name, game in self.games.items() if not game.over}

    def set_actor(self, name: str, act: Actor) -> None:
        self._actors[name] = lambda: act(self.games[name].frame)

    def set_random(self, name: str) -> None:
        """Let an agent act uniformly at random. The caller tells the user so."""
        shared = cast(AgentEnv, self._first.env.unwrapped).shared
        self._actors[name] = partial(shared.random_action, name)

    def keep_in_step(self, recorders: Sequence[Recorder]) -> None:
        """Make the agents' recorders keep the same steps, whenever play is interrupted."""
        if len(recorders) > 1:
            together = JointRecorder(recorders)
            for game in self.games.values():
                game.around_step = together.step

    def restart(self, seed: int | None = None) -> None:
        self._first.restart(seed)

    def reset(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Begin a new game if all have left this one."""
        if not self.frames:
            self.restart()
        return self.frames, {}

    def step(self, actions: Mapping[str, int]) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Take an action for each agent of `frames`. The game is over when all have left it."""
        leader, *others = actions
        self._actors.update({name: partial(int, actions[name]) for name in others})
        self.games[leader].step(actions[leader])
        rewards = {name: self.games[name].reward for name in actions}
        return self.frames, rewards, not self.frames, False, {}

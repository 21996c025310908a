"""A PettingZoo parallel environment, as one Gymnasium environment for each of its agents."""

import warnings
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from rollouts.errors import UsageError, unknown


class Follower(Protocol):
    """An agent's `Game`, which is told of the resets and steps that another agent's began."""

    def restart(self, seed: int | None = None) -> None: ...

    def take(self, action: int) -> object: ...


def is_parallel(env: object) -> bool:
    """Whether `env` has PettingZoo's parallel API. PettingZoo need not be installed to ask."""
    return hasattr(env, "possible_agents") and not hasattr(env, "agent_iter")


class SharedEnv:
    """Whichever agent steps, steps all that are still playing. Actions are numbered from 0.

    The others' actions come from `actors`; an agent that has none acts uniformly at random, with a
    warning.
    """

    def __init__(self, env: Any, name: str) -> None:
        self.env, self.name = env, name
        self.ids = {str(agent): agent for agent in env.possible_agents}
        """The environment's own id for each agent, by the agent's name."""
        if len({name.lower() for name in self.ids if name}) < max(len(env.possible_agents), 1):
            raise UsageError(
                f"{name} has the agents {env.possible_agents}. Each needs a name of its own, which "
                "differs from the others by more than letter case."
            )
        self.actors: dict[str, Callable[[], int]] = {}
        self.followers: dict[str, Follower] = {}
        self.unread: dict[str, tuple[Any, ...]] = {}
        """Each agent's part of the last reset or step, until its `AgentEnv` has given that."""
        self._playing: list[str] = []
        self._observations: dict[Any, Any] = {}
        self._infos: dict[Any, Any] = {}
        self._first_observations: dict[Any, Any] = {}
        self._rng = np.random.default_rng()

    def first_observation(self, agent: str, make: Callable[[], Any]) -> Any:
        """Give what an agent sees at a reset of a copy, which `make` makes once for all agents.

        Unless play has begun, the environment is closed meanwhile and then made again, since some
        can be open only once at a time.
        """
        if not self._first_observations:
            if is_unplayed := not self._observations:
                self.env.close()
            with closing(make()) as env:
                copy = SharedEnv(env, self.name)
                copy.reset(agent, 0, None)
                self._first_observations = deepcopy(copy._observations)
            if is_unplayed:
                self.env = make()
        return self._first_observations[self.ids[agent]]

    def reset(self, leader: str, seed: int | None, options: dict[str, Any] | None) -> None:
        given = self.env.reset(seed=seed, options=options)
        observations, infos = self._dicts(given, "reset", "observations", "infos")
        if late := [name for name, agent in self.ids.items() if agent not in observations]:
            raise UsageError(
                f"{self.name} gave no observation for {late[0]} at its reset. Agents may leave a "
                "game early, but all must be there at its start."
            )
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._playing, self._observations, self._infos = list(self.ids), {**observations}, {**infos}
        self.unread = {n: (observations[a], infos.get(a, {})) for n, a in self.ids.items()}
        for name, follower in self.followers.items():
            if name != leader:
                follower.restart()

    def step(self, leader: str, action: int) -> None:
        if leader not in self._playing:
            raise gym.error.ResetNeeded(f"{leader} has left the game. Call reset.")
        actions = {name: action if name == leader else self._act(name) for name in self._playing}
        given = self.env.step(
            {self.ids[name]: one + int(self.actions(name).start) for name, one in actions.items()}
        )
        observations, rewards, terminations, truncations, infos = self._dicts(
            given, "step", "observations", "rewards", "terminations", "truncations", "infos"
        )
        self._observations |= observations  # an agent that leaves may get no last observation
        self._infos |= infos
        self.unread = {}
        for name in actions:
            agent = self.ids[name]
            terminated = bool(terminations.get(agent))
            truncated = bool(truncations.get(agent)) or agent not in self.env.agents
            outcome = rewards.get(agent, 0.0), terminated, truncated and not terminated
            self.unread[name] = self._observations[agent], *outcome, self._infos.get(agent, {})
            if terminated or truncated:
                self._playing.remove(name)
        for name, taken in actions.items():
            if name != leader and name in self.followers:
                self.followers[name].take(taken)

    def actions(self, name: str) -> Any:
        """An agent's action space."""
        return self.env.action_space(self.ids[name])

    def random_action(self, name: str) -> int:
        """Draw one of an agent's actions, uniformly."""
        return int(self._rng.integers(self.actions(name).n))

    def _act(self, name: str) -> int:
        if name in self.actors:
            return self.actors[name]()
        warnings.warn(f"In this game of {self.name}, {name} acts at random.", stacklevel=1)
        return self.random_action(name)

    def _dicts(self, given: Any, method: str, *parts: str) -> tuple[dict[Any, Any], ...]:
        fits = isinstance(given, tuple) and len(given) == len(parts)
        if not fits or not all(isinstance(part, dict) for part in given):
            raise UsageError(
                f"The {method} of {self.name} must give {len(parts)} dicts by agent, as in "
                f"PettingZoo's parallel API: {', '.join(parts)}."
            )
        return given


class AgentEnv(gym.Env[Any, Any]):
    """One agent's view. Its game ends when it leaves, and its reset begins a new one for all."""

    def __init__(self, shared: SharedEnv, agent: str) -> None:
        if agent not in shared.ids:
            raise unknown(f"agent of {shared.name}:", agent, shared.ids)
        self.shared, self.agent = shared, agent
        self.observation_space = shared.env.observation_space(shared.ids[agent])
        self.action_space = shared.actions(agent)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        if seed is not None or self.agent not in self.shared.unread:
            self.shared.reset(self.agent, seed, options)
        return self.shared.unread.pop(self.agent)

    def step(self, action: Any) -> Any:
        if self.agent not in self.shared.unread:
            self.shared.step(self.agent, int(action) - int(self.shared.actions(self.agent).start))
        return self.shared.unread.pop(self.agent)

    def close(self) -> None:
        self.shared.env.close()

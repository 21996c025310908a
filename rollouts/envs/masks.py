"""Action masks. No learner reads one, so a game that has one is refused until it is wrapped."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.parallel import AgentEnv
from rollouts.envs.pictures import find_wrapper
from rollouts.errors import UsageError

MASK = "action_mask"
MASK_METHOD = "action_masks"
"""The method by which sb3-contrib's `MaskablePPO` asks an environment for its mask."""


class RefuseMasks(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Raises a `UsageError` at the first info that holds an action mask.

    All else passes unread, so that `Game` can say what is wrong with it.
    """

    def __init__(self, env: gym.Env, name: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, name=name)
        gym.Wrapper.__init__(self, env)
        self._name = name

    def reset(self, **keywords: Any) -> Any:
        return self._checked(self.env.reset(**keywords))

    def step(self, action: Any) -> Any:
        return self._checked(self.env.step(action))

    def _checked(self, given: Any) -> Any:
        if isinstance(given, tuple | list) and given and _mask_in(given[-1]) is not None:
            raise _refusal(self.env, self._name, f'an "{MASK}" in its info')
        return given


def refuse_declared_mask(env: gym.Env, name: str) -> None:
    """Raise a `UsageError` if an action mask is in the observation space, or comes by a method."""
    if _mask_in(env.observation_space) is not None:
        raise _refusal(env, name, f'an "{MASK}" in its observations')
    if env.has_wrapper_attr(MASK_METHOD) and not find_wrapper(env, ReplaceMaskedActions):
        raise _refusal(env, name, f"the method {MASK_METHOD}()")


def _refusal(env: gym.Env, name: str, mask: str) -> UsageError:
    has_agents = isinstance(env.unwrapped, AgentEnv)
    wrapper = ReplaceMaskedActionsParallel if has_agents else ReplaceMaskedActions
    return UsageError(
        f"{name} has {mask}, and optionchain chooses among all actions. Wrap it in "
        f"{__name__}.{wrapper.__name__}, which replaces each forbidden action with an allowed one."
    )


def _mask_in(parts: Any) -> Any:
    """The action mask in a dict or a `Dict` space, at any depth; None if there is none."""
    if not isinstance(parts, Mapping):
        return None
    if MASK in parts.keys():  # noqa: SIM118 (`in` asks a space whether it holds a value)
        return parts[MASK]
    for part in parts.values():
        if (mask := _mask_in(part)) is not None:
            return mask
    return None


def _without_mask(parts: Any) -> Any:
    """Copy a dict or a `Dict` space without its action mask. Anything else comes back as it is."""
    if _mask_in(parts) is None:
        return parts
    kept = {name: _without_mask(part) for name, part in parts.items() if name != MASK}
    return gym.spaces.Dict(kept) if isinstance(parts, gym.Space) else kept


def _allowed(action: int, mask: Any, actions: Any) -> int:
    """Give `action` if there is no mask or it allows that, and otherwise the first that it allows.

    `actions` is the `Discrete` space.
    """
    allowed = np.ones(actions.n, bool) if mask is None else np.asarray(mask, bool)
    if allowed.shape != (actions.n,):
        raise UsageError(
            f'An "{MASK}" must have the shape ({actions.n},), one entry for each action, not '
            f"{allowed.shape}."
        )
    if allowed[action - actions.start] or not allowed.any():
        return action
    return int(actions.start + allowed.argmax())


class ReplaceMaskedActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Takes the first allowed action in place of one that the game's action mask forbids.

    The mask comes from the method `action_masks()`, or is the `action_mask` in the info or in a
    `Dict` observation. It is removed from both of those.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.observation_space = _without_mask(env.observation_space)

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        return self._unmasked(*self.env.reset(**keywords))

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self.has_wrapper_attr(MASK_METHOD):
            action = _allowed(action, self.get_wrapper_attr(MASK_METHOD)(), self.action_space)
        action = _allowed(action, self._mask, self.action_space)
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._unmasked(observation, info)
        return observation, reward, terminated, truncated, info

    def _unmasked(self, observation: Any, info: Any) -> tuple[Any, Any]:
        self._mask = _mask_in({"observation": observation, "info": info})
        return _without_mask(observation), _without_mask(info)


class ReplaceMaskedActionsParallel:
    """`ReplaceMaskedActions`, for each agent of a PettingZoo parallel environment."""

    def __init__(self, env: Any) -> None:
        self.env = env
        agents = env.possible_agents
        self._spaces = {agent: _without_mask(env.observation_space(agent)) for agent in agents}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def observation_space(self, agent: Any) -> gym.Space:
        return self._spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._unmasked(*self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[Any, int]) -> Any:
        allowed = {
            agent: _allowed(action, self._masks.get(agent), self.env.action_space(agent))
            for agent, action in actions.items()
        }
        observations, rewards, terminations, truncations, infos = self.env.step(allowed)
        observations, infos = self._unmasked(observations, infos)
        return observations, rewards, terminations, truncations, infos

    def _unmasked(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> tuple[Any, Any]:
        self._masks = {
            agent: _mask_in({"observation": observations.get(agent), "info": infos.get(agent)})
            for agent in self._spaces
        }
        return _without_mask(observations), _without_mask(infos)

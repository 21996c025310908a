"""Action masks. No learner reads one, so a game that has one is refused until it is wrapped."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rollouts.envs.parallel import AgentEnv
from rollouts.errors import UsageError

MASK = "action_mask"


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
            raise _refusal(self.env, self._name, "info")
        return given


def refuse_observed_mask(env: gym.Env, name: str) -> None:
    """Raise a `UsageError` if the observation space declares an action mask."""
    if _mask_in(env.observation_space) is not None:
        raise _refusal(env, name, "observations")


def _refusal(env: gym.Env, name: str, place: str) -> UsageError:
    has_agents = isinstance(env.unwrapped, AgentEnv)
    wrapper = ReplaceMaskedActionsParallel if has_agents else ReplaceMaskedActions
    return UsageError(
        f'{name} has an "{MASK}" in its {place}, and optionchain chooses among all actions. Wrap '
        f"it in {__name__}.{wrapper.__name__}, which replaces each forbidden action with an "
        "allowed one."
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


class _LatestMask:
    """One player's latest action mask."""

    def __init__(self, actions: Any) -> None:
        self._first, self._count = int(actions.start), int(actions.n)
        self._allowed = np.ones(self._count, bool)

    def take_from(self, observation: Any, info: Any) -> tuple[Any, Any]:
        """Keep the mask that either holds, and give both back without it."""
        mask = _mask_in({"observation": observation, "info": info})
        self._allowed = np.ones(self._count, bool) if mask is None else np.asarray(mask, bool)
        if self._allowed.shape != (self._count,):
            raise UsageError(
                f'An "{MASK}" must have the shape ({self._count},), one entry for each action, '
                f"not {self._allowed.shape}."
            )
        return _without_mask(observation), _without_mask(info)

    def allowed(self, action: int) -> int:
        """Give `action` if the mask allows it, and otherwise the first action that it allows."""
        if self._allowed[action - self._first] or not self._allowed.any():
            return action
        return self._first + int(self._allowed.argmax())


class ReplaceMaskedActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Takes the first allowed action in place of one that the game's `action_mask` forbids.

    The mask may be in the info or in a `Dict` observation, and is removed from both.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.observation_space = _without_mask(env.observation_space)
        self._mask = _LatestMask(env.action_space)

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        return self._mask.take_from(*self.env.reset(**keywords))

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._mask.allowed(action))
        observation, info = self._mask.take_from(observation, info)
        return observation, reward, terminated, truncated, info


class ReplaceMaskedActionsParallel:
    """`ReplaceMaskedActions`, for each agent of a PettingZoo parallel environment."""

    def __init__(self, env: Any) -> None:
        self.env = env
        agents = env.possible_agents
        self._spaces = {agent: _without_mask(env.observation_space(agent)) for agent in agents}
        self._masks = {agent: _LatestMask(env.action_space(agent)) for agent in agents}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def observation_space(self, agent: Any) -> gym.Space:
        return self._spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._unmasked(*self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[Any, int]) -> Any:
        allowed = {agent: self._masks[agent].allowed(action) for agent, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(allowed)
        observations, infos = self._unmasked(observations, infos)
        return observations, rewards, terminations, truncations, infos

    def _unmasked(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> tuple[Any, Any]:
        for agent, mask in self._masks.items():
            mask.take_from(observations.get(agent), infos.get(agent))
        return _without_mask(observations), _without_mask(infos)

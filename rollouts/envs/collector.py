"""The one loop that plays: random play, trials, races, populations and evaluation all use it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollouts.envs.game import Game

RANDOM_HOLD = 5
"""The most steps for which random play holds an action, unless a run's settings say otherwise."""


class Playable(Protocol):
    """A game, or an option's task in one. `reset` goes on in the same game while that lasts."""

    def reset(self) -> tuple[Any, dict[str, Any]]: ...

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]: ...


class Transition(NamedTuple):
    observation: Any
    action: Any
    next_observation: Any
    reward: Any
    """A float; in a game of several agents, one for each by its name."""
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated


def collect(env: Playable, act: Callable[[Any], Any], steps: int) -> Iterator[Transition]:
    """Take up to `steps` steps, episode after episode. Each is taken only when it is asked for."""
    last = None
    for _ in range(steps):
        observation = env.reset()[0] if last is None or last.done else last.next_observation
        action = act(observation)
        last = Transition(observation, action, *env.step(action))
        yield last


def collect_episode(env: Playable, act: Callable[[Any], Any], steps: int) -> Iterator[Transition]:
    """Like `collect`, but stop at the end of the first episode."""
    for transition in collect(env, act, steps):
        yield transition
        if transition.done:
            return


def random_policy(
    count: int, rng: np.random.Generator, hold: int = RANDOM_HOLD
) -> Callable[[Any], int]:
    """Random choices below `count`, each held for up to `hold` steps so that its effect shows."""

    def choices() -> Iterator[int]:
        while True:
            choice = int(rng.integers(count))
            yield from [choice] * rng.integers(1, hold, endpoint=True)

    held = choices()
    return lambda observation: next(held)


def play_randomly(
    game: Game, steps: int, rng: np.random.Generator, hold: int = RANDOM_HOLD
) -> None:
    for _ in collect(game, random_policy(game.spaces.num_actions, rng, hold), steps):
        pass

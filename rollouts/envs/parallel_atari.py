"""PettingZoo's Atari games under the Atari 100k protocol. This needs the extra `pettingzoo`."""

import re
from pathlib import Path
from typing import Any

import ale_py
import numpy as np
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper

from rollouts.envs.protocol import FRAMESKIP, MAX_NOOP_FRAMES, PARALLEL_ATARI, EnvSettings
from rollouts.errors import unknown

MAX_SEED = 2**31 - 1


def emulator_seed(seed: int | None) -> int | None:
    """Map a seed into 1 to `MAX_SEED`. The emulator takes 32 bits, and reads the clock for 0."""
    return None if seed is None else (int(seed) - 1) % MAX_SEED + 1


class SeededEmulator(BaseParallelWrapper):
    """Makes every seed repeat an Atari game that a user's own function has made."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(seed=emulator_seed(seed), options=options)


class ParallelAtari(BaseParallelWrapper):
    """Adds frame skipping, pooling, sticky actions and an idle start to a PettingZoo Atari game.

    `info["lives"]` includes the life that is being played.
    """

    def __init__(self, settings: EnvSettings) -> None:
        games = {
            PARALLEL_ATARI + re.sub(r"^atari/(.*)-(v\d+)$", r"\1_\2", name): name
            for name in pettingzoo.parallel_registry
            if name.startswith("atari/")
        }
        if settings.env_id not in games:
            raise unknown("environment", settings.env_id, games)
        roms = {"auto_rom_install_path": str(Path(ale_py.__file__).parent)}  # it has no ROMs
        keywords = roms | settings.keywords | settings.atari_keywords()
        super().__init__(pettingzoo.make("parallel", games[settings.env_id], **keywords).unwrapped)
        self._settings, self._rng = settings, np.random.default_rng()
        self._held: dict[str, int] = {}
        # Some minimal action sets lack the idle action. It goes beyond the agents' action spaces.
        self._idle = len(self.env.action_mapping)
        self.env.action_mapping = np.append(self.env.action_mapping, ale_py.Action.NOOP.value)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.env.reset(seed=emulator_seed(seed), options=options)
        self._held = dict.fromkeys(self.env.agents, self._idle)
        for _ in range(self._rng.integers(1, MAX_NOOP_FRAMES + 1)):
            observations = self.env.step(self._held)[0]
        return observations, self._infos(observations)

    def step(self, actions: dict[str, Any]) -> Any:
        frames: dict[str, list[np.ndarray]] = {agent: [] for agent in self.env.agents}
        rewards = dict.fromkeys(frames, 0.0)
        terminations, truncations = dict.fromkeys(frames, False), dict.fromkeys(frames, False)
        self._held |= {agent: self._idle for agent in self._held if agent not in actions}
        for _ in range(FRAMESKIP):
            for agent, action in actions.items():
                if not self._settings.sticky or self._rng.random() >= self._settings.sticky:
                    self._held[agent] = action
            seen, earned, terminated, truncated, _ = self.env.step(self._held)
            for agent in seen:
                frames[agent].append(seen[agent])
                rewards[agent] += float(earned[agent])
            terminations |= terminated
            truncations |= truncated
            if not self.env.agents:
                break
        self.env.agents = [agent for agent in self.env.agents if not truncations[agent]]
        pooled = 2 if self._settings.max_pool else 1
        observations = {a: np.maximum(seen[-pooled:][0], seen[-1]) for a, seen in frames.items()}
        return observations, rewards, terminations, truncations, self._infos(observations)

    def _infos(self, agents: dict[str, Any]) -> dict[str, dict[str, int]]:
        spare = dict(zip(self.env.possible_agents, self.env.ale.allLives(), strict=False))
        return {agent: {"lives": int(spare[agent]) + 1} for agent in agents}

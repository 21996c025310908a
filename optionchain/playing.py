"""The command `evaluate`, which plays for free and learns nothing."""

import zlib
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from object_recognition.objects import Objects
from optionchain.display import progress
from optionchain.naming import Roster, required_run
from optionchain.settings import RunSettings
from optionchain.video import Clip
from options import OptionChain
from options.policy import Policy
from rollouts.environments import DEFAULT_ENV, MAX_GAME_STEPS, EnvSettings, make_env
from rollouts.game import Game
from rollouts.recorder import Step
from rollouts.run_folder import RunFolder


class _History:
    """A checksum of a game's frames, which tells repeated games from distinct ones."""

    checksum = 0

    def add(self, step: Step) -> None:
        self.checksum = zlib.crc32(step.frame.data, self.checksum)


def evaluate(
    settings: RunSettings,
    edge: str | None = None,
    episodes: int = 10,
    video: Path | None = None,
) -> dict[str, Any]:
    """Play whole games with an edge, by default the top one. The run folder is not changed.

    Here `settings.max_steps` cuts each game short.
    """
    max_game_steps = min(settings.max_steps or MAX_GAME_STEPS, MAX_GAME_STEPS)
    folder = required_run(settings)
    chain = OptionChain.load(folder.path)
    edge = Roster.of(settings).resolve(edge) if edge else chain.top
    clip = Clip(video, Objects.load(folder.objects)) if video else None
    env_settings = environment_of(settings, folder)
    scores, lengths, histories, cut_short = [], [], set(), 0
    with make_env(env_settings) as env, progress("Games", episodes) as advance:
        game = Game(env, None, max_game_steps=max_game_steps)
        folder.check_spaces(game.spaces)
        for episode in range(episodes):
            seed = game_seed(settings.seed, episode)
            game.restart(seed)
            history = _History()
            game.listeners = [history.add]
            if clip and episode == 0:
                game.listeners.append(lambda step: clip.add(step.frame))
            play_game(game, chain.policy(edge, seed=seed))
            histories.add(history.checksum)
            scores.append(game.score)
            lengths.append(game.steps)
            cut_short += game.truncated
            advance()
    if clip:
        clip.save()
    return {
        "edge": edge,
        "scores": scores,
        "mean": fmean(scores),
        "steps": lengths,
        "distinct_games": len(histories),
        "cut_short": cut_short,
        "video": str(video) if video else None,
        "protocol": env_settings.protocol() | {"max_game_steps": max_game_steps},
    }


def game_seed(seed: int, episode: int) -> int:
    """A seed for one game, so that no game depends on those before it."""
    return int(np.random.SeedSequence(seed, spawn_key=(episode,)).generate_state(1)[0] >> 1)


def play_game(game: Game, policy: Policy, steps: int | None = None) -> None:
    """Play a game that has just begun to its end, or for so many steps."""
    policy.reset()
    while not game.over and game.steps != steps:
        game.step(policy.act(game.frame) - game.spaces.first_action)


def environment_of(settings: RunSettings, folder: RunFolder | None) -> EnvSettings:
    env = folder.env if folder else EnvSettings(settings.env_id or DEFAULT_ENV)
    return env if settings.sticky is None else replace(env, sticky=settings.sticky)

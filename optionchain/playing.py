"""The command `evaluate`, which plays for free and learns nothing."""

import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from optionchain.display import progress
from optionchain.naming import Roster, required_run
from optionchain.settings import RunSettings
from optionchain.video import MAX_FRAMES, Clip
from options import OptionChain
from options.policy import Policy
from options.threads import use_one_thread
from rollouts.envs.environments import DEFAULT_ENV, MAX_GAME_STEPS, EnvSettings, make_env
from rollouts.envs.game import Game
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.steps import Step
from rollouts.util.workers import Workers


@dataclass(frozen=True)
class _Match:
    """A job: one game."""

    chain: OptionChain
    edge: str
    env: EnvSettings
    seed: int
    max_steps: int
    filmed_steps: int


@dataclass
class _Played:
    score: float = 0.0
    steps: int = 0
    cut_short: bool = False
    checksum: int = 0
    """Of its frames, which tells repeated games from distinct ones."""
    frames: list[np.ndarray] = field(default_factory=list)


def evaluate(
    settings: RunSettings,
    edge: str | None = None,
    episodes: int = 10,
    video: Path | None = None,
) -> dict[str, Any]:
    """Play whole games with an edge, by default the top one. The run folder is not changed.

    Here `settings.max_steps` cuts each game short.
    """
    cut = min(settings.max_steps or MAX_GAME_STEPS, MAX_GAME_STEPS)
    chain = OptionChain.load(required_run(settings).path)
    edge = chain.edge(Roster.of(settings).resolve(edge) if edge else None).name
    clip = Clip(video, chain.objects) if video else None
    env, games = environment_of(settings, chain.folder), []
    matches = [
        _Match(
            chain, edge, env, game_seed(settings.seed, n), cut, MAX_FRAMES * bool(clip and not n)
        )
        for n in range(episodes)
    ]
    with (
        Workers(settings.workers, settings.scheduler) as workers,
        progress("Games", episodes) as advance,
    ):
        for game in workers.map(_play_match, matches):
            games.append(game)
            advance()
    if clip:
        for frame in games[0].frames:
            clip.add(frame)
        clip.save()
    return {
        "edge": edge,
        "scores": [game.score for game in games],
        "mean": fmean(game.score for game in games),
        "steps": [game.steps for game in games],
        "distinct_games": len({game.checksum for game in games}),
        "cut_short": sum(game.cut_short for game in games),
        "video": str(video) if video else None,
        "protocol": env.protocol() | {"max_game_steps": cut},
    }


def _play_match(match: _Match) -> _Played:
    use_one_thread()
    played = _Played()

    def note(step: Step) -> None:
        played.checksum = zlib.crc32(step.frame.data, played.checksum)
        if len(played.frames) < match.filmed_steps:
            played.frames.append(step.frame)

    with make_env(match.env) as env:
        game = Game(env, match.seed, max_game_steps=match.max_steps)
        match.chain.folder.check_spaces(game.spaces)
        game.listeners.append(note)
        play_game(game, match.chain.policy(match.edge, seed=match.seed))
    return replace(played, score=game.score, steps=game.steps, cut_short=game.truncated)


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

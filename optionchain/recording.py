"""The command `record_rollouts`, which plays for free."""

from pathlib import Path
from typing import Any

import numpy as np

from optionchain.display import progress
from optionchain.naming import Roster, existing_run, required_run
from optionchain.playing import environment_of, play_game
from optionchain.settings import RunSettings
from options import OptionChain
from rollouts.environments import make_env
from rollouts.errors import UsageError
from rollouts.game import Game, play_randomly
from rollouts.recorder import Recorder


def record_rollouts(
    settings: RunSettings, out: Path, steps: int, edge: str | None
) -> dict[str, Any]:
    """Record `steps` of random play or, if `edge` is given, of that edge's."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder. Choose another --out.")
    folder, policy = existing_run(settings) if settings.run_dir else None, None
    if edge:
        folder = folder or required_run(settings)
        edge = Roster.of(settings).resolve(edge)
        policy = OptionChain.load(folder.path).policy(edge, seed=settings.seed)
    env_settings = environment_of(settings, folder)
    with make_env(env_settings) as env, progress("Recording", steps) as advance:
        game = Game(env, settings.seed)
        recorder = Recorder(out, env_settings.env_id, game.spaces)
        game.listeners += [recorder.add, lambda _: advance()]
        try:
            if policy:
                while recorder.steps < steps:
                    if game.over:
                        game.restart()
                    play_game(game, policy, steps - recorder.steps)
            else:
                play_randomly(game, steps, np.random.default_rng(settings.seed))
        finally:
            recorded = recorder.read()
    return {
        "out": str(out),
        "env": env_settings.env_id,
        "played_by": edge or "random actions",
        "steps": len(recorded),
        "games": int(recorded.starts.sum()),
    }

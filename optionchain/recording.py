"""The command `record_rollouts`, which plays for free."""

from pathlib import Path
from typing import Any

import numpy as np

from optionchain.display import progress
from optionchain.naming import Roster, existing_run, required_run
from optionchain.playing import environment_of, play_game
from optionchain.settings import RunSettings
from options import OptionChain
from rollouts.envs.environments import make_env
from rollouts.envs.game import Game, play_randomly
from rollouts.errors import UsageError
from rollouts.formats.hype import TruePositions
from rollouts.formats.minari import dataset_id
from rollouts.formats.writers import format_named, writing_rollouts


def record_rollouts(
    settings: RunSettings, out: Path, steps: int, edge: str | None, form: str = "optionchain"
) -> dict[str, Any]:
    """Record `steps` of random play or, if `edge` is given, of that edge's, in a format."""
    form = format_named(form)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder. Choose another --out.")
    folder, policy = existing_run(settings) if settings.run_dir else None, None
    if edge:
        folder = folder or required_run(settings)
        edge = Roster.of(settings).resolve(edge)
        policy = OptionChain.load(folder.path).policy(edge, seed=settings.seed)
    env_settings = environment_of(settings, folder)
    env_id, starts = env_settings.env_id, list[bool]()
    with make_env(env_settings) as env, progress("Recording", steps) as advance:
        truth = TruePositions(env) if form == "hype" else None
        game = Game(truth or env, settings.seed)
        if folder and policy:
            folder.check_spaces(game.spaces)
        with writing_rollouts(form, out, env_id, game.spaces, truth) as write:
            game.listeners += [write, lambda step: starts.append(step.start), lambda _: advance()]
            if policy:
                while len(starts) < steps:
                    if game.over:
                        game.restart()
                    play_game(game, policy, steps - len(starts))
            else:
                play_randomly(game, steps, np.random.default_rng(settings.seed))
    minari = {"datasets_path": str(out.resolve()), "dataset_id": dataset_id(env_id)}
    return {
        "out": str(out),
        "format": form,
        "env": env_id,
        "played_by": edge or "random actions",
        "steps": len(starts),
        "games": sum(starts),
        "minari": minari if form == "minari" else None,
    }

"""The command `record_rollouts`, which plays for free."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from optionchain.commands.evaluate import acting_in
from optionchain.discovery.names import open_edge
from optionchain.run.display import progress
from optionchain.run.request import Location, Part, RunRequest, command
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.environments import make_env
from rollouts.envs.game import Game
from rollouts.errors import UsageError
from rollouts.formats.hype import TruePositions
from rollouts.formats.minari import dataset_id
from rollouts.formats.writers import format_named, writing_rollouts


@dataclass(frozen=True)
class RecordingResult:
    out: str
    format: str
    env: str
    played_by: str
    steps: int
    games: int
    minari: dict[str, str] | None
    """The `datasets_path` and the `dataset_id` with which Minari opens it."""


@command()
def record_rollouts(
    train_edge: str | None = None,
    *,
    out: Location,
    run_dir: Location | None = None,
    env: Part | None = None,
    seed: int = 0,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    format: str = "optionchain",
    max_steps: int = 3000,
) -> RecordingResult:
    """Record random play or, if `train_edge` is given, that edge's."""
    request, form, out = RunRequest.of(locals()), format_named(format), Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder. Choose another --out.")
    chain, edge = open_edge(request, train_edge) if train_edge else (None, None)
    played = request.environment(request.existing_run() if run_dir or chain else None)
    with make_env(played) as environment, progress("Recording", max_steps) as advance:
        truth = TruePositions(environment) if form == "hype" else None
        game, games = Game(truth or environment, request.seed), 0
        act = random_policy(game.spaces.num_actions, np.random.default_rng(seed))
        if chain and edge:
            chain.folder.check_spaces(game.spaces)
            act = acting_in(game, chain.policy(edge.name, seed=seed))
        with writing_rollouts(form, out, played.env_id, game.spaces, truth) as write:
            game.listeners.append(write)
            for _ in collect(game, act, max_steps):
                games += game.steps == 1
                advance()
    minari = {"datasets_path": str(out.resolve()), "dataset_id": dataset_id(played.env_id)}
    return RecordingResult(
        str(out),
        form,
        played.env_id,
        edge.name if edge else "random actions",
        int(max_steps),
        games,
        minari if form == "minari" else None,
    )

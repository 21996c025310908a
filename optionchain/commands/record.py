"""The command `record_rollouts`, which plays for free."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from optionchain.commands.evaluate import acting_in, game_seed
from optionchain.discovery.names import open_edge
from optionchain.run.display import progress, say
from optionchain.run.locking import locked
from optionchain.run.request import Keywords, Location, Part, RunRequest, command
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.environments import make_env
from rollouts.envs.game import Game
from rollouts.formats.hype import TruePositions
from rollouts.formats.minari import check_installed, dataset_id
from rollouts.formats.recording import Recording, check_free
from rollouts.formats.writers import format_named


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
    env_kwargs: Keywords | None = None,
    objects: Part | None = None,
    sticky: float | None = None,
    no_max_pool: bool = False,
    names: Sequence[str] | None = None,
    device: str = "cpu",
    format: str = "optionchain",
    max_steps: int = 3000,
) -> RecordingResult:
    """Record random play or, if `train_edge` is given, that edge's. One that was interrupted goes
    on, with a new game."""
    request, form, out = RunRequest.of(locals()), format_named(format), Path(out)
    chain, edge = open_edge(request, train_edge) if train_edge else (None, None)
    played = request.environment(request.existing_run() if run_dir or chain else None)
    player = [edge.name, edge.record.identity] if edge else None
    job = {"env": played, "format": form, "seed": request.seed, "edge": player}
    if form == "minari":
        check_installed()
    if out.is_file():
        check_free(out, job)
    with locked(out, "--out"), make_env(played) as environment:
        check_free(out, job)
        truth = TruePositions(environment) if form == "hype" else None
        game = Game(truth or environment, request.seed)
        if chain:
            chain.folder.check_spaces(game.spaces)
        recording = Recording(out, form, played.env_id, game.spaces, truth)
        if done := recording.recorder.steps:
            say(f"Going on after the {done:,} steps in {out}.")
            game.restart(seed := game_seed(request.seed, done))
        act = random_policy(game.spaces.num_actions, np.random.default_rng(seed))
        if chain and edge:
            act = acting_in(game, chain.policy(edge.name, seed=seed))
        game.listeners.append(recording.add)
        steps = max(int(max_steps) - done, 0)
        with recording.running(job), progress("Recording", steps) as advance:
            for _ in collect(game, act, steps):
                advance()
            games = int(recording.recorder.read().starts.sum())
    minari = {"datasets_path": str(out.resolve()), "dataset_id": dataset_id(played.env_id)}
    return RecordingResult(
        str(out),
        form,
        played.env_id,
        edge.name if edge else "random actions",
        done + steps,
        games,
        minari if form == "minari" else None,
    )
